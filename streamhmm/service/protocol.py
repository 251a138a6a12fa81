"""The messages of docs/protocol.md and their framing. No sockets, no state.

A message is one ZeroMQ frame: a line of JSON, then a binary body. Each further frame would cost
more than decoding does.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar

import msgspec
import numpy as np

from streamhmm.errors import Error, ImpossibleObservation
from streamhmm.io.text import listed
from streamhmm.service.errors import ServiceError
from streamhmm.service.limits import MAX_MESSAGE_BYTES

VERSION = 1
ALL_UPDATES = b"update/"

# Every language's JSON reader holds these exactly.
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Encoding = Literal["float64", "int64", "json"]
H = TypeVar("H")


class Header(msgspec.Struct, tag_field="op", tag=str.lower, omit_defaults=True, gc=False):
    """What every message starts with. A reply repeats the `id` of its request."""

    id: Count


class Hello(Header):
    protocol: int


class Open(Header):
    protocol: int
    stream: str
    model: str | None = None
    lag: Count = 32
    smooth: bool = False
    eager: bool = False
    legal: bool = False
    resume: bool = True


class Push(Header):
    stream: str
    lease: str
    offset: Count
    frames: Count
    encoding: Encoding = "float64"
    continues: bool = False
    more: bool = False


class Finish(Header):
    stream: str
    lease: str
    offset: Count


class Forecast(Header):
    stream: str
    lease: str
    steps: Count


class Snapshot(Header):
    stream: str
    lease: str


class Ping(Header):
    """Asks for a `Mark` on the publishing socket, under the topic of `token`."""

    token: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-z]{1,64}\Z")]
    streams: list[str] | None = None
    since: Count | None = None


class ModelInfo(msgspec.Struct, frozen=True):
    """What a peer needs to know of a model to feed it and to read its output."""

    name: str
    fingerprint: str
    states: tuple[str, ...]
    n_features: int
    features: tuple[str, ...] | None
    symbols: tuple[int | float | str, ...] | None
    kinds: tuple[str | tuple[int | float | str, ...], ...]


class Welcome(Header):
    protocol: int
    run: str
    publish: str
    models: list[ModelInfo]


class Opened(Header):
    run: str
    stream: str
    lease: str
    offset: int
    model: ModelInfo
    message_frames: int
    push_frames: int


class Decoded(Header):
    """Heads an update, whether sent to the producer or published."""

    run: str
    stream: str
    model: str
    opened: int
    previous: int
    tick: int
    states: int
    offset: int
    frames: int
    path_offset: int
    path_frames: int
    smoothed_offset: int | None = None
    smoothed_frames: int = 0
    certain: bool = False
    final: bool = False


class Data(Header):
    """Heads the body that a `Forecast` or a `Snapshot` asked for."""


class Pong(Header):
    run: str


class Position(msgspec.Struct, gc=False):
    """How far a stream had come with its update of `tick`."""

    stream: str
    opened: int
    tick: int
    offset: int
    final: bool


class Mark(Header):
    """Queued behind all updates up to `tick`, so whatever has not arrived by now is lost."""

    run: str
    tick: int
    since: int | None
    positions: list[Position]


class Refusal(Header, tag="error"):
    code: str
    message: str
    expected: int | None = None
    frame: int | None = None

    @classmethod
    def of(cls, request_id: int, error: Error) -> "Refusal":
        if isinstance(error, ServiceError):
            return cls(request_id, error.code, str(error), expected=error.expected)
        if isinstance(error, ImpossibleObservation):
            return cls(request_id, "impossible", str(error), frame=error.frame)
        return cls(request_id, "bad_input", str(error))

    def error(self) -> Error:
        if self.frame is not None:
            return ImpossibleObservation(self.message, self.frame)
        return ServiceError(self.message, self.code, self.expected)


class _Identified(msgspec.Struct):
    id: Count


Request = Hello | Open | Push | Finish | Forecast | Snapshot | Ping
Reply = Welcome | Opened | Decoded | Data | Pong | Refusal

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


def request_id(message: bytes) -> int:
    """The id of a request that may be otherwise malformed; 0 if it has none."""
    try:
        return unpack(_IDS, message)[0].id
    except ServiceError:
        return 0


def check_size(message: bytes) -> None:
    if len(message) > MAX_MESSAGE_BYTES:
        raise ServiceError(
            f"a message of {len(message)} bytes is over the limit of {MAX_MESSAGE_BYTES}",
            "too_large",
        )


def choose_model(models: Mapping[str, ModelInfo], name: str | None) -> ModelInfo:
    """The model of that name or, given no name, the only one."""
    if name is None and len(models) == 1:
        (name,) = models
    if name is None or name not in models:
        problem = "no model was named" if name is None else f"there is no model {name!r:.80}"
        raise ServiceError(f"{problem}; the server has {listed(list(models))}", "unknown_model")
    return models[name]


def update_topic(stream: str) -> bytes:
    """Topics match by prefix; the newline, which no name holds, keeps s1 apart from s10."""
    return ALL_UPDATES + stream.encode() + b"\n"


def mark_topic(token: str) -> bytes:
    return b"mark/" + token.encode() + b"\n"
