"""A group of sequences, held where they are used. Only summaries leave it."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.frames import as_array, as_frames, match_columns
from streamhmm.model import HMM
from streamhmm.training.labels import Labels, read_labels
from streamhmm.training.recordings import Recording, Sources, loaded, named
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

    def __init__(self, index: int, sources: Sources, memory_bytes: int) -> None:
        self._index, self._sources, self._memory_bytes = index, sources, memory_bytes
        self._encoded: list[NDArray[Any]] | None = None
        self._paths: list[Path | None] = []
        # A search asks for the same windows at every step.
        self._spread: tuple[float, int] | None = None
        self._last_windows: list[NDArray[Any]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self._index, self._sources, self._memory_bytes)

    @cached_property
    def _sequences(self) -> list[_Sequence]:
        sequences, spilled, room = [], [], self._memory_bytes
        with ExitStack() as cleanup:
            file = None
            for source in map(self._sources.__getitem__, range(len(self._sources))):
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

    @cached_property
    def _kinds(self) -> list[_Sequence]:
        """The sequences, of which the first stands for all if they are alike."""
        return [_prepared(self._sources[0])] if self._sources.are_alike else self._sequences

    def _tables(self, convert: Callable[[_Sequence], NDArray[Any]]) -> list[NDArray[Any]]:
        """Every sequence converted. What leaves one array as it is leaves those like it."""
        first = self._kinds[0] if self._sources.are_alike else None
        if first and _each(convert, [first])[0] is self._sources.items[0]:
            return list(self._sources.items)
        return _each(convert, self._sequences)

    def outline(self, reading: Reading) -> Outline:
        tables = self._tables(partial(_columns, reading))
        width, features = reading.width or 0, reading.features
        if tables and not width:
            own = self._kinds[0].features
            width, features = tables[0].shape[1], tuple(own) if own else None
        labels = frozenset[Any]().union(
            *([None] if kind.labels is None else kind.labels.values for kind in self._kinds)
        )
        return Outline(sum(map(len, tables)), len(tables), width, features, labels)

    def symbols(self, reading: Reading, column: int) -> frozenset[Any]:
        def found(sequence: _Sequence) -> frozenset[Any]:
            return symbols_in(_columns(reading, sequence)[:, column])

        return frozenset[Any]().union(*_each(found, self._sequences))

    def _encode(self, reading: Reading) -> list[NDArray[Any]]:
        if self._encoded is None:
            model, numbers = reading.model, reading.state_numbers or {}
            assert model is not None
            encoded = self._tables(lambda sequence: model.encode(_columns(reading, sequence)))
            paths = _each(lambda kind: kind.labels and kind.labels.states(numbers), self._kinds)
            self._paths = paths * len(encoded) if self._sources.are_alike else paths
            self._encoded = encoded
        return self._encoded

    def _windows(self, reading: Reading, frames: float, length: int) -> list[NDArray[Any]]:
        if (frames, length) != self._spread:
            first, sequences = reading.firsts[self._index], self._encode(reading)
            self._last_windows = spread_windows(sequences, first, reading.whole, frames, length)
            self._spread = frames, length
        return self._last_windows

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


def _each(function: Callable[[_Sequence], T], sequences: list[_Sequence]) -> list[T]:
    results = []
    for sequence in sequences:
        try:
            results.append(function(sequence))
        except Error as error:
            raise named(error, sequence.name) from None
    return results


def _columns(reading: Reading, sequence: _Sequence) -> NDArray[Any]:
    x, own = sequence.frames, sequence.features
    if own and reading.features and tuple(own) != reading.features:
        matched = match_columns(list(own), reading.features)
        x = x.reshape(len(x), len(own))[:, [list(own).index(name) for name in matched]]
    width = reading.width or (x.shape[1] if x.ndim == 2 else 1)
    return as_frames(x, width, reading.features)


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
