"""The streaming interface."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats, whole_number
from streamhmm.errors import Error, ImpossibleObservation
from streamhmm.frames import as_array
from streamhmm.kernels.update import Update
from streamhmm.model import HMM

__all__ = ["Decoder", "DecoderBank", "Update"]

MAX_STREAMS = 2**24


class _Streams:
    def __init__(
        self, model: HMM, count: int | None, lag: int, smooth: bool, eager: bool, legal: bool
    ) -> None:
        if not isinstance(model, HMM):
            raise Error(f"model must be an HMM, not {type(model).__name__}")
        self.model, self.lag = model, whole_number("lag", lag, 0)
        self.smooth, self.eager, self.legal = bool(smooth), bool(eager), bool(legal)
        encode: Callable[[Any, int], NDArray[Any]] = model.encode
        if count is not None:
            encode = partial(_encode_bank, model, count)
        takes_arrays = count is None and model.emission.takes_numbers
        options = (self.lag, self.smooth, self.eager, self.legal)
        self._streams = model.kernels.Streams(
            model.engine, encode, takes_arrays, count or 1, count is not None, *options
        )

    @property
    def offset(self) -> int:
        """The number of frames pushed so far."""
        return self._streams.offset

    @property
    def finished(self) -> bool:
        return self._streams.finished

    def push(self, chunk: Any) -> Update:
        """Take any number of frames. If this raises, nothing has changed."""
        return self._streams.push(chunk)

    def finish(self, ended: bool = True) -> Update:
        """Release everything still held. A stream that was cut short has not `ended`, and pays no
        end probability."""
        return self._streams.finish(ended)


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

    def forecast(self, steps: int) -> Floats:
        """(steps, N): the state probabilities of the next frames, given that they come."""
        model = self.model
        scorer = model.kernels.GivenScorer(model.n_states)
        engine = model.engine_with(model.engine.transitions, scorer)
        blank = np.broadcast_to(0.0, (whole_number("steps", steps, 0), model.n_states))
        try:
            return model.kernels.Sequence(engine, blank).filter(self._streams)
        except ImpossibleObservation as error:
            raise Error(f"the stream must end within {error.frame} more frames") from None

    def snapshot(self) -> bytes:
        """The whole state of the stream, for `restore`."""
        from streamhmm.snapshot import pack

        options = {"lag": self.lag, "smooth": self.smooth, "eager": self.eager, "legal": self.legal}
        return pack(self.model.fingerprint, options, self._streams.export_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.model, self.snapshot())

    @classmethod
    def restore(cls, model: HMM, data: bytes) -> Self:
        """A decoder that continues, bit for bit, where `data` was taken."""
        from streamhmm.snapshot import unpack

        options, state = unpack(model.fingerprint, data)
        decoder = cls(model, **options)
        try:
            decoder._streams.import_state(state)
        except (ValueError, KeyError, OverflowError) as error:
            raise Error(f"the snapshot is damaged: {error}") from None
        return decoder


class DecoderBank(_Streams):
    """Many streams in lockstep. Chunks and the fields of each `Update` lead with a stream axis."""

    def __init__(
        self, model: HMM, n_streams: int, lag: int = 32, smooth: bool = False, legal: bool = False
    ) -> None:
        self.n_streams = whole_number("n_streams", n_streams, 1, MAX_STREAMS)
        super().__init__(model, self.n_streams, lag, smooth, False, legal)


def _encode_bank(model: HMM, n_streams: int, chunks: Any, offset: int) -> NDArray[Any]:
    array, width = as_array(chunks), model.n_features
    one_axis_implied = array.ndim == 2 and width in (1, array.shape[1])
    if array.shape[:1] != (n_streams,) or not (array.shape[2:] == (width,) or one_axis_implied):
        raise Error(
            f"chunks have shape {array.shape}, but this bank takes "
            f"({n_streams} streams, frames, {width} features)"
        )
    try:
        return model.encode(array.reshape(-1, width))
    except Error:
        # Only now is it worth finding which stream the value is in.
        for stream, frames in enumerate(array):
            try:
                model.encode(frames, offset)
            except Error as error:
                raise Error(f"stream {stream}: {error}") from None
        raise
