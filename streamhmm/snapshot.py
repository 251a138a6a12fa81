"""The byte format of a decoder's snapshot: a header, a checksum, then MessagePack."""

import struct
import zlib
from typing import Any

import msgspec

from streamhmm.errors import Error

MAGIC = b"streamhmm-stream"
VERSION = 2
HEADER = struct.Struct("<16sII")  # magic, version, CRC-32 of the body


class _Options(msgspec.Struct):
    lag: int
    smooth: bool
    eager: bool
    legal: bool


class _State(msgspec.Struct):
    seen: int
    released: int
    agreed: int
    last_released: int
    finished: bool
    tables: dict[str, bytes]


class _Body(msgspec.Struct):
    model: str
    options: _Options
    state: _State


def pack(fingerprint: str, options: dict[str, Any], state: dict[str, Any]) -> bytes:
    body = msgspec.msgpack.encode(_Body(fingerprint, _Options(**options), _State(**state)))
    return HEADER.pack(MAGIC, VERSION, zlib.crc32(body)) + body


def unpack(fingerprint: str, data: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """The decoder's options and state."""
    try:
        magic, version, checksum = HEADER.unpack_from(data)
    except (struct.error, TypeError):
        magic = None
    if magic != MAGIC:
        raise Error("this is not a decoder snapshot")
    if not 1 <= version <= VERSION:
        raise Error(f"the snapshot has format version {version}; this release reads 1 to {VERSION}")
    payload = memoryview(data)[HEADER.size :]
    if zlib.crc32(payload) != checksum:
        raise Error("the snapshot is damaged: its checksum does not match")
    try:
        body = msgspec.msgpack.decode(payload, type=_Body)
    except msgspec.DecodeError as error:
        raise Error(f"the snapshot is damaged: {error}") from None
    if body.model != fingerprint:
        raise Error("the snapshot was taken with another model")
    return msgspec.structs.asdict(body.options), msgspec.structs.asdict(body.state)
