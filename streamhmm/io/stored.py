"""Parquet and .npy files as tables. Their numbers are taken as stored, never through text."""

import io
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.io.layout import Layout
from streamhmm.io.lines import BLOCK_BYTES
from streamhmm.io.options import ReadOptions
from streamhmm.io.rows import Rows
from streamhmm.io.tables import MAX_BATCH_ROWS, OPENING_LINES, Table
from streamhmm.io.text import printable

MAX_COLUMNS = 1 << 16


def typed_table(source: str, layout: Layout, parts: Iterator[Rows], options: ReadOptions) -> Table:
    """A table whose names are known, and whose opening rows fill in the layout's sample."""
    first = next(parts, None)
    if first is None:
        raise Error(f"{source} has no rows")
    sample = [_as_text(column[:OPENING_LINES]) for column in first.cells.columns]
    return Table(source, replace(layout, sample=sample), chain([first], parts), options)


def bare_layout(names: list[str] | None, unit: str, key: str | None = None) -> Layout:
    return Layout(",", names, [], 1, [], unit, typed=True, key=key)


def _as_text(column: pa.Array) -> list[str]:
    if pa.types.is_duration(column.type):  # it would pass for a plain number
        return ["0:00"] * len(column)
    try:
        return [(cell or "").strip() for cell in column.cast(pa.string()).to_pylist()]
    except pa.ArrowException:
        return [str(column.type)] * len(column)


def _numbered(batches: Iterator[pa.RecordBatch]) -> Iterator[Rows]:
    done = 0
    for batch in batches:
        if batch.num_rows:
            yield Rows(batch, np.arange(done + 1, done + 1 + batch.num_rows))
            done += batch.num_rows


def _need_random_access(stream: io.BufferedReader, source: str, what: str) -> None:
    try:
        stream.raw.seek(0, io.SEEK_CUR)
    except OSError:
        raise Error(f"{source}: {what} cannot be read from a pipe or gzip; give the file") from None


def read_parquet(stream: io.BufferedReader, source: str, options: ReadOptions) -> Table:
    from pyarrow.parquet import ParquetFile

    _need_random_access(stream, source, "Parquet")

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            file = ParquetFile(stream, buffer_size=BLOCK_BYTES, pre_buffer=False)
            yield from file.iter_batches(MAX_BATCH_ROWS, use_threads=False)
        except (pa.ArrowException, OSError) as error:
            problem = printable(str(error).strip())
            raise Error(f"{source} cannot be read as Parquet: {problem}; see --format") from None

    parts = _numbered(batches())
    first = next(parts, None)
    # This is how pandas stores an index that has no name.
    names = (
        ["" if n.startswith("__index_level_") else n for n in first.cells.schema.names]
        if first
        else []
    )
    return typed_table(
        source, bare_layout(names, "row"), chain([first] if first else [], parts), options
    )


def read_npy(stream: io.BufferedReader, source: str, options: ReadOptions) -> Table:
    """(T,), (T, D), records with named fields, or (sequences, T, D)."""
    npy = np.lib.format
    try:
        old = npy.read_magic(stream) == (1, 0)
        shape, by_column, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(
            stream
        )
    except (ValueError, SyntaxError, TokenError) as error:
        raise Error(
            f"{source} cannot be read as .npy: {printable(str(error))}; see --format"
        ) from None
    fields = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
    if any(field.kind not in "biufUSMm" for field in fields):
        raise Error(f"{source} holds {printable(str(dtype))}; save plain numbers or text")
    width = shape[-1] if len(shape) > 1 else 1
    if (
        not 1 <= len(shape) <= (1 if dtype.names else 3)
        or not 0 < width <= MAX_COLUMNS
        or min(shape) < 0
    ):
        raise Error(
            f"{source} has shape {shape}, not (frames,), (frames, features) or "
            f"(sequences, frames, features) with 1 to {MAX_COLUMNS:,} features"
        )
    if not 0 < dtype.itemsize <= BLOCK_BYTES // width:
        raise Error(f"{source}: a row must hold from 1 to {BLOCK_BYTES:,} bytes")
    if by_column := by_column and len(shape) > 1:
        if len(shape) == 3:
            raise Error(f"{source} is in Fortran order; save numpy.ascontiguousarray of it")
        _need_random_access(stream, source, "an array in Fortran order")
    count = math.prod(shape) // width
    origin = stream.tell() if by_column else 0
    step = BLOCK_BYTES // (width * dtype.itemsize)

    def take(items: int, position: int | None = None) -> NDArray[Any]:
        if position is not None:
            stream.seek(origin + position * dtype.itemsize)
        data = stream.read(items * dtype.itemsize)
        if len(data) < items * dtype.itemsize:
            raise Error(f"{source} ends before the {count:,} rows that its header promises")
        return np.frombuffer(data, dtype)

    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, count, step):
            size = min(step, count - start)
            if by_column:
                columns = [take(size, column * count + start) for column in range(width)]
            elif dtype.names:
                records = take(size)
                columns = [records[name] for name in dtype.names]
            else:
                columns = list(take(size * width).reshape(size, width).T)
            if len(shape) == 3:
                columns.append(np.arange(start, start + size) // shape[1])
            yield pa.record_batch(list(map(_as_arrow, columns)), [""] * len(columns))
        if stream.read(1):
            raise Error(f"{source} goes on after its array; save one array in each file")

    layout = bare_layout(
        list(dtype.names or ()) or None, "row", "sequence" if len(shape) == 3 else None
    )
    return typed_table(source, layout, _numbered(batches()), options)


def _as_arrow(column: NDArray[Any]) -> pa.Array:
    if column.dtype.kind in "Mm":
        return pa.array(column.astype(str))
    if column.dtype.kind == "f" and column.itemsize not in (4, 8):
        column = column.astype(np.float64)
    return pa.array(
        column.astype(np.uint8 if column.dtype == bool else column.dtype.newbyteorder("="))
    )
