"""A blocking connection to a server's request socket."""

import contextlib
import threading
from typing import TypeVar

import zmq

from streamhmm.errors import Error
from streamhmm.service import DEFAULT_ADDRESS, protocol
from streamhmm.service.errors import ServerTimeout
from streamhmm.service.producer import Exchange
from streamhmm.service.protocol import Header, Reply

T = TypeVar("T")

_MAX_TIMEOUT = 86_400


class Connection:
    def __init__(self, address: str, timeout: float) -> None:
        if not 0 < timeout <= _MAX_TIMEOUT:
            raise Error(f"the time-out must be above 0 and at most {_MAX_TIMEOUT} s, not {timeout}")
        self.address = address
        self.timeout = timeout
        self._lock = threading.Lock()
        # A shared context would not survive a fork.
        self._context = zmq.Context()
        try:
            self._socket = self.connect(zmq.DEALER, address)
        except Error:
            self.close()
            raise

    def connect(self, kind: int, address: str, **options: int) -> zmq.Socket[bytes]:
        """A new socket that closes with this connection."""
        socket = self._context.socket(kind)
        socket.linger = 0
        socket.ipv6 = "[" in address
        socket.rcvtimeo = socket.sndtimeo = max(1, round(1000 * self.timeout))
        for name, value in options.items():
            setattr(socket, name, value)
        try:
            socket.connect(address)
        except zmq.ZMQError:
            socket.close()
            raise Error(f"{address!r} is not an address such as {DEFAULT_ADDRESS}") from None
        return socket

    def run(self, exchange: Exchange[T]) -> T:
        """Send each request of `exchange` and hand it the reply."""
        with self._lock:
            try:
                request = next(exchange)
                while True:
                    request = exchange.send(self._ask(*request))
            except StopIteration as done:
                result: T = done.value
                return result

    def post(self, header: Header) -> list[Reply]:
        """Send a request without waiting, and return the replies to earlier ones."""
        replies = []
        with contextlib.suppress(zmq.Again):
            while True:
                message = self._socket.recv(zmq.DONTWAIT)
                replies.append(protocol.unpack(protocol.REPLIES, message)[0])
        with contextlib.suppress(zmq.Again):
            self._socket.send(self._message(header, b""), zmq.DONTWAIT)
        return replies

    def timed_out(self) -> ServerTimeout:
        return ServerTimeout(f"no answer from {self.address} within {self.timeout:g} s")

    def close(self) -> None:
        with self._lock:
            self._context.destroy(linger=0)

    def _message(self, header: Header, body: bytes) -> bytes:
        if self._context.closed:
            raise Error(f"the connection to {self.address} is closed")
        message = protocol.pack(header, body)
        protocol.check_size(message)  # ZeroMQ would drop the connection without a word
        return message

    def _ask(self, header: Header, body: bytes) -> tuple[Reply, bytes]:
        try:
            self._socket.send(self._message(header, body))
            while True:
                reply = protocol.unpack(protocol.REPLIES, self._socket.recv())
                if reply[0].id == header.id:  # others answer calls that were interrupted
                    return reply
        except zmq.Again:
            # A request left in the queue would reach the server whenever that came up.
            self._socket.close()
            self._socket = self.connect(zmq.DEALER, self.address)
            raise self.timed_out() from None
