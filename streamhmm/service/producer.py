"""The producer's side of the protocol. No sockets.

Each operation is a generator that yields requests and is sent their replies, so blocking and
asynchronous transports can drive the same code.
"""

import itertools
from collections.abc import Generator, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamhmm import Update
from streamhmm.checks import whole_number
from streamhmm.frames import as_frames
from streamhmm.service import limits, protocol
from streamhmm.service.arrays import join_updates, pack_frames, unpack_update
from streamhmm.service.errors import ServiceError
from streamhmm.service.protocol import Decoded, Encoding, Header, Refusal, Reply

T = TypeVar("T")
R = TypeVar("R", bound=Header)
Exchange = Generator[tuple[Header, bytes], tuple[Reply, bytes], T]

next_id = itertools.count(1).__next__


def expect(kind: type[R], reply: Reply) -> R:
    if isinstance(reply, kind):
        return reply
    if isinstance(reply, Refusal):
        raise reply.error()
    raise ServiceError(f"the server sent an unexpected {type(reply).__name__}", "malformed")


def hello() -> Exchange[protocol.Welcome]:
    reply, _ = yield protocol.Hello(next_id(), protocol.VERSION), b""
    return expect(protocol.Welcome, reply)


def open_stream(name: str, snapshot: bytes = b"", **options: Any) -> Exchange["Producer"]:
    limits.check_name(name)
    reply, _ = yield protocol.Open(next_id(), protocol.VERSION, name, **options), snapshot
    return Producer(expect(protocol.Opened, reply))


class Producer:
    def __init__(self, opened: protocol.Opened) -> None:
        self.opened = opened
        self.offset = opened.offset
        self.finished = False

    def push(self, chunk: Any) -> Exchange[Update]:
        opened = self.opened
        self._check_open()
        frames = as_frames(chunk, opened.model.n_features, opened.model.features)
        if len(frames) > opened.push_frames:
            raise ServiceError(
                f"a chunk of {len(frames)} frames is over the limit of {opened.push_frames} "
                "for this stream; push it in pieces",
                "too_large",
            )
        updates: list[Update] = []
        offset, end = self.offset, self.offset + len(frames)
        for count, encoding, body in self._parts(frames):
            continues, more = offset > self.offset, offset + count < end
            request = protocol.Push(
                next_id(), opened.stream, opened.lease, offset, count, encoding, continues, more
            )
            reply, arrays = yield request, body
            updates.append(unpack_update(Update, expect(Decoded, reply), arrays))
            offset += count
        self.offset = end
        return updates[0] if len(updates) == 1 else join_updates(updates)

    def finish(self) -> Exchange[Update]:
        self._check_open()
        opened = self.opened
        request = protocol.Finish(next_id(), opened.stream, opened.lease, self.offset)
        reply, arrays = yield request, b""
        update = unpack_update(Update, expect(Decoded, reply), arrays)
        self.finished = True
        return update

    def forecast(self, steps: int) -> Exchange[NDArray[np.float64]]:
        opened, count = self.opened, whole_number("steps", steps, 0)
        reply, body = yield protocol.Forecast(next_id(), opened.stream, opened.lease, count), b""
        expect(protocol.Data, reply)
        return np.frombuffer(body, "<f8").reshape(count, len(opened.model.states)).copy()

    def snapshot(self) -> Exchange[bytes]:
        reply, body = yield protocol.Snapshot(next_id(), self.opened.stream, self.opened.lease), b""
        expect(protocol.Data, reply)
        return body

    def _check_open(self) -> None:
        if self.finished:
            raise ServiceError(f"stream {self.opened.stream!r} has finished", "finished")

    def _parts(self, frames: NDArray[Any]) -> Iterator[tuple[int, Encoding, bytes]]:
        step = self.opened.message_frames
        if len(frames) <= step:
            encoding, body = pack_frames(frames)
            if len(body) <= limits.MAX_MESSAGE_BYTES // 2 or len(frames) == 1:
                yield len(frames), encoding, body
                return
            step = len(frames) // 2  # long text symbols
        for start in range(0, len(frames), step):
            yield from self._parts(frames[start : start + step])
