"""Joins word models into one loop, in which any word may follow any other."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from streamhmm.chain import Arcs
from streamhmm.emissions import Emission, Gaussian, GaussianMixture, Product
from streamhmm.errors import Error
from streamhmm.model import HMM

MAX_PENALTY = 500  # exp(-penalty) must leave room for the probabilities that it multiplies
MAX_LINKS = 1 << 24
MAX_DENSE_STATES = 256


def join(words: Mapping[Any, HMM], penalty: float = 0.0) -> HMM:
    """One model of strings of `words`, whose `labels` give each state's word.

    Where a word ends, another follows with probability exp(-penalty) / 2, all being equally
    likely, and otherwise the string ends. So each extra word costs `penalty` in log probability,
    and nothing inside a word changes.
    """
    if not (isinstance(penalty, Real) and 0 <= penalty <= MAX_PENALTY):
        raise Error(f"penalty must be from 0 to {MAX_PENALTY}, not {penalty!r}")
    if not isinstance(words, Mapping) or not words:
        raise Error("join takes a dictionary of one or more words and their models")
    for word, model in words.items():
        _require_word(str(word), model)
    words = _with_equal_components(words)
    _require_alike(words)
    models = list(words.values())
    firsts = np.cumsum([0, *(model.n_states for model in models)])
    start = np.concatenate([model.start for model in models]) / len(models)
    leave = np.concatenate([model.end for model in models if model.end is not None])
    exits, entries = np.flatnonzero(leave), np.flatnonzero(start)
    if len(exits) * len(entries) > MAX_LINKS:
        raise Error(f"linking these words takes more than {MAX_LINKS:,} transitions")

    another = np.exp(-penalty) / 2
    links = np.outer(leave[exits] * another, start[entries]).ravel()
    parts = [Arcs(exits.repeat(len(entries)), np.tile(entries, len(exits)), links)]
    for model, first in zip(models, firsts, strict=False):
        sources, targets, probabilities = model.arcs
        parts.append(Arcs(sources + first, targets + first, probabilities))
    # A sparse matrix adds up the arcs that coincide.
    transitions = Arcs(*map(np.concatenate, zip(*parts, strict=True))).matrix(len(start), True)
    states = [(word, state) for word, model in words.items() for state in model.state_names]
    return HMM(
        start,
        transitions if len(start) > MAX_DENSE_STATES else transitions.toarray(),
        _stacked([model.emission for model in models]),
        leave * (1 - another),
        states=[f"{word}.{state}" for word, state in states],
        features=models[0].features,
        audio=models[0].audio,
        labels=[word for word, _ in states],
        missing=[cell for model in models for cell in model.missing or ()],
    )


def _require_word(word: str, model: HMM) -> None:
    if not isinstance(model, HMM):
        raise Error(f"word {word!r} must be an HMM, not {type(model).__name__}")
    if model.end is None:
        raise Error(f"word {word!r} never ends; train it with end=True (--end)")
    sources, targets, _ = model.arcs
    ends_only, starts_only = model.start[sources] == 0, model.end[targets] == 0
    if (ends_only & starts_only & (model.end[sources] > 0) & (model.start[targets] > 0)).any():
        raise Error(f"word {word!r} steps from its end to its start, as if it were said again")


def _with_equal_components(words: Mapping[Any, HMM]) -> Mapping[Any, HMM]:
    """Gaussians and smaller mixtures gain components of weight zero, to match the largest."""
    mixtures = [m.emission for m in words.values() if isinstance(m.emission, GaussianMixture)]
    if not mixtures:
        return words
    size = max(mixture.weights.shape[1] for mixture in mixtures)
    return {word: m.replace(emission=_padded(m.emission, size)) for word, m in words.items()}


def _padded(emission: Emission, size: int) -> Emission:
    if isinstance(emission, Gaussian):
        weights = np.ones((len(emission.means), 1))
        emission = GaussianMixture(weights, emission.means[:, None], emission.covariances[:, None])
    if not isinstance(emission, GaussianMixture):
        return emission
    own = emission.weights.shape[1]
    order = np.arange(size) % own
    weights = np.pad(emission.weights, ((0, 0), (0, size - own)))
    return GaussianMixture(weights, emission.means[:, order], emission.covariances[:, order])


def _require_alike(words: Mapping[Any, HMM]) -> None:
    (first, wanted), *others = ((str(word), _shared(model)) for word, model in words.items())
    for word, shared in others:
        for what in wanted:
            if shared[what] != wanted[what]:
                raise Error(
                    f"words {first!r} and {word!r} differ in their {what}: "
                    f"{wanted[what]!s:.200} and {shared[what]!s:.200}"
                )


def _shared(model: HMM) -> dict[str, object]:
    """What all words must have in common. The first axis of an array is the state."""
    layout = [
        {"family": part.family}
        | {k: v.shape[1:] if isinstance(v, np.ndarray) else v for k, v in part.arguments().items()}
        for part in model.emission.leaves()
    ]
    return {"audio settings": model.audio, "features": model.features, "emission": layout}


def _stacked(emissions: Sequence[Emission]) -> Emission:
    """One emission with the states of all, which have the same layout."""
    parts = []
    for alike in zip(*(emission.leaves() for emission in emissions), strict=True):
        arrays = {
            name: np.concatenate([getattr(part, name) for part in alike])
            for name, value in alike[0].arguments().items()
            if isinstance(value, np.ndarray)
        }
        parts.append(alike[0].replace(**arrays))
    return parts[0] if len(parts) == 1 else Product(parts)
