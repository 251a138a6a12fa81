"""The errors that bad input raises."""


class Error(ValueError):
    """Bad input. The message names the frame, feature, state or file at fault."""


class ImpossibleObservation(Error):
    """Data that no path through the model explains; `frame` is where the last path dies."""

    def __init__(self, message: str, frame: int) -> None:
        super().__init__(message, frame)
        self.frame = frame

    def __str__(self) -> str:
        return str(self.args[0])
