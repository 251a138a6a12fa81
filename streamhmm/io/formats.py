"""Choosing the reader of a table."""

import io
from collections.abc import Callable

from streamhmm.io.delimited import read_delimited
from streamhmm.io.files import format_of
from streamhmm.io.options import ReadOptions
from streamhmm.io.tables import Table
from streamhmm.io.text import notice

_OPENINGS = {b'{"': "jsonl", b">": "fasta", b"\x93NUMPY": "npy"}


def open_table(
    stream: io.BufferedReader,
    source: str,
    options: ReadOptions,
    symbolic: bool,
    notify: Callable[[str], None] = notice,
) -> Table:
    """`symbolic` says that the data may be words. Each reader loads only when it is needed."""
    match options.format or format_of(source) or _format_by_opening(stream):
        case "jsonl":
            from streamhmm.io.jsonl import read_jsonl

            return read_jsonl(stream, source, options, notify)
        case "fasta":
            from streamhmm.io.fasta import read_fasta

            return read_fasta(stream, source, options, notify)
        case "parquet":
            from streamhmm.io.stored import read_parquet

            return read_parquet(stream, source, options)
        case "npy":
            from streamhmm.io.stored import read_npy

            return read_npy(stream, source, options)
    return read_delimited(stream, source, options, symbolic, notify)


def _format_by_opening(stream: io.BufferedReader) -> str | None:
    opening = stream.peek(8)
    return next((name for mark, name in _OPENINGS.items() if opening.startswith(mark)), None)
