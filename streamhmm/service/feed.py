"""One server's published messages in; every update once and in order, or its loss, out.

Offsets show a loss in mid-stream, and marks show one that no update follows. What was lost is
asked for again, and what comes twice, as it does after a restart, is dropped.
"""

import secrets
from collections import OrderedDict, deque

from streamhmm.service import limits, messages, protocol
from streamhmm.service.arrays import unpack_update
from streamhmm.service.errors import MissedFrames
from streamhmm.service.link import Exchange, Link, next_id
from streamhmm.service.messages import Decoded, Mark, Position
from streamhmm.service.place import Place
from streamhmm.service.protocol import expect
from streamhmm.service.update import StreamUpdate

Event = StreamUpdate | MissedFrames


class Feed:
    def __init__(
        self, link: Link, streams: list[str] | None, changes: bool, events: deque[Event]
    ) -> None:
        self.link = link
        self.marked_run = ""  # the run of the server that is known to hold every subscription
        self._streams, self._changes, self._events = streams, changes, events
        self._token = secrets.token_hex(8)
        self._tick: int | None = None
        self._places: dict[str, Place] = {}
        self._finished: OrderedDict[str, None] = OrderedDict()

    def topics(self) -> list[bytes]:
        """To be subscribed to in order: a mark, whose topic is last, then confirms them all."""
        kind = protocol.CHANGES if self._changes else protocol.UPDATES
        names = self._streams
        updates = [kind] if names is None else [protocol.stream_topic(kind, s) for s in names]
        return [*updates, protocol.mark_topic(self._token)]

    def ping(self) -> bytes:
        ping = messages.Ping(next_id(), self._token, self._streams, self.marked_run, self._tick)
        return protocol.pack(ping)

    def receive(self, message: bytes) -> Exchange[None]:
        """If this is interrupted, a later mark brings back what it had not yet handed on."""
        header, body = protocol.unpack(protocol.PUBLICATIONS, message.partition(b"\n")[2])
        if isinstance(header, Mark):
            yield from self._mark(header)
            return
        if not self.marked_run:
            return
        place = self._places.get(header.stream)
        if place is None or place.epoch < header.epoch:
            follows_on = header.follows == (place.epoch if place else 0) and (
                not place or place.final
            )
            if header.offset or not follows_on:
                reply, _ = yield from self.link.ask(messages.Locate(next_id(), header.stream))
                for position in expect(messages.Located, reply).positions:
                    if position.epoch < header.epoch:
                        yield from self._reach(position)
                    elif position.epoch == header.epoch:
                        self._place_of(position.stream, position.epoch, position.first)
            place = self._place_of(header.stream, header.epoch, 0)
        if place.epoch == header.epoch:
            needed = header.quiet_from if self._changes else header.offset
            if needed > place.offset and not place.final:
                yield from self._fetch(header.stream, place, needed, False)
            if needed <= place.offset:
                self._deliver(place, header, body)

    def _mark(self, mark: Mark) -> Exchange[None]:
        if not self.marked_run:
            for at in mark.positions:
                self._places[at.stream] = Place(at.epoch, at.offset)
                if at.final:
                    self._close(at.stream)
        else:
            if mark.run != self.marked_run:
                for place in self._places.values():
                    place.rewind()
            for position in mark.positions:
                yield from self._reach(position)
            if mark.complete:
                listed = {position.stream for position in mark.positions}
                for name in [name for name in self._places if name not in listed]:
                    self._give_up(name)
        self.marked_run, self._tick = mark.run, mark.tick

    def _place_of(self, name: str, epoch: int, first: int) -> Place:
        place = self._places.get(name)
        if place is None or place.epoch < epoch:
            self._give_up(name)
            self._finished.pop(name, None)
            place = self._places[name] = Place(epoch, first)
        return place

    def _give_up(self, name: str) -> None:
        """The server no longer has this use of the name."""
        place = self._places.get(name)
        if place and not place.final:
            self._events.append(MissedFrames(name, place.reached, None, True))
            self._close(name)

    def _close(self, name: str) -> None:
        # Remembered for longer than the server does, which may list it again after a restart.
        self._places[name].final, self._finished[name] = True, None
        if len(self._finished) > 2 * limits.FINISHED_STREAMS_KEPT:
            oldest, _ = self._finished.popitem(last=False)
            if self._places[oldest].final:
                del self._places[oldest]

    def _reach(self, position: Position) -> Exchange[None]:
        place = self._place_of(position.stream, position.epoch, position.first)
        if place.epoch == position.epoch and not place.final:
            quiet = self._changes and not position.final
            needed = position.quiet_from if quiet else position.offset
            if self._changes and position.quiet_from <= place.offset:
                place.skip_to(position.offset)
            yield from self._fetch(position.stream, place, needed, position.final)

    def _fetch(self, name: str, place: Place, stop: int, final: bool) -> Exchange[None]:
        """Hand on the updates up to frame `stop`, and the last one if `final`, or their loss.

        Stops short if the server has gone back to a checkpoint: it will publish the rest again.
        """
        suspected = -1  # the frame from which the server seemed to hold nothing

        def is_short() -> bool:
            return not place.final and (final or place.offset < stop)

        while is_short():
            request = messages.Replay(next_id(), name, place.epoch, place.offset)
            reply, body = yield from self.link.ask(request)
            sizes, start = expect(messages.Replayed, reply).sizes, 0
            for size in sizes:
                message, arrays = protocol.unpack(protocol.REPLIES, body[start : start + size])
                header, start = expect(Decoded, message), start + size
                if (
                    is_short()
                    and (header.quiet_from if self._changes else header.offset) > place.offset
                ):
                    self._lose(name, place, min(header.offset, stop), False)
                if is_short():
                    self._deliver(place, header, arrays)
            if sizes:
                continue
            reply, _ = yield from self.link.ask(messages.Locate(next_id(), name))
            positions = expect(messages.Located, reply).positions
            now = next((at for at in positions if at.epoch == place.epoch), None)
            if now and not now.final and now.offset <= place.offset:
                return
            if now is None:
                self._lose(name, place, stop, final)
            elif suspected == place.offset:  # else the frames may have come back just now
                self._lose(name, place, min(stop, now.offset), final and now.final)
                if now.offset < stop:
                    return
            suspected = place.offset

    def _lose(self, name: str, place: Place, stop: int, final: bool) -> None:
        if stop > place.reached or final:
            self._events.append(MissedFrames(name, place.reached, max(stop, place.reached), final))
        place.lose(stop)
        if final:
            self._close(name)

    def _deliver(self, place: Place, header: Decoded, body: bytes) -> None:
        update = unpack_update(header, body)
        if place.final or not place.take(update, header.durable):
            return
        if header.final:
            self._close(header.stream)
        if not self._changes or header.final or update.changes:
            self._events.append(update)
