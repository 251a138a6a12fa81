"""The server's sockets and chores. `traffic` moves messages, and `dispatcher` answers them."""

import contextlib
import logging
import threading
import time
from pathlib import Path

import zmq

from streamhmm.errors import Error
from streamhmm.service import limits
from streamhmm.service.catalog import Catalog
from streamhmm.service.dispatcher import Dispatcher
from streamhmm.service.limits import Limits
from streamhmm.service.security import Guard, checked_endpoint
from streamhmm.service.store import Store
from streamhmm.service.streams import Streams
from streamhmm.service.traffic import Traffic

log = logging.getLogger(__name__)

# The loop blocks in recv, which is quicker than poll, and wakes this often for its chores.
_CHORE_SECONDS = 0.05
_RELOAD_SECONDS = 0.5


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
            router = context.socket(zmq.ROUTER)
            router.router_mandatory = 1
            router.rcvtimeo = int(1000 * _CHORE_SECONDS)
            publisher = context.socket(zmq.XPUB)
            self.address = _bind(router, bind, guard)
            self.publish_address = _bind(publisher, publish, guard)
            self._cleanup = cleanup.pop_all()
        self.dispatcher = Dispatcher(self._streams, self.publish_address)
        self.traffic = Traffic(router, publisher, self.dispatcher)

    def stop(self) -> None:
        """Make `run` return. Safe in a signal handler or another thread."""
        self._stopping.set()

    def run(self) -> None:
        """Serve until `stop`, then checkpoint every stream and close the sockets."""
        threading.Thread(target=self._watch_models, daemon=True).start()
        with self._cleanup:
            while not self._stopping.is_set():
                self.traffic.serve_until(time.monotonic() + _CHORE_SECONDS)
                self.traffic.read_subscriptions()
                self._streams.chores(time.monotonic())
                self.traffic.publish()
            if self._streams.checkpoints:
                self._streams.checkpoints.close()

    def _watch_models(self) -> None:
        while not self._stopping.wait(_RELOAD_SECONDS):
            try:
                self._streams.catalog.refresh()
            except Exception:  # the models in use stay, and the next look may succeed
                log.exception("could not look for new models")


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
