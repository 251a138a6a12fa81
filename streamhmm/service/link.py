"""A client's connection to one server, and the retries that make it dependable.

Nothing here blocks. An `Exchange` is a generator that yields a `Wait` and is sent the message that
ends it, or None; `blocking` and `aio` are the two ways of waiting.
"""

import contextlib
import itertools
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, TypeVar

import zmq

from streamhmm.errors import Error
from streamhmm.service import DEFAULT_ADDRESS, messages, protocol
from streamhmm.service.errors import ServerTimeout
from streamhmm.service.limits import MAX_MESSAGE_BYTES
from streamhmm.service.messages import Header, Reply
from streamhmm.service.security import Credentials

if TYPE_CHECKING:
    from streamhmm.service.producer import Producer

T = TypeVar("T")
Socket = zmq.Socket[bytes]
Wait = tuple[Sequence[Socket], float]  # for a message on any of these, up to so many seconds
Exchange = Generator[Wait, tuple[int, bytes] | None, T]

FIRST_RETRY_SECONDS = 0.5
MAX_TIMEOUT = 86_400
_DONTWAIT = int(zmq.DONTWAIT)

# Without pyzmq's Python wrapper, which costs as much as the send.
send_now = zmq.backend.Socket.send
receive: Callable[..., bytes] = zmq.backend.Socket.recv
next_id = itertools.count(1).__next__


class Link:
    def __init__(
        self, context: zmq.Context[Socket], address: str, timeout: float, keys: Credentials | None
    ) -> None:
        self.address, self.timeout = address, timeout
        self._context, self._keys = context, keys
        self._first_wait = min(FIRST_RETRY_SECONDS, timeout)
        self.unsaved: dict[Producer, None] = {}  # streams with frames that the server could lose
        self.shapes: dict[Any, Any] = {}
        self._unanswered: deque[tuple[int, bytes]] = deque()
        self.sockets = (self.connect(zmq.DEALER, address),)

    def connect(self, kind: int, address: str, **options: int) -> Socket:
        socket = self._context.socket(kind)
        socket.linger, socket.ipv6, socket.tcp_keepalive = 0, "[" in address, 1
        for name, value in options.items():
            setattr(socket, name, value)
        if self._keys:
            self._keys.apply(socket)
        try:
            socket.connect(address)
        except zmq.ZMQError:
            socket.close()
            raise Error(f"{address!r} is not an address such as {DEFAULT_ADDRESS}") from None
        return socket

    def post(self, message: bytes) -> None:
        """Send without expecting an answer."""
        with contextlib.suppress(zmq.Again):  # a full queue is like a lost message
            self.sockets[0].send(message, _DONTWAIT)

    def send(self, request: Header, body: bytes = b"") -> None:
        message = protocol.pack(request, body)
        if len(message) > MAX_MESSAGE_BYTES:  # ZeroMQ would drop the connection without a word
            raise protocol.too_large(message)
        self._unanswered.append((request.id, message))
        try:
            send_now(self.sockets[0], message, _DONTWAIT)
        except zmq.Again:
            return  # it is sent again after the silence

    def abandon(self) -> None:
        """Stop waiting for the requests in flight."""
        self._unanswered.clear()

    def reply(self) -> Exchange[tuple[Reply, bytes]]:
        """The answer to the oldest request in flight. After a silence, all are sent again."""
        wanted, wait, deadline = self._unanswered[0][0], self._first_wait, None
        while True:
            while received := (yield self.sockets, wait):
                reply = protocol.unpack(protocol.REPLIES, received[1])
                if reply[0].id == wanted:  # others answer calls that were given up
                    self._unanswered.popleft()
                    return reply
            now = time.monotonic()
            deadline = deadline or now - wait + self.timeout
            # Requests left in the old socket's queue would reach the server whenever it came up.
            self.sockets[0].close()
            self.sockets = (self.connect(zmq.DEALER, self.address),)
            if now >= deadline:
                self.abandon()
                raise self.timed_out()
            for _, message in self._unanswered:
                self.post(message)
            wait = min(1.5 * wait, deadline - now)

    def ask(self, request: Header, body: bytes = b"") -> Exchange[tuple[Reply, bytes]]:
        self._unanswered.clear()
        self.send(request, body)
        return self.reply()

    def hello(self) -> Exchange[messages.Welcome]:
        reply, _ = yield from self.ask(messages.Hello(next_id(), protocol.VERSION))
        return protocol.expect(messages.Welcome, reply)

    def timed_out(self) -> ServerTimeout:
        hint = ", or it does not accept this key" if self._keys else " (does it need keys?)"
        return ServerTimeout(f"no answer from {self.address} within {self.timeout:g} s{hint}")


class Links:
    """The servers that streams are spread over."""

    def __init__(
        self, addresses: str | Iterable[str], timeout: float, keys: Credentials | None
    ) -> None:
        listed = addresses.split(",") if isinstance(addresses, str) else list(addresses)
        if not listed:
            raise Error("the list of addresses is empty")
        if not 0 < timeout <= MAX_TIMEOUT:
            raise Error(f"the time-out must be above 0 and at most {MAX_TIMEOUT} s, not {timeout}")
        self._context: zmq.Context[Socket] = zmq.Context()  # a shared one would not survive a fork
        self.closed = False
        try:
            distinct = dict.fromkeys(address.strip() for address in listed)
            self.all = [Link(self._context, address, timeout, keys) for address in distinct]
        except Error:
            self.close()
            raise

    def home_of(self, stream: str) -> Link:
        """Rendezvous hashing: order does not matter, and a new server takes only its share."""
        return max(
            self.all,
            key=lambda link: blake2b(f"{link.address}\n{stream}".encode(), digest_size=8).digest(),
        )

    def closed_error(self) -> Error:
        return Error(f"the connection to {', '.join(link.address for link in self.all)} is closed")

    def close(self) -> None:
        self.closed = True
        self._context.destroy(linger=0)
