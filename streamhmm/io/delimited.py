"""Delimited text as a table."""

import io
from collections.abc import Callable, Iterator
from itertools import chain

from streamhmm.io.layout import Layout, LayoutFinder
from streamhmm.io.lines import Block, read_blocks
from streamhmm.io.options import ReadOptions
from streamhmm.io.rows import RowParser
from streamhmm.io.tables import OPENING_LINES, Table
from streamhmm.io.text import notice


def read_delimited(
    stream: io.BufferedIOBase,
    source: str,
    options: ReadOptions,
    symbolic: bool = False,
    notify: Callable[[str], None] = notice,
) -> Table:
    """`symbolic` says that the data may be words."""
    blocks = read_blocks(stream, source, options.encoding)
    finder = LayoutFinder(source, options, symbolic)
    layout, opening = _read_opening(blocks, finder, options, live=not stream.seekable())
    if layout.skipped_lines:
        lines = ", ".join(map(str, layout.skipped_lines))
        notify(f"{source}: skipping the title or units on line {lines}")
    keep_blank = "" in (options.missing or ())
    parser = RowParser(source, layout.separator, len(layout.sample), keep_blank)
    rows = parser.parse(chain([opening] if opening.text else [], blocks))
    return Table(source, layout, rows, options)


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
