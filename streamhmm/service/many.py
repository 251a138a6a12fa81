"""`push_many`: a chunk for each of many streams, hundreds of streams to a message."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.service import limits, messages
from streamhmm.service.arrays import pack_frames
from streamhmm.service.errors import PartlyRefused, ServerTimeout
from streamhmm.service.link import Exchange, Link, Links, next_id
from streamhmm.service.producer import Part, Producer
from streamhmm.service.update import StreamUpdate

# The client unpacks one answer while the servers decode the next messages.
MAX_STREAMS_A_MESSAGE = 256
MESSAGES_IN_FLIGHT = 16

Batch = tuple[list[Producer], list[int], NDArray[Any]]  # with each one's frame count; all frames


def paired(links: Links, streams: Any, chunks: Any) -> tuple[list[Producer], Any]:
    """The two ways to call `push_many`, as one."""
    if isinstance(streams, Mapping) and chunks is None:
        chunks = list(streams.values())
    usage = "push_many takes {stream: chunk}, or a list of streams and their chunks"
    if isinstance(chunks, Mapping):
        raise Error(usage)
    try:
        producers, count = [stream.producer for stream in streams], len(chunks)
    except (AttributeError, TypeError):
        raise Error(usage) from None
    if count != len(producers):
        raise Error(f"there are {len(producers)} streams, but {count} chunks")
    known = None
    for producer in producers:
        if producer.link is not known and (known := producer.link) not in links.all:
            raise Error("push_many takes only streams that this client opened")
    return producers, chunks


def push_many(producers: list[Producer], chunks: Any) -> Exchange[dict[str, StreamUpdate]]:
    offsets = _offsets(producers)
    try:
        return (yield from _push_each(producers, chunks))
    except (GeneratorExit, KeyboardInterrupt):
        # The caller gets no update, so the same call again must be a repeat for every stream.
        for producer, offset in zip(producers, offsets, strict=True):
            producer.rewind(offset)
        raise


def _offsets(producers: list[Producer]) -> list[int]:
    if len({producer.name for producer in producers}) < len(producers):
        raise Error("a stream is listed more than once")
    return [producer.offset for producer in producers]


def _push_each(producers: list[Producer], chunks: Any) -> Exchange[dict[str, StreamUpdate]]:
    updates: dict[str, StreamUpdate] = {}
    errors: dict[str, Error] = {}
    silent: dict[object, Error] = {}
    yield from _pipeline(_batches(producers, chunks), updates, silent)
    if len(updates) == len(producers):
        return updates
    # What did not fit a shared message, or was refused in it, goes alone to recover or learn why.
    for producer, chunk in zip(producers, chunks, strict=True):
        try:
            if producer.name not in updates:
                if producer.link in silent:
                    raise silent[producer.link]
                updates[producer.name] = yield from producer.push(chunk)
        except Error as error:
            errors[producer.name] = error
            if isinstance(error, ServerTimeout):
                silent[producer.link] = error
    if errors:
        raise PartlyRefused(updates, errors)
    return updates


def _pipeline(
    batches: Iterator[Batch], updates: dict[str, StreamUpdate], silent: dict[object, Error]
) -> Exchange[None]:
    in_flight: deque[tuple[Batch, messages.PushMany, bytes]] = deque()
    used: set[Link] = set()
    while True:
        for batch in batches:
            link = batch[0][0].link
            if link not in used:
                used.add(link)
                link.abandon()
            if link not in silent:
                request, body = _request(batch)
                link.send(request, body)
                in_flight.append((batch, request, body))
            if len(in_flight) == MESSAGES_IN_FLIGHT:
                break
        if not in_flight:
            return
        batch, request, body = in_flight.popleft()
        link = batch[0][0].link
        try:
            if link not in silent:
                answer, arrays = yield from link.reply()
                if isinstance(answer, messages.DecodedMany):
                    _unpack(batch, request, body, answer, arrays, updates)
        except ServerTimeout as error:
            silent[link] = error


def _by_shape(producers: list[Producer]) -> dict[Any, list[int]]:
    groups: dict[Any, list[int]] = {}
    shape = None
    for index, producer in enumerate(producers):
        if not (producer.finished or producer.is_full):
            if producer.shape is not shape:
                shape = producer.shape
                members = groups.setdefault(shape, [])
            members.append(index)
    return groups


def _batches(producers: list[Producer], chunks: Any) -> Iterator[Batch]:
    for (_, width, states, smooth, _, most), members in _by_shape(producers).items():
        # One array for all the streams needs no work stream by stream.
        stacked = (
            type(chunks) is np.ndarray
            and chunks.dtype.kind in "fi"
            and (
                chunks.shape[2:] == (width,) or (chunks.ndim == 2 and width in (1, chunks.shape[1]))
            )
        )
        room = min(
            limits.MANY_LOAD * most,
            limits.MAX_MESSAGE_BYTES // 2 // max(8 * width, limits.update_bytes(states, smooth)),
        )
        if stacked:
            counts = [chunks[0].size // width] * len(members)
            for start, stop in _runs(counts, most, room):
                chosen = members[start:stop]
                frames = chunks[chosen].reshape(-1, width)
                yield [producers[k] for k in chosen], counts[start:stop], frames
            continue
        for arrays in _numeric_frames(producers, chunks, members):
            alike, counts = list(arrays), list(map(len, arrays.values()))
            for start, stop in _runs(counts, most, room):
                chosen = alike[start:stop]
                frames = np.concatenate([arrays[k] for k in chosen]).reshape(-1, width)
                yield [producers[k] for k in chosen], counts[start:stop], frames


def _numeric_frames(
    producers: list[Producer], chunks: Any, members: list[int]
) -> list[dict[int, NDArray[Any]]]:
    """Floats apart from integers: a repeat is known by its bytes, whatever it travels with."""
    by_kind: dict[str, dict[int, NDArray[Any]]] = {"f": {}, "i": {}}
    for index in members:
        try:
            frames = producers[index].frames(chunks[index])
        except Error:
            continue
        if (kind := frames.dtype.kind) in by_kind:
            by_kind[kind][index] = frames
    return list(by_kind.values())


def _runs(counts: list[int], most: int, room: int) -> Iterator[tuple[int, int]]:
    """Stretches of `counts` that add up to at most `room`; one above `most` is left out."""
    most = min(most, room)
    if max(counts, default=0) <= min(most, room // MAX_STREAMS_A_MESSAGE):
        for start in range(0, len(counts), MAX_STREAMS_A_MESSAGE):
            yield start, start + MAX_STREAMS_A_MESSAGE
        return
    start = used = 0
    for index, count in enumerate([*counts, room + 1]):
        if count > most or used + count > room or index - start == MAX_STREAMS_A_MESSAGE:
            if index > start:
                yield start, index
            start, used = index + (count > most), 0
        used += count * (count <= most)


def _request(batch: Batch) -> tuple[messages.PushMany, bytes]:
    producers, counts, frames = batch
    encoding, body = pack_frames(frames)
    assert encoding != "json"
    request = messages.PushMany(
        next_id(),
        [producer.name for producer in producers],
        [producer.lease for producer in producers],
        [producer.offset for producer in producers],
        counts,
        encoding,
    )
    return request, body


def _unpack(
    batch: Batch,
    request: messages.PushMany,
    body: bytes,
    answer: messages.DecodedMany,
    arrays: bytes,
    updates: dict[str, StreamUpdate],
) -> None:
    producers, counts, _ = batch
    _, width, states, smooth, eager, _ = producers[0].shape
    starts = [0, *accumulate(counts)]
    if answer.refused:
        served = sorted(set(range(len(producers))).difference(answer.refused))
        producers = [producers[k] for k in served]
        counts, starts = [counts[k] for k in served], [starts[k] for k in served]
    at, released, path_offsets = 0, answer.path_frames, answer.path_offsets
    versions, previous_states = answer.versions, answer.previous_states
    for k, producer in enumerate(producers):
        count, rows = counts[k], answer.smoothed_frames[k] if smooth else -1
        update = updates[producer.name] = StreamUpdate.__new__(StreamUpdate)
        at = update.unpack(arrays, at, states, count, released[k], rows, eager)
        update.offset, update.path_offset = producer.offset, path_offsets[k]
        update.stream, update.model = producer.name, producer.model_name
        update.version, update.previous_state = versions[k], previous_states[k]
        if smooth:
            update.smoothed_offset = answer.smoothed_offsets[k]
        if producer.durable is None:
            producer.offset += count
        else:
            own = body[8 * width * starts[k] : 8 * width * (starts[k] + count)]
            producer.advance(Part(producer.offset, count, request.encoding, own), answer.durable[k])
