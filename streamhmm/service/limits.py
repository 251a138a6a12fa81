"""The sizes past which the service refuses a request. docs/limits.md states them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamhmm.service.errors import ServiceError

if TYPE_CHECKING:
    from streamhmm import HMM

MAX_NAME_BYTES = 255
MAX_MESSAGE_BYTES = 4 << 20
# ZeroMQ's queues count messages, so small updates are what bounds their memory.
MAX_UPDATE_BYTES = 256 << 10
# The updates of all parts of one push, which wait in the server until the last is accepted.
MAX_PUSH_BYTES = 256 << 20

# The multiply-adds in one message, which is how long other streams may have to wait.
MAX_MESSAGE_WORK = 1 << 26

# One message for many streams may carry the work of this many for one.
MANY_LOAD = 4
MAX_TOPICS = 1_000_000
MAX_LAG = 100_000
MAX_STREAM_BYTES = 64 << 20
STREAM_OVERHEAD_BYTES = 8 << 10
UPDATE_OVERHEAD_BYTES = 700

FINISHED_STREAMS_KEPT = 10_000
PIPELINE_MESSAGES = 64
SMALL_REPLY_BYTES = 2 << 10
KEPT_REPLY_BYTES = 128 << 20
UNCOMMITTED_BYTES = 2 * MAX_PUSH_BYTES
REPLAY_REPLY_BYTES = 1 << 20
# Of each stream's latest updates, which a checkpoint keeps for subscribers that were behind.
SAVED_HISTORY_BYTES = 256 << 10
# Of frames that a producer holds for each stream until they are durable.
PRODUCER_LOG_BYTES = 4 << 20

SERVER_QUEUE_MESSAGES = 2_000
SUBSCRIBER_QUEUE_MESSAGES = 20_000


@dataclass(frozen=True)
class Limits:
    """The limits that an operator may set."""

    max_streams: int = 100_000
    max_memory: int = 1 << 30  # bytes, for the decoders of all open streams
    replay_memory: int = 32 << 20  # bytes of recent updates, for subscribers that fall behind
    idle_seconds: float = 86_400.0
    checkpoint_seconds: float = 1.0


def check_name(name: object) -> None:
    """Refuse a stream name that could end a topic early or drive a terminal."""
    if not (
        isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES
    ):
        raise ServiceError(
            f"a stream name is 1 to {MAX_NAME_BYTES} bytes of printable text, not {name!r:.80}",
            "bad_name",
        )


def stream_bytes(n_states: int, lag: int, smooth: bool, legal: bool) -> int:
    """The most memory that a decoder comes to: twice its lag in rows, and a block."""
    row = 4 * (n_states + 2) + 8 * n_states * smooth + 8 * (n_states + 7) * legal
    return STREAM_OVERHEAD_BYTES + 40 * n_states + (2 * lag + 8) * row + min(256 * row, 1 << 20)


def update_bytes(n_states: int, smooth: bool) -> int:
    """For one frame."""
    return 8 * n_states * (2 if smooth else 1) + 17


def frame_limits(model: "HMM", lag: int, smooth: bool, legal: bool) -> tuple[int, int]:
    """The most frames that one message, and one whole push, may hold."""
    size = update_bytes(model.n_states, smooth)
    step = len(model.arcs.sources) + 32
    work = step * (1 + lag * (smooth + legal)) + model.n_states * model.n_features
    in_message = min(
        MAX_UPDATE_BYTES // size,
        MAX_MESSAGE_BYTES // 2 // (8 * model.n_features),
        MAX_MESSAGE_WORK // work,
    )
    return max(1, in_message), MAX_PUSH_BYTES // size
