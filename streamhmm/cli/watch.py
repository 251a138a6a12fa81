"""`streamhmm watch`: follow a server's updates as they are published."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streamhmm.cli.connection import Key, ServerKey, Servers, Timeout, addresses
from streamhmm.cli.terminal import say
from streamhmm.io.text import printable
from streamhmm.service import DEFAULT_TIMEOUT
from streamhmm.service.errors import MissedFrames, ServerTimeout, ServiceError

if TYPE_CHECKING:
    from streamhmm.service.subscriber import Subscriber
    from streamhmm.service.update import StreamUpdate

    Event = StreamUpdate | MissedFrames | str | None

REDRAW_SECONDS = 0.2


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
    """Follow streams: a live view on a terminal, JSON Lines when piped.

    Once it is watching, it waits for a server that has gone to come back.

    \b
    Examples:
      streamhmm watch
      streamhmm watch room-1 room-2 --changes > changes.jsonl
    """
    from streamhmm.service.subscriber import Subscriber

    servers = addresses(server)
    with Subscriber(
        servers, streams or None, timeout, changes=changes, key=key, server_key=server_key
    ) as subscriber:
        say(f"watching {', '.join(streams or ['every stream'])} on {', '.join(servers)}")
        events = _events(subscriber, set(streams) if streams and not forever else None)
        if not sys.stdout.isatty():
            _print_records(subscriber, events)
        elif changes or os.environ.get("TERM") in ("dumb", "unknown"):  # which cannot redraw
            _print_changes(subscriber, events)
        else:
            _show_live(subscriber, events, streams or [])


def _events(subscriber: Subscriber, unfinished: set[str] | None) -> Iterator[Event]:
    """Until every stream in `unfinished` has ended. None stands for a pause."""
    while unfinished is None or unfinished:
        try:
            event: StreamUpdate | MissedFrames | None = subscriber.receive(REDRAW_SECONDS)
        except MissedFrames as missed:
            event = missed
        except ServerTimeout as silence:
            yield f"{silence}; still waiting"
            continue
        yield event
        if unfinished and event is not None and event.final:
            unfinished.discard(event.stream)


def _print_records(subscriber: Subscriber, events: Iterator[Event]) -> None:
    names = _StateNames(subscriber, say)
    for event in events:
        if isinstance(event, str | MissedFrames):
            say(str(event))
            if isinstance(event, MissedFrames):
                _print_json(stream=event.stream, missed=[event.start, event.stop])
        elif event is not None:
            _print_json(**_record(event, names.of(event)))


def _print_changes(subscriber: Subscriber, events: Iterator[Event]) -> None:
    names = _StateNames(subscriber, say)
    for event in events:
        if isinstance(event, str | MissedFrames):
            say(str(event))
        elif event is not None:
            for line in _change_lines(event, names.of(event)):
                print(printable(line), flush=True)


def _show_live(subscriber: Subscriber, events: Iterator[Event], streams: list[str]) -> None:
    from rich.live import Live

    from streamhmm.cli.board import Board

    board = Board(streams)
    names = _StateNames(subscriber, board.note)
    with suppress(ServerTimeout):
        for stream in streams:
            with suppress(ServiceError):  # not open yet
                board.resume(subscriber.current(stream))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # restore the cursor
    live = Live(board, auto_refresh=False, vertical_overflow="crop")
    try:  # `with` would leave the cursor hidden after a Ctrl-C during the first picture
        live.start()
        due = 0.0
        for event in events:
            if isinstance(event, str | MissedFrames):
                board.note(str(event))
                if isinstance(event, MissedFrames) and event.final:
                    board.end(event.stream, "ended unseen")
            elif event is not None:
                board.add(event, names.of(event))
            if time.monotonic() >= due:
                live.refresh()
                due = time.monotonic() + REDRAW_SECONDS
    finally:
        live.stop()


class _StateNames:
    """By model version: retraining may rename, reorder or add states."""

    def __init__(self, subscriber: Subscriber, notify: Callable[[str], None]) -> None:
        self._subscriber, self._notify = subscriber, notify
        self._known: dict[tuple[str, str], Sequence[str]] = {}
        self._note_models()

    def of(self, update: StreamUpdate) -> Sequence[str]:
        key = update.model, update.version
        if key not in self._known:
            self._note_models()  # a restart refreshes them too
            with suppress(ServerTimeout, ServiceError):
                self._subscriber.refresh_models()
                # A version that is no longer on offer is known only to the streams still on it.
                now = self._subscriber.current(update.stream)
                self._known[now.model, now.version] = now.states
            self._note_models()
        if key not in self._known:
            self._notify(f"version {key[1]} of {key[0]} is gone, so its states go by number")
            self._known[key] = tuple(map(str, range(update.filtered.shape[1])))
        return self._known[key]

    def _note_models(self) -> None:
        for info in self._subscriber.models.values():
            self._known[info.name, info.version] = info.states


def _change_lines(update: StreamUpdate, states: Sequence[str]) -> Iterator[str]:
    for frame, state in update.changes:
        yield f"{update.stream}  frame {frame}: {states[state]}"
    if update.final:
        how = "expired" if update.expired else "finished"
        totals = f"{update.offset} frames, log-likelihood {update.log_likelihood:.2f}"
        yield f"{update.stream}  {how}: {totals}"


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
