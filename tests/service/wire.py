"""Both ends of the protocol joined in memory, where a test decides what is lost and when."""

from collections import deque
from unittest import mock

from service.serving import MODELS

from streamhmm.service import link, messages, protocol, session
from streamhmm.service.catalog import Catalog
from streamhmm.service.dispatcher import Dispatcher
from streamhmm.service.errors import MissedFrames
from streamhmm.service.feed import Feed
from streamhmm.service.limits import Limits
from streamhmm.service.store import Store
from streamhmm.service.streams import Streams


class MemorySocket:
    def __init__(self, wire):
        self.wire, self.inbox, self.broken = wire, deque(), False

    def send(self, message, flags):
        if not self.broken:
            reply = self.wire.answer(message)
            self.broken = self.wire.loses_reply()
            if not self.broken:
                self.inbox.append(reply)

    def connect(self, address):
        self.wire.connected.append(self)

    def close(self):
        self.wire.connected.remove(self)


class MemoryLink(link.Link):
    def send(self, request, body=b""):
        with mock.patch.object(
            link, "send_now", MemorySocket.send
        ):  # which takes only real sockets
            super().send(request, body)


class Wire:
    """Stands in for the server's loop, and for a client's ZeroMQ context and `Links`."""

    def __init__(self, state=None, catalog=None, **settings):
        self.state, self.settings = state, Limits(**settings)
        self.catalog = catalog or Catalog(MODELS)
        self.published, self.connected, self.store = [], [], None
        self.topics = {protocol.UPDATES}
        self.loses_reply = lambda: False
        self.restart()
        self.link = self.new_link()

    def restart(self):
        """As after a crash: no checkpoint is made."""
        self.close()
        for socket in self.connected:
            socket.broken = True
        self.store = self.state and Store(self.state)
        self.streams = Streams(self.catalog, self.settings, self.store)
        self.dispatcher = Dispatcher(self.streams, "tcp://127.0.0.1:1")
        self.dispatcher.streams.subscriptions = self.topics

    def close(self):
        if self.store:
            self.store.close()

    def checkpoint(self):
        self.streams.chores(self.streams.now + self.settings.checkpoint_seconds + 1)

    def socket(self, kind):
        return MemorySocket(self)

    def new_link(self):
        return MemoryLink(self, "memory", 10, None)

    def home_of(self, name):
        return self.link

    def answer(self, message):
        reply = self.dispatcher.answer(message)
        self.published += self.dispatcher.publications()
        return reply

    def send(self, message):
        return protocol.unpack(protocol.REPLIES, self.answer(message))

    def ask(self, header, body=b""):
        return self.send(protocol.pack(header, body))

    def run(self, exchange):
        try:
            (socket,), _ = next(exchange)
            while True:
                (socket,), _ = exchange.send((0, socket.inbox.popleft()) if socket.inbox else None)
        except StopIteration as done:
            return done.value

    def open(self, name="s", model="room", snapshot=None, **options):
        return self.run(session.open_stream(self, name, snapshot, model=model, **options))

    def push(self, stream, offset, frames, **flags):
        header = messages.Push(7, stream.name, stream.lease, offset, len(frames), **flags)
        return self.ask(header, frames.tobytes())


class Listener:
    """The one subscriber of a `Wire`, to all streams."""

    def __init__(self, wire, changes=False):
        self.wire, self.events = wire, deque()
        self.feed = Feed(wire.new_link(), None, changes, self.events)
        wire.topics = wire.dispatcher.streams.subscriptions = set(self.feed.topics())
        self.catch_up()

    def read(self):
        """Take what has been published so far."""
        messages, self.wire.published = self.wire.published, []
        for message in messages:
            self.wire.run(self.feed.receive(message))

    def catch_up(self):
        self.wire.answer(self.feed.ping())
        self.read()

    def updates(self):
        return [event for event in self.events if not isinstance(event, MissedFrames)]

    def losses(self):
        """Catch up; the losses reported since the last call."""
        self.catch_up()
        lost = [event for event in self.events if isinstance(event, MissedFrames)]
        for event in lost:
            self.events.remove(event)
        return [(each.stream, each.start, each.stop, each.final) for each in lost]
