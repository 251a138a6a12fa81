"""The server's sockets and loop. What a message means is in `streams`."""

import contextlib
import ipaddress
import logging
import re
import time

import zmq

from streamhmm.errors import Error
from streamhmm.service import limits
from streamhmm.service.catalog import Catalog
from streamhmm.service.protocol import Refusal, pack
from streamhmm.service.streams import Streams

log = logging.getLogger(__name__)

# The loop blocks in recv, which is quicker than poll, and wakes this often for its chores.
_CHORE_SECONDS = 0.05
# Plain integers: arithmetic on pyzmq's enums costs microseconds.
_DONTWAIT = int(zmq.DONTWAIT)
_DONTWAIT_MORE = int(zmq.DONTWAIT | zmq.SNDMORE)
_ONE_FRAME = pack(Refusal(0, "malformed", "a request is one ZeroMQ frame, from a DEALER socket"))


class Server:
    """Binds when built; `address` and `publish_address` hold the ports actually taken."""

    def __init__(self, catalog: Catalog, bind: str, publish: str) -> None:
        bind, publish = loopback_endpoint(bind), loopback_endpoint(publish)
        self._stopping = False
        self._context = zmq.Context()
        try:
            self._router = self._context.socket(zmq.ROUTER)
            self._router.router_mandatory = 1
            self._publisher = self._context.socket(zmq.XPUB)
            self.address = _bind(self._router, bind)
            self.publish_address = _bind(self._publisher, publish)
        except BaseException:
            self._context.destroy(linger=0)
            raise
        self._router.rcvtimeo = int(1000 * _CHORE_SECONDS)
        self._streams = Streams(catalog, self.publish_address)

    def stop(self) -> None:
        """Make `run` return. Safe in a signal handler or another thread."""
        self._stopping = True

    def run(self) -> None:
        """Serve until `stop`, then close the sockets."""
        try:
            while not self._stopping:
                chores_due = time.monotonic() + _CHORE_SECONDS
                with contextlib.suppress(zmq.Again):
                    while time.monotonic() < chores_due:
                        self._serve_one()
                self._drain_subscriptions()
        finally:
            self._context.destroy(linger=500)

    def _serve_one(self) -> None:
        router = self._router
        peer = router.recv()
        request = router.recv(copy=False)
        if request.more:
            while router.recv(copy=False).more:
                pass
            self._reply(peer, _ONE_FRAME)
            return
        reply, publications = self._streams.answer(request.bytes)
        self._reply(peer, reply)
        for message in publications:
            self._publisher.send(message)  # never blocks: a full subscriber loses it, and learns

    def _reply(self, peer: bytes, reply: bytes) -> None:
        try:
            self._router.send(peer, _DONTWAIT_MORE)
            self._router.send(reply, _DONTWAIT)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                raise
            # The stream keeps its reply for when the client repeats the request.
            log.debug("dropped a reply to a client that has left or does not read")

    def _drain_subscriptions(self) -> None:
        """XPUB applies subscriptions itself, but its notices of them pile up unless read."""
        with contextlib.suppress(zmq.Again):
            while True:
                self._publisher.recv(_DONTWAIT)


def loopback_endpoint(address: str) -> str:
    """`address` as ZeroMQ binds it, if it is a TCP port that only this machine can reach."""
    match = re.fullmatch(r"tcp://(.+):(\*|[0-9]{1,5})", address)
    if not match or (match[2] != "*" and int(match[2]) > 65535):
        raise Error(f"{address!r} is not an address such as tcp://127.0.0.1:5570")
    host = "127.0.0.1" if match[1] == "localhost" else match[1]
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(host.strip("[]")).is_loopback:
            return f"tcp://{host}:{match[2]}"
    raise Error(f"{address!r} is not a loopback address; the server listens only on those")


def _bind(socket: zmq.Socket[bytes], endpoint: str) -> str:
    socket.ipv6 = "[" in endpoint
    socket.sndhwm = limits.SERVER_QUEUE_MESSAGES
    # ZeroMQ just disconnects past this size, so leave room to refuse a near miss with a reason.
    socket.maxmsgsize = 2 * limits.MAX_MESSAGE_BYTES
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        raise Error(f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}") from None
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)
