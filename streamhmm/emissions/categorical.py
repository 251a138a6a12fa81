"""One symbol a frame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.checks import Floats, Integers, distinct, distributions
from streamhmm.emissions.base import (
    BadValue,
    Emission,
    Rules,
    choose,
    first_wrong,
    free_probabilities,
    opposite_steps,
    sum_of_logs,
)
from streamhmm.errors import Error
from streamhmm.frames import is_missing
from streamhmm.kernels import kernels_for
from streamhmm.kernels.estimates import normalised

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Scorer


class Categorical(Emission):
    """`probabilities[i, k]` is P(symbols[k] | state i). Symbols are all numbers or all text."""

    family = "categorical"
    parameters = ("probabilities", "symbols")
    probabilities: Floats
    symbols: tuple[Any, ...]

    def __init__(self, probabilities: ArrayLike, symbols: Iterable[Any] | None = None) -> None:
        table = distributions("probabilities", probabilities, (None, None))
        n_states, count = table.shape
        listed = distinct("symbols", range(count) if symbols is None else symbols, count)
        if not all(isinstance(symbol, str) for symbol in listed):
            if not all(isinstance(s, int | float) and abs(s) < 2**52 for s in listed):
                raise Error("symbols must be all text, or all finite numbers below 2**52")
            listed = tuple(int(s) if s == int(s) else s for s in listed)
        first = listed[0]
        consecutive = isinstance(first, int) and listed == tuple(range(first, first + count))
        self._set(probabilities=table, symbols=listed, n_states=n_states, takes_numbers=consecutive)

    def width(self, n_states: int) -> int:
        return 1

    def scorer(self, n_states: int, anchor: Self | None = None) -> Scorer:
        first = self.symbols[0] if self.takes_numbers else 0
        return kernels_for(n_states).CategoricalScorer(self.probabilities, first)

    def encode(self, frames: NDArray[Any], n_states: int) -> NDArray[Any]:
        if not isinstance(self.symbols[0], str):
            frames = super().encode(frames, n_states)
        if self.takes_numbers:
            return frames
        values = frames[:, 0].tolist()
        places = {symbol: float(place) for place, symbol in enumerate(self.symbols)}
        try:
            codes = np.array([places.get(value, np.nan) for value in values])
        except TypeError as error:
            raise Error(f"observations must be symbols: {error}") from None
        for frame in np.flatnonzero(np.isnan(codes)).tolist():
            if not is_missing(values[frame]):
                raise BadValue(frame, 0, values[frame], self._wanted())
        return codes[:, None]

    def objection(self, values: Floats, n_states: int) -> tuple[int, str] | None:
        if not self.takes_numbers:
            return None  # `encode` has already looked each one up
        return first_wrong(~np.isin(values, self.symbols) & ~np.isnan(values), self._wanted())

    def _wanted(self) -> str:
        shown = [repr(symbol) for symbol in self.symbols]
        if len(shown) > 12:
            shown[8:-1] = ["..."]
        return f"one of the model's symbols ({', '.join(shown)})"

    def reestimate(self, statistics: Floats, anchor: Self, rules: Rules) -> Self:
        if "probabilities" in rules.fixed:
            return self
        counts = statistics[:, :-1]
        return self.trusted(probabilities=normalised(counts, self.probabilities, rules.pseudocount))

    def free_parameters(self, rules: Rules) -> int:
        return self.unfixed(rules, probabilities=free_probabilities(self.probabilities))

    def log_prior(self) -> float:
        return sum_of_logs(self.probabilities)

    def locations(self) -> list[Floats]:
        return [self.probabilities @ np.arange(len(self.symbols))]

    def placed(self, points: Floats, generator: np.random.Generator) -> Self:
        # Regimes may differ slightly, like stretches of DNA, or use different symbols altogether.
        strength = np.exp(generator.uniform(np.log(0.1), np.log(2.0)))
        return self._tilted(strength * generator.standard_normal(self.probabilities.shape))

    def parted(self, generator: np.random.Generator) -> Self:
        strength = generator.uniform(0.1, 1.0) * np.sqrt(len(self.symbols))
        return self._tilted(strength * opposite_steps(self.probabilities.shape, generator))

    def _tilted(self, log_factors: Floats) -> Self:
        rows = self.probabilities * np.exp(log_factors)
        return self.replace(probabilities=rows / rows.sum(axis=1, keepdims=True))

    def entropies(self) -> Floats:
        rows = self.probabilities
        result: Floats = -(rows * np.log(np.where(rows > 0, rows, 1))).sum(axis=1)
        return result

    def sample(self, states: Integers, generator: np.random.Generator) -> NDArray[Any]:
        return np.array(self.symbols)[choose(self.probabilities, states, generator)]
