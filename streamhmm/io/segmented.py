"""Decoded segments as CSV: `label`, `start`, `end`, their times, then the keys."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa
from numpy.typing import NDArray

from streamhmm.io.decoded import RowQueue, write_header, write_rows

if TYPE_CHECKING:
    from streamhmm import Segment, Segmenter


class SegmentWriter:
    """Writes each segment once the first state after it is known.

    Audio gets seconds. A table's time columns are copied from a segment's first and last rows.
    """

    def __init__(
        self,
        output: BinaryIO,
        segmenter: "Segmenter",
        time_names: Sequence[str] | None,  # None for audio
        keys: Mapping[str, str],
        with_header: bool,
    ) -> None:
        self._output = output
        self._segmenter = segmenter
        self._keys = keys
        self._in_seconds = time_names is None
        self._queues = [RowQueue() for _ in range(1 + len(time_names or ()))]
        self._first_times: list[str] | None = None  # of the open segment's first row
        self._last_times: list[str] = []  # of the newest row
        if with_header:
            names = ["seconds"] if time_names is None else time_names
            times = [f"{side}_{name}" for side in ("start", "end") for name in names]
            write_header(output, ["label", "start", "end", *times], list(keys))

    def add_arrays(self, path: NDArray[Any], _: object, times: Sequence[pa.Array] = ()) -> None:
        for queue, rows in zip(self._queues, [path, *times], strict=False):
            queue.put(rows)
        while count := min(queue.ready() for queue in self._queues):
            self._push(*(queue.take(count) for queue in self._queues))

    def close(self) -> None:
        write_rows(self._output, [self._row(s, self._last_times) for s in self._segmenter.finish()])

    def _push(self, path: NDArray[Any], *times: pa.Array) -> None:
        def times_at(row: int) -> list[str]:
            return self._last_times if row < 0 else [column[row].as_py() for column in times]

        offset, rows = self._segmenter.offset, []
        if self._first_times is None:
            self._first_times = times_at(0)
        for segment in self._segmenter.push(path):
            rows.append(self._row(segment, times_at(segment.end - offset - 1)))
            self._first_times = times_at(segment.end - offset)
        self._last_times = times_at(len(path) - 1)
        write_rows(self._output, rows)

    def _row(self, segment: "Segment", last_times: list[str]) -> list[str]:
        times = [*(self._first_times or ()), *last_times]
        if self._in_seconds:
            times = [repr(segment.start_seconds), repr(segment.end_seconds)]
        return [segment.label, str(segment.start), str(segment.end), *times, *self._keys.values()]
