"""One stream in the server: its decoder, its offset and its latest replies. No sockets.

A push may come in several parts. They are decoded as they come, so other streams get their turn
in between, but nothing counts or is published until the last part is accepted.
"""

import zlib
from collections.abc import Iterator

from streamhmm import HMM, Decoder, Update
from streamhmm.service import limits
from streamhmm.service.arrays import pack_update, unpack_frames
from streamhmm.service.errors import ServiceError
from streamhmm.service.protocol import (
    Decoded,
    Finish,
    Forecast,
    ModelInfo,
    Open,
    Position,
    Push,
    Snapshot,
)

Result = tuple[Decoded, bytes]


class ServedStream:
    def __init__(
        self, request: Open, decoder: Decoder, info: ModelInfo, run: str, opened: int, previous: int
    ) -> None:
        model = decoder.model
        self.name = request.stream
        self.info = info
        self.options = options_of(request)
        self.window = window_of(request, model)
        self.message_frames, self.push_frames = limits.frame_limits(
            model.n_states, model.n_features, request.smooth
        )
        self.lease = ""
        self.offset = decoder.offset  # of the first frame that is not committed
        self.opened = opened
        self.tick = previous  # of the latest update published under this name
        self.kept_bytes = 0
        self._run = run
        self._model = model
        self._decoder: Decoder | None = decoder
        self._undo: bytes | None = None
        # The latest push or finish, part by part: (offset, frames, checksum) -> result.
        self._kept: dict[tuple[int, int, int], Result] = {}

    @property
    def finished(self) -> bool:
        return self._decoder is None

    @property
    def uncommitted(self) -> bool:
        return self._undo is not None

    def position(self) -> Position:
        return Position(self.name, self.opened, self.tick, self.offset, self.finished)

    def push(self, request: Push, body: bytes) -> tuple[Result, bool]:
        """The reply, and whether there is now something to `commit`."""
        if self._undo is not None and not request.continues:
            self.forget()
        key = (request.offset, request.frames, zlib.crc32(body))
        if key in self._kept:
            return self._kept[key], False
        try:
            decoder = self._decoder_at(request.offset)
            self._check_size(request)
            frames = unpack_frames(request, body, self.info.n_features)
            undo = decoder.snapshot() if request.more and self._undo is None else self._undo
            result = self._result(request.id, decoder.push(frames), final=False)
        except Exception:
            self.roll_back()
            raise
        if request.frames == 0:
            return result, False
        self._keep(key, result)
        self._undo = undo if request.more else None
        return result, not request.more

    def finish(self, request: Finish) -> tuple[Result, bool]:
        """As `push`."""
        self.roll_back()
        key = (request.offset, -1, 0)
        if key in self._kept:
            return self._kept[key], False
        result = self._result(request.id, self._decoder_at(request.offset).finish(), final=True)
        self._keep(key, result)
        self._decoder = None
        return result, True

    def look(self, request: Forecast | Snapshot) -> bytes:
        """Answer from the committed frames."""
        self.roll_back()
        decoder = self._decoder_at(self.offset)
        if isinstance(request, Snapshot):
            return decoder.snapshot()
        if request.steps > self.message_frames:
            raise ServiceError(f"a forecast may have {self.message_frames} steps", "too_large")
        return decoder.forecast(request.steps).astype("<f8").tobytes()

    def commit(self, ticks: Iterator[int]) -> list[Result]:
        """Count the latest push or finish, and number its updates for publication."""
        results = list(self._kept.values())
        for header, _ in results:
            header.previous = self.tick
            header.tick = self.tick = next(ticks)
            self.offset += header.frames
        return results

    def roll_back(self) -> None:
        """Undo the parts of a push whose last part has not come."""
        if self._undo is not None:
            self.forget()

    def forget(self) -> None:
        """Free the kept replies, undoing them if they are not committed."""
        if self._undo is not None:
            self._decoder = Decoder.restore(self._model, self._undo)
            self._undo = None
        self._kept = {}
        self.kept_bytes = 0

    def _keep(self, key: tuple[int, int, int], result: Result) -> None:
        if self._undo is None:
            self._kept = {key: result}
            self.kept_bytes = len(result[1])
        else:
            self._kept[key] = result
            # A tiny part costs more in bookkeeping than in bytes.
            self.kept_bytes += max(len(result[1]), limits.SMALL_REPLY_BYTES)

    def _decoder_at(self, offset: int) -> Decoder:
        if self._decoder is None:
            raise ServiceError(f"stream {self.name!r} has finished", "finished")
        if offset == self._decoder.offset:
            return self._decoder
        wanted = f"stream {self.name!r} expects offset {self.offset}, not {offset}"
        if offset >= self.offset:
            raise ServiceError(f"{wanted}: frames are missing", "gap", self.offset)
        raise ServiceError(
            f"{wanted}: those frames are already decoded; open it again to continue",
            "already_decoded",
            self.offset,
        )

    def _check_size(self, request: Push) -> None:
        if request.frames > self.message_frames:
            raise ServiceError(
                f"a message may hold {self.message_frames} frames, not {request.frames}",
                "too_large",
            )
        if self._undo is not None and (
            request.offset + request.frames - self.offset > self.push_frames
            or self.kept_bytes > limits.UNCOMMITTED_BYTES
        ):
            raise ServiceError(
                f"a push may hold {self.push_frames} frames, in parts of {self.message_frames}",
                "too_large",
            )

    def _result(self, request_id: int, update: Update, final: bool) -> Result:
        frames, states = update.filtered.shape
        header = Decoded(
            request_id,
            self._run,
            self.name,
            self.info.name,
            self.opened,
            0,
            0,
            states,
            update.offset,
            frames,
            update.path_offset,
            len(update.path),
            update.smoothed_offset,
            0 if update.smoothed is None else len(update.smoothed),
            update.certain is not None,
            final,
        )
        return header, pack_update(update)


def options_of(request: Open | Decoder) -> tuple[int, bool, bool, bool]:
    return request.lag, request.smooth, request.eager, request.legal


def window_of(request: Open, model: HMM) -> int:
    return (request.lag + 1) * model.n_states
