"""The producer's side of one stream, shared by the blocking and the asyncio client."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats, whole_number
from streamhmm.errors import Error
from streamhmm.frames import as_frames
from streamhmm.kernels.chunks import plain_bytes
from streamhmm.service import arrays, limits, messages
from streamhmm.service.errors import PartlyRefused, ServerTimeout, ServiceError
from streamhmm.service.link import Exchange, Link, Links, next_id
from streamhmm.service.messages import Decoded, Encoding, Push, Refusal
from streamhmm.service.protocol import expect
from streamhmm.service.update import StreamUpdate

log = logging.getLogger(__name__)

R = TypeVar("R", bound=messages.Header)

# Each takes a restart of the server, so this many in one call mean that it cannot stay up.
MAX_RECOVERIES = 100
PART_OVERHEAD_BYTES = 200


class Part(msgspec.Struct, gc=False):
    """The frames of one message."""

    offset: int
    frames: int
    encoding: Encoding
    body: bytes
    continues: bool = False
    more: bool = False


class Producer:
    def __init__(self, link: Link, opened: messages.Opened) -> None:
        self.link, self.opened = link, opened
        self.name, self.lease, self.offset = opened.stream, opened.lease, opened.offset
        self.durable = opened.durable
        self.finished = False
        self.is_full = False  # the log has reached its bound
        model = opened.model
        self.model_name = model.name
        sizes = (model.n_features, len(model.states))
        shape = (link, *sizes, opened.smooth, opened.eager, opened.message_frames)
        # Streams of one shape can share a message, and one tuple for them all is quick to compare.
        self.shape = link.shapes.setdefault(shape, shape)
        self._width = model.n_features
        self._most_plain_bytes = 8 * self._width * min(opened.message_frames, opened.push_frames)
        # What the server has decoded but could still lose.
        self._log: deque[Part] = deque()
        self._log_bytes = 0

    def frames(self, chunk: Any) -> NDArray[Any]:
        opened = self.opened
        if self.finished:
            raise ServiceError(f"stream {self.name!r} has finished", "finished")
        frames = as_frames(chunk, opened.model.n_features, opened.model.features)
        if len(frames) > opened.push_frames:
            raise ServiceError(
                f"a chunk of {len(frames)} frames is over the limit of {opened.push_frames} "
                "for this stream; push it in pieces",
                "too_large",
            )
        return frames

    def push(self, chunk: Any) -> Exchange[StreamUpdate]:
        parts = self._chunk_parts(chunk, self.offset)
        if len(parts) == 1 and not self.is_full:
            # The usual case, without the bookkeeping of a pipeline.
            part = parts[0]
            request = Push(
                next_id(), self.name, self.lease, part.offset, part.frames, part.encoding
            )
            reply, body = yield from self.link.ask(request, part.body)
            if type(reply) is Decoded:
                self.advance(part, reply.durable)
                return arrays.unpack_update(reply, body)
            if not _is_gap(reply):
                expect(Decoded, reply)
        updates: list[StreamUpdate] = []
        yield from self._deliver(iter(parts), updates)
        return updates[0]

    def push_all(self, chunks: Iterable[Any]) -> Exchange[list[StreamUpdate]]:
        updates: list[StreamUpdate] = []
        failures: list[Exception] = []

        def parts(offset: int) -> Iterator[Part]:
            try:
                for chunk in chunks:
                    for part in self._chunk_parts(chunk, offset):
                        offset += part.frames
                        yield part
            except Error as error:  # the chunks before it are still to be answered
                failures.append(error)

        try:
            yield from self._deliver(parts(self.offset), updates)
            if failures:
                raise failures[0]
        except Error as error:
            raise PartlyRefused(dict(enumerate(updates)), {len(updates): error}) from error
        return updates

    def _deliver(self, parts: Iterator[Part], updates: list[StreamUpdate]) -> Exchange[None]:
        """Keep several parts in flight, and append each chunk's update once it is whole."""
        link = self.link
        queue: deque[Part] = deque()  # from the start of the first incomplete chunk
        answers: list[StreamUpdate] = []
        sent, recoveries, ahead = 0, 0, limits.PIPELINE_MESSAGES
        link.abandon()
        while True:
            while sent - len(answers) < ahead:
                if sent == len(queue):
                    if (part := next(parts, None)) is None:
                        break
                    queue.append(part)
                # Room is made before a chunk goes, so a failure here has decoded nothing.
                if self.is_full and not queue[sent].continues:
                    if sent:
                        break
                    yield from self.checkpoint()
                self._send(queue[sent], self.offset, replay=False)
                sent += 1
            if not queue:
                return
            reply, body = yield from link.reply()
            if type(reply) is Refusal and reply.code == "gap" and recoveries < MAX_RECOVERIES:
                yield from self._replay_from(reply)
                answers, sent, recoveries = [], 0, recoveries + 1
                continue
            header = reply if type(reply) is Decoded else expect(Decoded, reply)
            update = arrays.unpack_update(header, body)
            if queue[len(answers)].more:
                answers.append(update)
                continue
            if answers:
                for _ in answers:
                    self.advance(queue.popleft(), header.durable)
                update = arrays.join_updates([*answers, update])
                sent, answers = sent - len(answers), []
            self.advance(queue.popleft(), header.durable)
            updates.append(update)
            sent, recoveries = sent - 1, 0

    def _send(self, part: Part, awaited: int, replay: bool) -> None:
        offset = part.offset
        request = Push(next_id(), self.name, self.lease, offset, part.frames, part.encoding)
        if replay:
            request.replay = True
        elif part.continues or part.more:
            request.continues, request.more = part.continues, part.more
        if awaited < offset:
            request.awaited = awaited
        self.link.send(request, part.body)

    def advance(self, part: Part, durable: int | None) -> None:
        """Note that the server has decoded `part`, and has saved the frames before `durable`."""
        self.offset += part.frames
        if durable is not None:
            if part.frames:
                self._log.append(part)
                self.link.unsaved[self] = None
                self._log_bytes += len(part.body) + PART_OVERHEAD_BYTES
            self._trim(durable)

    def rewind(self, offset: int) -> None:
        """Go back to before the latest push, as if its answer had been lost."""
        self.offset = offset
        if self.durable is not None:
            while self._log and self._log[-1].offset >= offset:
                self._log_bytes -= len(self._log.pop().body) + PART_OVERHEAD_BYTES
            self._trim(self.durable)

    def _trim(self, durable: int) -> None:
        self.durable, held = durable, self._log
        while held and held[0].offset + held[0].frames <= durable:
            self._log_bytes -= len(held.popleft().body) + PART_OVERHEAD_BYTES
        if not held:
            self.link.unsaved.pop(self, None)
        self.is_full = self._log_bytes > limits.PRODUCER_LOG_BYTES

    def _replay_from(self, gap: Refusal) -> Exchange[None]:
        """Bring a server that restarted from a checkpoint back to this stream's offset."""
        link = self.link
        for _ in range(MAX_RECOVERIES):
            link.abandon()
            parts = [part for part in self._log if part.offset >= (gap.expected or 0)]
            if (parts[0].offset if parts else self.offset) != gap.expected:
                raise ServiceError(
                    f"the server has lost frames {gap.expected} to {self.offset - 1} of stream "
                    f"{self.name!r}, which it had reported saved",
                    "restarted",
                    gap.expected,
                )
            ahead = limits.PIPELINE_MESSAGES
            for part in parts[:ahead]:
                self._send(part, gap.expected or 0, replay=True)
            for index, part in enumerate(parts):
                reply, _body = yield from link.reply()
                if isinstance(reply, Refusal) and _is_gap(reply):
                    gap = reply
                    break
                expect(Decoded, reply)
                if index + ahead < len(parts):
                    self._send(parts[index + ahead], part.offset, replay=True)
            else:
                return
        raise gap.error()

    def _ask(
        self, kind: type[R], build: Callable[..., messages.Leased], *more: int
    ) -> Exchange[tuple[R, bytes]]:
        for _ in range(MAX_RECOVERIES):
            request = build(next_id(), self.name, self.lease, self.offset, *more)
            reply, body = yield from self.link.ask(request)
            if not (isinstance(reply, Refusal) and _is_gap(reply)):
                break
            yield from self._replay_from(reply)
        return expect(kind, reply), body

    def finish(self, ended: bool = True) -> Exchange[StreamUpdate]:
        self.frames([])
        header, body = yield from self._ask(Decoded, messages.Finish, ended)
        update = arrays.unpack_update(header, body)
        self.finished = True
        if self.durable is not None:
            self._trim(self.offset)
        return update

    def forecast(self, steps: int) -> Exchange[Floats]:
        count = whole_number("steps", steps, 0)
        _, body = yield from self._ask(messages.Data, messages.Forecast, count)
        return np.frombuffer(body, "<f8").reshape(count, len(self.opened.model.states)).copy()

    def snapshot(self) -> Exchange[bytes]:
        return (yield from self._ask(messages.Data, messages.Snapshot))[1]

    def checkpoint(self) -> Exchange[int | None]:
        saved, _ = yield from self._ask(messages.Saved, messages.Checkpoint)
        if saved.durable is not None:
            self._trim(saved.durable)
        return saved.durable

    def _chunk_parts(self, chunk: Any, offset: int) -> list[Part]:
        body = plain_bytes(chunk, self._width)
        if body is None or len(body) > self._most_plain_bytes or self.finished:
            return self._parts(self.frames(chunk), offset)
        return [Part(offset, len(body) // (8 * self._width), "float64", body)]

    def _parts(self, frames: NDArray[Any], offset: int) -> list[Part]:
        step = self.opened.message_frames
        if len(frames) <= step:
            encoding, body = arrays.pack_frames(frames)
            if len(body) <= limits.MAX_MESSAGE_BYTES // 2 or len(frames) == 1:
                return [Part(offset, len(frames), encoding, body)]
            step = len(frames) // 2  # long text symbols
        starts = range(0, len(frames), step)
        parts = [part for k in starts for part in self._parts(frames[k : k + step], offset + k)]
        last = parts[-1]
        return [
            msgspec.structs.replace(part, continues=part is not parts[0], more=part is not last)
            for part in parts
        ]


def _is_gap(reply: messages.Header) -> bool:
    return isinstance(reply, Refusal) and reply.code == "gap"


def save_all(links: Links) -> Exchange[None]:
    """Before a client closes: its copy may be the only one of frames that are not yet saved."""
    for link in links.all:
        for producer in list(link.unsaved):
            try:
                yield from producer.checkpoint()
            except (ServerTimeout, ServiceError) as error:
                if isinstance(error, ServiceError) and error.code != "storage":
                    continue  # the stream has ended or has another producer
                log.warning(
                    "the latest frames of %d streams may be lost: %s", len(link.unsaved), error
                )
                break
