"""`streamhmm watch`: print a server's updates as they are published."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streamhmm.cli.connection import Key, ServerKey, Servers, Timeout, addresses
from streamhmm.cli.terminal import say
from streamhmm.io.text import printable
from streamhmm.service import DEFAULT_TIMEOUT
from streamhmm.service.errors import MissedFrames, ServerTimeout

if TYPE_CHECKING:
    from streamhmm.service.subscriber import Subscriber
    from streamhmm.service.update import StreamUpdate


def watch(
    streams: Annotated[
        list[str] | None, Argument(metavar="[STREAM]...", help="Their names; all if none is given.")
    ] = None,
    server: Servers = None,
    key: Key = None,
    server_key: ServerKey = None,
    changes: Annotated[
        bool, Option("--changes", help="Only the updates in which the state changes.")
    ] = False,
    forever: Annotated[
        bool, Option("--forever", help="Go on after the named streams have ended.")
    ] = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Print updates as they come: a line each on a terminal, JSON Lines when piped.

    Once it is watching, it waits for a server that has gone to come back.

    \b
    Examples:
      streamhmm watch
      streamhmm watch room-1 room-2 --changes > changes.jsonl
    """
    from streamhmm.service.subscriber import Subscriber

    on_terminal, servers = sys.stdout.isatty(), addresses(server)
    unfinished = set(streams or ())
    with Subscriber(
        servers, streams or None, timeout, changes=changes, key=key, server_key=server_key
    ) as subscriber:
        say(f"watching {', '.join(streams or ['every stream'])} on {', '.join(servers)}")
        names = _StateNames(subscriber)
        for event in _events(subscriber):
            if isinstance(event, MissedFrames):
                say(str(event))
                if not on_terminal:
                    _print_json(stream=event.stream, missed=[event.start, event.stop])
            elif on_terminal:
                for line in (_change_lines if changes else _lines)(event, names.of(event)):
                    print(printable(line), flush=True)
            else:
                _print_json(**_record(event, names.of(event)))
            if event.final:
                unfinished.discard(event.stream)
            if streams and not (unfinished or forever):
                return


def _events(subscriber: Subscriber) -> Iterator[StreamUpdate | MissedFrames]:
    while True:
        try:
            yield next(subscriber)
        except MissedFrames as missed:
            yield missed
        except ServerTimeout as silence:
            say(f"{silence}; still waiting")


class _StateNames:
    """By model version: retraining may rename, reorder or add states."""

    def __init__(self, subscriber: Subscriber) -> None:
        self._subscriber = subscriber
        self._known: dict[tuple[str, str], Sequence[str]] = {}
        self._note_models()

    def of(self, update: StreamUpdate) -> Sequence[str]:
        key = update.model, update.version
        if key not in self._known:
            self._note_models()  # a restart refreshes them too
            with suppress(ServerTimeout):
                self._subscriber.refresh_models()
            self._note_models()
        if key not in self._known:
            say(f"version {key[1]} of {key[0]} is not on offer, so its states go by number")
            self._known[key] = tuple(map(str, range(update.filtered.shape[1])))
        return self._known[key]

    def _note_models(self) -> None:
        for info in self._subscriber.models.values():
            self._known[info.name, info.version] = info.states


def _change_lines(update: StreamUpdate, states: Sequence[str]) -> Iterator[str]:
    for frame, state in update.changes:
        yield f"{update.stream}  frame {frame}: {states[state]}"
    if update.final:
        yield f"{update.stream}  {_ending(update)}"


def _ending(update: StreamUpdate) -> str:
    how = "expired" if update.expired else "finished"
    return f"{how}: {update.offset} frames, log-likelihood {update.log_likelihood:.2f}"


def _lines(update: StreamUpdate, states: Sequence[str]) -> Iterator[str]:
    parts = [update.stream]
    if frames := len(update.filtered):
        belief = update.filtered[-1]
        best = int(belief.argmax())
        parts.append(f"frame {update.offset + frames - 1}: {states[best]} ({belief[best]:.1%})")
        parts.append(f"surprise {update.surprise.max():.2f}")
    if released := len(update.path):
        parts.append(f"path at {update.path_offset + released - 1}: {states[update.path[-1]]}")
    if update.final:
        parts.append(_ending(update))
    yield "  ".join(parts)


def _record(update: StreamUpdate, states: Sequence[str]) -> dict[str, object]:
    record = {
        "stream": update.stream,
        "model": update.model,
        "version": update.version,
        "states": states,
        "offset": update.offset,
        "filtered": update.filtered.tolist(),
        "surprise": update.surprise.tolist(),
        "log_likelihood": update.log_likelihood,
        "path_offset": update.path_offset,
        "path": update.path.tolist(),
        "changes": update.changes,
        "final": update.final,
        "expired": update.expired,
    }
    if update.smoothed is not None:
        record |= {"smoothed_offset": update.smoothed_offset, "smoothed": update.smoothed.tolist()}
    if update.certain is not None:
        record["certain"] = update.certain.tolist()
    return record


def _print_json(**record: object) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.encode(record) + b"\n")
    sys.stdout.buffer.flush()
