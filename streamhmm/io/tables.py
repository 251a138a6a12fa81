"""A table of any format as sequences of observations, in bounded memory."""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.io.cells import CellReader
from streamhmm.io.columns import Columns, Role
from streamhmm.io.kinds import ColumnKind, Kind, is_symbolic
from streamhmm.io.layout import Layout
from streamhmm.io.lines import BadLine
from streamhmm.io.options import ReadOptions
from streamhmm.io.rows import Rows
from streamhmm.io.sentinels import SentinelGuard

OPENING_LINES = 200
MAX_BATCH_ROWS = 1 << 14


class Batch(NamedTuple):
    observations: NDArray[Any]  # (T, D), or (T,) symbols; on a pipe, what has arrived
    times: list[pa.Array]  # the time columns, as typed
    lines: NDArray[np.int64]  # where each row stands in the file


class Table:
    """A table that is read once, from top to bottom."""

    def __init__(
        self, source: str, layout: Layout, rows: Iterator[Rows], options: ReadOptions
    ) -> None:
        self.source = source
        self.unit = layout.unit
        self._options = options
        self._rows = rows
        self.columns = Columns(source, layout)
        self._header_guessed = (
            self.columns.named and options.header_line is None and not layout.typed
        )
        self.cells = CellReader(source, layout, self.columns, options)
        splitter = None if layout.key else options.sequence
        self._key = None if splitter is None else self.columns.pick(splitter, "--sequence")
        self.key_name = None if self._key is None else self.columns.names[self._key]
        self.letters = layout.letters
        if layout.key:
            if options.sequence is not None:
                raise Error(f"{source} is already split by {layout.key}; leave out --sequence")
            self._key, self.key_name = len(layout.sample) - 1, layout.key
        if self._key is not None:
            self.columns.split_by(self._key)
        self._times = self.columns.with_role(Role.TIME)
        self.time_names = [self.columns.names[index] for index in self._times]

    def rows(self) -> Iterator[Rows]:
        for rows in self._rows:
            for start in range(0, len(rows.lines), MAX_BATCH_ROWS):
                yield rows.part(start, start + MAX_BATCH_ROWS)

    def check_features(self, chosen: Sequence[int]) -> None:
        if self._key in chosen:
            raise Error(f"{self.source}: the --sequence column cannot be a feature too")

    def check_header(self, column: int, symbols: Container[Any]) -> None:
        """Among words, only the symbols themselves can show that the first row is data."""
        if self._header_guessed and self.columns.names[column] in symbols:
            raise Error(
                f"{self.source}: {self.columns.label(column)} is both a column's name and a "
                "symbol; give the line of names with --header-line N, or 0 if there is none"
            )

    def features(
        self,
        rows: Rows,
        chosen: Sequence[int],
        kinds: Sequence[ColumnKind],
        guard: SentinelGuard | None,
    ) -> list[NDArray[Any]]:
        """The checked values of each chosen column."""
        self.cells.check_for_totals(rows)
        read = [self.cells.read(rows, *pair) for pair in zip(chosen, kinds, strict=True)]
        if guard:
            guard.check(rows, read)
        return read

    def observations(
        self,
        rows: Rows,
        chosen: Sequence[int],
        kinds: Sequence[ColumnKind],
        guard: SentinelGuard | None = None,
    ) -> NDArray[Any]:
        read = self.features(rows, chosen, kinds, guard)
        return read[0] if len(read) == 1 and is_symbolic(kinds[0]) else np.column_stack(read)

    def sequences(self) -> Iterator[tuple[str | None, Iterator[Rows]]]:
        """Each sequence's key, if a column splits the table, and its rows."""
        if self._key is None:
            yield None, self.rows()
        else:
            for key, runs in groupby(self._runs(self._key), itemgetter(0)):
                yield key, map(itemgetter(1), runs)

    def _runs(self, column: int) -> Iterator[tuple[str, Rows]]:
        seen: set[str] = set()
        current = None
        for rows in self.rows():
            keys = self.cells.text(rows, column)
            ends = pc.run_end_encode(keys).run_ends.to_pylist()
            for start, stop in pairwise([0, *ends]):
                key, run = keys[start].as_py(), rows.part(start, stop)
                if not key or (key != current and key in seen):
                    problem = "names no sequence; fill in the --sequence column"
                    if key:
                        problem = (
                            "comes back after another --sequence; sort the rows by this column"
                        )
                    self.cells.refuse(run, column, np.array([True]), problem)
                seen.add(current := key)
                yield key, run
        if current is None:
            raise Error(f"{self.source} has no rows of data")

    def converter(
        self,
        kinds: Sequence[ColumnKind],
        features: Sequence[str] | None = None,
        states: Sequence[str] = (),
        lowest_means: Sequence[float] | None = None,
    ) -> Callable[[Iterator[Rows]], Iterator[Batch]]:
        """Find a model's columns, and return what turns rows into the batches that it takes."""
        if list(kinds) == [Kind.SCORE] * len(states) and self.columns.has_all(states):
            features = features or states
        symbolic = any(map(is_symbolic, kinds))
        chosen = self.columns.for_model(len(kinds), features, symbolic, self._options.columns)
        self.check_features(chosen)
        for column, kind in zip(chosen, kinds, strict=True):
            if not isinstance(kind, Kind):
                self.check_header(column, kind)
        guard = SentinelGuard(self.cells, chosen, kinds, lowest_means, self._options.literal)

        def convert(rows: Rows) -> Batch:
            times = [self.cells.text(rows, column) for column in self._times]
            return Batch(self.observations(rows, chosen, kinds, guard), times, rows.lines)

        return lambda parts: (batch for rows in parts for batch in _up_to_a_fault(convert, rows))


def _up_to_a_fault(convert: Callable[[Rows], Batch], rows: Rows) -> Iterator[Batch]:
    """Hand over the rows above a bad cell before raising, wherever batches happen to end."""
    try:
        batch = convert(rows)
    except BadLine as fault:
        if sound := int(np.searchsorted(rows.lines, fault.line)):
            yield from _up_to_a_fault(convert, rows.part(0, sound))
        raise
    yield batch
