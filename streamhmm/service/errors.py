"""The errors that only the service raises."""

from typing import Any

from streamhmm.errors import Error


class ServiceError(Error):
    """A refused request. `code` names the cause; `expected` is the offset the server wants."""

    def __init__(self, message: str, code: str, expected: int | None = None) -> None:
        super().__init__(message, code, expected)
        self.code = code
        self.expected = expected

    def __str__(self) -> str:
        return str(self.args[0])


class ServerTimeout(Error):
    """The server did not answer in time."""


class PartlyRefused(Error):
    """Some chunks of one call were decoded, and their `updates` are here; `errors` has the rest.

    Both are keyed by the stream's name for `push_many`, and by the chunk's index for `push_all`.
    """

    def __init__(self, updates: dict[Any, Any], errors: dict[Any, Error]) -> None:
        super().__init__(updates, errors)
        self.updates, self.errors = updates, errors

    def __str__(self) -> str:
        key, error = next(iter(self.errors.items()))
        where = f"chunk {key}" if isinstance(key, int) else f"stream {key!r}"
        return f"{where}: {error} ({len(self.updates)} decoded, {len(self.errors)} refused)"


class MissedFrames(Error):
    """A subscriber lost the updates of frames `start` to `stop` - 1.

    `stop` is None when the loss runs to the end of a stream that the server no longer has.
    `final` says that the stream's last update is among those lost. Reading may continue.
    """

    def __init__(self, stream: str, start: int, stop: int | None, final: bool) -> None:
        super().__init__(stream, start, stop, final)
        self.stream = stream
        self.start = start
        self.stop = stop
        self.final = final

    def __str__(self) -> str:
        if self.stop is None:
            lost = f"everything from frame {self.start}"
        elif self.stop == self.start:
            lost = "the final update"
        else:
            lost = f"frames {self.start} to {self.stop - 1}"
            lost += " and the final update" if self.final else ""
        return f"the subscriber missed {lost} of stream {self.stream!r}"
