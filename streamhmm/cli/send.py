"""`streamhmm send`: feed a table to a server, and print what `decode` would."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from streamhmm.cli.connection import Key, ServerKey, Servers, Timeout, addresses
from streamhmm.cli.decode import DEFAULT_LAG, decode_stream
from streamhmm.cli.options import (
    Columns,
    Decimal,
    Eager,
    Encoding,
    HeaderLine,
    Legal,
    Missing,
    Separator,
    Smooth,
)
from streamhmm.cli.terminal import say
from streamhmm.errors import Error
from streamhmm.io.options import ReadOptions
from streamhmm.service import DEFAULT_TIMEOUT


def send(
    file: Annotated[str, Argument(metavar="FILE", help="A table; - is stdin.")],
    name: Annotated[
        str | None,
        Option("--stream", metavar="NAME", help="The stream's name.  [default: FILE's stem]"),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Which model, if the server has several.")
    ] = None,
    server: Servers = None,
    key: Key = None,
    server_key: ServerKey = None,
    lag: Annotated[
        int, Option(metavar="L", min=0, help="Rows to wait before deciding a state.")
    ] = DEFAULT_LAG,
    smooth: Smooth = False,
    eager: Eager = False,
    legal: Legal = False,
    follow: Annotated[
        bool, Option("--follow", help="Move to each new version of the model.")
    ] = False,
    append: Annotated[
        bool, Option("--append", help="Add the rows to a stream that was left open.")
    ] = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    columns: Columns = None,
    missing: Missing = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_line: HeaderLine = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Stream a table through a server; write its states and posteriors to stdout as CSV.

    \b
    Examples:
      streamhmm send today.csv > states.csv
      tail -n +1 -f sensor.log | streamhmm send - --stream room-1 --model office
    """
    from streamhmm.io.decoded import DecodedWriter
    from streamhmm.io.kinds import Kind, is_symbolic
    from streamhmm.io.tables import open_table
    from streamhmm.service.client import Client
    from streamhmm.service.errors import ServiceError

    options = ReadOptions(missing, separator, decimal, header_line, encoding)
    if name is None:
        name = "stdin" if file == "-" else Path(file).stem
    with Client(addresses(server), timeout, key=key, server_key=server_key) as client:
        # The stream opens last, so that a file that cannot be read leaves none behind.
        info = client.describe(model)
        kinds: Any = [Kind(kind) if isinstance(kind, str) else kind for kind in info.kinds]
        with open_table(file, options, all(map(is_symbolic, kinds))) as table:
            batches = table.frames(kinds, info.features, columns, info.states)
            try:
                stream = client.open(
                    name, model, lag, smooth, eager, legal, follow=follow, resume=append
                )
            except ServiceError as error:
                hint = "; see --stream and --append" if error.code == "conflict" else ""
                raise Error(f"{error}{hint}") from None
            # An appended stream may be on an older version than the one described.
            if (stream.model.features, stream.model.kinds) != (info.features, info.kinds):
                raise Error(
                    f"stream {name!r} is on version {stream.model.version} of {info.name}, whose "
                    f"columns differ from those of version {info.version}; use another --stream"
                )
            sender: Any = _Sender(stream)
            with sender.leaving_nothing_unsaved():
                states, first = stream.model.states, stream.offset
                writer = DecodedWriter(sys.stdout.buffer, states, table.time_names, smooth, first)
                own_rows: Any = _OwnRows(writer, first)
                decode_stream(sender, batches, own_rows, table.source)


class _Sender:
    """A stream whose frames are saved before this process, which could replay them, ends."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._in_request = False
        self._stop: BaseException | None = None

    @property
    def offset(self) -> Any:
        return self._stream.offset

    def push(self, chunk: Any) -> Any:
        with self._uninterrupted():
            return self._stream.push(chunk)

    def finish(self) -> Any:
        with self._uninterrupted():
            self._stream.checkpoint()
            return self._stream.finish()

    @contextmanager
    def leaving_nothing_unsaved(self) -> Iterator[None]:
        """Ctrl-C and a closed pipe finish the stream. SIGTERM leaves it open, for --append."""
        stream = self._stream
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        try:
            yield
        except (KeyboardInterrupt, OSError):
            with suppress(Error):
                self.finish()
            raise
        except SystemExit:
            with suppress(Error):
                stream.checkpoint()
            raise
        finally:
            if not stream.finished and stream.durable is not None:
                say(f"stream {stream.name!r} is left open; {stream.durable} frames are saved")

    @contextmanager
    def _uninterrupted(self) -> Iterator[None]:
        """A request that is cut short would leave the stream's offset unknown."""
        self._in_request = True
        try:
            yield
        finally:
            self._in_request = False
            stop, self._stop = self._stop, None
            if stop:
                raise stop

    def _on_signal(self, number: int, _: object) -> None:
        stop = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        if not self._in_request:
            raise stop
        self._stop = stop


class _OwnRows:
    """Keeps from a writer the frames that an earlier producer of the stream left undecided."""

    def __init__(self, writer: Any, first: int) -> None:
        self._writer = writer
        self._first = first

    def add(self, update: Any, times: Any = ()) -> None:
        path = update.path[max(0, self._first - update.path_offset) :]
        posteriors = update.filtered
        if update.smoothed is not None:
            posteriors = update.smoothed[max(0, self._first - update.smoothed_offset) :]
        self._writer.add_arrays(path, posteriors, times)
