"""Turns released states into labelled stretches of time."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamhmm.errors import Error
from streamhmm.model import HMM

if TYPE_CHECKING:
    from streamhmm.service.messages import ModelInfo


class Segment(NamedTuple):
    """Frames `start` to `end`, the latter excluded. Only an audio model knows the seconds."""

    label: str
    start: int
    end: int
    start_seconds: float | None = None
    end_seconds: float | None = None


class Segmenter:
    """Groups a stream of states, the first at frame `offset`, by label or else by name.

    A step from one of the model's `last_states` to one of its `first_states` also begins a
    segment, which tells a word said twice from one long word.
    """

    def __init__(self, model: HMM | ModelInfo, offset: int = 0) -> None:
        states = model.state_names if isinstance(model, HMM) else model.states
        self._labels, self._audio = model.labels or states, model.audio
        numbers = {label: number for number, label in enumerate(self._labels)}
        self._groups = np.array([numbers[label] for label in self._labels])
        self._is_first = np.isin(np.arange(len(states)), model.first_states)
        self._is_last = np.isin(np.arange(len(states)), model.last_states)
        self._start = self.offset = offset
        self._state: int | None = None

    def push(self, path: ArrayLike) -> list[Segment]:
        """The segments that these states close. The newest one stays open."""
        states = np.asarray(path)
        if not states.size:
            return []
        n = len(self._labels)
        if states.ndim != 1 or states.dtype.kind not in "iu":
            raise Error(f"a path is a list of state numbers, not {states.dtype} {states.shape}")
        for place in np.flatnonzero((states < 0) | (states >= n))[:1]:
            raise Error(f"frame {self.offset + place}: {states[place]} is not one of {n} states")
        before = np.roll(states.astype(np.int64), 1)
        before[0] = states[0] if self._state is None else self._state
        begins = self._groups[before] != self._groups[states]
        begins |= self._is_last[before] & self._is_first[states]
        closed = [self._close(before[t], self.offset + t) for t in np.flatnonzero(begins).tolist()]
        self.offset += len(states)
        self._state = int(states[-1])
        return closed

    def finish(self) -> list[Segment]:
        """The open segment, if there is one."""
        state, self._state = self._state, None
        return [] if state is None else [self._close(state, self.offset)]

    def _close(self, state: int, end: int) -> Segment:
        start, self._start = self._start, end
        if self._audio is None:
            return Segment(self._labels[state], start, end)
        seconds = self._audio.seconds
        return Segment(self._labels[state], start, end, seconds(start), seconds(end))
