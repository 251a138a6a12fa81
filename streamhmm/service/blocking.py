"""Runs exchanges by blocking the calling thread."""

import math
import threading
from collections.abc import Generator
from typing import Any, TypeVar

import zmq

from streamhmm.service.link import Exchange, Links, Wait, receive

T = TypeVar("T")


def _one_after_another() -> Generator[Any, Any, None]:
    """Runs each exchange that it is sent, and yields the result in a list.

    Catching each exchange's StopIteration would add a twentieth to a round trip.
    """
    exchange = yield
    while True:
        exchange = yield [(yield from exchange)]


class Runner:
    """Calls from several threads take turns."""

    def __init__(self, links: Links) -> None:
        self.links = links
        self._lock = threading.RLock()  # a Ctrl-C that lands as it is taken must not block `close`
        self._gate = threading.Lock()  # held while waiting, so no thread gets two turns running
        self._timed: Wait = ((), 0.0)
        self._driver: Generator[Any, Any, None] | None = None

    def run(self, exchange: Exchange[T]) -> T:
        with self._gate:
            self._lock.acquire()
        try:
            if self.links.closed:
                raise self.links.closed_error()
            # Held here meanwhile, since an error ends it and a signal handler may call again.
            driver, self._driver = self._driver, None
            if driver is None:
                next(driver := _one_after_another())
            step = driver.send(exchange)
            while type(step) is tuple:
                step = driver.send(self._receive(step))
            self._driver = driver
            result: T = step.pop()
            return result
        except BaseException:
            exchange.close()  # it tidies up before the next call's turn
            raise
        finally:
            self._lock.release()

    def _receive(self, wait: Wait) -> tuple[int, bytes] | None:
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
            return 0, receive(sockets[0])
        except zmq.Again:
            return None

    def close(self) -> None:
        with self._gate, self._lock:
            self.links.close()
