"""The whole server but its sockets: a request in, a reply and publications out."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from streamhmm.errors import Error
from streamhmm.service import decoding, limits, messages, protocol
from streamhmm.service.errors import ServiceError
from streamhmm.service.messages import Refusal
from streamhmm.service.protocol import CHANGES, UPDATES, pack, stream_topic
from streamhmm.service.streams import Streams

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, streams: Streams, publish_address: str) -> None:
        self.streams = streams
        self.errors: Counter[str] = Counter()
        self.dropped_replies = self._replayed_updates = self._replay_misses = 0
        self.marks: list[bytes] = []
        self._publish_address = publish_address
        self._started = time.monotonic()
        self._handlers: dict[type, Callable[[Any, bytes], bytes]] = {
            messages.Push: partial(decoding.push, streams),
            messages.PushMany: partial(decoding.push_many, streams),
            messages.Open: partial(decoding.open_stream, streams),
            messages.Finish: partial(decoding.finish, streams),
            messages.Forecast: partial(decoding.forecast, streams),
            messages.Snapshot: partial(decoding.snapshot, streams),
            messages.Checkpoint: partial(decoding.checkpoint, streams),
            messages.Hello: self._welcome,
            messages.Ping: self._ping,
            messages.Locate: self._locate,
            messages.Replay: self._replay,
            messages.Current: self._current,
            messages.Status: lambda request, _: pack(self.report(request.id)),
        }

    def answer(self, message: bytes) -> bytes:
        """The reply to any message at all."""
        try:
            if len(message) > limits.MAX_MESSAGE_BYTES:
                raise protocol.too_large(message)
            request, body = protocol.unpack(protocol.REQUESTS, message)
            return self._handlers[type(request)](request, body)
        except Error as error:
            return self.refuse(Refusal.of(protocol.request_id(message), error))
        except Exception as error:  # one request must not take every other stream down
            log.exception("a request failed")
            cause = f"the server failed with {type(error).__name__}; see its log"
            return self.refuse(Refusal(protocol.request_id(message), "internal", cause))

    def refuse(self, refusal: Refusal) -> bytes:
        self.errors[refusal.code] += 1
        return pack(refusal)

    def publications(self) -> list[bytes]:
        """What is to be published since the last call."""
        packed, wanted = [], self.streams.subscriptions
        for stream, entry in self.streams.unpublished:
            for kind in (UPDATES, CHANGES) if entry.changed else (UPDATES,):
                topic = stream_topic(kind, stream.name)
                if kind in wanted or topic in wanted or b"" in wanted:
                    packed.append(topic + stream.message(entry))
        self.streams.unpublished.clear()
        if self.marks:
            packed += self.marks
            self.marks.clear()
        return packed

    def report(self, request_id: int = 0) -> messages.Report:
        """Safe to call from another thread."""
        streams = self.streams
        by_model: dict[str, dict[str, int]] = {}
        for (name, version), count in dict(streams.versions).items():
            by_model.setdefault(name, {})[version] = count
        return messages.Report(
            request_id,
            streams.run,
            time.monotonic() - self._started,
            streams.checkpoints is not None,
            streams.checkpoints.problem if streams.checkpoints else None,
            {name: info.version for name, info in streams.catalog.descriptions().items()},
            by_model,
            streams.memory,
            streams.frames,
            streams.expired,
            self.dropped_replies,
            self._replayed_updates,
            self._replay_misses,
            streams.catalog.failures,
            dict(self.errors),
        )

    def _welcome(self, request: messages.Hello, _: bytes) -> bytes:
        protocol.check_version(request.protocol)
        models = list(self.streams.catalog.descriptions().values())
        run, publish = self.streams.run, self._publish_address
        return pack(messages.Welcome(request.id, protocol.VERSION, run, publish, models))

    def _ping(self, request: messages.Ping, _: bytes) -> bytes:
        streams = self.streams
        since = request.since if request.run == streams.run else None
        if since is not None and since < streams.discarded_tick:
            since = None  # only a full list shows that a stream has been forgotten
        chosen = (
            list(streams.by_epoch.values())
            if request.streams is None
            else [
                stream
                for name in set(request.streams)
                for stream in reversed([*streams.uses_of(name)])
            ]
        )
        positions = [s.position() for s in chosen if since is None or s.tick > since]
        mark = messages.Mark(request.id, streams.run, streams.tick, since is None, positions)
        self.marks.append(protocol.mark_topic(request.token) + pack(mark))
        return pack(messages.Pong(request.id, streams.run))

    def _locate(self, request: messages.Locate, _: bytes) -> bytes:
        positions = [stream.position() for stream in self.streams.uses_of(request.stream)]
        return pack(messages.Located(request.id, positions[::-1]))

    def _replay(self, request: messages.Replay, _: bytes) -> bytes:
        """The oldest updates still held that reach past `start`."""
        stream = self.streams.by_epoch.get(request.epoch)
        packed, room, reached = [], limits.REPLAY_REPLY_BYTES, False
        if stream and stream.name == request.stream:
            for entry in stream.history:
                if entry.stop > request.start or entry.final:
                    reached = reached or entry.offset <= request.start
                    packed.append(stream.message(entry))
                    if (room := room - entry.size) < 0:
                        break
        self._replayed_updates += len(packed)
        self._replay_misses += not reached
        return pack(messages.Replayed(request.id, list(map(len, packed))), b"".join(packed))

    def _current(self, request: messages.Current, _: bytes) -> bytes:
        stream = self.streams.latest.get(request.stream)
        if stream is None:
            raise ServiceError(f"there is no stream {request.stream!r:.300}", "unknown_stream")
        return pack(stream.state(request.id))
