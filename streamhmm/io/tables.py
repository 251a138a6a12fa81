"""Delimited text as batches of observations, in bounded memory.

with open_table(path, options, all(map(is_symbolic, kinds))) as table:
    writer = DecodedWriter(sys.stdout.buffer, state_names, table.time_names)
    for batch in table.frames(kinds, features, columns):
        writer.add(decoder.push(batch.observations), batch.times)
    writer.add(decoder.finish())
"""

import io
import sys
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.io.cells import CellReader
from streamhmm.io.columns import Columns, Role
from streamhmm.io.kinds import ColumnKind, Kind, is_symbolic
from streamhmm.io.layout import Layout, LayoutFinder
from streamhmm.io.lines import BadLine, Block, read_blocks
from streamhmm.io.options import ReadOptions
from streamhmm.io.rows import RowParser, Rows
from streamhmm.io.text import notice

OPENING_LINES = 200
MAX_BATCH_ROWS = 1 << 14


class Batch(NamedTuple):
    observations: NDArray[Any]  # (T, D), or (T,) symbols; on a pipe, what has arrived
    times: list[pa.Array]  # the time columns, as typed
    lines: NDArray[np.int64]  # where each row stands in the file


class Table:
    """A table that is read once, from top to bottom. `symbolic` says the data may be words."""

    def __init__(
        self,
        stream: io.BufferedIOBase,
        source: str,
        options: ReadOptions,
        symbolic: bool = False,
        notify: Callable[[str], None] = notice,
    ) -> None:
        self.source = source
        blocks = read_blocks(stream, source, options.encoding)
        finder = LayoutFinder(source, options, symbolic)
        layout, opening = _read_opening(blocks, finder, options, live=not stream.seekable())
        if layout.skipped_lines:
            lines = ", ".join(map(str, layout.skipped_lines))
            notify(f"{source}: skipping the title or units on line {lines}")
        self.columns = Columns(source, layout)
        self._header_guessed = self.columns.named and options.header_line is None
        self.cells = CellReader(source, layout, self.columns, options)
        self._times = self.columns.with_role(Role.TIME)
        self.time_names = [self.columns.names[index] for index in self._times]
        keep_blank = "" in (options.missing or ())
        parser = RowParser(source, layout.separator, len(layout.sample), keep_blank)
        self._rows = parser.parse(chain([opening] if opening.text else [], blocks))

    def rows(self) -> Iterator[Rows]:
        for rows in self._rows:
            for start in range(0, len(rows.lines), MAX_BATCH_ROWS):
                yield rows.part(start, start + MAX_BATCH_ROWS)

    def check_header(self, column: int, symbols: Container[Any]) -> None:
        """Among words, only the symbols themselves can show that the first row is data."""
        if self._header_guessed and self.columns.names[column] in symbols:
            raise Error(
                f"{self.source}: {self.columns.label(column)} is both a column's name and a "
                "symbol; give the line of names with --header-line N, or 0 if there is none"
            )

    def observations(
        self, rows: Rows, chosen: Sequence[int], kinds: Sequence[ColumnKind]
    ) -> NDArray[Any]:
        self.cells.check_for_totals(rows)
        read = [self.cells.read(rows, *pair) for pair in zip(chosen, kinds, strict=True)]
        return read[0] if len(read) == 1 and is_symbolic(kinds[0]) else np.column_stack(read)

    def frames(
        self,
        kinds: Sequence[ColumnKind],
        features: Sequence[str] | None = None,
        columns: str | None = None,
        states: Sequence[str] = (),
    ) -> Iterator[Batch]:
        """The rows as a model wants them. `columns` is the text of the --columns option."""
        if list(kinds) == [Kind.SCORE] * len(states) and self.columns.has_all(states):
            features = features or states
        chosen = self.columns.for_model(len(kinds), features, any(map(is_symbolic, kinds)), columns)
        for column, kind in zip(chosen, kinds, strict=True):
            if not isinstance(kind, Kind):
                self.check_header(column, kind)

        def convert(rows: Rows) -> Batch:
            times = [self.cells.text(rows, column) for column in self._times]
            return Batch(self.observations(rows, chosen, kinds), times, rows.lines)

        return (batch for rows in self.rows() for batch in _up_to_a_fault(convert, rows))


def _up_to_a_fault(convert: Callable[[Rows], Batch], rows: Rows) -> Iterator[Batch]:
    """Hand over the rows above a bad cell before raising, wherever batches happen to end."""
    try:
        batch = convert(rows)
    except BadLine as fault:
        if sound := int(np.searchsorted(rows.lines, fault.line)):
            yield from _up_to_a_fault(convert, rows.part(0, sound))
        raise
    yield batch


def _read_opening(
    blocks: Iterator[Block], finder: LayoutFinder, options: ReadOptions, live: bool
) -> tuple[Layout, Block]:
    """Find the layout, and return with it the data lines that were read on the way."""
    wanted = OPENING_LINES + (options.header_line or 0)
    lines: list[str] = []
    layout = None
    while layout is None:
        block = next(blocks, None)
        if block:
            lines += block.text[:-1].split("\n")
        complete = block is None or len(lines) >= wanted
        if complete or live:
            layout = finder.find(lines[:wanted], complete)
    data = lines[layout.first_data_line - 1 :]
    return layout, Block(layout.first_data_line, "\n".join([*data, ""]))


@contextmanager
def open_table(path: str | Path, options: ReadOptions, symbolic: bool = False) -> Iterator[Table]:
    """Open a file, or standard input for `-`."""
    if str(path) == "-":
        yield Table(cast(io.BufferedIOBase, sys.stdin.buffer), "standard input", options, symbolic)
    else:
        with Path(path).open("rb") as stream:
            yield Table(stream, str(path), options, symbolic)
