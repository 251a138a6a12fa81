"""The models and data that are timed, as plain arrays from which every library starts."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import streamhmm as sh

Array = NDArray[np.float64]

# name: family, states, symbols or features, arcs a state (None: all), frames. The lengths make
# every library's fixed cost a call negligible, and keep the slowest peer to seconds.
SHAPES = {
    "dice": ("categorical", 2, 6, None, 200_000),
    "sensor": ("diagonal", 8, 6, None, 100_000),
    "activity": ("full", 16, 12, None, 30_000),
    "speech": ("mixture", 64, 39, 3, 10_000),
    "dense": ("categorical", 256, 64, None, 4_000),
    "sparse": ("diagonal", 1024, 4, 3, 1_000),
}
COMPONENTS = 4


@dataclass(frozen=True)
class Workload:
    family: str
    start: Array
    transitions: Array
    parameters: dict[str, Array]  # the arguments of our emission class
    x: Array
    busiest: int  # the state most often visited: its re-estimated row is what EM cells compare

    def model(self) -> "sh.HMM":
        classes = {"categorical": sh.Categorical, "mixture": sh.GaussianMixture}
        emission = classes.get(self.family, sh.Gaussian)(**self.parameters)
        return sh.HMM(self.start, self.transitions, emission)


@cache
def workload(name: str | tuple[Any, ...], frames: int | None = None) -> Workload:
    """A seeded model and frames drawn from it, for a name in SHAPES or a shape like those."""
    family, n, width, arcs, usual_frames = SHAPES.get(name, name)
    rng = np.random.default_rng(0)
    transitions = _transitions(rng, n, arcs)
    parameters = _parameters(rng, family, n, width)
    cumulative = transitions.cumsum(axis=1)
    states = np.empty(frames or usual_frames, dtype=np.int64)
    state = 0
    for t, draw in enumerate(rng.random(len(states))):
        states[t] = state = cumulative[state].searchsorted(draw)
    x = _observations(rng, family, parameters, states)
    busiest = int(np.bincount(states).argmax())
    return Workload(family, np.full(n, 1 / n), transitions, parameters, x, busiest)


def _transitions(rng: np.random.Generator, n: int, arcs: int | None) -> Array:
    if arcs is None:
        return 0.9 * np.eye(n) + 0.1 * rng.dirichlet(np.full(n, 2.0), n)
    # Stay, step or skip. The chain closes into a ring so that a long sequence keeps moving.
    matrix = np.zeros((n, n))
    rows = np.arange(n)[:, None]
    matrix[rows, (rows + np.arange(arcs)) % n] = rng.dirichlet([12.0, 6.0, 2.0], n)
    return matrix


def _parameters(rng: np.random.Generator, family: str, n: int, width: int) -> dict[str, Array]:
    if family == "categorical":
        return {"probabilities": rng.dirichlet(np.full(width, 2.0), n)}
    shape = (n, COMPONENTS, width) if family == "mixture" else (n, width)
    parameters = {"means": rng.normal(size=shape), "covariances": rng.uniform(0.5, 1.5, shape)}
    if family == "full":
        factors = rng.normal(size=(n, width, width))
        parameters["covariances"] = 0.5 * (factors @ factors.mT / width + np.eye(width))
    if family == "mixture":
        parameters["weights"] = rng.dirichlet(np.full(COMPONENTS, 5.0), n)
    return parameters


def _observations(
    rng: np.random.Generator, family: str, parameters: dict[str, Array], states: NDArray[np.int64]
) -> Array:
    def choose(rows: Array) -> Array:
        return (rows.cumsum(axis=1)[states] < rng.random((len(states), 1))).sum(axis=1)

    if family == "categorical":
        return choose(parameters["probabilities"])
    source = (states, choose(parameters["weights"])) if family == "mixture" else states
    means, covariances = parameters["means"][source], parameters["covariances"]
    noise = rng.normal(size=means.shape)
    if family == "full":
        return means + np.einsum("tij,tj->ti", np.linalg.cholesky(covariances)[source], noise)
    return means + np.sqrt(covariances[source]) * noise
