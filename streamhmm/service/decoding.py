"""The server's answers to producers. No sockets."""

from itertools import islice

from xxhash import xxh3_64_intdigest as digest

from streamhmm import Error
from streamhmm.service import arrays, limits, messages, protocol
from streamhmm.service.checkpoints import BATCH
from streamhmm.service.errors import ServiceError
from streamhmm.service.history import Entry
from streamhmm.service.messages import Checkpoint, Finish, Forecast, Open, Push, PushMany, Snapshot
from streamhmm.service.protocol import pack
from streamhmm.service.stream import FINISH_CHECKSUM, ServedStream, Shape
from streamhmm.service.streams import Streams


def open_stream(streams: Streams, request: Open, body: bytes) -> bytes:
    protocol.check_version(request.protocol)
    stream = streams.open(request, body)
    decoder = stream.open_decoder()
    return pack(
        messages.Opened(
            request.id,
            stream.name,
            stream.lease,
            stream.offset,
            stream.info,
            decoder.lag,
            decoder.smooth,
            decoder.eager,
            stream.message_frames,
            stream.push_frames,
            stream.durable,
        )
    )


def push(streams: Streams, request: Push, body: bytes) -> bytes:
    stream = streams.latest.get(request.stream)
    if stream is None or stream.lease != request.lease:
        stream = streams.leased(request.stream, request.lease)
    small = limits.SMALL_REPLY_BYTES
    was_charged = stream.kept_bytes > small
    try:
        entry = _push(streams, stream, request, body)
    except BaseException:
        stream.roll_back()
        raise
    finally:
        if was_charged or stream.kept_bytes > small:
            streams.account(stream)
    return stream.message(entry, request.id)


def _push(streams: Streams, stream: ServedStream, request: Push, body: bytes) -> Entry:
    offset, count, checksum = request.offset, request.frames, digest(body)
    if not request.continues and stream.uncommitted:
        stream.roll_back()
    if stream.decoder is None or offset != stream.next_offset:
        if entry := stream.repeat(offset, count, checksum):
            return entry
        stream.require_next(offset)
    if count > stream.message_frames or stream.uncommitted:
        stream.require_room(offset, count)
    frames = arrays.unpack_frames(request.encoding, body, count, stream.info.n_features)
    # Frames that are replayed must get the answers that they got before.
    if stream.follow and count and not (request.continues or request.replay):
        streams.follow(stream)
    if request.more:
        stream.begin_parts()
    entry = stream.decode(frames, 0, count, checksum)
    stream.keep(entry, offset if request.awaited is None else request.awaited)
    if not request.more:
        if stream.uncommitted:
            for part in stream.end_parts():
                streams.commit(stream, part)
        streams.commit(stream, entry)
    return entry


def push_many(streams: Streams, request: PushMany, body: bytes) -> bytes:
    """Streams must be alike in shape. Whatever is amiss with one, a `push` of its own will say."""
    names, leases, offsets, counts = (
        request.streams,
        request.leases,
        request.offsets,
        request.frames,
    )
    if not len(names) == len(leases) == len(offsets) == len(counts):
        raise ServiceError("the lists of a push_many differ in length", "malformed")
    shape = _first_shape(streams, names)
    if shape is None:
        return _decoded_many(request.id, list(range(len(names))), [], [])
    total = sum(counts)
    if total * limits.update_bytes(*shape[1:3]) > limits.MAX_MESSAGE_BYTES:
        raise ServiceError("the updates of one push_many may take 4 MiB", "too_large")
    frames = arrays.unpack_frames(request.encoding, body, total, shape[0])
    refused, served, entries = [], [], []
    stop, load, row = 0, 0.0, 8 * shape[0]
    most_load, small = limits.MANY_LOAD, limits.SMALL_REPLY_BYTES
    # A short loop of its own lets the look-ups wait for memory together.
    found = [streams.latest.get(name) for name in names]
    for index in range(len(names)):
        stream, count = found[index], counts[index]
        offset, start, stop = offsets[index], stop, stop + count
        # As in a push of its own, which is how a producer may repeat it.
        entry, checksum = None, digest(arrays.piece(body, row * start, row * stop))
        if (
            stream is None
            or stream.decoder is None
            or stream.lease != leases[index]
            or stream.shape is not shape
        ):
            pass
        elif offset != stream.offset:
            entry = stream.repeat(offset, count, checksum)
        elif (
            (load := load + count / stream.message_frames) <= most_load
            and count <= stream.message_frames
            and not stream.uncommitted
        ):
            try:
                if stream.follow and count:
                    streams.follow(stream)
                entry = stream.decode(frames, start, count, checksum)
            except Error:
                pass
            else:
                held = stream.kept_bytes
                stream.keep(entry, entry.stop + 1)
                streams.commit(stream, entry)
                if held > small or entry.size > small:
                    streams.account(stream)
        if stream is None or entry is None:
            refused.append(index)
        else:
            served.append(stream)
            entries.append(entry)
    return _decoded_many(request.id, refused, served, entries)


def _first_shape(streams: Streams, names: list[str]) -> Shape | None:
    return next((s.shape for s in map(streams.latest.get, names) if s and s.decoder), None)


def _decoded_many(
    request_id: int, refused: list[int], served: list[ServedStream], entries: list[Entry]
) -> bytes:
    smoothing = entries if entries and entries[0].smoothed_offset is not None else []
    header = messages.DecodedMany(
        request_id,
        refused,
        [entry.info.version for entry in entries],
        [stream.durable for stream in served],
        [entry.previous_state for entry in entries],
        [entry.path_offset for entry in entries],
        [entry.path_frames for entry in entries],
        [entry.smoothed_offset or 0 for entry in smoothing],
        [entry.smoothed_frames for entry in smoothing],
    )
    return pack(header, b"".join([entry.body for entry in entries]))


def _settled(streams: Streams, request: messages.Leased) -> ServedStream:
    stream = streams.leased(request.stream, request.lease)
    stream.roll_back()
    streams.account(stream)
    return stream


def finish(streams: Streams, request: Finish, _: bytes) -> bytes:
    stream = _settled(streams, request)
    entry = None if stream.expired else stream.repeat(request.offset, 0, FINISH_CHECKSUM)
    if entry is None:
        stream.require_next(request.offset)
        entry = streams.end(stream, expired=False, ended=request.ended)
    return stream.message(entry, request.id)


def forecast(streams: Streams, request: Forecast, _: bytes) -> bytes:
    stream = _settled(streams, request)
    decoder = stream.require_next(request.offset)
    stream.require_room(request.offset, request.steps)
    return pack(messages.Data(request.id), decoder.forecast(request.steps).astype("<f8").tobytes())


def snapshot(streams: Streams, request: Snapshot, _: bytes) -> bytes:
    decoder = _settled(streams, request).require_next(request.offset)
    return pack(messages.Data(request.id), decoder.snapshot())


def checkpoint(streams: Streams, request: Checkpoint, _: bytes) -> bytes:
    stream = _settled(streams, request)
    if streams.checkpoints and stream in streams.checkpoints.waiting:
        # A producer that is closing asks for each of its streams, which can share one sync.
        others = (s for s in islice(streams.checkpoints.waiting, BATCH) if not s.uncommitted)
        streams.checkpoints.sync(list({stream, *others}))
    # Only now: one that closes after an interrupted push is behind, but still needs the save.
    stream.require_next(request.offset)
    return pack(messages.Saved(request.id, stream.durable))
