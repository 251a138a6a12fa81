"""A subscriber's sockets and pings, shared by the blocking and the asyncio subscriber."""

import contextlib
import time
from collections import deque
from collections.abc import Iterable, Iterator

import zmq

from streamhmm.errors import Error
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_TIMEOUT, limits, messages, protocol
from streamhmm.service.errors import MissedFrames
from streamhmm.service.feed import Event, Feed
from streamhmm.service.link import Exchange, Links, Socket
from streamhmm.service.messages import ModelInfo
from streamhmm.service.security import KeyPath, credentials
from streamhmm.service.update import StreamUpdate

PING_SECONDS = 0.5
OPENING_PING_SECONDS = 0.02
LISTEN_SECONDS = 0.1


class _Source:
    """One server's publishing socket."""

    def __init__(self, feed: Feed) -> None:
        self.feed, self.link = feed, feed.link
        self.run = self.address = ""
        self.socket: Socket
        self.ping_due = self.silence = 0.0
        self.models: list[ModelInfo] = []

    def connect(self) -> Exchange[None]:
        """Also after a restart, which may have moved the publishing port."""
        welcome = yield from self.link.hello()
        host, port = welcome.publish.rsplit(":", 1)
        if host in ("tcp://0.0.0.0", "tcp://[::]"):
            host = self.link.address.rsplit(":", 1)[0]
        address = f"{host}:{port}"
        if not self.address:
            # Subscriptions beyond the sending mark would vanish.
            queue = limits.SUBSCRIBER_QUEUE_MESSAGES
            self.socket = self.link.connect(zmq.SUB, address, sndhwm=0, rcvhwm=queue)
            for topic in self.feed.topics():
                self.socket.subscribe(topic)
        elif address != self.address:
            self.socket.disconnect(self.address)
            self.socket.connect(address)
        self.run, self.address, self.models = welcome.run, address, welcome.models

    def ping(self, now: float) -> Exchange[None]:
        run = self.run
        with contextlib.suppress(zmq.Again):
            while True:
                reply, _ = protocol.unpack(
                    protocol.REPLIES, self.link.sockets[0].recv(zmq.DONTWAIT)
                )
                run = reply.run if isinstance(reply, messages.Pong) else run
        if run != self.run:
            yield from self.connect()
        self.link.post(self.feed.ping())
        opening = not self.feed.marked_run
        self.ping_due = now + min(
            OPENING_PING_SECONDS + self.silence if opening else PING_SECONDS, self.link.timeout / 4
        )


class Subscription:
    """`address` is the one that clients use, or several. `streams=None` takes all streams, and
    `changes=True` only the updates in which the state changes. `key` and `server_key` are CURVE
    key files."""

    def __init__(
        self,
        address: str | Iterable[str] = DEFAULT_ADDRESS,
        streams: Iterable[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        changes: bool = False,
        key: KeyPath | None = None,
        server_key: KeyPath | None = None,
    ) -> None:
        self.address, self.timeout, self.changes = address, timeout, changes
        self.streams = None if streams is None else _checked_names(streams)
        self._keys = credentials(key, server_key)
        self._links: Links | None = None
        self._events: deque[Event] = deque()
        self._sources: list[_Source] = []

    @property
    def models(self) -> dict[str, ModelInfo]:
        """The servers' models, as they were when last asked."""
        return {info.name: info for source in self._sources for info in source.models}

    def _open_links(self) -> Links:
        if self._links is not None:
            raise Error("the subscriber is already entered")
        self._links = Links(self.address, self.timeout, self._keys)
        return self._links

    def _entered_links(self) -> Links:
        if self._links is None:
            raise Error("a subscriber receives only inside its `with` block")
        return self._links

    def _subscribe(self) -> Exchange[None]:
        links = self._entered_links()
        self._sources = []
        for link in links.all:
            own = self.streams and [name for name in self.streams if links.home_of(name) is link]
            if own is None or own:
                self._sources.append(_Source(Feed(link, own, self.changes, self._events)))
                yield from self._sources[-1].connect()
        while not all(source.feed.marked_run for source in self._sources):
            yield from self._listen(OPENING_PING_SECONDS)

    def _turns(self, timeout: float) -> Iterator[Exchange[StreamUpdate | None]]:
        """Short waits for an update, between which others can use or close the subscriber."""
        self._entered_links()
        deadline = time.monotonic() + timeout
        while (now := time.monotonic()) + LISTEN_SECONDS < deadline:
            yield self._next_update(now + LISTEN_SECONDS)
        yield self._next_update(deadline)

    def _next_update(self, deadline: float) -> Exchange[StreamUpdate | None]:
        while not self._events:
            left = deadline - time.monotonic()
            if not (yield from self._listen(max(left, 0))) and left <= 0:
                return None
        event = self._events.popleft()
        if isinstance(event, MissedFrames):
            raise event
        return event

    def _listen(self, seconds: float) -> Exchange[bool]:
        """Take one message if it comes in time."""
        sources, began = self._sources, time.monotonic()
        for source in sources:
            if began >= source.ping_due:
                yield from source.ping(began)
        received = yield [source.socket for source in sources], seconds
        # Only time spent listening counts: a caller that is busy elsewhere sends no pings.
        waited = time.monotonic() - began
        for source in sources:
            source.silence += waited
        if received:
            source = sources.pop(received[0])
            sources.append(source)  # the others go first next time
            source.silence = 0.0
            yield from source.feed.receive(received[1])
        for source in sources:
            if source.silence >= self.timeout and not self._events:
                source.silence = 0.0
                raise source.link.timed_out()
        return received is not None

    def _refresh_models(self) -> Exchange[dict[str, ModelInfo]]:
        for source in self._sources:
            yield from source.connect()
        return self.models

    def close(self) -> None:
        if self._links is not None:
            self._links.close()
            self._links = None


def _checked_names(streams: Iterable[str]) -> list[str]:
    names = [streams] if isinstance(streams, str) else list(streams)
    if not names:
        raise Error("the list of streams is empty; pass None to receive every stream")
    for name in names:
        limits.check_name(name)
    return names
