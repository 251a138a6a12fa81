"""`streamhmm send`: feed a table to a server, and print what `decode` would."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from streamhmm.cli.connection import Key, ServerKey, Servers, Timeout, addresses
from streamhmm.cli.decode import DEFAULT_LAG, decode_stream, joins_words
from streamhmm.cli.options import Eager, Files, Legal, Segments, Smooth, reads_input
from streamhmm.cli.terminal import say
from streamhmm.errors import Error
from streamhmm.io.options import ReadOptions
from streamhmm.service import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from streamhmm.io.inputs import Sequence
    from streamhmm.service.messages import ModelInfo

# A wrapper such as `timeout` can deliver one Ctrl-C twice.
SAME_SIGNAL_SECONDS = 1.0


@reads_input
def send(
    files: Files,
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
    segments: Segments = False,
    follow: Annotated[
        bool, Option("--follow", help="Move to each new version of the model.")
    ] = False,
    append: Annotated[
        bool, Option("--append", help="Add the rows to a stream that was left open.")
    ] = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    *,
    reading: ReadOptions,
) -> None:
    """Stream files through a server; write their states and posteriors to stdout as CSV.

    \b
    Examples:
      streamhmm send today.csv > states.csv
      streamhmm send call.wav --model words --segments
      tail -n +1 -f sensor.log | streamhmm send - --stream room-1 --model office
    """
    from streamhmm.cli.output import Output
    from streamhmm.io.files import expand, stem
    from streamhmm.io.inputs import Needs, read_sequences
    from streamhmm.io.kinds import Kind
    from streamhmm.service.client import Client
    from streamhmm.service.errors import ServiceError

    with Client(addresses(server), timeout, key=key, server_key=server_key) as client:
        # A stream opens last, so that a file that cannot be read leaves none behind.
        info = client.describe(model, stream=name or stem(expand(files, quiet=True)[0]))
        kinds: Any = [Kind(kind) if isinstance(kind, str) else kind for kind in info.kinds]
        needs = Needs(kinds, info.features, info.states, audio=info.audio, missing=info.missing)
        legal, first = legal or joins_words(info), None
        for index, sequence in enumerate(read_sequences(files, needs, reading)):
            own_name = _stream_name(name, sequence)
            try:
                stream = client.open(
                    own_name, model, lag, smooth, eager, legal, follow=follow, resume=append
                )
            except ServiceError as error:
                hint = "; see --stream and --append" if error.code == "conflict" else ""
                raise Error(f"{error}{hint}") from None
            # An appended stream may be on an older version than the one described.
            found = stream.model
            first = first or found
            if _inputs(found) != _inputs(info) or found.states != first.states:
                raise Error(
                    f"stream {own_name!r} is on version {found.version} of {info.name}, whose "
                    f"columns differ from those of version {info.version}; use another --stream"
                )
            sender: Any = _Sender(stream)
            with sender.leaving_nothing_unsaved():
                output = Output(found, sequence, segments, not index, stream.offset)
                decode_stream(sender, sequence, output)


def _inputs(model: "ModelInfo") -> object:
    return model.features, model.kinds, model.audio


def _stream_name(given: str | None, sequence: "Sequence") -> str:
    """--stream or the file's stem, then whatever else tells the sequences apart."""
    from streamhmm.io.files import stem

    parts = [] if given is None else [given]
    if given is None or sequence.one_of_many_files:
        parts.append(stem(sequence.source))
    return "-".join(parts if sequence.key is None else [*parts, sequence.key])


class _Sender:
    """A stream whose frames are saved before this process, which could replay them, ends."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._in_request = False
        self._stop: BaseException | None = None
        self._signalled_at: float | None = None

    @property
    def offset(self) -> Any:
        return self._stream.offset

    def push(self, chunk: Any) -> Any:
        with self._uninterrupted():
            return self._stream.push(chunk)

    def finish(self, ended: bool = True) -> Any:
        with self._uninterrupted():
            self._stream.checkpoint()
            return self._stream.finish(ended)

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
                self.finish(ended=False)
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
        if self._signalled_at is None:
            self._signalled_at = time.monotonic()
        elif (
            number == signal.SIGINT and time.monotonic() > self._signalled_at + SAME_SIGNAL_SECONDS
        ):
            # Tidying up waits out several time-outs if the server has gone.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        stop = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        if not self._in_request:
            raise stop
        self._stop = stop
