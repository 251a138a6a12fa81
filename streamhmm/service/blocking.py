"""Runs exchanges by blocking the calling thread."""

import math
import threading
from collections.abc import Sequence
from typing import TypeVar

import zmq

from streamhmm.service.link import Exchange, Links, Socket

T = TypeVar("T")


class Runner:
    """Calls from several threads take turns."""

    def __init__(self, links: Links) -> None:
        self.links = links
        self._lock = threading.RLock()  # a Ctrl-C that lands as it is taken must not block `close`
        self._gate = threading.Lock()  # held while waiting, so no thread gets two turns running
        self._timed: tuple[Sequence[Socket], float] = ((), 0.0)

    def run(self, exchange: Exchange[T]) -> T:
        with self._gate:
            self._lock.acquire()
        try:
            if self.links.closed:
                raise self.links.closed_error()
            wait = next(exchange)
            while True:
                wait = exchange.send(self._receive(wait))
        except StopIteration as done:
            result: T = done.value
            return result
        except BaseException:
            exchange.close()  # it tidies up before the next call's turn
            raise
        finally:
            self._lock.release()

    def _receive(self, wait: tuple[Sequence[Socket], float]) -> tuple[int, bytes] | None:
        sockets, seconds = wait
        if len(sockets) > 1:
            events = [(socket, zmq.POLLIN) for socket in sockets]
            for socket, _ in zmq.zmq_poll(events, math.ceil(1000 * seconds)):
                return sockets.index(socket), socket.recv()
            return None
        # Blocking in recv is quicker than polling first, and setting its time-out is not free.
        if wait != self._timed:
            sockets[0].rcvtimeo, self._timed = math.ceil(1000 * seconds), wait
        try:
            return 0, sockets[0].recv()
        except zmq.Again:
            return None

    def close(self) -> None:
        with self._gate, self._lock:
            self.links.close()
