"""A group of sequences, held where they are used. Only summaries leave it."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.frames import as_array, as_frames, match_columns
from streamhmm.model import HMM
from streamhmm.training.labels import Labels, read_labels
from streamhmm.training.recordings import Recording, loaded, named
from streamhmm.training.statistics import Job, Path, SequenceError, Statistics, expect
from streamhmm.training.survey import (
    Outline,
    distinct_frames,
    spread_windows,
    symbols_in,
)

T = TypeVar("T")

WINDOW_FRAMES = 2048


@dataclass(frozen=True, eq=False)
class Reading:
    """How a shard turns what it loads into the kernels' input."""

    width: int | None = None
    features: tuple[str, ...] | None = None
    whole: Outline = field(default_factory=Outline)
    firsts: tuple[int, ...] = ()  # for each shard, the frames in those before it
    model: HMM | None = None  # any with the right families and symbols
    state_numbers: Mapping[Any, int] | None = None


@dataclass(eq=False, slots=True)
class _Sequence:
    name: str | None
    features: Sequence[str] | None
    frames: NDArray[Any]
    labels: Labels | None


class Shard:
    """Loads on first use, and pickles as its sources, so that loaded data never travels.

    What is loaded past `memory_bytes` goes to a temporary memory-mapped file.
    """

    def __init__(self, index: int, sources: list[Recording], memory_bytes: int) -> None:
        self._index, self._sources, self._memory_bytes = index, sources, memory_bytes
        self._encoded: list[NDArray[Any]] | None = None
        self._paths: list[Path | None] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self._index, self._sources, self._memory_bytes)

    @cached_property
    def _sequences(self) -> list[_Sequence]:
        sequences, spilled, room = [], [], self._memory_bytes
        with ExitStack() as cleanup:
            file = None
            for source in self._sources:
                if type(source.observations) is np.ndarray:  # there may be millions
                    sequences.append(_prepared(source))
                    continue
                for recording in loaded(source):
                    sequences.append(sequence := _prepared(recording))
                    x = sequence.frames
                    if not callable(source.observations) or x.dtype.kind in "OT" or not x.size:
                        continue
                    room -= x.nbytes
                    if room < 0:
                        file = file or cleanup.enter_context(tempfile.TemporaryFile())
                        spilled.append((sequence, file.tell(), x.dtype, x.shape))
                        file.write(np.ascontiguousarray(x).view(np.uint8).data)
                        file.write(bytes(-x.nbytes % 8))
                        sequence.frames = x[:0].copy()
            if file:
                file.flush()
                mapped = np.memmap(file, mode="r")
                for sequence, offset, dtype, shape in spilled:
                    sequence.frames = np.ndarray(shape, dtype, mapped, offset)
        return sequences

    def _columns(self, sequence: _Sequence, reading: Reading) -> NDArray[Any]:
        x, own = sequence.frames, sequence.features
        if own and reading.features and tuple(own) != reading.features:
            matched = match_columns(list(own), reading.features)
            x = x.reshape(len(x), len(own))[:, [list(own).index(name) for name in matched]]
        if x.ndim == 2 and reading.width in (None, x.shape[1]):
            return x
        return as_frames(x, reading.width or 1, reading.features)

    def outline(self, reading: Reading, symbol_columns: list[int]) -> Outline:
        frames, width, features = 0, reading.width or 0, reading.features
        labels: set[Any] = set()
        symbols: dict[int, frozenset[Any]] = {}
        for sequence in self._sequences:
            try:
                x = self._columns(sequence, reading)
                for column in symbol_columns:
                    found = symbols_in(x[:, column])
                    symbols[column] = symbols.get(column, found) | found
            except Error as error:
                raise named(error, sequence.name) from None
            if not width:
                width, own = x.shape[1], sequence.features
                features = features or (tuple(own) if own else None)
            frames += len(x)
            labels.update([None] if sequence.labels is None else sequence.labels.values)
        return Outline(frames, len(self._sequences), width, features, frozenset(labels), symbols)

    def _encode(self, reading: Reading) -> list[NDArray[Any]]:
        if self._encoded is None:
            assert reading.model is not None
            encoded, paths, takes_numbers = [], [], reading.model.emission.takes_numbers
            for sequence in self._sequences:
                try:
                    x = self._columns(sequence, reading)
                    is_ready = takes_numbers and x.dtype.kind == "f"
                    encoded.append(x if is_ready else reading.model.encode(x))
                    labels = sequence.labels
                    paths.append(labels.states(reading.state_numbers or {}) if labels else None)
                except Error as error:
                    raise named(error, sequence.name) from None
            self._encoded, self._paths = encoded, paths
        return self._encoded

    def _windows(self, reading: Reading, frames: float, length: int) -> list[NDArray[Any]]:
        first = reading.firsts[self._index]
        return spread_windows(self._encode(reading), first, reading.whole, frames, length)

    def sampled(
        self, reading: Reading, summarise: Callable[[Any], T], frames: int, length: int
    ) -> list[T]:
        windows = self._windows(reading, frames, length)
        return [summarise(windows)] if windows else []

    def distinct(self, reading: Reading, enough: int) -> frozenset[int]:
        return distinct_frames(self._encode(reading), enough)

    def divide_evenly(self, reading: Reading, job: Job) -> Statistics:
        """Counts as if each sequence passed through the states in equal segments."""
        sequences, n = self._encode(reading), job.model.n_states
        paths: list[Path | None] = [
            np.arange(min(n, len(x)), dtype=np.int32).repeat(_shares(len(x), min(n, len(x))))
            for x in sequences
        ]
        return self._expect(job, sequences, paths)

    def statistics(self, reading: Reading, jobs: list[Job]) -> list[Statistics]:
        sequences, results = self._encode(reading), []
        for job in jobs:
            if job.fraction < 1:
                windows = self._windows(reading, job.fraction * reading.whole.frames, WINDOW_FRAMES)
                try:
                    results.append(expect(job, windows, [None] * len(windows)))
                    continue
                except SequenceError:
                    pass  # the whole pass will name the sequence and the frame
            results.append(self._expect(job, sequences, self._paths))
        return results

    def _expect(
        self, job: Job, sequences: list[NDArray[Any]], paths: list[Path | None]
    ) -> Statistics:
        try:
            return expect(job, sequences, paths)
        except SequenceError as failure:
            raise named(failure.error, self._sequences[failure.index].name) from None


def _shares(total: int, parts: int) -> NDArray[np.int64]:
    return np.diff(np.arange(parts + 1) * total // parts)


def _prepared(recording: Recording) -> _Sequence:
    given, features = recording.observations, recording.features
    try:
        if features is None and hasattr(given, "columns"):
            is_named = all(isinstance(column, str) for column in given.columns)
            features = list(given.columns) if is_named else None
        x = as_array(given)
        x = x if x.ndim else x[None]
        if not x.size:
            raise Error("it is empty: there are no frames to train on")
        if features and x.ndim == 2 and x.shape[1] != len(features):
            raise Error(f"there are {x.shape[1]} columns, but {len(features)} feature names")
        labels = None if recording.labels is None else read_labels(recording.labels, len(x))
    except Error as error:
        raise named(error, recording.name) from None
    return _Sequence(recording.name, features, x, labels)
