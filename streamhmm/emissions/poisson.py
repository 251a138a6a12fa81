"""Independent Poisson counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.checks import Floats, Integers, numbers, require
from streamhmm.emissions.base import Emission, Rules, first_wrong, opposite_steps
from streamhmm.kernels import LARGEST_VALUE, kernels_for
from streamhmm.kernels.estimates import ratio

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Scorer


class Poisson(Emission):
    """`rates` are (N, D)."""

    family = "poisson"
    parameters = ("rates",)
    rates: Floats

    def __init__(self, rates: ArrayLike) -> None:
        table = numbers("rates", rates, (None, None))
        limit = LARGEST_VALUE
        require("rates", table, (table >= 0) & (table < limit), f"from 0 to {limit:g}")
        self._set(rates=table, n_states=len(table))

    def width(self, n_states: int) -> int:
        return int(self.rates.shape[1])

    def scorer(self, n_states: int, anchor: Self | None = None) -> Scorer:
        return kernels_for(n_states).PoissonScorer(self.rates)

    def objection(self, values: Floats, n_states: int) -> tuple[int, str] | None:
        wrong = (values < 0) | (values > np.floor(values))
        return super().objection(values, n_states) or first_wrong(wrong, "a count: 0, 1, 2, ...")

    def reestimate(self, statistics: Floats, anchor: Self, rules: Rules) -> Self:
        if "rates" in rules.fixed:
            return self
        present, totals = np.split(statistics, 2, axis=1)
        # The pseudo-count is a floor on the events seen, so that one more is never impossible.
        lowest = np.minimum(rules.pseudocount / np.maximum(present, 1), self.rates)
        return self.trusted(rates=np.maximum(ratio(totals, present, self.rates), lowest))

    def free_parameters(self, rules: Rules) -> int:
        return self.unfixed(rules, rates=self.rates.size)

    def locations(self) -> list[Floats]:
        return list(self.rates.T)

    def placed(self, points: Floats, generator: np.random.Generator) -> Self:
        return type(self)(0.9 * points.clip(0) + 0.1 * self.rates)

    def parted(self, generator: np.random.Generator) -> Self:
        steps = opposite_steps(self.rates.shape, generator)
        return type(self)(self.rates * np.exp(steps / np.sqrt(self.rates + 1)))

    def entropies(self) -> Floats:
        logs = np.log(np.where(self.rates > 0, self.rates, 1))
        result: Floats = (self.rates * (1 - logs)).sum(axis=1)
        return result

    def sample(self, states: Integers, generator: np.random.Generator) -> NDArray[Any]:
        return generator.poisson(self.rates[states])
