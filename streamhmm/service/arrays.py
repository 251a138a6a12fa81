"""Message bodies: the frames of a push and the arrays of an update. No sockets, no state."""

import math
import struct
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm import Update
from streamhmm.errors import Error
from streamhmm.frames import is_missing
from streamhmm.service.errors import ServiceError
from streamhmm.service.protocol import Decoded, Encoding, parse, to_json
from streamhmm.service.update import StreamUpdate

_ARRAYS = ("filtered", "surprise", "path", "smoothed", "certain")
_FLOAT = np.dtype("<f8")
_INTEGER = np.dtype("<i8")
_ROWS = msgspec.json.Decoder(list[list[str | int | float | None]])
_pack_float = struct.Struct("<d").pack


def pack_frames(frames: NDArray[Any]) -> tuple[Encoding, bytes]:
    kind = frames.dtype.kind
    if kind == "f":
        return "float64", frames.astype(_FLOAT, copy=False).tobytes()
    if np.can_cast(frames.dtype, _INTEGER):
        return "int64", frames.astype(_INTEGER, copy=False).tobytes()
    rows = [[None if is_missing(value) else value for value in row] for row in frames.tolist()]
    # JSON would turn an infinity into null, which means missing.
    if any(math.inf in row or -math.inf in row for row in rows):
        raise Error("the chunk holds an infinite value")
    return "json", to_json(rows)


def unpack_frames(encoding: Encoding, body: bytes, frames: int, n_features: int) -> NDArray[Any]:
    shape = (frames, n_features)
    if encoding == "json":
        rows = parse(_ROWS, body)
        if len(rows) != frames or any(len(row) != n_features for row in rows):
            raise ServiceError(f"the body is not {frames} rows of {n_features} values", "bad_shape")
        return np.array(rows, dtype=object).reshape(shape)
    if len(body) != 8 * frames * n_features:
        raise ServiceError(
            f"{frames} frames of {n_features} features take "
            f"{8 * frames * n_features} bytes, but the body has {len(body)}",
            "bad_shape",
        )
    return np.ndarray(shape, _FLOAT if encoding == "float64" else _INTEGER, body)


def update_parts(update: Update) -> list[Any]:
    """The buffers of a `Decoded` body. The log-likelihood is among them since JSON has no -inf."""
    parts = [_pack_float(update.log_likelihood), update.filtered, update.surprise, update.path]
    if update.smoothed is not None:
        parts.append(update.smoothed)
    if update.certain is not None:
        parts.append(update.certain)
    return parts


def pack_columns(updates: Sequence[Update]) -> bytes:
    """A `DecodedMany` body: as for one update, with each array running through all the streams."""
    parts: list[Any] = [np.array([update.log_likelihood for update in updates], _FLOAT)]
    for field in _ARRAYS:
        if updates and getattr(updates[0], field) is not None:
            parts += map(attrgetter(field), updates)
    return b"".join(parts)


def unpack_columns(
    body: bytes,
    updates: int,
    states: int,
    frames: int,
    released: int,
    smoothed: int | None,
    certain: bool,
) -> tuple[Any, ...]:
    """The log-likelihoods, then `_ARRAYS`, as writable views of one aligned copy."""
    data = bytearray(body)
    surprise_at = 8 * (updates + frames * states)
    path_at = surprise_at + 8 * frames
    smoothed_at = path_at + 8 * released
    certain_at = smoothed_at + 8 * (smoothed or 0) * states
    if len(data) != certain_at + released * certain:
        raise ServiceError("the body of an update does not match its header", "malformed")
    return (
        struct.unpack_from(f"<{updates}d", data),
        np.ndarray((frames, states), _FLOAT, data, 8 * updates),
        np.ndarray(frames, _FLOAT, data, surprise_at),
        np.ndarray(released, _INTEGER, data, path_at),
        None if smoothed is None else np.ndarray((smoothed, states), _FLOAT, data, smoothed_at),
        np.ndarray(released, np.bool_, data, certain_at) if certain else None,
    )


def unpack_update(header: Decoded, body: bytes) -> StreamUpdate:
    rows = None if header.smoothed_offset is None else header.smoothed_frames
    (likelihood,), filtered, surprise, path, smoothed, certain = unpack_columns(
        body, 1, header.states, header.frames, header.path_frames, rows, header.certain
    )
    update = StreamUpdate(
        header.offset,
        filtered,
        surprise,
        likelihood,
        header.path_offset,
        path,
        header.smoothed_offset,
        smoothed,
        certain,
    )
    update.stream, update.model, update.version = header.stream, header.model, header.version
    update.previous_state = header.previous_state
    if header.final:
        update.final, update.expired = True, header.expired
    return update


def join_updates(updates: Sequence[StreamUpdate]) -> StreamUpdate:
    """Make the first update the one that a single push of all these chunks would have returned."""
    first = updates[0]
    if len(updates) > 1:
        for field in _ARRAYS:
            if getattr(first, field) is not None:
                setattr(first, field, np.concatenate([getattr(u, field) for u in updates]))
        first.log_likelihood = updates[-1].log_likelihood
    return first
