"""Log-likelihoods that the caller computes, with a neural network say."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats, Integers
from streamhmm.emissions.base import Emission, Rules, first_wrong
from streamhmm.errors import Error
from streamhmm.kernels import LARGEST_VALUE, kernels_for

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Scorer


class Scores(Emission):
    """A frame is log P(frame | state) for each state: -inf rules one out, all NaN is missing."""

    family = "scores"
    n_states = None

    def width(self, n_states: int) -> int:
        return n_states

    def scorer(self, n_states: int, anchor: Self | None = None) -> Scorer:
        return kernels_for(n_states).GivenScorer(n_states)

    def objection(self, values: Floats, n_states: int) -> tuple[int, str] | None:
        wrong = ~(values < LARGEST_VALUE) & ~np.isnan(values).all()
        return first_wrong(wrong, "a log-likelihood (a missing frame is NaN for every state)")

    def reestimate(self, statistics: Floats, anchor: Self, rules: Rules) -> Self:
        return self

    def free_parameters(self, rules: Rules) -> int:
        return 0

    def sample(self, states: Integers, generator: np.random.Generator) -> NDArray[Any]:
        raise Error("a Scores emission has no distribution to sample observations from")
