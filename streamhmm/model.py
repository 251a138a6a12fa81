"""The hidden Markov model, and inference on whole sequences."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import astuple
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.audio_settings import AudioSettings
from streamhmm.chain import Arcs, checked_arcs, is_sparse, sample_states
from streamhmm.checks import (
    Floats,
    Frozen,
    Integers,
    distributions,
    names,
    numbers,
    read_only,
    whole_number,
)
from streamhmm.emissions.base import BadValue, Emission
from streamhmm.errors import Error, ImpossibleObservation
from streamhmm.frames import as_array, as_frames
from streamhmm.kernels import kernels_for

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Engine, Kernels, Scorer, Sequence, Transitions


class HMM(Frozen):
    """A hidden Markov model, checked once when built and immutable from then on.

    `transitions[i, j]` is the probability of i -> j, dense or `scipy.sparse`. With `end`, row i
    plus `end[i]` sums to 1, and a finished sequence pays `end` of its last state. `states` and
    `features` are names. `audio` says how sound becomes frames, and `labels` groups the states,
    as by the word that each belongs to. `missing` lists the cells that mean "no value" in the files
    that the commands read; in arrays, only NaN does.
    """

    parameters = (
        "start",
        "transitions",
        "emission",
        "end",
        "states",
        "features",
        "audio",
        "labels",
        "missing",
    )
    start: Floats
    emission: Emission
    end: Floats | None
    states: tuple[str, ...] | None
    features: tuple[str, ...] | None
    audio: AudioSettings | None
    labels: tuple[str, ...] | None
    missing: tuple[str, ...] | None
    n_states: int
    n_features: int
    arcs: Arcs
    is_sparse: bool

    def __init__(
        self,
        start: ArrayLike,
        transitions: Any,
        emission: Emission,
        end: ArrayLike | None = None,
        states: Iterable[object] | None = None,
        features: Iterable[object] | None = None,
        audio: AudioSettings | None = None,
        labels: Iterable[object] | None = None,
        missing: Iterable[object] | None = None,
    ) -> None:
        first = distributions("start", start, (None,))
        n = len(first)
        if not isinstance(emission, Emission):
            raise Error(f"emission must be one of the families, not {type(emission).__name__}")
        if emission.n_states not in (None, n):
            raise Error(f"start has {n} states, but the emission has {emission.n_states}")
        last = None if end is None else numbers("end", end, (n,))
        arcs = checked_arcs(transitions, n, last)
        width = emission.width(n)
        self._set(start=first, emission=emission, end=last, n_states=n, n_features=width)
        self._set(arcs=arcs, is_sparse=is_sparse(transitions))
        self._set(states=names("states", states, n), features=names("features", features, width))
        self._set(audio=_checked_audio(audio, width), labels=_checked_labels(labels, n))
        self._set(missing=_checked_missing(missing))

    @property
    def transitions(self) -> Any:
        # A sparse matrix cannot be made read-only, so callers get their own.
        return self.arcs.matrix(self.n_states, True) if self.is_sparse else self._dense

    @cached_property
    def _dense(self) -> Any:
        return read_only(self.arcs.matrix(self.n_states, False))

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        """`states`, or their numbers as text."""
        return self.states or tuple(map(str, range(self.n_states)))

    @property
    def first_states(self) -> tuple[int, ...]:
        """In a labelled model with `end`, the states that may start a sequence but not end it."""
        return self._only_in(self.start, self.end)

    @property
    def last_states(self) -> tuple[int, ...]:
        """In a labelled model with `end`, the states that may end a sequence but not start it."""
        return self._only_in(self.end, self.start)

    def _only_in(self, these: Floats | None, others: Floats | None) -> tuple[int, ...]:
        if self.labels is None or these is None or others is None:
            return ()
        return tuple(np.flatnonzero((these > 0) & (others == 0)).tolist())

    @cached_property
    def fingerprint(self) -> str:
        """A digest of every parameter and name, the same on every machine."""
        from streamhmm.fingerprint import digest_of

        parts = (self.start, *self.arcs, self.emission, self.end, self.states, self.features)
        speech = (self.audio and astuple(self.audio), self.labels)
        return digest_of(parts, speech) if any(speech) else digest_of(parts)

    def replace(self, **changes: Any) -> Self:
        """A model with some constructor arguments changed."""
        return type(self)(**self.arguments() | changes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, atomically. `streamhmm.load` restores every bit."""
        from streamhmm.io.model_file import save

        save(self, path)

    def log_likelihood(self, x: Any) -> float:
        """log P(x); -inf if no path explains it."""
        try:
            return self._sequence(x).log_likelihood()
        except ImpossibleObservation:
            # An invalid frame after the impossible one is still an error.
            self._sequence(x).path_score(np.empty(0, np.int64))
            return -np.inf

    def joint_log_probability(self, x: Any, path: Any) -> float:
        """log P(x, path), for a path of state numbers or names."""
        frames, states = self.encode(x), self.state_numbers(path)
        if len(states) != len(frames):
            raise Error(f"the path has {len(states)} states, but there are {len(frames)} frames")
        steps = np.append(self.arcs.probabilities, 0)[self.arcs.find(states[:-1], states[1:])]
        ending = np.empty(0) if self.end is None else self.end[states[-1:]]
        with np.errstate(divide="ignore"):
            prior = np.log(np.concatenate([self.start[states[:1]], steps, ending])).sum()
        return float(prior + self.kernels.Sequence(self.engine, frames).path_score(states))

    def filter(self, x: Any) -> Floats:
        """(T, N): P(state at t | x[:t + 1])."""
        return self._sequence(x).filter()

    def smooth(self, x: Any) -> Floats:
        """(T, N): P(state at t | x)."""
        return self._sequence(x).smooth()

    def viterbi(self, x: Any) -> tuple[Integers, float]:
        """The most probable path and log P(x, path). Ties go to the lower state."""
        return self._sequence(x).viterbi()

    def posterior_path(self, x: Any) -> Integers:
        """The most probable state of each frame, which need not make a possible path."""
        path: Integers = self.smooth(x).argmax(axis=1)
        return path

    def forward(self, x: Any) -> Floats:
        """(T, N): log P(x[:t + 1], state at t)."""
        return self._sequence(x).log_table(False)

    def backward(self, x: Any) -> Floats:
        """(T, N): log P(x[t + 1:], and the end if there is one | state at t)."""
        table = self.kernels.Sequence(self._reversed_engine, self.encode(x)[::-1]).log_table(True)
        return np.ascontiguousarray(table[::-1])

    def transition_posteriors(self, x: Any) -> Floats:
        """(T - 1, N, N): P(state i at t, state j at t + 1 | x)."""
        by_arc = self._sequence(x).arc_posteriors()
        result = np.zeros((len(by_arc), self.n_states, self.n_states))
        result[:, self.arcs.sources, self.arcs.targets] = by_arc
        return result

    def expectation(self, x: Any, g: Any) -> Floats:
        """(T,): the posterior mean of `g`.

        `g` is a value for each state, a function of the state's number, or a set of states (by
        number or name), whose probability is then returned.
        """
        if callable(g):
            g = [g(state) for state in range(self.n_states)]
        elif isinstance(g, set | frozenset):
            members = [self.state_numbers([state], "g")[0] for state in g]
            g = np.isin(np.arange(self.n_states), members)
        return self.smooth(x) @ numbers("g, a value for each state,", g, (self.n_states,))

    def sample(self, frames: int, seed: Any = None) -> tuple[NDArray[Any], Integers]:
        """Observations and their states. With `end`, the sequence may finish before `frames`."""
        generator = np.random.default_rng(seed)
        count = whole_number("frames", frames, 0)
        states = sample_states(self.start, self.arcs, self.end, count, generator)
        return self.emission.sample(states, generator), states

    def state_numbers(self, states: Any, name: str = "path") -> Integers:
        """States given by number or by name, as numbers."""
        given = as_array(states)
        if given.ndim != 1:
            raise Error(f"{name} must have one state a frame, not shape {given.shape}")
        if given.dtype.kind in "biuf":
            known = (given >= 0) & (given < self.n_states) & (given == np.floor(given))
            result = np.where(known, given, self.n_states).astype(np.int64)
        else:
            places = {state: place for place, state in enumerate(self.state_names)}
            result = np.array([places.get(str(s), self.n_states) for s in given], np.int64)
        for place in np.flatnonzero(result == self.n_states)[:1]:
            raise Error(f"{name}[{place}] is {given.tolist()[place]!r}, which is not a state")
        return result

    def encode(self, x: Any, offset: int = 0) -> NDArray[Any]:
        """`x` as (T, D) numbers for the kernels. Errors count frames from `offset`."""
        try:
            return self.emission.encode(as_frames(x, self.n_features, self.features), self.n_states)
        except BadValue as bad:
            bad.frame += offset
            raise bad.described(self.features) from None

    @property
    def kernels(self) -> Kernels:
        return kernels_for(self.n_states)

    @cached_property
    def engine(self) -> Engine:
        """The model as the kernels read it."""
        transitions = self.kernels.Transitions(self.start, *self.arcs, self.end)
        return self.engine_with(transitions, self.emission.scorer(self.n_states))

    def engine_with(self, transitions: Transitions, scorer: Scorer) -> Engine:
        # The engine must not refer back to the model, or each would wait for the cycle collector.
        explain = partial(self.emission.refusal, self.n_states, self.features)
        return self.kernels.Engine(transitions, scorer, explain)

    @cached_property
    def _reversed_engine(self) -> Engine:
        last = np.ones(self.n_states) if self.end is None else self.end
        transitions = self.kernels.Transitions(last, *self.arcs.reversed(), None)
        return self.engine_with(transitions, self.engine.scorer)

    def _sequence(self, x: Any) -> Sequence:
        return self.kernels.Sequence(self.engine, self.encode(x))

    def __repr__(self) -> str:
        return f"HMM({self.n_states} states, {len(self.arcs.sources)} arcs, {self.emission})"


def _checked_audio(audio: object, width: int) -> AudioSettings | None:
    if not isinstance(audio, AudioSettings | None):
        raise Error(f"audio must be an AudioSettings, not {type(audio).__name__}")
    if audio and audio.n_features != width:
        raise Error(f"audio gives {audio.n_features} features, but the emission takes {width}")
    return audio


def _checked_missing(missing: object) -> tuple[str, ...] | None:
    if isinstance(missing, str) or not isinstance(missing, Iterable | None):
        raise Error(f"missing must be a list of cells, such as ['-200'], not {missing!r:.80}")
    return None if missing is None else tuple(dict.fromkeys(map(str, missing))) or None


def _checked_labels(labels: object, n: int) -> tuple[str, ...] | None:
    if labels is None:
        return None
    listed = tuple(map(str, labels)) if isinstance(labels, Iterable) else ()
    if len(listed) != n:
        raise Error(f"labels has {len(listed)} entries, but the model needs one for each of {n}")
    return listed
