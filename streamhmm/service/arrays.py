"""Message bodies: the frames of a push and the arrays of an update. No sockets, no state."""

import math
import struct
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm import Update
from streamhmm.errors import Error
from streamhmm.frames import is_missing
from streamhmm.service.errors import ServiceError
from streamhmm.service.protocol import Decoded, Encoding, Push, parse, to_json

U = TypeVar("U", bound=Update)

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


def unpack_frames(push: Push, body: bytes, n_features: int) -> NDArray[Any]:
    shape = (push.frames, n_features)
    if push.encoding == "json":
        rows = parse(_ROWS, body)
        if len(rows) != push.frames or any(len(row) != n_features for row in rows):
            raise ServiceError(
                f"the body is not {push.frames} rows of {n_features} values", "bad_shape"
            )
        return np.array(rows, dtype=object).reshape(shape)
    if len(body) != 8 * push.frames * n_features:
        raise ServiceError(
            f"{push.frames} frames of {n_features} features take "
            f"{8 * push.frames * n_features} bytes, but the body has {len(body)}",
            "bad_shape",
        )
    return np.ndarray(shape, _FLOAT if push.encoding == "float64" else _INTEGER, body)


def pack_update(update: Update) -> bytes:
    # The log-likelihood travels here because JSON has no -inf.
    parts: list[Any] = [
        _pack_float(update.log_likelihood),
        update.filtered,
        update.surprise,
        update.path,
    ]
    if update.smoothed is not None:
        parts.append(update.smoothed)
    if update.certain is not None:
        parts.append(update.certain)
    return b"".join(parts)


def unpack_update(kind: type[U], header: Decoded, body: bytes) -> U:
    data = bytearray(body)  # aligned, and the caller's to write to
    frames, states, released = header.frames, header.states, header.path_frames
    surprise_at = 8 + 8 * frames * states
    path_at = surprise_at + 8 * frames
    smoothed_at = path_at + 8 * released
    certain_at = smoothed_at + 8 * header.smoothed_frames * states
    if len(data) != certain_at + (released if header.certain else 0):
        raise ServiceError("the body of an update does not match its header", "malformed")
    return kind(
        header.offset,
        np.ndarray((frames, states), _FLOAT, data, 8),
        np.ndarray(frames, _FLOAT, data, surprise_at),
        struct.unpack_from("<d", data)[0],
        header.path_offset,
        np.ndarray(released, _INTEGER, data, path_at),
        header.smoothed_offset,
        None
        if header.smoothed_offset is None
        else np.ndarray((header.smoothed_frames, states), _FLOAT, data, smoothed_at),
        np.ndarray(released, np.bool_, data, certain_at) if header.certain else None,
    )


def join_updates(updates: Sequence[Update]) -> Update:
    """The update that one push of all these consecutive chunks would have returned."""

    def joined(field: str) -> Any:
        arrays = [getattr(update, field) for update in updates]
        return None if arrays[0] is None else np.concatenate(arrays)

    first = updates[0]
    return Update(
        first.offset,
        joined("filtered"),
        joined("surprise"),
        updates[-1].log_likelihood,
        first.path_offset,
        joined("path"),
        first.smoothed_offset,
        joined("smoothed"),
        joined("certain"),
    )
