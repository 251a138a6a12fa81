"""Finding a table's separator, header and first data row in its opening lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from streamhmm.errors import Error
from streamhmm.io.lines import BadLine
from streamhmm.io.options import ReadOptions
from streamhmm.io.spelling import is_missing, is_number, is_time

# A comma inside a cell is common and a tab is rare, so the rarer characters are tried first.
_SEPARATORS = "\t;,| "
_SAY_WHICH_LINE = "give the line of column names with --header-line N, or 0 if there is none"


@dataclass
class Layout:
    separator: str
    names: list[str] | None  # None without a header
    sample: list[list[str]]  # the cells of the first data rows, column by column
    first_data_line: int
    skipped_lines: list[int]  # titles and units
    unit: str = "line"  # what positions in the file count
    typed: bool = False  # the format spells numbers in one way only
    key: str | None = None  # names the last column, if the format itself has sequences
    letters: bool = False  # of DNA or protein


@dataclass
class _Row:
    line: int
    last_line: int  # a quoted cell can span lines
    cells: list[str]

    @cached_property
    def has_values(self) -> bool:
        return any(is_number(cell) or is_time(cell) for cell in self.cells)

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class LayoutFinder:
    """`symbolic` says that the data may be words, so that a row of words is no row of units."""

    def __init__(self, source: str, options: ReadOptions, symbolic: bool) -> None:
        self._source = source
        self._options = options
        self._symbolic = symbolic

    def find(self, lines: list[str], complete: bool) -> Layout | None:
        """Return None if more lines are needed, which is never the case once `complete`."""
        separator = self._options.separator or self._find_separator(lines)
        rows = self._split(lines, separator)
        if not rows and complete:
            raise Error(f"{self._source} has no rows")
        if not rows or not (complete or self._reaches_data(rows)):
            return None
        width = self._body_width(rows)
        header = self._find_header(rows, width)
        body = [row for row in rows if header is None or row.line > header.line]
        if header and width > 1 and not self._symbolic:
            body = body[self._count_unit_rows(body) :]
        data = [row for row in body if len(row.cells) == width]
        names = None
        if header:
            names = self._fit_names(header, data, width, lines) if data else header.cells
        above = rows[: len(rows) - len(body)]
        return Layout(
            separator,
            names,
            sample=[[row.cells[i] for row in data] for i in range(len(names or data[0].cells))],
            first_data_line=above[-1].last_line + 1 if above else 1,
            skipped_lines=[row.line for row in above if row is not header],
        )

    def _split(self, lines: list[str], separator: str) -> list[_Row]:
        """The rows that are not blank, from the header on if the user has said where it is."""
        first = start = self._options.header_line or 1
        lines = lines[first - 1 :]
        if separator == " ":  # as numpy.savetxt writes it, with "# " before the names
            lines = [line.strip().removeprefix("# ") for line in lines]
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = []
        try:
            for cells in reader:
                end = first + reader.line_num - 1
                rows.append(_Row(start, end, [cell.strip() for cell in cells]))
                start = end + 1
        except csv.Error as error:
            raise BadLine(self._source, start, f"not a table: {error}") from None
        return [row for row in rows if row.filled]

    def _find_separator(self, lines: list[str]) -> str:
        for separator in _SEPARATORS:
            rows = self._split(lines, separator)
            if separator == " " and not any(sum(map(is_number, r.cells)) > 1 for r in rows):
                continue
            if rows and self._body_width(rows) > 1:
                return separator
        return ";"  # one column, whose numbers may yet have decimal commas

    def _body_width(self, rows: list[_Row]) -> int:
        """The commonest width; in a tie the later, since titles come first."""
        width = len(rows[-1].cells)
        tail = [row for row in rows if len(row.cells) == width]
        if not tail[0].has_values and tail[-1].has_values and tail == rows[-len(tail) :]:
            return width  # a header and its rows, however many lines of details stand above
        body = rows if self._symbolic else [row for row in rows if row.has_values] or rows
        return Counter(len(row.cells) for row in reversed(body)).most_common(1)[0][0]

    def _reaches_data(self, rows: list[_Row]) -> bool:
        """Whether the lines that a pipe has delivered so far run as far as the data."""
        last = rows[-1]
        if self._options.header_line is not None:
            enough = len(rows) > bool(self._options.header_line)
        elif len(rows) == 1:
            enough = all(is_number(c) or is_time(c) or is_missing(c) for c in last.cells)
        else:
            enough = any(len(last.cells) - len(row.cells) in (0, 1) for row in rows[:-1])
            enough &= not self._is_detail(last, rows[-2])
        return enough and (self._symbolic or self._is_data(last))

    def _is_detail(self, row: _Row, previous: _Row) -> bool:
        """Whether the row reads like "Exported,2024-01-31", with no pair of names above it."""
        named = previous.filled >= 2 and not previous.has_values
        key = row.cells[0]
        return row.filled == 2 and not (named or self._symbolic or is_number(key) or is_time(key))

    def _is_data(self, row: _Row) -> bool:
        sentinels = self._options.missing or ()
        return row.has_values or all(is_missing(c) or c in sentinels for c in row.cells)

    def _count_unit_rows(self, body: list[_Row]) -> int:
        return next((i for i, row in enumerate(body) if self._is_data(row)), 0)

    def _find_header(self, rows: list[_Row], width: int) -> _Row | None:
        if self._options.header_line is not None:
            return rows[0] if self._options.header_line else None
        if width == 1 and self._stands_apart(rows):
            if self._symbolic:
                raise BadLine(self._source, rows[1].line, f"a name or data? {_SAY_WHICH_LINE}")
            return rows[1]
        full = [row for row in rows if row.has_values and len(row.cells) == width]
        if not full:
            wide = [row for row in rows if len(row.cells) == width]
            return next((row for row in wide if all(row.cells[1:])), wide[0])
        # A spreadsheet pads "Exported,2024-01-31" to the table's width, but leaves it sparse.
        most_filled = max(row.filled for row in full)
        first = next(row for row in full if 2 * row.filled > most_filled)
        above = [row for row in rows if row.line < first.line]
        if words := [row for row in above if not self._is_data(row)]:
            header = max(words, key=lambda row: len(set(row.cells) - {""}))
            if header.filled > 1 or width <= 2 or not self._may_be_names(first, full):
                return header
        if self._may_be_names(first, full) or any(len(row.cells) != width for row in above):
            raise BadLine(self._source, first.line, f"names or data? {_SAY_WHICH_LINE}")
        return None

    def _stands_apart(self, rows: list[_Row]) -> bool:
        """Above one column, only the blank line under it tells a title from a name."""
        if len(rows) < 3 or self._is_data(rows[0]) or self._is_data(rows[1]):
            return False
        return rows[0].line + 1 < rows[1].line == rows[2].line - 1

    @staticmethod
    def _may_be_names(first: _Row, data: list[_Row]) -> bool:
        """Whether a row with numbers may be a header all the same: "0,1,2" or "time,400,450"."""
        numbered = [cell for cell in first.cells if cell]
        if len(numbered) > 1 and numbered == [str(i) for i in range(len(numbered))]:
            return True
        return any(
            not (is_number(top) or is_time(top) or is_missing(top))
            and (is_number(below) or is_time(below))
            for top, below in zip(first.cells, data[-1].cells, strict=True)
        )

    def _fit_names(self, header: _Row, data: list[_Row], width: int, lines: list[str]) -> list[str]:
        names = header.cells
        if len(names) == width:
            return names
        if not any(names[width:]) and not any(any(row.cells[len(names) :]) for row in data):
            return (names + [""] * width)[:width]  # separators left over at the ends of lines
        # R gives no name to its row names, which it quotes or counts from 1.
        in_quotes = all(lines[row.line - 1].startswith('"') for row in data)
        counted = all(row.cells[0] == str(i) for i, row in enumerate(data, 1))
        split_number = self._options.separator is None and re.fullmatch(
            r"\d+,\d+", lines[data[0].line - 1]
        )
        if len(names) == width - 1 and (in_quotes or (counted and not split_number)):
            return ["", *names]
        raise BadLine(
            self._source,
            data[0].line,
            f"{width} cells under the {len(names)} names of line {header.line}; name the "
            f"--separator (';' for one column with decimal commas), or {_SAY_WHICH_LINE}",
        )
