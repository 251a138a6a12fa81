"""The server's sockets and loop. What a message means is in `dispatcher`."""

import contextlib
import logging
import threading
import time
from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path
from typing import Any

import zmq

from streamhmm.errors import Error
from streamhmm.service import limits
from streamhmm.service.catalog import Catalog
from streamhmm.service.dispatcher import Dispatcher
from streamhmm.service.limits import Limits
from streamhmm.service.link import send_now
from streamhmm.service.messages import Refusal
from streamhmm.service.security import Guard, checked_endpoint
from streamhmm.service.store import Store
from streamhmm.service.streams import Streams

log = logging.getLogger(__name__)

LATENCY_BUCKETS = (2.5e-5, 5e-5, 1e-4, 2.5e-4, 1e-3, 5e-3, 0.025, 0.1, 0.5, 2.5)
# The loop blocks in recv, which is quicker than poll, and wakes this often for its chores.
_CHORE_SECONDS = 0.05
_RELOAD_SECONDS = 0.5
# While more requests wait, replies are held this long: ZeroMQ then sends them in one write.
_HOLD_SECONDS = 1e-4
# Plain integers: arithmetic on pyzmq's enums costs microseconds.
_DONTWAIT = int(zmq.DONTWAIT)
_DONTWAIT_MORE = int(zmq.DONTWAIT | zmq.SNDMORE)
_EVENTS, _POLLIN = zmq.EVENTS, int(zmq.POLLIN)
_option: Callable[[zmq.Socket[bytes], int], Any] = zmq.backend.Socket.get
_ONE_FRAME = Refusal(0, "malformed", "a request is one ZeroMQ frame, from a DEALER socket")


class Server:
    """Binds when built; `address` and `publish_address` hold the ports actually taken."""

    def __init__(
        self,
        catalog: Catalog,
        bind: str,
        publish: str,
        settings: Limits | None = None,
        state_dir: Path | None = None,
        guard: Guard | None = None,
        insecure: bool = False,
    ) -> None:
        bind = checked_endpoint(bind, guard is not None or insecure)
        publish = checked_endpoint(publish, guard is not None or insecure)
        # Requests by the time taken to answer them: up to each bucket, then longer.
        self.latency_counts = [0] * (len(LATENCY_BUCKETS) + 1)
        self.latency_seconds = 0.0
        self._stopping = threading.Event()
        with contextlib.ExitStack() as cleanup:
            store = Store(state_dir) if state_dir else None
            if store:
                cleanup.callback(store.close)
            self._streams = Streams(catalog, settings or Limits(), store)
            context = zmq.Context()
            cleanup.callback(context.destroy, linger=500)
            if guard:
                guard.start(context)
                cleanup.callback(guard.stop)
            self._router = context.socket(zmq.ROUTER)
            self._router.router_mandatory = 1
            self._router.rcvtimeo = int(1000 * _CHORE_SECONDS)
            self._publisher = context.socket(zmq.XPUB)
            self.address = _bind(self._router, bind, guard)
            self.publish_address = _bind(self._publisher, publish, guard)
            self._cleanup = cleanup.pop_all()
        self.dispatcher = Dispatcher(self._streams, self.publish_address)

    def stop(self) -> None:
        """Make `run` return. Safe in a signal handler or another thread."""
        self._stopping.set()

    def run(self) -> None:
        """Serve until `stop`, then checkpoint every stream and close the sockets."""
        threading.Thread(target=self._watch_models, daemon=True).start()
        with self._cleanup:
            while not self._stopping.is_set():
                self._serve_until(time.monotonic() + _CHORE_SECONDS)
                self._read_subscriptions()
                self._streams.chores(time.monotonic())
                self._publish()
            if self._streams.checkpoints:
                self._streams.checkpoints.close()

    def _watch_models(self) -> None:
        while not self._stopping.wait(_RELOAD_SECONDS):
            try:
                self._streams.catalog.refresh()
            except Exception:  # the models in use stay, and the next look may succeed
                log.exception("could not look for new models")

    def _serve_until(self, deadline: float) -> None:
        router, answer, marks = self._router, self.dispatcher.answer, self.dispatcher.marks
        receive, clock, now, due = router.recv, time.monotonic, 0.0, 0.0
        replies: list[tuple[bytes, bytes]] = []
        while now < deadline:
            try:
                peer = receive(_DONTWAIT if replies else 0)
            except zmq.Again:
                if not replies:
                    return
                self._send(replies)
                continue
            request, began = receive(copy=False), clock()
            replies.append((peer, self._refuse_parts() if request.more else answer(request.bytes)))
            now = clock()
            if len(replies) == 1:
                # Asking is cheaper than the exception that a lone request would otherwise pay for.
                due = began + _HOLD_SECONDS if _option(router, _EVENTS) & _POLLIN else 0.0
            if now > due or marks:  # no later update may overtake a mark
                self._send(replies)
            self.latency_counts[bisect_left(LATENCY_BUCKETS, now - began)] += 1
            self.latency_seconds += now - began
        self._send(replies)

    def _send(self, replies: list[tuple[bytes, bytes]]) -> None:
        for peer, reply in replies:
            try:
                send_now(self._router, peer, _DONTWAIT_MORE)
                send_now(self._router, reply, _DONTWAIT)
            except zmq.ZMQError as error:
                if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                    raise
                # The stream keeps its reply for when the client repeats the request.
                self.dispatcher.dropped_replies += 1
        replies.clear()
        if self._streams.unpublished or self.dispatcher.marks:
            self._publish()

    def _refuse_parts(self) -> bytes:
        while self._router.recv(copy=False).more:
            pass
        return self.dispatcher.refuse(_ONE_FRAME)

    def _publish(self) -> None:
        for message in self.dispatcher.publications():
            send_now(self._publisher, message)  # never blocks: a full subscriber loses it
            if message.startswith(b"mark/"):
                self._read_subscriptions()  # a mark that got through confirms these

    def _read_subscriptions(self) -> None:
        """XPUB tells of a topic's first subscriber, and of its last one leaving."""
        topics = self._streams.subscriptions
        with contextlib.suppress(zmq.Again):
            while True:
                notice = self._publisher.recv(_DONTWAIT)
                if notice[:1] == b"\x00":
                    topics.discard(notice[1:])
                elif notice[:1] == b"\x01" and len(topics) < limits.MAX_TOPICS:
                    topics.add(notice[1 : limits.MAX_NAME_BYTES + 16])


def _bind(socket: zmq.Socket[bytes], endpoint: str, guard: Guard | None) -> str:
    socket.ipv6 = "[" in endpoint
    socket.sndhwm = limits.SERVER_QUEUE_MESSAGES
    # ZeroMQ just disconnects past this size, so leave room to refuse a near miss with a reason.
    socket.maxmsgsize = 2 * limits.MAX_MESSAGE_BYTES if socket.type == zmq.ROUTER else 4096
    socket.tcp_keepalive = 1  # a vanished peer's queue is freed
    if guard:
        guard.protect(socket)
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise Error(f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}") from None
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)
