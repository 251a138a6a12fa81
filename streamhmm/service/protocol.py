"""How messages are framed, and their topics. No sockets, no state.

A message is one ZeroMQ frame: a line of JSON, then a binary body. Each further frame would cost
more than decoding does.
"""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
import numpy as np

from streamhmm.errors import Error
from streamhmm.io.text import listed
from streamhmm.service.errors import ServiceError
from streamhmm.service.limits import MAX_MESSAGE_BYTES
from streamhmm.service.messages import (
    Count,
    Decoded,
    Header,
    Mark,
    ModelInfo,
    Refusal,
    Reply,
    Request,
)

VERSION = 1
UPDATES, CHANGES = b"update/", b"change/"

H = TypeVar("H")


class _Identified(msgspec.Struct):
    id: Count


REQUESTS: msgspec.json.Decoder[Request] = msgspec.json.Decoder(Request)
REPLIES: msgspec.json.Decoder[Reply] = msgspec.json.Decoder(Reply)
PUBLICATIONS: msgspec.json.Decoder[Decoded | Mark] = msgspec.json.Decoder(Decoded | Mark)
_IDS = msgspec.json.Decoder(_Identified)


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise Error(f"cannot send {value!r:.80}, which is neither a number nor text")


to_json = msgspec.json.Encoder(enc_hook=_plain).encode


def pack(header: Header, body: bytes = b"") -> bytes:
    return b"\n".join((to_json(header), body))


def parse(schema: msgspec.json.Decoder[H], text: bytes) -> H:
    try:
        return schema.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ServiceError(f"malformed message: {error!s:.200}", "malformed") from None


def unpack(schema: msgspec.json.Decoder[H], message: bytes) -> tuple[H, bytes]:
    header, _, body = message.partition(b"\n")
    return parse(schema, header), body


def expect(kind: type[H], reply: Header) -> H:
    if isinstance(reply, kind):
        return reply
    if isinstance(reply, Refusal):
        raise reply.error()
    raise ServiceError(f"the server sent an unexpected {type(reply).__name__}", "malformed")


def request_id(message: bytes) -> int:
    """The id of a request that may be otherwise malformed; 0 if it has none."""
    try:
        return unpack(_IDS, message)[0].id
    except ServiceError:
        return 0


def check_version(version: int) -> None:
    if version != VERSION:
        raise ServiceError(
            f"the server speaks protocol {VERSION}, not {version}", "unsupported_protocol"
        )


def too_large(message: bytes) -> ServiceError:
    return ServiceError(
        f"a message of {len(message)} bytes is over the limit of {MAX_MESSAGE_BYTES}", "too_large"
    )


def choose_model(models: Mapping[str, ModelInfo], name: str | None) -> ModelInfo:
    """The model of that name or, given no name, the only one."""
    if name is None and len(models) == 1:
        (name,) = models
    if name is None or name not in models:
        problem = "no model was named" if name is None else f"there is no model {name!r:.80}"
        raise ServiceError(f"{problem}; the server has {listed(list(models))}", "unknown_model")
    return models[name]


def stream_topic(kind: bytes, stream: str) -> bytes:
    """Topics match by prefix; the newline, which no name holds, keeps s1 apart from s10."""
    return kind + stream.encode() + b"\n"


def mark_topic(token: str) -> bytes:
    return b"mark/" + token.encode() + b"\n"
