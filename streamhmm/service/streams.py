"""All the streams of a server: which exist, how they begin and end, and what they may use."""

import contextlib
import logging
import secrets
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable

from streamhmm import Decoder
from streamhmm.io.text import printable
from streamhmm.service import arrays, limits
from streamhmm.service.catalog import Catalog
from streamhmm.service.checkpoints import Checkpoints
from streamhmm.service.errors import ServiceError
from streamhmm.service.history import Budget, Entry, History
from streamhmm.service.limits import Limits
from streamhmm.service.messages import Open
from streamhmm.service.store import Store
from streamhmm.service.stream import ServedStream
from streamhmm.switching import obstacle, switched

log = logging.getLogger(__name__)

EXPIRIES_AT_ONCE = 256


class Streams:
    def __init__(self, catalog: Catalog, settings: Limits, store: Store | None) -> None:
        self.run = secrets.token_hex(6)
        self.catalog, self.settings = catalog, settings
        self.latest: dict[str, ServedStream] = {}  # the last use of each name, open or not
        self.by_epoch: dict[int, ServedStream] = {}
        self.checkpoints = Checkpoints(store, settings.checkpoint_seconds) if store else None
        self.subscriptions: set[bytes] = set()  # nothing is packed for a topic that nobody takes
        self.unpublished: list[tuple[ServedStream, Entry]] = []
        self.versions: Counter[tuple[str, str]] = Counter()  # open streams, by model and version
        self.tick = self.frames = self.expired = 0
        self.discarded_tick = 0  # the last at which a stream that is now forgotten moved
        self.now = time.monotonic()  # as of the last chores
        # Finished streams linger, to answer a repeated finish and to tell subscribers of it.
        self._finished: OrderedDict[int, None] = OrderedDict()
        self.history = History(settings.replay_memory)
        self._kept = Budget(limits.KEPT_REPLY_BYTES)
        self._uncommitted = Budget(limits.UNCOMMITTED_BYTES)
        self._decoder_bytes = self._last_epoch = 0
        self._expiry_due = 0.0
        known = {offer.info.version: offer.model for offer in catalog.offers.values()}
        for stream in store.load(known) if store else ():
            saved = list(stream.history)
            stream.history.clear()
            for entry in saved:
                self.history.add(stream.history, entry)
            self._admit(stream)
            self.account(stream)

    @property
    def memory(self) -> int:
        """The bytes set aside for decoders, and held in updates."""
        history = self.settings.replay_memory - self.history.room
        return self._decoder_bytes + history + self._kept.used + self._uncommitted.used

    def open(self, request: Open, snapshot: bytes) -> ServedStream:
        limits.check_name(request.stream)
        stream, token = self.latest.get(request.stream), request.token or secrets.token_hex(8)
        if stream and stream.decoder and stream.lease.endswith(f"-{token}"):
            return stream
        if stream and stream.decoder:
            _check_resumable(stream, stream.decoder, request, snapshot)
            stream.forget()
            self.account(stream)
        else:
            stream = self._new_stream(request, snapshot, stream.epoch if stream else 0)
        # A new lease shuts out the previous producer, whose frames could pass for repeats.
        former, stream.lease, stream.active_at = stream.lease, f"{self.run}-{token}", self.now
        if self.checkpoints:
            try:
                self.checkpoints.write(stream, self.now)
                if former:
                    self.checkpoints.sync([stream])  # the new producer cannot replay the old frames
            except ServiceError:
                stream.lease = former
                raise
            stream.durable = stream.offset
        if not former:
            self._admit(stream)
        return stream

    def _new_stream(self, request: Open, snapshot: bytes, follows: int) -> ServedStream:
        model, info = self.catalog.find(request.model)
        if snapshot:
            decoder = Decoder.restore(model, snapshot)
        else:
            lag = min(request.lag, limits.MAX_LAG + 1)
            decoder = Decoder(model, lag, request.smooth, request.eager, request.legal)
        if decoder.finished:
            raise ServiceError("the snapshot is of a stream that has finished", "finished")
        # Epochs rise across restarts, with or without a state folder.
        epoch = max(self._last_epoch + 1, time.time_ns() // 1000)
        stream = ServedStream(request.stream, epoch, follows, info, request.follow, decoder.offset)
        stream.attach(decoder)
        if decoder.lag > limits.MAX_LAG or stream.memory > limits.MAX_STREAM_BYTES:
            raise ServiceError(
                f"the lag is over the limit of {limits.MAX_LAG}, or would take more than "
                f"{limits.MAX_STREAM_BYTES >> 20} MiB with this model",
                "too_large",
            )
        n_open = len(self.by_epoch) - len(self._finished)
        if (
            n_open >= self.settings.max_streams
            or self._decoder_bytes + stream.memory > self.settings.max_memory
        ):
            raise ServiceError(f"the server is full, with {n_open} open streams", "full")
        return stream

    def _admit(self, stream: ServedStream) -> None:
        self.latest[stream.name] = self.by_epoch[stream.epoch] = stream
        self._last_epoch, stream.active_at = stream.epoch, self.now
        stream.tick = self.tick = self.tick + 1
        if stream.decoder:
            self._count(stream, 1)
        else:
            self._finished[stream.epoch] = None

    def _count(self, stream: ServedStream, sign: int) -> None:
        self._decoder_bytes += sign * stream.memory
        key = (stream.info.name, stream.info.version)
        self.versions[key] += sign
        if not self.versions[key]:
            del self.versions[key]

    def uses_of(self, name: str) -> Iterable[ServedStream]:
        """The remembered uses of a name, newest first."""
        stream = self.latest.get(name)
        while stream:
            yield stream
            stream = self.by_epoch.get(stream.follows)

    def leased(self, name: str, lease: str) -> ServedStream:
        for stream in self.uses_of(name):
            if stream.lease == lease:
                return stream
        what = f"stream {name!r:.300}"
        if not self.checkpoints and not lease.startswith(self.run):
            raise ServiceError(f"the server has restarted and lost {what}", "restarted")
        if name in self.latest:
            raise ServiceError(f"{what} has been opened again by another producer", "superseded")
        raise ServiceError(f"{what} is not open", "unknown_stream")

    def commit(self, stream: ServedStream, entry: Entry) -> None:
        """Count an update, and queue it for subscribers."""
        if count := entry.stop - entry.offset:
            end = 8 + stream.row_bytes * count
            stream.last_row = arrays.piece(entry.body, end - stream.row_bytes, end)
            stream.offset = entry.stop
            self.frames += count
        stream.released = entry.path_offset + entry.path_frames
        stream.tick = self.tick = self.tick + 1
        stream.active_at = self.now
        if count or entry.final:
            self.history.add(stream.history, entry)
            if self.subscriptions:
                self.unpublished.append((stream, entry))
            if self.checkpoints:
                self.checkpoints.waiting.setdefault(stream, self.now)

    def account(self, stream: ServedStream) -> None:
        self._kept.release(stream)
        self._uncommitted.release(stream)
        if stream.kept_bytes > limits.SMALL_REPLY_BYTES:
            budget = self._uncommitted if stream.uncommitted else self._kept
            budget.charge(stream, stream.kept_bytes)

    def follow(self, stream: ServedStream) -> None:
        """Move a stream to its model's newest version, if that fits."""
        offer = self.catalog.offers.get(stream.info.name)
        if offer is stream.checked or offer is None or stream.decoder is None:
            return
        old, old_info = stream.decoder, stream.info
        if offer.info.version == old_info.version:
            stream.checked = offer
        elif reason := obstacle(old, offer.model):
            stream.checked = offer
            log.warning("%s", printable(f"stream {stream.name!r} keeps its version: {reason}"))
        elif stream.last_row or not stream.offset:
            new = switched(old, offer.model, stream.posterior)
            self._count(stream, -1)
            stream.attach(new)
            stream.info = offer.info
            try:
                if self.checkpoints:
                    self.checkpoints.write(stream, self.now)
            except ServiceError:  # a replay would not know where it had switched
                stream.attach(old)
                stream.info = old_info
            self._count(stream, 1)

    def end(self, stream: ServedStream, expired: bool, ended: bool = False) -> Entry:
        entry = stream.end(expired, ended)
        self._count(stream, -1)
        stream.keep(entry, 0 if expired else stream.offset)
        self.commit(stream, entry)
        self.account(stream)
        self._finished[stream.epoch] = None
        if len(self._finished) > limits.FINISHED_STREAMS_KEPT:
            self._discard(self.by_epoch[next(iter(self._finished))])
        if self.checkpoints:
            with contextlib.suppress(ServiceError):  # it stays waiting, and is reported
                self.checkpoints.write(stream, self.now)
        return entry

    def _discard(self, stream: ServedStream) -> None:
        del self._finished[stream.epoch], self.by_epoch[stream.epoch]
        self.discarded_tick = max(self.discarded_tick, stream.tick)
        if self.latest.get(stream.name) is stream:
            del self.latest[stream.name]
        self._kept.release(stream)
        if self.checkpoints:
            self.checkpoints.waiting.pop(stream, None)
            self.checkpoints.removed.append(stream.epoch)

    def chores(self, now: float) -> None:
        self.now = now
        if now >= self._expiry_due:
            cutoff = now - self.settings.idle_seconds
            idle = [s for s in self.latest.values() if s.active_at < cutoff and s.decoder]
            for stream in idle[:EXPIRIES_AT_ONCE]:
                stream.roll_back()
                self.end(stream, expired=True)
                self.expired += 1
            if len(idle) <= EXPIRIES_AT_ONCE:
                self._expiry_due = now + min(self.settings.idle_seconds / 10, 10)
            if self.checkpoints:
                self.checkpoints.keep_models({version for _, version in self.versions})
        if self.checkpoints:
            self.checkpoints.sync_due(now)


def _check_resumable(
    stream: ServedStream, decoder: Decoder, request: Open, snapshot: bytes
) -> None:
    taken = f"stream {stream.name!r} is open, at frame {stream.offset}"
    if snapshot:
        raise ServiceError(
            f"{taken}, so a snapshot cannot take its name", "conflict", stream.offset
        )
    held = {name: getattr(decoder, name) for name in ("lag", "smooth", "eager", "legal")}
    held["follow"] = stream.follow
    if request.model not in (None, stream.info.name) or any(
        getattr(request, name) != value for name, value in held.items()
    ):
        options = ", ".join(f"{name}={value}" for name, value in held.items())
        raise ServiceError(
            f"{taken}, with model={stream.info.name!r}, {options}", "conflict", stream.offset
        )
    if stream.offset and not request.resume:
        raise ServiceError(taken, "conflict", stream.offset)
