"""Decoded frames as CSV: `frame`, `state`, `p_<state>` for each state, then the time columns."""

import re
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamhmm.io.spelling import PLAIN_NUMBER
from streamhmm.io.text import printable

if TYPE_CHECKING:
    from streamhmm.decoder import Update

_CELLS_PER_WRITE = 1 << 17
_SIGNED_NUMBER = re.compile(PLAIN_NUMBER.replace(r"\.", "[.,]"))


def _as_cell(text: str) -> str:
    """Text that neither a spreadsheet nor a terminal will obey, quoted if CSV needs it."""
    text = printable(text)
    if text.lstrip().startswith(tuple("=+-@")) and not _SIGNED_NUMBER.fullmatch(text):
        text = "'" + text
    # Spreadsheets in many countries split on semicolons.
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',;"') else text


def _as_cells(texts: pa.Array) -> pa.Array:
    if pc.any(pc.match_substring_regex(texts, r'^[ =+@-]|[,;"]|[^ -~]')).as_py():
        return pa.array([_as_cell(text) for text in texts.to_pylist()])
    return texts


def _to_arrow(values: NDArray[Any]) -> pa.Array:
    return pa.array(np.ascontiguousarray(values))


class _Queue:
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
        smoothed: bool = False,
        first_frame: int = 0,
    ) -> None:
        self._output = output
        self._smoothed = smoothed
        self._frame = first_frame
        self._state_cells = pa.array([_as_cell(name) for name in state_names])
        self._rows_per_write = max(1, _CELLS_PER_WRITE // len(state_names))
        self._queues = [_Queue() for _ in range(2 + len(time_names))]
        header = ["frame", "state", *(f"p_{name}" for name in state_names), *time_names]
        output.write((",".join(map(_as_cell, header)) + "\n").encode())
        output.flush()

    def add(self, update: "Update", times: Sequence[pa.Array] = ()) -> None:
        """Take a decoder's update, and the time columns of the chunk that caused it."""
        self.add_arrays(update.path, update.smoothed if self._smoothed else update.filtered, times)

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
        cells = [
            _to_arrow(frames).cast(pa.string()),
            self._state_cells.take(_to_arrow(path)),
            *(_to_arrow(column).cast(pa.string()) for column in posteriors.T),
            *map(_as_cells, times),
        ]
        rows = pc.binary_join_element_wise(*cells, ",")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")
        self._output.write(text[0].as_buffer())
        self._output.write(b"\n")
