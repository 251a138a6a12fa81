"""One stream in the server: its decoder, its offset and its latest updates. No sockets.

A push may come in several parts. They are decoded as they come, so other streams get their turn
in between, but nothing counts or is published until the last part is accepted.
"""

from collections import deque
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm import Decoder, Error
from streamhmm.checks import Floats
from streamhmm.kernels.update import Update
from streamhmm.service import limits, protocol
from streamhmm.service.catalog import Offer
from streamhmm.service.errors import ServiceError
from streamhmm.service.history import Entry
from streamhmm.service.messages import Decoded, ModelInfo, Position, StreamState

Shape = tuple[int, int, bool, bool]

FINISH_CHECKSUM = -1
_OVERHEAD_BYTES = limits.UPDATE_OVERHEAD_BYTES


@cache
def _shared(n_features: int, n_states: int, smooth: bool, eager: bool) -> Shape:
    """One tuple for all streams of a shape, which can then be compared by identity."""
    return n_features, n_states, smooth, eager


class ServedStream:
    def __init__(
        self, name: str, epoch: int, follows: int, info: ModelInfo, follow: bool, first: int
    ) -> None:
        self.name, self.info, self.follow = name, info, follow
        self.epoch = epoch  # tells uses of one name apart
        self.follows = follows  # the epoch of the use before
        self.first = self.offset = self.quiet_from = first  # `offset` counts committed frames
        self.lease = ""
        self.durable: int | None = None
        self.decoder: Decoder | None = None
        self._push: Any = None
        self.expired = False
        self.last_state, self.released = -1, 0
        self.last_row = b""  # the filtered posterior of the last committed frame, packed
        self.history: deque[Entry] = deque()
        self.replies: list[Entry] = []  # that the producer may not have, oldest first
        self.kept_bytes = 0
        self.tick = self.message_frames = 0
        self.active_at = 0.0
        self.checked: Offer | None = None  # the last version that it considered following
        self.uncommitted = False  # some parts of a push are decoded, but not its last
        self._undo: tuple[bytes, int, int] | None = None

    @property
    def posterior(self) -> Floats:
        return np.frombuffer(self.last_row, "<f8")

    def attach(self, decoder: Decoder) -> None:
        # The kernel's own method, which saves each push a Python call.
        self.decoder, self._push = decoder, decoder._streams.push_rows
        self.next_offset = decoder.offset  # past any uncommitted parts
        model, options = decoder.model, (decoder.lag, decoder.smooth, decoder.legal)
        message_frames, self.push_frames = limits.frame_limits(model, *options)
        # A new version of the model must not lower what the producer was told.
        self.message_frames = max(self.message_frames, message_frames)
        if not decoder.finished:
            self.released = decoder.push([]).path_offset
        self.memory = limits.stream_bytes(model.n_states, *options)
        self.shape = _shared(model.n_features, model.n_states, decoder.smooth, decoder.eager)
        self.row_bytes = 8 * model.n_states

    def open_decoder(self) -> Decoder:
        if self.decoder is None:
            ended = "expired after a long silence" if self.expired else "has finished"
            code = "expired" if self.expired else "finished"
            raise ServiceError(f"stream {self.name!r} {ended}", code)
        return self.decoder

    def decode(self, rows: NDArray[Any], start: int, count: int, checksum: int) -> Entry:
        """Decode `count` of the rows, which are known to come next."""
        return self._entry(self._push(rows, start, start + count), count, checksum)

    def _entry(self, update: Update, count: int, checksum: int) -> Entry:
        entry = Entry.__new__(Entry)
        entry.body, entry.checksum, entry.info = update.packed(), checksum, self.info
        entry.size = _OVERHEAD_BYTES + len(entry.body)
        entry.offset, entry.stop = update.offset, update.offset + count
        self.next_offset = entry.stop
        entry.path_offset, entry.path_frames = update.path_offset, len(update.path)
        entry.smoothed_offset = update.smoothed_offset
        entry.smoothed_frames = 0 if update.smoothed is None else len(update.smoothed)
        entry.previous_state, entry.quiet_from = self.last_state, self.quiet_from
        entry.certain = update.certain is not None
        entry.changed = update.changes_state(self.last_state)
        if entry.changed:
            self.last_state, self.quiet_from = update.path.item(-1), entry.stop
        return entry

    def repeat(self, offset: int, count: int, checksum: int) -> Entry | None:
        """The reply already given to this very request."""
        for entry in self.replies:
            if (entry.offset, entry.stop, entry.checksum) == (offset, offset + count, checksum):
                return entry
        return None

    def require_next(self, offset: int) -> Decoder:
        decoder = self.open_decoder()
        if offset == decoder.offset:
            return decoder
        wanted = f"stream {self.name!r} expects offset {self.offset}, not {offset}"
        if offset >= self.offset:
            raise ServiceError(f"{wanted}: frames are missing", "gap", self.offset)
        raise ServiceError(
            f"{wanted}: those frames are already decoded; open it again to continue",
            "already_decoded",
            self.offset,
        )

    def require_room(self, offset: int, count: int) -> None:
        if count > self.message_frames:
            raise ServiceError(
                f"a message may hold {self.message_frames} frames, not {count}", "too_large"
            )
        if self._undo is not None and (
            offset + count - self.offset > self.push_frames
            or self.kept_bytes > limits.UNCOMMITTED_BYTES
        ):
            raise ServiceError(
                f"a push may hold {self.push_frames} frames, in parts of {self.message_frames}",
                "too_large",
            )

    def keep(self, entry: Entry, awaited: int) -> None:
        """Keep the reply, and drop those before `awaited`, which the producer has."""
        if self._undo is not None:
            awaited = min(awaited, self.offset)
        if len(self.replies) == 1:
            oldest = self.replies[0]
            if oldest.offset < awaited:  # the usual case, in which the list need not be resized
                self.replies[0], self.kept_bytes = entry, entry.size
                return
        self.replies.append(entry)
        self.kept_bytes += entry.size
        while len(self.replies) > 1:
            oldest = self.replies[0]
            if oldest.offset >= awaited and (
                oldest.stop > self.offset or len(self.replies) - 1 <= 4 * limits.PIPELINE_MESSAGES
            ):
                break
            self.kept_bytes -= oldest.size
            del self.replies[0]

    def begin_parts(self) -> None:
        if self._undo is None:
            self._undo = (self.open_decoder().snapshot(), self.last_state, self.quiet_from)
            self.uncommitted = True

    def end_parts(self) -> list[Entry]:
        """The parts before the last, which now count."""
        self._undo, self.uncommitted = None, False
        return [entry for entry in self.replies[:-1] if entry.stop > self.offset]

    def roll_back(self) -> None:
        """Undo the parts of a push whose last part has not come."""
        if self._undo is not None:
            snapshot, self.last_state, self.quiet_from = self._undo
            self.attach(Decoder.restore(self.open_decoder().model, snapshot))
            self._undo, self.uncommitted = None, False
            self.replies = [entry for entry in self.replies if entry.stop <= self.offset]
            self.kept_bytes = sum(entry.size for entry in self.replies)

    def forget(self) -> None:
        self.roll_back()
        self.replies, self.kept_bytes = [], 0

    def end(self, expired: bool, ended: bool) -> Entry:
        """Release the tail. A stream that was cut short has not `ended`, and pays no end."""
        decoder = self.open_decoder()
        try:
            update = decoder.finish(ended)
        except Error:
            if not expired:
                raise
            update = decoder.push([])  # no legal tail exists
        self.decoder, self._push, self.expired = None, None, expired
        entry = self._entry(update, 0, FINISH_CHECKSUM)
        entry.changed, entry.final, entry.expired = True, True, expired
        self.quiet_from = entry.quiet_from  # subscribers are told of the end as such
        return entry

    def message(self, entry: Entry, request_id: int = 0) -> bytes:
        header = Decoded(
            request_id,
            self.name,
            entry.info.name,
            entry.info.version,
            self.epoch,
            len(entry.info.states),
            entry.offset,
            entry.stop - entry.offset,
            entry.path_offset,
            entry.path_frames,
            entry.previous_state,
            entry.quiet_from,
            self.durable,
            self.follows,
            entry.smoothed_offset,
            entry.smoothed_frames,
            entry.certain,
            entry.final,
            entry.expired,
        )
        return protocol.pack(header, entry.body)

    def position(self) -> Position:
        quiet_from = self.quiet_from if self._undo is None else self._undo[2]
        ended = self.decoder is None
        return Position(self.name, self.epoch, self.first, self.offset, quiet_from, ended)

    def state(self, request_id: int) -> StreamState:
        last_state = self.last_state if self._undo is None else self._undo[1]
        return StreamState(
            request_id,
            self.name,
            self.info.name,
            self.info.version,
            self.info.states,
            self.offset,
            self.posterior.tolist(),
            self.released,
            None if last_state < 0 else last_state,
            self.decoder is None,
        )
