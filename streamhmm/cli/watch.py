"""`streamhmm watch`: print a server's updates as they are published."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streamhmm.cli.terminal import say
from streamhmm.io.text import printable
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_TIMEOUT
from streamhmm.service.errors import MissedFrames

if TYPE_CHECKING:
    from streamhmm.service.update import StreamUpdate

Server = Annotated[str, Option(metavar="ADDRESS", help="The server's --bind address.")]
Timeout = Annotated[float, Option(metavar="SECONDS", help="How long the server may stay silent.")]


def watch(
    streams: Annotated[
        list[str] | None, Argument(metavar="[STREAM]...", help="Their names; all if none is given.")
    ] = None,
    server: Server = DEFAULT_ADDRESS,
    forever: Annotated[
        bool, Option("--forever", help="Go on after the named streams have finished.")
    ] = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Print updates as they come: a line each on a terminal, JSON Lines when piped."""
    from streamhmm.service.subscriber import Subscriber

    on_terminal = sys.stdout.isatty()
    unfinished = set(streams or ())
    with Subscriber(server, streams or None, timeout) as updates:
        say(f"watching {', '.join(streams) if streams else 'every stream'} on {server}")
        while unfinished or forever or not streams:
            event: StreamUpdate | MissedFrames
            try:
                event = update = next(updates)
            except MissedFrames as missed:
                event = missed
                say(str(missed))
                if not on_terminal:
                    _print_json(stream=missed.stream, missed=[missed.start, missed.stop])
            else:
                states = updates.models[update.model].states
                if on_terminal:
                    print(printable(_readable(update, states)), flush=True)
                else:
                    _print_json(**_record(update, states))
            if event.final:
                unfinished.discard(event.stream)


def _readable(update: StreamUpdate, states: Sequence[str]) -> str:
    parts = [update.stream]
    if frames := len(update.filtered):
        belief = update.filtered[-1]
        best = int(belief.argmax())
        parts.append(f"frame {update.offset + frames - 1}: {states[best]} ({belief[best]:.1%})")
        parts.append(f"surprise {update.surprise.max():.2f}")
    if released := len(update.path):
        parts.append(f"path at {update.path_offset + released - 1}: {states[update.path[-1]]}")
    if update.final:
        parts.append(
            f"finished: {update.offset} frames, log-likelihood {update.log_likelihood:.2f}"
        )
    return "  ".join(parts)


def _record(update: StreamUpdate, states: Sequence[str]) -> dict[str, object]:
    record = {
        "stream": update.stream,
        "model": update.model,
        "states": states,
        "offset": update.offset,
        "filtered": update.filtered.tolist(),
        "surprise": update.surprise.tolist(),
        "log_likelihood": update.log_likelihood,
        "path_offset": update.path_offset,
        "path": update.path.tolist(),
        "final": update.final,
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
