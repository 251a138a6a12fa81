"""The subscriber's side of the protocol: published messages in, updates and losses out.

No sockets. Each update names the one before it, which shows a loss in mid-stream; marks show a
loss that no update follows.
"""

import secrets
from collections import deque
from collections.abc import Iterable

from streamhmm import Update
from streamhmm.errors import Error
from streamhmm.service import protocol
from streamhmm.service.arrays import unpack_update
from streamhmm.service.errors import MissedFrames, ServiceError
from streamhmm.service.limits import check_name
from streamhmm.service.producer import next_id
from streamhmm.service.protocol import Decoded, Mark, Position


class StreamUpdate(Update):
    """An `Update` that names its `stream` and `model`; `final` says the stream has finished."""

    stream: str
    model: str
    final: bool


def checked_names(streams: Iterable[str] | None) -> list[str] | None:
    if streams is None:
        return None
    names = [streams] if isinstance(streams, str) else list(streams)
    if not names:
        raise Error("the list of streams is empty; pass None to receive every stream")
    for name in names:
        check_name(name)
    return names


class Feed:
    def __init__(self, streams: list[str] | None, run: str) -> None:
        self.events: deque[StreamUpdate | MissedFrames] = deque()
        self._streams = streams
        self._run = run
        self._token = secrets.token_hex(8)
        self._marked: int | None = None  # everything up to this tick is accounted for
        self._positions: dict[str, Position] = {}

    @property
    def live(self) -> bool:
        """Whether the server has shown that it holds every subscription."""
        return self._marked is not None

    def topics(self) -> list[bytes]:
        """To be subscribed to in order: a mark, whose topic is last, then confirms them all."""
        if self._streams is None:
            updates = [protocol.ALL_UPDATES]
        else:
            updates = [protocol.update_topic(name) for name in self._streams]
        return [*updates, protocol.mark_topic(self._token)]

    def ping(self) -> protocol.Ping:
        return protocol.Ping(next_id(), self._token, self._streams, self._marked)

    def check_run(self, run: str) -> None:
        if run != self._run:
            raise ServiceError("the server has restarted and lost its streams", "restarted")

    def receive(self, message: bytes) -> None:
        header, body = protocol.unpack(protocol.PUBLICATIONS, message.partition(b"\n")[2])
        self.check_run(header.run)
        if isinstance(header, Mark):
            self._mark(header)
        elif self.live:
            self._update(header, body)

    def _update(self, header: Decoded, body: bytes) -> None:
        name, opened = header.stream, header.opened
        self._reach(Position(name, opened, header.previous, header.offset, False))
        end = header.offset + header.frames
        self._positions[name] = Position(name, opened, header.tick, end, header.final)
        update = unpack_update(StreamUpdate, header, body)
        update.stream, update.model, update.final = name, header.model, header.final
        self.events.append(update)

    def _mark(self, mark: Mark) -> None:
        if self.live and mark.since is None:
            return  # a second answer to the opening ping
        for position in mark.positions:
            if self.live:
                self._reach(position)
            self._positions[position.stream] = position
        self._marked = mark.tick
        self._positions = {name: at for name, at in self._positions.items() if not at.final}

    def _reach(self, position: Position) -> None:
        """Report whatever lies between the last update seen and `position`."""
        name = position.stream
        known = self._positions.get(name)
        if position.tick <= max(self._marked or 0, known.tick if known else 0):
            return
        start = 0
        if known and known.opened == position.opened:
            start = known.offset
        elif known and not known.final:
            self.events.append(MissedFrames(name, known.offset, None, True))
        elif position.tick < position.opened:  # a whole earlier stream of this name
            self.events.append(MissedFrames(name, 0, None, True))
        if position.offset > start or position.final:
            self.events.append(MissedFrames(name, start, position.offset, position.final))
