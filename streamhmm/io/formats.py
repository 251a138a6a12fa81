"""Choosing the reader of a table."""

import io
from collections.abc import Callable

from streamhmm.io.delimited import read_delimited
from streamhmm.io.options import ReadOptions
from streamhmm.io.tables import Table
from streamhmm.io.text import notice


def open_table(
    stream: io.BufferedReader,
    source: str,
    options: ReadOptions,
    symbolic: bool,
    notify: Callable[[str], None] = notice,
) -> Table:
    return read_delimited(stream, source, options, symbolic, notify)
