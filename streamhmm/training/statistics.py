"""The E-step. Its statistics add, across sequences, threads and machines."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats
from streamhmm.emissions import Emission
from streamhmm.errors import Error
from streamhmm.model import HMM

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Engine, Expectation

Path = NDArray[np.int32]
# Posteriors; best paths; the labels alone; or no statistics, only the unlabelled likelihood.
Mode = Literal["baum-welch", "viterbi", "count", "score"]


@dataclass(frozen=True, eq=False)
class Job:
    """One pass over the data, or over about `fraction` of it."""

    model: HMM
    mode: Mode
    fraction: float = 1.0
    anchor: Emission | None = None  # statistics are taken about its means, or the model's own

    @cached_property
    def engine(self) -> Engine:
        model = self.model
        if self.anchor is None:
            return model.engine
        scorer = model.emission.scorer(model.n_states, self.anchor)
        return model.engine_with(model.engine.transitions, scorer)

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.model, self.mode, self.fraction, self.anchor)


@dataclass(frozen=True, eq=False)
class Statistics:
    frames: int
    log_likelihood: float
    objective: float  # the log-likelihood, or that of the best paths
    starts: Floats
    arcs: Floats  # in the order of `model.arcs`
    ends: Floats
    emission: Floats

    def __add__(self, other: Statistics) -> Statistics:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Statistics(*(mine + theirs for mine, theirs in pairs))

    def occupancy(self, model: HMM) -> Floats:
        """The expected number of frames in each state."""
        return self.ends + np.bincount(model.arcs.sources, self.arcs, model.n_states)


class SequenceError(Exception):
    """An `Error` in the sequence of this index."""

    def __init__(self, index: int, error: Error) -> None:
        self.index, self.error = index, error


def expect(job: Job, sequences: list[NDArray[Any]], labels: list[Path | None]) -> Statistics:
    sums = job.model.kernels.Expectation(job.engine)
    try:
        if job.mode != "count":
            # The one-state model that starts are made from stands for every label.
            is_free = job.mode == "score" or job.model.n_states == 1
            clamps = [None] * len(labels) if is_free else labels
            sums.add(sequences, clamps, job.mode != "baum-welch")
    except Error as error:
        raise SequenceError(sums.failed, error) from None
    frames, likelihood = sum(map(len, sequences)), sums.log_likelihood
    if job.mode in ("baum-welch", "score"):
        return Statistics(frames, likelihood, likelihood, *sums.totals())
    return Statistics(frames, likelihood, *_along_paths(job, sums, sequences, labels))


def _along_paths(
    job: Job, sums: Expectation, sequences: list[NDArray[Any]], labels: list[Path | None]
) -> tuple[float, Floats, Floats, Floats, Floats]:
    """Counts along each best path, or along the labels where they are known."""
    model, score = job.model, 0.0
    starts, ends = np.zeros((2, model.n_states))
    steps = [np.empty((2, 0), np.int32)]
    for index, (x, path) in enumerate(zip(sequences, labels, strict=True)):
        try:
            if job.mode == "viterbi":
                best, best_score = model.kernels.Sequence(job.engine, x).viterbi(path)
                path, score = best.astype(np.int32), score + best_score
            if path is None:
                continue
            sums.add_path(x, path)
        except Error as error:
            raise SequenceError(index, error) from None
        starts[path[0]] += path[0] >= 0
        ends[path[-1]] += path[-1] >= 0
        steps.append(np.stack([path[:-1], path[1:]]))
    pairs = np.hstack(steps)
    sources, targets = pairs[:, (pairs >= 0).all(axis=0)].astype(np.int64)
    # Steps that the model has no arc for are left for the next pass, which names their frame.
    arcs = np.bincount(model.arcs.find(sources, targets) + 1, minlength=len(model.arcs.sources) + 1)
    return score, starts, arcs[1:].astype(float), ends, sums.totals()[3]
