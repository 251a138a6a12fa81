"""Streaming hidden Markov model decoding, serving and training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamhmm.errors import Error, ImpossibleObservation

if TYPE_CHECKING:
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
    from streamhmm.io.hmmlearn import from_hmmlearn
    from streamhmm.io.model_file import load
    from streamhmm.model import HMM
    from streamhmm.service.aio import AsyncClient, AsyncSubscriber
    from streamhmm.service.client import Client
    from streamhmm.service.errors import MissedFrames, PartlyRefused, ServerTimeout, ServiceError
    from streamhmm.service.subscriber import Subscriber
    from streamhmm.training import FitResult, fit

# Each name loads its module when first used, which keeps `streamhmm --help` quick.
_HOMES = {
    "AsyncClient": "service.aio",
    "AsyncSubscriber": "service.aio",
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
    "Poisson": "emissions",
    "Product": "emissions",
    "Scores": "emissions",
    "ServerTimeout": "service.errors",
    "ServiceError": "service.errors",
    "StudentT": "emissions",
    "Subscriber": "service.subscriber",
    "Update": "decoder",
    "fit": "training",
    "from_hmmlearn": "io.hmmlearn",
    "load": "io.model_file",
}

__all__ = [
    "HMM",
    "AsyncClient",
    "AsyncSubscriber",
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
    "Poisson",
    "Product",
    "Scores",
    "ServerTimeout",
    "ServiceError",
    "StudentT",
    "Subscriber",
    "Update",
    "fit",
    "from_hmmlearn",
    "load",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
