"""JSON Lines as a table: one object a line, one column for each key. Arrow parses."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from streamhmm.errors import Error
from streamhmm.io.columns import name_key
from streamhmm.io.lines import BadLine, read_blocks
from streamhmm.io.options import ReadOptions
from streamhmm.io.rows import Rows
from streamhmm.io.stored import bare_layout, typed_table
from streamhmm.io.tables import Table
from streamhmm.io.text import printable, quoted

LINES_AT_ONCE = 2000
MAX_BRACKETS = 200
_UP_TO_A_BARE_VALUE = r'((?:"(?:[^"\\]|\\.)*"|[^"0-9tfNI-])*)([0-9tfNI-][^,}\]\s"]*)'

_Lines = list[tuple[int, str]]


def read_jsonl(
    stream: io.BufferedReader, source: str, options: ReadOptions, notify: Callable[[str], None]
) -> Table:
    parser = _Parser(source, notify)
    parts = (rows for lines in _groups(stream, source, options) for rows in parser.parse(lines))
    first = next(parts, None)
    if first is None:
        raise Error(f"{source} has no rows")
    return typed_table(source, bare_layout(parser.names, "line"), chain([first], parts), options)


def _groups(stream: io.BufferedReader, source: str, options: ReadOptions) -> Iterator[_Lines]:
    for block in read_blocks(stream, source, options.encoding):
        numbered = enumerate(block.text.split("\n"), block.first_line)
        lines = [(number, text) for number, line in numbered if (text := line.strip())]
        for start in range(0, len(lines), LINES_AT_ONCE):
            yield lines[start : start + LINES_AT_ONCE]


def _all_quoted(text: str) -> bytes:
    """Put bare values in quotes, or Arrow would turn a time of 1.50 into 1.5."""
    replaced = pc.replace_substring_regex(text + "\n0", _UP_TO_A_BARE_VALUE, r'\1"\2"')
    return bytes(replaced.as_buffer())[: -len('"0"')]


def _as_typed(kind: pa.DataType) -> pa.DataType:
    """Text in place of the times and nulls that Arrow infers."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _as_typed(field.type)) for field in kind])
    return pa.list_(_as_typed(kind.value_type)) if pa.types.is_list(kind) else pa.string()


class _Parser:
    """The first lines settle the columns. A key that a line lacks is a missing value."""

    def __init__(self, source: str, notify: Callable[[str], None]) -> None:
        self._source = source
        self._notify = notify
        self._schema: pa.Schema | None = None
        self._reported = False
        self.names: list[str] = []

    def parse(self, lines: _Lines) -> Iterator[Rows]:
        try:
            cells = self._read([text for _, text in lines])
        except ValueError as error:
            if len(lines) == 1:
                problem = printable(re.sub(r" in row \d+$", "", str(error)))
                raise BadLine(
                    self._source, lines[0][0], f"{problem}; mend it, or see --format"
                ) from None
            half = len(lines) // 2  # close in on the line at fault
            yield from self.parse(lines[:half])
            yield from self.parse(lines[half:])
        else:
            yield Rows(cells, np.array([number for number, _ in lines]))

    def _read(self, texts: list[str]) -> pa.RecordBatch:
        for text in texts:
            if text[0] != "{" or text[-1] != "}":
                raise ValueError("this is not one whole JSON object")
            if len(text) > MAX_BRACKETS and text.count("{") + text.count("[") > MAX_BRACKETS:
                raise ValueError(f"more than {MAX_BRACKETS} objects and lists on one line")
        data = _all_quoted("\n".join(texts))

        def read(schema: pa.Schema | None) -> pa.Table:
            reading = json.ReadOptions(use_threads=False, block_size=len(data) + 1)
            return json.read_json(pa.BufferReader(data), reading, json.ParseOptions(schema))

        schema = self._schema or pa.schema([(f.name, _as_typed(f.type)) for f in read(None).schema])
        table = read(schema)
        if table.num_rows != len(texts) or not table.num_columns:
            raise ValueError("this is not one JSON object with keys")
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        if self._schema is None:
            if len(set(table.column_names)) < table.num_columns:
                raise ValueError("a nested key and a dotted key have the same name")
            self._schema, self.names = schema, table.column_names
        self._check_new_keys(set(table.column_names) - set(self.names))
        return table.select(self.names).combine_chunks().to_batches()[0]

    def _check_new_keys(self, keys: set[str]) -> None:
        for key in sorted(keys):
            if name_key(key) in map(name_key, self.names):
                raise ValueError(f"the key {quoted(key)} is spelled otherwise above")
            if not self._reported:
                self._reported = True
                self._notify(
                    f"{self._source}: leaving out {quoted(key)} and other keys that begin late"
                )
