"""Blocks of lines as columns of text cells, each row with its line number. Arrow parses."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from streamhmm.io.lines import MAX_ROW_CHARACTERS, BadLine, Block
from streamhmm.io.text import notice

_INSIDE_QUOTES = r'(?:[^"]|"")*+'


class Rows(NamedTuple):
    cells: pa.RecordBatch
    lines: NDArray[np.int64]
    places: NDArray[np.int64] | None = None  # where on its line, if a line holds many rows

    def part(self, start: int, stop: int) -> "Rows":
        places = None if self.places is None else self.places[start:stop]
        return Rows(self.cells[start:stop], self.lines[start:stop], places)


class RowParser:
    """With `keep_blank`, a blank row is a row of empty cells; otherwise it is no row."""

    def __init__(self, source: str, separator: str, width: int, keep_blank: bool) -> None:
        self._source = source
        self._separator = separator
        self._width = width
        self._keep_blank = keep_blank
        self._blank_reported = False
        self._names = [str(index) for index in range(width)]
        self._as_text = csv.ConvertOptions(
            column_types=dict.fromkeys(self._names, pa.string()), check_utf8=False
        )
        between = re.escape(separator)
        cell = rf'(?:"{_INSIDE_QUOTES}"[^{between}]*+|[^"{between}][^{between}]*+|)'
        self._whole_row = re.compile(rf"{cell}(?:{between}{cell})*+")
        self._ends_cell = re.compile(rf'{_INSIDE_QUOTES}(?:$|" *(?:{between}|$))')
        # Arrow takes a quote after a space for text, and each space of a run for a separator.
        padding = " +" if separator == " " else rf'{between} +(?=")'
        self._padding = re.compile(rf'((?<![^ {between}])"{_INSIDE_QUOTES}")|{padding}')
        self._open_row: list[str] = []  # lines so far of a row whose quoted cell spans lines
        self._open_line = self._open_size = 0

    def parse(self, blocks: Iterable[Block]) -> Iterator[Rows]:
        for block in blocks:
            rows = self._parse_regular(block)
            if rows is None:
                yield from self._parse_irregular(block)
            else:
                yield rows
        if self._open_row:
            raise self._unclosed()

    def _read(self, text: str, misfits: list[csv.InvalidRow]) -> pa.RecordBatch | None:
        def skip(row: csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        data = text.encode()
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=self._separator, newlines_in_values=True, invalid_row_handler=skip
            ),
            self._as_text,
        )
        return table.combine_chunks().to_batches()[0] if table.num_rows else None

    def _parse_regular(self, block: Block) -> Rows | None:
        """The usual block, in which each line is one full row; None for any other."""
        text = block.text
        if self._open_row or self._separator == " ":
            return None
        if '"' in text and (text.count('"') % 2 or ' "' in text):
            return None
        cells = self._read(text, [])
        if cells is None or cells.num_rows != text.count("\n"):
            return None
        if pc.min(pc.binary_length(pc.utf8_trim_whitespace(cells.column(0)))).as_py() == 0:
            return None
        return Rows(cells, np.arange(block.first_line, block.first_line + cells.num_rows))

    def _parse_irregular(self, block: Block) -> Iterator[Rows]:
        texts, lines = [], []
        for line, text in self._whole_rows(block):
            # A lone "" is how CSV writers keep a missing value in a table of one column.
            filled = text.strip(self._separator + ' \t"') or (self._width == 1 and '"' in text)
            if filled or self._keep_blank:
                texts.append(text if filled else self._separator.join(['""'] * self._width))
                lines.append(line)
            elif not self._blank_reported and (self._width == 1 or self._separator in text):
                self._blank_reported = True
                notice(
                    f"{self._source}, line {line}: skipping blank rows; "
                    "--missing '' would keep them as missing frames"
                )
        if not texts:
            return
        misfits: list[csv.InvalidRow] = []
        cells = self._read("\n".join(texts) + "\n", misfits)
        sound = misfits[0].number - 1 if misfits else len(texts)
        if sound:
            yield Rows(cells, np.array(lines)).part(0, sound)
        if misfits:
            raise BadLine(
                self._source,
                lines[sound],
                f"{misfits[0].actual_columns} cell(s) where the table has {self._width}; mend "
                "the line, or set --separator or --header-line",
            )

    def _whole_rows(self, block: Block) -> Iterator[tuple[int, str]]:
        for line, text in enumerate(block.text[:-1].split("\n"), block.first_line):
            if self._open_row:
                if not self._ends_cell.match(text) or self._open_size > MAX_ROW_CHARACTERS:
                    raise self._unclosed()
                closed = bool(self._whole_row.fullmatch('"' + text))
            else:
                self._open_line, self._open_size = line, 0
                text = self._unpadded(text)
                closed = '"' not in text or bool(self._whole_row.fullmatch(text))
            self._open_row.append(text)
            self._open_size += len(text) + 1
            if closed:
                yield self._open_line, "\n".join(self._open_row)
                self._open_row.clear()

    def _unpadded(self, text: str) -> str:
        if '"' not in text:
            return " ".join(text.split()) if self._separator == " " else text
        text = text.strip(" ") if self._separator == " " else text.lstrip(" ")
        return self._padding.sub(lambda match: match[1] or self._separator, text)

    def _unclosed(self) -> BadLine:
        return BadLine(self._source, self._open_line, "a quote opens here and is never closed")
