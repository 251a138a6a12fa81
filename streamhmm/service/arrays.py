"""Message bodies: the frames of a push and the arrays of an update. No sockets, no state."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.frames import is_missing
from streamhmm.kernels.chunks import frames_in
from streamhmm.service.errors import ServiceError
from streamhmm.service.messages import Decoded, Encoding
from streamhmm.service.protocol import parse, to_json
from streamhmm.service.update import StreamUpdate

_ARRAYS = ("filtered", "surprise", "path", "smoothed", "certain")
_FLOAT = np.dtype("<f8")
_INTEGER = np.dtype("<i8")
_ROWS = msgspec.json.Decoder(list[list[str | int | float | None]])


def piece(data: bytes, start: int, stop: int) -> bytes:
    """`data[start:stop]`. Compiled, it makes no slice object, which costs more than a copy."""
    if not 0 <= start <= stop <= len(data):
        raise IndexError("the piece is not within the data")
    characters = data
    return characters[start:stop]


def pack_frames(frames: NDArray[Any]) -> tuple[Encoding, bytes]:
    if frames.dtype.kind == "f":
        return "float64", frames.astype(_FLOAT, copy=False).tobytes()
    if np.can_cast(frames.dtype, _INTEGER):
        return "int64", frames.astype(_INTEGER, copy=False).tobytes()
    rows = [[None if is_missing(value) else value for value in row] for row in frames.tolist()]
    # JSON would turn an infinity into null, which means missing.
    if any(math.inf in row or -math.inf in row for row in rows):
        raise Error("the chunk holds an infinite value")
    return "json", to_json(rows)


def _json_frames(body: bytes, frames: int, n_features: int) -> NDArray[Any]:
    rows = parse(_ROWS, body)
    if len(rows) != frames or any(len(row) != n_features for row in rows):
        raise ServiceError(f"the body is not {frames} rows of {n_features} values", "bad_shape")
    return np.array(rows, dtype=object).reshape(frames, n_features)


def unpack_frames(encoding: Encoding, body: bytes, frames: int, n_features: int) -> NDArray[Any]:
    if encoding == "json":
        return _json_frames(body, frames, n_features)
    if len(body) != 8 * frames * n_features:
        raise ServiceError(
            f"{frames} frames of {n_features} features take "
            f"{8 * frames * n_features} bytes, but the body has {len(body)}",
            "bad_shape",
        )
    return frames_in(body, frames, n_features, encoding == "float64")


def unpack_update(header: Decoded, body: bytes) -> StreamUpdate:
    update = StreamUpdate.__new__(StreamUpdate)
    rows = -1 if header.smoothed_offset is None else header.smoothed_frames
    try:
        end = update.unpack(
            body, 0, header.states, header.frames, header.path_frames, rows, header.certain
        )
    except (ValueError, OverflowError):
        end = -1
    if end != len(body):
        raise ServiceError("the body of an update does not match its header", "malformed")
    update.offset, update.path_offset = header.offset, header.path_offset
    update.smoothed_offset, update.previous_state = header.smoothed_offset, header.previous_state
    update.stream, update.model, update.version = header.stream, header.model, header.version
    update.final, update.expired = header.final, header.expired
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
