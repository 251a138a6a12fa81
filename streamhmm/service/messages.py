"""The headers of the messages in docs/protocol.md."""

from typing import Annotated, Literal

import msgspec

from streamhmm.audio_settings import AudioSettings
from streamhmm.errors import Error, ImpossibleObservation
from streamhmm.service.errors import ServiceError

# Every language's JSON reader holds these exactly.
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Encoding = Literal["float64", "int64", "json"]
Token = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-z]{1,64}\Z")]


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
    follow: bool = False
    resume: bool = True
    token: Token | None = None  # marks a repeat of the same request


class Leased(Header):
    """A request that only the stream's producer may make."""

    stream: str
    lease: str
    offset: Count


class Push(Leased):
    frames: Count
    encoding: Encoding = "float64"
    continues: bool = False
    more: bool = False
    awaited: Count | None = None  # the first frame whose reply has not arrived, if not `offset`
    replay: bool = False


class PushMany(Header, tag="push_many"):
    streams: list[str]
    leases: list[str]
    offsets: list[Count]
    frames: list[Count]
    encoding: Literal["float64", "int64"] = "float64"


class Finish(Leased):
    ended: bool = True


class Forecast(Leased):
    steps: Count


class Snapshot(Leased):
    pass


class Checkpoint(Leased):
    pass


class Ping(Header):
    """Asks for a `Mark` on the publishing socket, under the topic of `token`."""

    token: Token
    streams: list[str] | None = None
    run: str = ""
    since: Count | None = None


class Locate(Header):
    stream: str


class Replay(Header):
    stream: str
    epoch: Count
    start: Count


class Current(Header):
    stream: str


class Status(Header):
    pass


class ModelInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a peer needs to know of a model to feed it and to read its output."""

    name: str
    version: str
    states: tuple[str, ...]
    n_features: int
    features: tuple[str, ...] | None
    kinds: tuple[str | tuple[int | float | str, ...], ...]  # a column's symbols, if it has them
    audio: AudioSettings | None = None
    labels: tuple[str, ...] | None = None
    first_states: tuple[int, ...] = ()
    last_states: tuple[int, ...] = ()
    missing: tuple[str, ...] | None = None

    @property
    def symbols(self) -> tuple[int | float | str, ...] | None:
        """Those of a categorical model."""
        return self.kinds[0] if self.n_features == 1 and isinstance(self.kinds[0], tuple) else None


class Welcome(Header):
    protocol: int
    run: str
    publish: str
    models: list[ModelInfo]


class Opened(Header):
    stream: str
    lease: str
    offset: int
    model: ModelInfo
    lag: int
    smooth: bool
    eager: bool
    message_frames: int
    push_frames: int
    durable: int | None = None  # None from a server that keeps no state


class Decoded(Header):
    """Heads an update, whether sent to the producer or published."""

    stream: str
    model: str
    version: str
    epoch: int
    states: int
    offset: int
    frames: int
    path_offset: int
    path_frames: int
    previous_state: int
    quiet_from: int
    durable: int | None = None
    follows: int = 0
    smoothed_offset: int | None = None
    smoothed_frames: int = 0
    certain: bool = False
    final: bool = False
    expired: bool = False


class DecodedMany(Header, tag="decoded_many"):
    """For every stream that was not `refused`: an entry in each list, and an update's body."""

    refused: list[int]
    versions: list[str]
    durable: list[int | None]
    previous_states: list[int]
    path_offsets: list[int]
    path_frames: list[int]
    smoothed_offsets: list[int]
    smoothed_frames: list[int]


class Data(Header):
    """Heads the body that a `Forecast` or a `Snapshot` asked for."""


class Saved(Header):
    durable: int | None = None


class Pong(Header):
    run: str


class Position(msgspec.Struct, gc=False):
    """How far one use of a stream's name has come."""

    stream: str
    epoch: int
    first: int
    offset: int
    quiet_from: int
    final: bool


class Mark(Header):
    """Queued behind all updates up to `tick`, so whatever has not arrived by now was dropped."""

    run: str
    tick: int
    complete: bool  # lists every stream, and not only those that moved
    positions: list[Position]


class Located(Header):
    positions: list[Position]


class Replayed(Header):
    """Heads `decoded` messages of these sizes, back to back."""

    sizes: list[int]


class StreamState(Header, tag="state"):
    """Where a stream stands. `filtered` is of its last frame, and `state` the last released."""

    stream: str
    model: str
    version: str
    states: tuple[str, ...]
    offset: int
    filtered: list[float]
    path_offset: int
    state: int | None
    final: bool


class Report(Header):
    """A server's health. Counts run from its start."""

    run: str
    uptime: float
    durable: bool
    problem: str | None
    models: dict[str, str]  # the version that new streams get
    streams: dict[str, dict[str, int]]  # open ones, by model and version
    memory: int
    frames: int
    expired: int
    dropped_replies: int
    replayed_updates: int
    replay_misses: int
    reload_failures: int
    errors: dict[str, int]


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


ProducerRequest = Open | Push | PushMany | Finish | Forecast | Snapshot | Checkpoint
Request = ProducerRequest | Hello | Ping | Locate | Replay | Current | Status
ProducerReply = Opened | Decoded | DecodedMany | Data | Saved
Reply = ProducerReply | Welcome | Pong | Located | Replayed | StreamState | Report | Refusal
