"""What `decode` and `send` write for one sequence."""

import sys
from collections.abc import Sequence as Columns
from typing import TYPE_CHECKING, Any

import streamhmm as sh
from streamhmm.io.decoded import DecodedWriter
from streamhmm.io.segmented import SegmentWriter

if TYPE_CHECKING:
    from streamhmm.io.inputs import Sequence
    from streamhmm.service.messages import ModelInfo


class Output:
    """Frames or segments on stdout, from `first_frame` on.

    Frames before that were left undecided by an earlier producer of the stream.
    """

    def __init__(
        self,
        model: "sh.HMM | ModelInfo",
        sequence: "Sequence",
        segments: bool,
        with_header: bool,
        first_frame: int = 0,
    ) -> None:
        self._first = first_frame
        stdout, times, keys = sys.stdout.buffer, sequence.time_names, sequence.keys
        self.writer: DecodedWriter | SegmentWriter
        if segments:
            names = None if sequence.is_audio else times
            segmenter = sh.Segmenter(model, first_frame)
            self.writer = SegmentWriter(stdout, segmenter, names, keys, with_header)
        else:
            states = model.state_names if isinstance(model, sh.HMM) else model.states
            self.writer = DecodedWriter(stdout, states, times, first_frame, keys, with_header)

    def add(self, update: "sh.Update", times: Columns[Any] = ()) -> None:
        """Take a decoder's update, and the time columns of the chunk that caused it."""
        path = update.path[max(0, self._first - update.path_offset) :]
        posteriors = update.filtered
        if update.smoothed is not None and update.smoothed_offset is not None:
            posteriors = update.smoothed[max(0, self._first - update.smoothed_offset) :]
        self.writer.add_arrays(path, posteriors, times)

    def close(self) -> None:
        if isinstance(self.writer, SegmentWriter):
            self.writer.close()
