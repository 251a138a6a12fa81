"""`streamhmm send`: feed a table to a server, and print what `decode` would."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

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
from streamhmm.cli.watch import Server, Timeout
from streamhmm.errors import Error
from streamhmm.io.options import ReadOptions
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_TIMEOUT


def send(
    file: Annotated[str, Argument(metavar="FILE", help="A table; - is stdin.")],
    name: Annotated[
        str | None,
        Option("--stream", metavar="NAME", help="The stream's name.  [default: FILE's stem]"),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Which model, if the server has several.")
    ] = None,
    server: Server = DEFAULT_ADDRESS,
    lag: Annotated[
        int, Option(metavar="L", min=0, help="Rows to wait before deciding a state.")
    ] = DEFAULT_LAG,
    smooth: Smooth = False,
    eager: Eager = False,
    legal: Legal = False,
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
    with Client(server, timeout) as client:
        # The stream opens last, so that a file that cannot be read leaves none behind.
        info = client.describe(model)
        kinds: Any = [Kind(kind) if isinstance(kind, str) else kind for kind in info.kinds]
        with open_table(file, options, all(map(is_symbolic, kinds))) as table:
            batches = table.frames(kinds, info.features, columns, info.states)
            try:
                stream: Any = client.open(name, model, lag, smooth, eager, legal, resume=append)
            except ServiceError as error:
                hint = "; see --stream and --append" if error.code == "conflict" else ""
                raise Error(f"{error}{hint}") from None
            try:
                output, first = sys.stdout.buffer, stream.offset
                writer = DecodedWriter(output, info.states, table.time_names, smooth, first)
                own_rows: Any = _OwnRows(writer, first)
                decode_stream(stream, batches, own_rows, table.source)
            except (KeyboardInterrupt, OSError):
                with suppress(Error):
                    stream.finish()
                raise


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
