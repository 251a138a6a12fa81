"""The sizes past which the service refuses a request. docs/service.md states them."""

from streamhmm.service.errors import ServiceError

MAX_NAME_BYTES = 255
MAX_MESSAGE_BYTES = 4 << 20
# ZeroMQ's queues count messages, so small updates are what bounds their memory.
MAX_UPDATE_BYTES = 256 << 10
# The updates of all parts of one push, which wait in the server until the last is accepted.
MAX_PUSH_BYTES = 256 << 20

MAX_STREAMS = 100_000
MAX_LAG = 100_000
# A decoder's memory is proportional to its window, (lag + 1) x states.
MAX_WINDOW = 1 << 22
MAX_TOTAL_WINDOW = 1 << 27

FINISHED_STREAMS_KEPT = 10_000
SMALL_REPLY_BYTES = 2 << 10
KEPT_REPLY_BYTES = 64 << 20
UNCOMMITTED_BYTES = 2 * MAX_PUSH_BYTES

SERVER_QUEUE_MESSAGES = 2_000
SUBSCRIBER_QUEUE_MESSAGES = 20_000


def check_name(name: object) -> None:
    """Refuse a stream name that could end a topic early or drive a terminal."""
    if not (
        isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES
    ):
        raise ServiceError(
            f"a stream name is 1 to {MAX_NAME_BYTES} bytes of printable text, not {name!r:.80}",
            "bad_name",
        )


def frame_limits(n_states: int, n_features: int, smooth: bool) -> tuple[int, int]:
    """The most frames that one message, and one whole push, may hold."""
    update_bytes = 8 * n_states * (2 if smooth else 1) + 17
    in_message = min(MAX_UPDATE_BYTES // update_bytes, MAX_MESSAGE_BYTES // 2 // (8 * n_features))
    return max(1, in_message), MAX_PUSH_BYTES // update_bytes
