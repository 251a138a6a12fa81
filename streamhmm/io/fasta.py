"""FASTA as a table of capital letters, split into sequences by record."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamhmm.errors import Error
from streamhmm.io.lines import BadLine
from streamhmm.io.options import ReadOptions
from streamhmm.io.rows import Rows
from streamhmm.io.stored import bare_layout, typed_table
from streamhmm.io.tables import MAX_BATCH_ROWS, Table
from streamhmm.io.text import quoted

_CAPITALS = pa.array([chr(code).upper() for code in range(128)])


def read_fasta(
    stream: io.BufferedReader, source: str, options: ReadOptions, notify: Callable[[str], None]
) -> Table:
    missing = [value.upper() for value in options.missing or ()]
    layout = replace(bare_layout(None, "line", "record"), letters=True)
    parts = _letters(
        _pieces(stream, source, options.encoding), source, missing, not stream.seekable(), notify
    )
    return typed_table(source, layout, parts, replace(options, missing=missing))


def _pieces(
    stream: io.BufferedReader, source: str, encoding: str
) -> Iterator[tuple[int, int, str]]:
    """Line, column and text. A line comes in pieces, since one may hold a whole chromosome."""
    text = io.TextIOWrapper(stream, encoding)
    line = column = 1
    try:
        while piece := text.readline(MAX_BATCH_ROWS):
            yield line, column, piece.removeprefix("\ufeff")
            line, column = (line + 1, 1) if piece[-1] == "\n" else (line, column + len(piece))
    except UnicodeError:
        raise Error(f"{source} is not {encoding} text; name its --encoding") from None


def _letters(
    pieces: Iterator[tuple[int, int, str]],
    source: str,
    missing: list[str],
    live: bool,
    notify: Callable[[str], None],
) -> Iterator[Rows]:
    marks = "".join(mark for mark in missing if len(mark) == 1 and mark.isascii())
    stray = re.compile(rf"[^A-Za-z* \t\n{re.escape(marks)}]")
    held: list[tuple[int, int, str]] = []
    seen: set[str] = set()
    record, size, empty, skipping = "", 0, False, False

    def release() -> Iterator[Rows]:
        nonlocal size
        if held:
            yield _rows(held, record)
            held.clear()
            size = 0

    def end_record() -> Iterator[Rows]:
        yield from release()
        if empty:
            notify(f"{source}: record {quoted(record)} has no letters")

    for line, column, text in pieces:
        if column == 1:
            skipping = text.lstrip()[:1] in (">", ";")
            if text.lstrip()[:1] == ">":
                yield from end_record()
                record, empty = (text.lstrip()[1:].split() or [f"line{line}"])[0], True
                if record in seen:
                    raise BadLine(source, line, f"a second record {quoted(record)}; rename it")
                seen.add(record)
        if skipping or not text.strip():
            continue
        if not record:
            raise BadLine(source, line, "a FASTA record begins with '>'; see --format")
        if wrong := stray.search(text):
            yield from release()
            problem = (
                f"{wrong[0]!r} is not a letter; if it stands for no value, name it with --missing"
            )
            raise BadLine(source, line, problem, str(column + wrong.start()))
        held.append((line, column, text))
        size, empty = size + len(text), False
        if live or size >= MAX_BATCH_ROWS:
            yield from release()
    yield from end_record()


def _rows(pieces: list[tuple[int, int, str]], record: str) -> Rows:
    lines, columns, texts = zip(*pieces, strict=True)
    sizes = np.array([len(text) for text in texts])
    codes = np.frombuffer("".join(texts).encode(), np.uint8)
    places = np.arange(len(codes)) + np.repeat(columns - (sizes.cumsum() - sizes), sizes)
    kept = codes > ord(" ")
    letters = _CAPITALS.take(codes[kept])
    cells = pa.record_batch([letters, pa.repeat(record, len(letters))], ["letter", "record"])
    return Rows(cells, np.repeat(lines, sizes)[kept], places[kept])
