"""Columns of text cells as numbers, symbols or labels."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.io.columns import Columns, Role
from streamhmm.io.kinds import ColumnKind, Kind, Symbols
from streamhmm.io.layout import Layout
from streamhmm.io.lines import BadLine
from streamhmm.io.options import ReadOptions
from streamhmm.io.rows import Rows
from streamhmm.io.spelling import (
    GROUPED_NUMBER,
    MINUS_INFINITY,
    MISSING_MARKS,
    PLAIN_NUMBER,
    ambiguity_codes,
    evident_decimal_mark,
    is_missing,
    is_number,
    plain_number,
)
from streamhmm.io.text import listed, printable, quoted

_IF_MISSING = "if it stands for no value, name it with --missing"
_NOT_A_NUMBER = f"is not a number; {_IF_MISSING}"
_NOT_A_COUNT = f"is not a count; {_IF_MISSING}"
_IN_DOUBT = "leaves the decimal mark in doubt; settle it with --decimal '.' or --decimal ','"


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _not_among(known: Symbols) -> str:
    names = listed([str(symbol) for symbol in known])
    return f"is not among the model's symbols ({names}); see --missing"


def _swap_marks(cells: pa.Array) -> pa.Array:
    for old, new in ((".", "\n"), (",", "."), ("\n", ",")):
        cells = pc.replace_substring(cells, old, new)
    return cells


class CellReader:
    def __init__(self, source: str, layout: Layout, columns: Columns, options: ReadOptions) -> None:
        self._source = source
        self._columns = columns
        self._decimal_given = options.decimal is not None
        # None until a number shows which mark the table uses.
        self._decimal = options.decimal or evident_decimal_mark(
            cell for cells in layout.sample for cell in cells
        )
        if layout.typed:
            self._decimal = options.decimal or "."
        self._unit = layout.unit
        self._letters = layout.letters
        # Semicolons come from countries where 1.234 can be a thousand and more.
        self._point_in_doubt = layout.separator == ";" and len(layout.sample) > 1
        self._sentinels = options.missing or ()
        self._sentinel_values = [v for v in map(plain_number, self._sentinels) if v is not None]

    def text(self, rows: Rows, column: int) -> pa.Array:
        cells = rows.cells.column(column)
        if cells.type != pa.string():
            try:
                cells = cells.cast(pa.string())
            except pa.ArrowException:
                problem = f"holds {cells.type}, not numbers or text; choose with --columns"
                label = self._columns.label(column)
                raise Error(f"{self._source}: column {label} {printable(problem)}") from None
        return pc.utf8_trim_whitespace(cells.fill_null("") if cells.null_count else cells)

    def check_for_totals(self, rows: Rows) -> None:
        """A spreadsheet's row of totals would pass for one more frame."""
        for column in self._columns.with_role(Role.TIME, Role.ROW_NUMBER)[:1]:
            if rows.cells.column(column).type != pa.string():
                continue
            totals = _matches(rows.cells.column(column), "(?i) *(grand )?(totals?|sum|average):? *")
            if totals.true_count:
                wrong = np.asarray(totals.fill_null(False))
                self.refuse(rows, column, wrong, "is no frame; remove the row")

    def read(self, rows: Rows, column: int, kind: ColumnKind) -> NDArray[Any]:
        if not isinstance(kind, Kind):
            return self.symbols(rows, column, kind)
        if kind is Kind.WORD:
            return self.words(rows, column)
        values = self.numbers(rows, column, minus_infinity=kind is Kind.SCORE)
        if kind is Kind.COUNT:
            self.refuse(rows, column, (values < 0) | (values % 1 > 0), _NOT_A_COUNT)
        return values

    def numbers(self, rows: Rows, column: int, minus_infinity: bool = False) -> NDArray[np.float64]:
        """NaN for a missing value. Each number is the float nearest to what is written."""
        parsed, ruled_out = None, None
        cells = rows.cells.column(column)
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            return self._stored_numbers(rows, column, minus_infinity)
        if self._decimal == "." and cells.type == pa.string() and not cells.null_count:
            with suppress(pa.ArrowInvalid):
                parsed = cells.cast(pa.float64())
        if parsed is None or not np.isfinite(np.from_dlpack(parsed)).all():
            cells = self.text(rows, column)
            if minus_infinity:
                ruled_out = _matches(cells, MINUS_INFINITY)
                cells = pc.if_else(ruled_out, "", cells)
            parsed = self._untidy_numbers(rows, column, cells)
        values = np.asarray(np.from_dlpack(parsed), np.float64)
        self.refuse(rows, column, np.isinf(values), "is too large a number")
        if ruled_out is not None:
            values = np.where(ruled_out.to_numpy(zero_copy_only=False), -np.inf, values)
        if self._sentinel_values:
            return np.where(np.isin(values, self._sentinel_values), np.nan, values)
        return values

    def _stored_numbers(self, rows: Rows, column: int, minus_infinity: bool) -> NDArray[np.float64]:
        cells = rows.cells.column(column)
        values = np.asarray(cells.to_numpy(zero_copy_only=False))
        # In the column's own precision, since -99.9 is another number in 32 bits.
        sentinels = np.array(
            self._sentinel_values, values.dtype if values.dtype.kind == "f" else float
        )
        numbers = np.where(np.isin(values, sentinels), np.nan, values.astype(np.float64))
        wrong = np.isposinf(numbers) if minus_infinity else np.isinf(numbers)
        if {"inf", "-inf"} & set(self._sentinels):
            numbers[wrong] = np.nan
        else:
            self.refuse(rows, column, wrong, _NOT_A_NUMBER)
        return numbers

    def words(self, rows: Rows, column: int) -> NDArray[np.object_]:
        """None for a missing value. "NA" and "?" stay, since either may be a word of the data."""
        encoded = self.text(rows, column).dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        words = [None if not word or word in self._sentinels else word for word in distinct]
        return np.array(words, dtype=object)[np.from_dlpack(encoded.indices).astype(np.intp)]

    def labels(
        self, rows: Rows, column: int, meanings: Mapping[str | None, Any], problem: str
    ) -> NDArray[np.object_]:
        """What each cell stands for. `problem` describes a word that has no meaning."""
        words = self.words(rows, column)
        self.refuse(rows, column, np.array([word not in meanings for word in words]), problem)
        return np.array([meanings[word] for word in words], dtype=object)

    def symbols(self, rows: Rows, column: int, known: Symbols) -> NDArray[Any]:
        values: NDArray[Any]
        if self._letters:
            return self._known_letters(rows, column, known)
        if isinstance(known[0], str):
            values, allowed = self.words(rows, column), {None, *known}
            unknown = np.array([word not in allowed for word in values])
            for row in np.flatnonzero(unknown):
                if is_missing(values[row]):
                    values[row], unknown[row] = None, False
        else:
            values = self.numbers(rows, column)
            unknown = ~np.isin(values, known) & ~np.isnan(values)
        if unknown.any():
            self.refuse(rows, column, unknown, _not_among(known))
        return values

    def _known_letters(self, rows: Rows, column: int, known: Symbols) -> NDArray[np.object_]:
        """Letters match in either case, and an ambiguity code that is no symbol is missing."""
        meanings: dict[str | None, Any] = dict.fromkeys([None, *ambiguity_codes(map(str, known))])
        meanings |= {str(symbol).upper(): symbol for symbol in sorted(known, reverse=True)}
        return self.labels(rows, column, meanings, _not_among(known))

    def _untidy_numbers(self, rows: Rows, column: int, cells: pa.Array) -> pa.Array:
        marks = pa.array([*MISSING_MARKS, *map(str.lower, self._sentinels)])
        missing = pc.is_in(pc.utf8_lower(cells), marks)
        cells = pc.replace_substring(pc.if_else(missing, "0", cells), "\N{MINUS SIGN}", "-")
        if self._decimal is None:
            self._settle_decimal(rows, column, cells)
        if self._decimal == ",":
            cells = _swap_marks(cells)
        if not pc.all(_matches(cells, PLAIN_NUMBER)).as_py():
            grouped = _matches(cells, GROUPED_NUMBER)
            if not self._decimal_given:  # 1,234 alone may be a slip into the other decimal mark
                grouped = pc.and_(grouped, _matches(cells, ".*,.*[.,].*"))
            cells = pc.if_else(grouped, pc.replace_substring(cells, ",", ""), cells)
            wrong = pc.invert(_matches(cells, PLAIN_NUMBER)).to_numpy(zero_copy_only=False)
            if wrong.any() and is_number(self.text(rows, column)[int(wrong.argmax())].as_py()):
                self.refuse(rows, column, wrong, _IN_DOUBT)
            self.refuse(rows, column, wrong, _NOT_A_NUMBER)
        return pc.if_else(missing, np.nan, pc.utf8_ltrim(cells, "+").cast(pa.float64()))

    def _settle_decimal(self, rows: Rows, column: int, cells: pa.Array) -> None:
        marked = pc.match_substring_regex(cells, "[.,]")
        candidates = cells.filter(marked)[:1000].to_pylist()
        self._decimal = evident_decimal_mark(candidates)
        if self._decimal is None and self._point_in_doubt and any(map(is_number, candidates)):
            self.refuse(rows, column, marked.to_numpy(zero_copy_only=False), _IN_DOUBT)

    def refuse(self, rows: Rows, column: int, wrong: NDArray[np.bool_], problem: str) -> None:
        """Raise for the first wrong cell, if there is one."""
        if wrong.any():
            row = int(wrong.argmax())
            cell = quoted(self.text(rows, column)[row].as_py())
            label = self._columns.label(column) if rows.places is None else str(rows.places[row])
            raise BadLine(
                self._source, int(rows.lines[row]), f"{cell} {problem}", label, self._unit
            )
