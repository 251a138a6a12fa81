"""How audio becomes frames. A model keeps these, so training and decoding cannot disagree."""

import math
from dataclasses import dataclass
from numbers import Real

from streamhmm.checks import whole_number
from streamhmm.errors import Error

LOWEST_RATE, HIGHEST_RATE = 1000, 768_000
# The mel bands stop short of half the rate, where every resampler's filter rolls off.
LOWEST_HZ, HIGHEST_SHARE = 20.0, 0.46


@dataclass(frozen=True)
class AudioSettings:
    """MFCCs at `rate` Hz, the first being log energy, then `deltas` orders of their slopes."""

    rate: int = 16000
    window_ms: float = 25.0
    step_ms: float = 10.0
    bands: int = 23
    cepstra: int = 13
    deltas: int = 2

    def __post_init__(self) -> None:
        self._whole("rate", LOWEST_RATE, HIGHEST_RATE)
        self._whole("bands", 3, 128)
        self._whole("cepstra", 1, self.bands)
        self._whole("deltas", 0, 3)
        self._milliseconds("window_ms", 2, 500)
        self._milliseconds("step_ms", max(1, self.window_ms / 20), self.window_ms)
        # The lowest band is the narrowest, and must span more than one step of the spectrum.
        ratio = (700 + HIGHEST_SHARE * self.rate) / (700 + LOWEST_HZ)
        narrowest = (700 + LOWEST_HZ) * (ratio ** (2 / (self.bands + 1)) - 1)
        if narrowest < 1.01 * self.rate / 2 ** math.ceil(math.log2(self.window_samples)):
            raise Error(
                f"audio: {self.bands} bands are too many for a window of {self.window_ms:g} ms "
                f"at {self.rate} Hz"
            )

    def _whole(self, name: str, lowest: int, highest: int) -> None:
        value = whole_number(f"audio {name}", getattr(self, name), lowest, highest)
        object.__setattr__(self, name, value)

    def _milliseconds(self, name: str, lowest: float, highest: float) -> None:
        value = getattr(self, name)
        if not (isinstance(value, Real) and not value < lowest and value <= highest):
            raise Error(f"audio {name} must be from {lowest:g} to {highest:g}, not {value!r:.40}")
        object.__setattr__(self, name, float(value))

    @property
    def window_samples(self) -> int:
        return int(self.rate * self.window_ms / 1000)

    @property
    def step_samples(self) -> int:
        return int(self.rate * self.step_ms / 1000)

    @property
    def n_features(self) -> int:
        return self.cepstra * (self.deltas + 1)

    @property
    def features(self) -> tuple[str, ...]:
        """Names for the columns: mfcc0, ..., d_mfcc0, ..., dd_mfcc0, ..."""
        prefixes = ("", "d_", "dd_", "ddd_")[: self.deltas + 1]
        return tuple(f"{prefix}mfcc{k}" for prefix in prefixes for k in range(self.cepstra))

    def seconds(self, frame: int) -> float:
        """When a frame's window begins."""
        return frame * self.step_samples / self.rate
