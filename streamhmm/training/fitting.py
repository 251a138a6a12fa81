"""`fit`: Baum-Welch from a given model or a fresh one, and counting from labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamhmm.checks import whole_number
from streamhmm.emissions.base import Rules
from streamhmm.errors import Error
from streamhmm.frames import as_array, as_frames
from streamhmm.model import HMM
from streamhmm.training.result import FitResult
from streamhmm.training.starts import starting_model, variance_floors
from streamhmm.training.statistics import expect, maximise

# A mean that moves further than this many variances, squared, has its statistics taken again.
MAX_DRIFT = 1e4


def fit(
    data: Any,
    n_states: int | None = None,
    *,
    init: HMM | None = None,
    labels: Any = None,
    emission: str = "gaussian",
    covariance: str = "diag",
    max_iter: int = 200,
    tol: float | None = 1e-6,
    pseudocount: float = 0.01,
    seed: int | None = 0,
    features: Sequence[str] | None = None,
) -> FitResult:
    """Train on one sequence or a list of them; stop when a frame gains less than `tol` a step."""
    several = isinstance(data, list | tuple) and bool(data) and np.ndim(data[0]) > 0
    given = list(data) if several else [data]
    paths = None
    if init is None:
        arrays = [as_array(x, features) for x in given]
        width = arrays[0].shape[1] if arrays[0].ndim == 2 else 1
        frames = np.concatenate([as_frames(x, width) for x in arrays])
        names = None
        if labels is not None:
            names, numbers = np.unique(np.hstack(labels), return_inverse=True)
            paths = np.split(numbers, np.cumsum([len(x) for x in arrays])[:-1])
            n_states = len(names)
        if not len(frames):
            raise Error("there are no frames to train on")
        init = starting_model(
            frames, whole_number("n_states", n_states, 1), emission, covariance, seed
        ).replace(states=names, features=features)
    model = init
    sequences = [model.encode(x) for x in given]
    total = sum(map(len, sequences))
    sample = np.concatenate([x[: 1 + 4096 // len(sequences)] for x in sequences])
    rules = Rules(variance_floors(sample), pseudocount, covariance)

    history: list[float] = []
    converged = False
    while len(history) < max_iter and not converged:
        anchor = model.emission
        while True:
            statistics = expect(model, anchor, sequences, paths)
            improved = maximise(model, statistics, anchor, rules)
            if improved.emission.drift(anchor) <= MAX_DRIFT:
                break
            anchor = improved.emission
        history.append(statistics.log_likelihood)
        model = improved
        converged = tol is not None and len(history) > 1 and history[-1] - history[-2] < tol * total
    score = expect(model, model.emission, sequences, likelihood_only=True).log_likelihood
    return FitResult(model, score, history, converged)
