"""All the streams of a server: a request in, a reply and publications out. No sockets."""

import itertools
import logging
import secrets
from collections import OrderedDict
from collections.abc import Sequence

from streamhmm import HMM, Decoder
from streamhmm.errors import Error
from streamhmm.service import limits, protocol
from streamhmm.service.catalog import Catalog
from streamhmm.service.errors import ServiceError
from streamhmm.service.protocol import (
    Finish,
    Forecast,
    Hello,
    Open,
    Ping,
    Push,
    Refusal,
    Snapshot,
    pack,
)
from streamhmm.service.stream import ServedStream, options_of, window_of

log = logging.getLogger(__name__)

Answer = tuple[bytes, Sequence[bytes]]


class Budget:
    """Bounds the replies that streams keep, by making the least recently used forget theirs."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._used = 0
        self._sizes: OrderedDict[ServedStream, int] = OrderedDict()

    def release(self, stream: ServedStream) -> None:
        self._used -= self._sizes.pop(stream, 0)

    def charge(self, stream: ServedStream) -> None:
        self._used += stream.kept_bytes
        while self._sizes and self._used > self._capacity:
            oldest, size = self._sizes.popitem(last=False)
            self._used -= size
            oldest.forget()
        self._sizes[stream] = stream.kept_bytes


class Streams:
    def __init__(self, catalog: Catalog, publish_address: str) -> None:
        self.run = secrets.token_hex(6)
        self._catalog = catalog
        self._publish_address = publish_address
        self._streams: dict[str, ServedStream] = {}
        # Finished streams linger, to answer a repeated finish and to tell subscribers of it.
        self._finished: OrderedDict[str, None] = OrderedDict()
        self._ticks = itertools.count(1)
        self._total_window = 0
        self._kept = Budget(limits.KEPT_REPLY_BYTES)
        self._uncommitted = Budget(limits.UNCOMMITTED_BYTES)

    def answer(self, message: bytes) -> Answer:
        """The reply to any message at all, and the messages to publish."""
        try:
            protocol.check_size(message)
            request, body = protocol.unpack(protocol.REQUESTS, message)
            if isinstance(request, (Push, Finish)):
                return self._decode(request, body)
            if isinstance(request, (Forecast, Snapshot)):
                return pack(protocol.Data(request.id), self._leased(request).look(request)), ()
            if isinstance(request, Ping):
                return pack(protocol.Pong(request.id, self.run)), [self._mark(request)]
            if request.protocol != protocol.VERSION:
                raise ServiceError(
                    f"the server speaks protocol {protocol.VERSION}, not {request.protocol}",
                    "unsupported_protocol",
                )
            reply = (
                self._welcome(request) if isinstance(request, Hello) else self._open(request, body)
            )
            return pack(reply), ()
        except Error as error:
            return pack(Refusal.of(protocol.request_id(message), error)), ()
        except Exception as error:  # one request must not take every other stream down
            log.exception("a request failed")
            cause = f"the server failed with {type(error).__name__}; see its log"
            return pack(Refusal(protocol.request_id(message), "internal", cause)), ()

    def _welcome(self, request: Hello) -> protocol.Welcome:
        models = list(self._catalog.descriptions.values())
        return protocol.Welcome(
            request.id, protocol.VERSION, self.run, self._publish_address, models
        )

    def _open(self, request: Open, snapshot: bytes) -> protocol.Opened:
        limits.check_name(request.stream)
        model, info = self._catalog.find(request.model)
        restored = Decoder.restore(model, snapshot) if snapshot else None
        if restored:
            if restored.finished:
                raise ServiceError("the snapshot is of a stream that has finished", "finished")
            request.lag, request.smooth, request.eager, request.legal = options_of(restored)
        stream = self._streams.get(request.stream)
        if stream is None or stream.finished:
            self._check_room(request, model)
            previous = 0 if stream is None else stream.tick
            decoder = restored or Decoder(model, *options_of(request))
            stream = ServedStream(request, decoder, info, self.run, next(self._ticks), previous)
            if stream.name in self._finished:
                self._discard(stream.name)
            self._streams[stream.name] = stream
            self._total_window += stream.window
        elif restored:
            taken = f"stream {stream.name!r} is open, so a snapshot cannot take its name"
            raise ServiceError(taken, "conflict", stream.offset)
        else:
            _check_resumable(stream, request, info)
            stream.roll_back()
            self._account(stream)
        # A new lease shuts out the previous producer, whose frames could pass for repeats.
        stream.lease = f"{self.run}-{next(self._ticks)}"
        return protocol.Opened(
            request.id,
            self.run,
            stream.name,
            stream.lease,
            stream.offset,
            stream.info,
            stream.message_frames,
            stream.push_frames,
        )

    def _check_room(self, request: Open, model: HMM) -> None:
        longest = min(limits.MAX_LAG, limits.MAX_WINDOW // model.n_states - 1)
        if request.lag > longest:
            raise ServiceError(
                f"lag {request.lag} is over the limit of {longest} for this model", "too_large"
            )
        n_open = len(self._streams) - len(self._finished)
        if (
            n_open >= limits.MAX_STREAMS
            or self._total_window + window_of(request, model) > limits.MAX_TOTAL_WINDOW
        ):
            raise ServiceError(f"the server is full, with {n_open} open streams", "full")

    def _leased(self, request: Push | Finish | Forecast | Snapshot) -> ServedStream:
        stream = self._streams.get(request.stream)
        if stream is None or stream.lease != request.lease:
            raise self._lost_lease(request)
        return stream

    def _decode(self, request: Push | Finish, body: bytes) -> Answer:
        stream = self._leased(request)
        was_charged = stream.kept_bytes > limits.SMALL_REPLY_BYTES
        try:
            (header, arrays), complete = (
                stream.push(request, body) if isinstance(request, Push) else stream.finish(request)
            )
        finally:
            if was_charged or stream.kept_bytes > limits.SMALL_REPLY_BYTES:
                self._account(stream)
        if not complete:
            header.id = request.id
            return pack(header, arrays), ()
        topic = protocol.update_topic(stream.name)
        publications = []
        for result in stream.commit(self._ticks):
            reply = pack(*result)
            publications.append(topic + reply)
        if header.final:
            self._retire(stream)
        return reply, publications

    def _lost_lease(self, request: Push | Finish | Forecast | Snapshot) -> ServiceError:
        name = f"stream {request.stream!r:.300}"
        if not request.lease.startswith(self.run):
            return ServiceError(f"the server has restarted and lost {name}", "restarted")
        if request.stream in self._streams:
            return ServiceError(f"{name} has been opened again by another producer", "superseded")
        return ServiceError(f"{name} is not open", "unknown_stream")

    def _account(self, stream: ServedStream) -> None:
        self._kept.release(stream)
        self._uncommitted.release(stream)
        if stream.kept_bytes > limits.SMALL_REPLY_BYTES:
            (self._uncommitted if stream.uncommitted else self._kept).charge(stream)

    def _retire(self, stream: ServedStream) -> None:
        self._total_window -= stream.window
        self._finished[stream.name] = None
        if len(self._finished) > limits.FINISHED_STREAMS_KEPT:
            self._discard(next(iter(self._finished)))

    def _discard(self, name: str) -> None:
        del self._finished[name]
        self._kept.release(self._streams.pop(name))

    def _mark(self, request: Ping) -> bytes:
        since = request.since
        names = self._streams if request.streams is None else set(request.streams)
        positions = [
            stream.position()
            for stream in map(self._streams.get, names)
            if stream and (not stream.finished if since is None else stream.tick > since)
        ]
        mark = protocol.Mark(request.id, self.run, next(self._ticks), since, positions)
        return protocol.mark_topic(request.token) + pack(mark)


def _check_resumable(stream: ServedStream, request: Open, info: protocol.ModelInfo) -> None:
    taken = f"stream {stream.name!r} is already open, at frame {stream.offset}"
    if (stream.info.name, stream.options) != (info.name, options_of(request)):
        lag, smooth, eager, legal = stream.options
        raise ServiceError(
            f"{taken}, with model={stream.info.name!r}, {lag=}, {smooth=}, {eager=}, {legal=}",
            "conflict",
            stream.offset,
        )
    if stream.offset and not request.resume:
        raise ServiceError(taken, "conflict", stream.offset)
