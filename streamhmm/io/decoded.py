"""Decoded frames as CSV: `frame`, `state`, `p_<state>` for each state, the times, then the keys."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamhmm.io.spelling import PLAIN_NUMBER
from streamhmm.io.text import printable

_CELLS_PER_WRITE = 1 << 17
_SIGNED_NUMBER = re.compile(PLAIN_NUMBER.replace(r"\.", "[.,]"))


def as_cell(text: str) -> str:
    """Text that neither a spreadsheet nor a terminal will obey, quoted if CSV needs it."""
    text = printable(text)
    if text.lstrip().startswith(tuple("=+-@")) and not _SIGNED_NUMBER.fullmatch(text):
        text = "'" + text
    # Spreadsheets in many countries split on semicolons.
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"') else text


def write_rows(output: BinaryIO, rows: Sequence[Sequence[str]]) -> None:
    output.write("".join(",".join(map(as_cell, cells)) + "\n" for cells in rows).encode())
    output.flush()


def write_header(output: BinaryIO, own: Sequence[str], carried: Sequence[str]) -> None:
    """A column of the input must not pass for one of the output's own."""
    write_rows(output, [[*own, *(f"input_{name}" if name in own else name for name in carried)]])


def as_column(texts: Sequence[str]) -> pa.Array:
    return _split("\n".join(map(as_cell, texts)).encode(), "\n")


def _as_cells(texts: pa.Array) -> pa.Array:
    if pc.any(pc.match_substring_regex(texts, r'^[ =+@-]|[,;"]|[^ -~]')).as_py():
        return as_column(texts.to_pylist())
    return texts


def _split(data: bytes, separator: str) -> pa.Array:
    """Made from buffers, because `pa.array` first imports pandas wherever that is installed."""
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data)]
    return pc.split_pattern(pa.Array.from_buffers(pa.string(), 1, buffers), separator).values


def _number_rows(values: NDArray[Any]) -> pa.Array:
    """Each row's numbers with commas between, in the fewest digits that restore every bit.

    Formatting floats is most of the cost of decoding a file, and orjson is by far the fastest.
    """
    rows = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    return _split(rows[2:-2], "],[")


_COMMA, _NEWLINE, _NOTHING = _split(b", \n ", " ")


class RowQueue:
    """Rows that arrive in arrays of one length and leave in arrays of another."""

    def __init__(self) -> None:
        self._parts: deque[Any] = deque()

    def put(self, rows: Any) -> None:
        if len(rows):
            self._parts.append(rows)

    def ready(self) -> int:
        return len(self._parts[0]) if self._parts else 0

    def take(self, count: int) -> Any:
        rows = self._parts.popleft()
        if count < len(rows):
            self._parts.appendleft(rows[count:])
        return rows[:count]


class DecodedWriter:
    """Writes each frame's row as soon as its state and its posteriors are both known."""

    def __init__(
        self,
        output: BinaryIO,
        state_names: Sequence[str],
        time_names: Sequence[str] = (),
        first_frame: int = 0,
        keys: Mapping[str, str] | None = None,
        with_header: bool = True,
    ) -> None:
        self._output = output
        self._frame = first_frame
        self._state_cells = as_column(state_names)
        self._rows_per_write = max(1, _CELLS_PER_WRITE // len(state_names))
        self._queues = [RowQueue() for _ in range(2 + len(time_names))]
        keys = keys or {}
        self._key_cells = list(as_column(list(keys.values()))) if keys else []
        if with_header:
            posteriors = (f"p_{name}" for name in state_names)
            write_header(output, ["frame", "state", *posteriors], [*time_names, *keys])

    def add_arrays(
        self, path: NDArray[Any], posteriors: NDArray[Any] | None, times: Sequence[pa.Array] = ()
    ) -> None:
        for queue, rows in zip(self._queues, [path, posteriors, *times], strict=False):
            queue.put(rows)
        while count := min(self._rows_per_write, *(queue.ready() for queue in self._queues)):
            self._write(*(queue.take(count) for queue in self._queues))
        self._output.flush()

    def _write(self, path: NDArray[Any], posteriors: NDArray[Any], *times: pa.Array) -> None:
        frames = np.arange(self._frame, self._frame + len(path))
        self._frame += len(path)
        indices = pa.py_buffer(np.ascontiguousarray(path, np.int64))
        cells = [
            _number_rows(frames[:, None]),
            self._state_cells.take(pa.Array.from_buffers(pa.int64(), len(path), [None, indices])),
            _number_rows(posteriors),
            *map(_as_cells, times),
            *self._key_cells,
        ]
        rows = pc.binary_join_element_wise(*cells, _COMMA)
        _, offsets, text = pc.binary_join_element_wise(rows, _NOTHING, _NEWLINE).buffers()
        self._output.write(text[: np.frombuffer(offsets, np.int32)[len(rows)]])
