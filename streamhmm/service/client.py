"""The blocking client: open named streams on servers and push frames to them."""

from collections.abc import Iterable
from typing import Any, Self

from streamhmm.checks import Floats
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_TIMEOUT, many, session
from streamhmm.service.blocking import Runner
from streamhmm.service.link import Links
from streamhmm.service.messages import ModelInfo, Report, StreamState
from streamhmm.service.producer import Producer, save_all
from streamhmm.service.security import KeyPath, credentials
from streamhmm.service.update import StreamUpdate


class Stream(session.StreamHandle):
    """A decoder that lives in the server. `Client.open` makes one."""

    def __init__(self, runner: Runner, producer: Producer) -> None:
        super().__init__(producer)
        self._run = runner.run

    def push(self, chunk: Any) -> StreamUpdate:
        """Decode a chunk as `Decoder.push` does: all of it or, if it is refused, none.

        After a `ServerTimeout`, push the same chunk again; it is never decoded twice.
        """
        return self._run(self.producer.push(chunk))

    def push_all(self, chunks: Iterable[Any]) -> list[StreamUpdate]:
        """`push` each chunk, without waiting for one answer before sending the next."""
        return self._run(self.producer.push_all(chunks))

    def finish(self, ended: bool = True) -> StreamUpdate:
        """Release the tail of the path, and free the stream's name."""
        return self._run(self.producer.finish(ended))

    def forecast(self, steps: int) -> Floats:
        """As `Decoder.forecast`."""
        return self._run(self.producer.forecast(steps))

    def snapshot(self) -> bytes:
        """The stream's state, for `Decoder.restore` or `Client.restore`."""
        return self._run(self.producer.snapshot())

    def checkpoint(self) -> int | None:
        """Have the server save every frame so far; returns `durable`."""
        return self._run(self.producer.checkpoint())


class Client:
    """A connection to one server, or to several that streams are spread over.

    A request is repeated until it is answered or `timeout` seconds have passed. `key` and
    `server_key` are CURVE key files. Threads may share a client. Its streams outlive it.
    """

    def __init__(
        self,
        address: str | Iterable[str] = DEFAULT_ADDRESS,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        key: KeyPath | None = None,
        server_key: KeyPath | None = None,
    ) -> None:
        self._links = Links(address, timeout, credentials(key, server_key))
        self._runner = Runner(self._links)

    def models(self) -> dict[str, ModelInfo]:
        """The models that the (first) server offers, by name."""
        return self._runner.run(session.models(self._links))

    def describe(self, model: str | None = None, stream: str | None = None) -> ModelInfo:
        """The model that `open` would use for a stream of that name."""
        return self._runner.run(session.describe(self._links, model, stream))

    def open(
        self,
        name: str,
        model: str | None = None,
        lag: int = 32,
        smooth: bool = False,
        eager: bool = False,
        legal: bool = False,
        *,
        follow: bool = False,
        resume: bool = True,
    ) -> Stream:
        """Start a stream, or take over the open one of that name at its `offset`.

        `model` may be left out if the server has only one. With `follow`, the stream moves to new
        versions of its model. With `resume=False`, a stream that already holds frames is refused.
        The other options are those of `Decoder`.
        """
        options = {"lag": lag, "smooth": smooth, "eager": eager, "legal": legal, "follow": follow}
        exchange = session.open_stream(
            self._links, name, None, model=model, resume=resume, **options
        )
        return Stream(self._runner, self._runner.run(exchange))

    def restore(self, name: str, snapshot: bytes, model: str | None = None) -> Stream:
        """Start a stream from a snapshot of a local or served decoder, with its options."""
        exchange = session.open_stream(self._links, name, snapshot, model=model)
        return Stream(self._runner, self._runner.run(exchange))

    def push_many(self, streams: Any, chunks: Any = None) -> dict[str, StreamUpdate]:
        """Push `{stream: chunk}`, or a list of streams and their chunks; updates by name."""
        return self._runner.run(many.push_many(*many.paired(self._links, streams, chunks)))

    def current(self, name: str) -> StreamState:
        """Where any stream stands now."""
        return self._runner.run(session.current(self._links, name))

    def status(self) -> dict[str, Report]:
        """The health of each server, by address."""
        return self._runner.run(session.status(self._links))

    def close(self) -> None:
        """Have a server with a state folder save what it has not yet, and disconnect."""
        try:
            if not self._links.closed:
                self._runner.run(save_all(self._links))
        finally:
            self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
