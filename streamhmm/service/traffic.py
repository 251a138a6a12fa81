"""Moves messages between the server's sockets and its dispatcher."""

import contextlib
from bisect import bisect_left
from collections.abc import Callable
from time import monotonic
from typing import Any

import zmq

from streamhmm.service import limits
from streamhmm.service.dispatcher import Dispatcher
from streamhmm.service.link import Socket, receive, send_now
from streamhmm.service.messages import Refusal

LATENCY_BUCKETS = (2.5e-5, 5e-5, 1e-4, 2.5e-4, 1e-3, 5e-3, 0.025, 0.1, 0.5, 2.5)
# While more requests wait, replies are held this long: ZeroMQ then sends them in one write.
_HOLD_SECONDS = 1e-4
# A request that follows the last answer this soon may have others behind it.
_AT_ONCE_SECONDS = 5e-5
# Plain integers: arithmetic on pyzmq's enums costs microseconds.
_DONTWAIT = int(zmq.DONTWAIT)
_DONTWAIT_MORE = int(zmq.DONTWAIT | zmq.SNDMORE)
_EVENTS, _POLLIN = int(zmq.EVENTS), int(zmq.POLLIN)
_option: Callable[[Socket, int], Any] = zmq.backend.Socket.get
_ONE_FRAME = Refusal(0, "malformed", "a request is one ZeroMQ frame, from a DEALER socket")


class Traffic:
    def __init__(self, router: Socket, publisher: Socket, dispatcher: Dispatcher) -> None:
        self._router, self._publisher, self._dispatcher = router, publisher, dispatcher
        self._replies: list[tuple[bytes, bytes]] = []
        # Requests by the time taken to answer them: up to each bucket, then longer.
        self.latency_counts = [0] * (len(LATENCY_BUCKETS) + 1)
        self.latency_seconds = 0.0

    def serve_until(self, deadline: float) -> None:
        """Returns sooner if the router's time-out passes in silence."""
        is_busy, now, due = False, 0.0, 0.0
        while now < deadline:
            if not is_busy:
                self._dispatcher.streams.history.tidy()
            try:
                peer = receive(self._router, _DONTWAIT if is_busy else 0)
            except zmq.Again:
                if not is_busy:
                    return
                is_busy = False
                self._send_replies()
                continue
            began = monotonic()
            came_at_once = began - now < _AT_ONCE_SECONDS
            if not self._replies:
                due = began + _HOLD_SECONDS
            self._replies.append((peer, self._answer()))
            now = monotonic()
            if not is_busy or now > due or self._dispatcher.marks:  # no update may overtake a mark
                self._send_replies()
            # Asking is cheaper than the exception that a lone request would otherwise pay for.
            is_busy = is_busy or (came_at_once and _option(self._router, _EVENTS) & _POLLIN)
            self.latency_counts[bisect_left(LATENCY_BUCKETS, now - began)] += 1
            self.latency_seconds += now - began
        self._send_replies()

    def _answer(self) -> bytes:
        # Uncopied, it is a Frame, whose `more` is quicker than asking the socket for RCVMORE.
        frame: Any = receive(self._router, 0, False)
        if not frame.more:
            return self._dispatcher.answer(frame.bytes)
        while self._router.recv(copy=False).more:
            pass
        return self._dispatcher.refuse(_ONE_FRAME)

    def _send_replies(self) -> None:
        for peer, reply in self._replies:
            try:
                send_now(self._router, peer, _DONTWAIT_MORE)
                send_now(self._router, reply, _DONTWAIT)
            except zmq.ZMQError as error:
                if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                    raise
                # The stream keeps its reply for when the client repeats the request.
                self._dispatcher.dropped_replies += 1
        self._replies = []
        if self._dispatcher.streams.unpublished or self._dispatcher.marks:
            self.publish()

    def publish(self) -> None:
        for message in self._dispatcher.publications():
            send_now(self._publisher, message)  # never blocks: a full subscriber loses it
            if message.startswith(b"mark/"):
                self.read_subscriptions()  # a mark that got through confirms these

    def read_subscriptions(self) -> None:
        """XPUB tells of a topic's first subscriber, and of its last one leaving."""
        topics = self._dispatcher.streams.subscriptions
        with contextlib.suppress(zmq.Again):
            while True:
                notice = self._publisher.recv(_DONTWAIT)
                if notice[:1] == b"\x00":
                    topics.discard(notice[1:])
                elif notice[:1] == b"\x01" and len(topics) < limits.MAX_TOPICS:
                    topics.add(notice[1 : limits.MAX_NAME_BYTES + 16])
