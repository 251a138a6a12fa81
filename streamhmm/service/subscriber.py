"""The blocking subscriber: the updates of some or all of a server's streams."""

import math
import time
from collections.abc import Iterable
from typing import Self

import zmq

from streamhmm.errors import Error
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_TIMEOUT, limits, producer
from streamhmm.service.connection import Connection
from streamhmm.service.errors import MissedFrames
from streamhmm.service.feed import Feed, StreamUpdate, checked_names
from streamhmm.service.protocol import ModelInfo, Pong

_PING_SECONDS = 1.0
_OPENING_PING_SECONDS = 0.02


class Subscriber:
    """Receives every update published after it is entered; `streams=None` takes all streams.

    `address` is the one that clients use. Reading raises `MissedFrames` where updates were lost,
    and may then go on. It raises `ServerTimeout` once the server, which is pinged while the
    streams are quiet, has been silent for `timeout` seconds.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        streams: Iterable[str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        self.address = address
        self.streams = checked_names(streams)
        self.timeout = timeout
        self.models: dict[str, ModelInfo] = {}
        self._entered = False

    def __enter__(self) -> Self:
        if self._entered:
            raise Error("the subscriber is already entered")
        self._connection = Connection(self.address, self.timeout)
        self._entered = True
        try:
            self._subscribe()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> StreamUpdate:
        while (update := self.receive()) is None:
            pass
        return update

    def receive(self, timeout: float = math.inf) -> StreamUpdate | None:
        """The next update, or None if there is none within `timeout` seconds."""
        if not self._entered:
            raise Error("a subscriber receives only inside its `with` block")
        events = self._feed.events
        deadline = time.monotonic() + timeout
        while not events:
            self._listen(deadline, min(_PING_SECONDS, self.timeout / 4))
            if not events and time.monotonic() >= deadline:
                return None
        event = events.popleft()
        if isinstance(event, MissedFrames):
            raise event
        return event

    def close(self) -> None:
        if self._entered:
            self._entered = False
            self._connection.close()

    def _subscribe(self) -> None:
        welcome = self._connection.run(producer.hello())
        self.models = {info.name: info for info in welcome.models}
        self._feed = Feed(self.streams, welcome.run)
        # Subscriptions beyond the sending mark would vanish.
        self._socket = self._connection.connect(
            zmq.SUB, welcome.publish, sndhwm=0, rcvhwm=limits.SUBSCRIBER_QUEUE_MESSAGES
        )
        for topic in self._feed.topics():
            self._socket.subscribe(topic)
        self._ping_due = self._silence = 0.0
        while not self._feed.live:
            self._listen(math.inf, _OPENING_PING_SECONDS + self._silence)

    def _listen(self, deadline: float, ping_seconds: float) -> None:
        """Take one message, or wait for one until the deadline or the next ping."""
        now = time.monotonic()
        if now >= self._ping_due:
            self._ping_due = now + ping_seconds
            replies = self._connection.post(self._feed.ping())
            if replies and not self._socket.poll(0):  # deliver the old run's updates first
                self._feed.check_run(producer.expect(Pong, replies[-1]).run)
        try:
            message = self._socket.recv(zmq.DONTWAIT)  # a backlog is read without polling
        except zmq.Again:
            self._wait(max(0.0, min(deadline, self._ping_due) - now))
        else:
            self._silence = 0.0
            self._feed.receive(message)

    def _wait(self, seconds: float) -> None:
        if self._socket.poll(math.ceil(1000 * seconds)):
            return
        # Only time spent listening counts: a caller that is busy elsewhere sends no pings.
        self._silence += seconds
        if self._silence >= self.timeout:
            self._silence = 0.0
            raise self._connection.timed_out() from None
