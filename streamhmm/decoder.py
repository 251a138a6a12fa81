"""The streaming interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats, whole_number
from streamhmm.errors import Error, ImpossibleObservation
from streamhmm.frames import as_array
from streamhmm.kernels import native
from streamhmm.model import HMM

Update = native.Update

MAX_STREAMS = 2**24


class _Streams(native.Streams):
    def __init__(
        self, model: HMM, count: int | None, lag: int, smooth: bool, eager: bool, legal: bool
    ) -> None:
        if not isinstance(model, HMM):
            raise Error(f"model must be an HMM, not {type(model).__name__}")
        self._model, self._lag = model, whole_number("lag", lag, 0)
        super().__init__(
            model.engine,
            count or 1,
            count is not None,
            self._lag,
            bool(smooth),
            bool(eager),
            bool(legal),
            count is None and model.emission.takes_numbers,
        )

    @property
    def model(self) -> HMM:
        return self._model

    @property
    def lag(self) -> int:
        return self._lag


class Decoder(_Streams):
    """Filters a stream and decodes its path as frames arrive, in O(lag x N) memory.

    The state of frame t is the one at t on the best path over frames 0..t + lag. `smooth` adds
    P(state at t | frames 0..t + lag). `eager` releases states as soon as all surviving paths
    agree. `legal` never releases a step of probability zero.
    """

    def __init__(
        self,
        model: HMM,
        lag: int = 32,
        smooth: bool = False,
        eager: bool = False,
        legal: bool = False,
    ) -> None:
        super().__init__(model, None, lag, smooth, eager, legal)

    def _frames(self, chunk: Any) -> NDArray[Any]:
        return self._model.encode(chunk, self.offset)

    def forecast(self, steps: int) -> Floats:
        """(steps, N): the state probabilities of the next frames, given that they come."""
        n = self._model.n_states
        engine = self._model.engine_with(self._model.engine.transitions, native.GivenScorer(n))
        blank = np.broadcast_to(0.0, (whole_number("steps", steps, 0), n))
        try:
            return native.Sequence(engine, blank).filter(self)
        except ImpossibleObservation as error:
            raise Error(f"the stream must end within {error.frame} more frames") from None

    def snapshot(self) -> bytes:
        """The whole state of the stream, for `restore`."""
        from streamhmm.snapshot import pack

        options = {"lag": self.lag, "smooth": self.smooth, "eager": self.eager, "legal": self.legal}
        return pack(self._model.fingerprint, options, self._export())

    @classmethod
    def restore(cls, model: HMM, data: bytes) -> Self:
        """A decoder that continues, bit for bit, where `data` was taken."""
        from streamhmm.snapshot import unpack

        options, state = unpack(model.fingerprint, data)
        decoder = cls(model, **options)
        try:
            decoder._import(state)
        except (ValueError, KeyError, OverflowError) as error:
            raise Error(f"the snapshot is damaged: {error}") from None
        return decoder


class DecoderBank(_Streams):
    """Many streams in lockstep. Chunks and the fields of each `Update` lead with a stream axis."""

    def __init__(
        self, model: HMM, n_streams: int, lag: int = 32, smooth: bool = False, legal: bool = False
    ) -> None:
        count = whole_number("n_streams", n_streams, 1, MAX_STREAMS)
        super().__init__(model, count, lag, smooth, False, legal)

    def _frames(self, chunk: Any) -> NDArray[Any]:
        array, width = as_array(chunk), self._model.n_features
        one_axis_implied = array.ndim == 2 and width in (1, array.shape[1])
        if array.shape[:1] != (self.n_streams,) or not (
            array.shape[2:] == (width,) or one_axis_implied
        ):
            raise Error(
                f"chunks have shape {array.shape}, but this bank takes "
                f"({self.n_streams} streams, frames, {width} features)"
            )
        try:
            return self._model.encode(array.reshape(-1, width))
        except Error:
            # Only now is it worth finding which stream the value is in.
            for stream, frames in enumerate(array):
                try:
                    self._model.encode(frames, self.offset)
                except Error as error:
                    raise Error(f"stream {stream}: {error}") from None
            raise
