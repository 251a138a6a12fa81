"""The blocking client: open named streams on a server and push frames to them."""

from typing import Any, Self

from streamhmm import Error, Update
from streamhmm.checks import Floats
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_TIMEOUT, producer
from streamhmm.service.connection import Connection
from streamhmm.service.protocol import ModelInfo, choose_model


class Stream:
    """A decoder that lives in the server. `Client.open` makes one."""

    def __init__(self, connection: Connection, state: producer.Producer) -> None:
        self._connection = connection
        self._state = state
        self.name = state.opened.stream
        self.model = state.opened.model

    @property
    def offset(self) -> int:
        """How many frames the server has acknowledged."""
        return self._state.offset

    @property
    def finished(self) -> bool:
        return self._state.finished

    def push(self, chunk: Any) -> Update:
        """Decode a chunk as `Decoder.push` does: all of it or, if it is refused, none.

        After a `ServerTimeout`, push the same chunk again; it is never decoded twice.
        """
        return self._connection.run(self._state.push(chunk))

    def finish(self) -> Update:
        """Release the tail of the path, and free the stream's name."""
        return self._connection.run(self._state.finish())

    def forecast(self, steps: int) -> Floats:
        """As `Decoder.forecast`."""
        return self._connection.run(self._state.forecast(steps))

    def snapshot(self) -> bytes:
        """The stream's state, for `Decoder.restore` or `Client.restore`."""
        return self._connection.run(self._state.snapshot())


class Client:
    """A connection to `streamhmm serve` that waits `timeout` seconds for each reply.

    Threads may share it; their calls take turns. Closing it leaves its streams open.
    """

    def __init__(self, address: str = DEFAULT_ADDRESS, timeout: float = DEFAULT_TIMEOUT) -> None:
        self._connection = Connection(address, timeout)

    def models(self) -> dict[str, ModelInfo]:
        """The models that the server offers, by name."""
        return {info.name: info for info in self._connection.run(producer.hello()).models}

    def describe(self, model: str | None = None) -> ModelInfo:
        """The model that `open` would use."""
        return choose_model(self.models(), model)

    def open(
        self,
        name: str,
        model: str | None = None,
        lag: int = 32,
        smooth: bool = False,
        eager: bool = False,
        legal: bool = False,
        *,
        resume: bool = True,
    ) -> Stream:
        """Start a stream, or take over the open one of that name at its `offset`.

        `model` may be left out if the server has only one. With `resume=False`, a stream that
        already holds frames is refused. The other options are those of `Decoder`.
        """
        exchange = producer.open_stream(
            name, model=model, lag=lag, smooth=smooth, eager=eager, legal=legal, resume=resume
        )
        return Stream(self._connection, self._connection.run(exchange))

    def restore(self, name: str, snapshot: bytes, model: str | None = None) -> Stream:
        """Start a stream from a snapshot of a local or served decoder, with its options."""
        if not snapshot:
            raise Error("the snapshot is empty")
        exchange = producer.open_stream(name, snapshot, model=model)
        return Stream(self._connection, self._connection.run(exchange))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
