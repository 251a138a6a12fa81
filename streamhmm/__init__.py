"""Streaming hidden Markov model decoding, serving and training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamhmm.errors import Error, ImpossibleObservation

if TYPE_CHECKING:
    from streamhmm.audio_settings import AudioSettings
    from streamhmm.decoder import Decoder, DecoderBank, Update
    from streamhmm.emissions import (
        Categorical,
        Gaussian,
        GaussianMixture,
        Poisson,
        Product,
        Scores,
        StudentT,
    )
    from streamhmm.io.audio import Pcm, audio_blocks, read_audio
    from streamhmm.io.audio_features import AudioFeatures
    from streamhmm.io.hmmlearn import from_hmmlearn
    from streamhmm.io.model_file import load
    from streamhmm.joining import join
    from streamhmm.model import HMM
    from streamhmm.segments import Segment, Segmenter
    from streamhmm.service.aio import AsyncClient, AsyncSubscriber
    from streamhmm.service.client import Client
    from streamhmm.service.errors import MissedFrames, PartlyRefused, ServerTimeout, ServiceError
    from streamhmm.service.subscriber import Subscriber
    from streamhmm.training import FitResult, fit

# Each name loads its module when first used, which keeps `streamhmm --help` quick.
_HOMES = {
    "AsyncClient": "service.aio",
    "AsyncSubscriber": "service.aio",
    "AudioFeatures": "io.audio_features",
    "AudioSettings": "audio_settings",
    "Categorical": "emissions",
    "Client": "service.client",
    "Decoder": "decoder",
    "DecoderBank": "decoder",
    "FitResult": "training",
    "Gaussian": "emissions",
    "GaussianMixture": "emissions",
    "HMM": "model",
    "MissedFrames": "service.errors",
    "PartlyRefused": "service.errors",
    "Pcm": "io.audio",
    "Poisson": "emissions",
    "Product": "emissions",
    "Scores": "emissions",
    "Segment": "segments",
    "Segmenter": "segments",
    "ServerTimeout": "service.errors",
    "ServiceError": "service.errors",
    "StudentT": "emissions",
    "Subscriber": "service.subscriber",
    "Update": "decoder",
    "audio_blocks": "io.audio",
    "fit": "training",
    "from_hmmlearn": "io.hmmlearn",
    "join": "joining",
    "load": "io.model_file",
    "read_audio": "io.audio",
}

__all__ = [
    "HMM",
    "AsyncClient",
    "AsyncSubscriber",
    "AudioFeatures",
    "AudioSettings",
    "Categorical",
    "Client",
    "Decoder",
    "DecoderBank",
    "Error",
    "FitResult",
    "Gaussian",
    "GaussianMixture",
    "ImpossibleObservation",
    "MissedFrames",
    "PartlyRefused",
    "Pcm",
    "Poisson",
    "Product",
    "Scores",
    "Segment",
    "Segmenter",
    "ServerTimeout",
    "ServiceError",
    "StudentT",
    "Subscriber",
    "Update",
    "audio_blocks",
    "fit",
    "from_hmmlearn",
    "join",
    "load",
    "read_audio",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
