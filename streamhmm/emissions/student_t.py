"""Independent Student-t features, for sensors that spike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.checks import Floats, Integers, numbers, read_only, require
from streamhmm.emissions.base import Emission, Rules, opposite_steps
from streamhmm.emissions.gaussian import checked_means
from streamhmm.kernels import kernels_for
from streamhmm.kernels.estimates import STARVED, ratio, recentred, scatter, variance

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Scorer

# Training keeps the degrees of freedom between tails heavier than Cauchy's and nearly Gaussian.
LEARNED_DEGREES = (0.5, 200.0)
MOST_TURNS = 30


class StudentT(Emission):
    """`means` and `scales` are (N, D); `degrees` of freedom are too, or one number, or (D,)."""

    family = "student-t"
    parameters = ("means", "scales", "degrees")
    means: Floats
    scales: Floats
    degrees: Floats

    def __init__(self, means: ArrayLike, scales: ArrayLike, degrees: ArrayLike) -> None:
        centres = checked_means(means, (None, None))
        n, d = centres.shape
        widths = numbers("scales", scales, (n, d))
        require("scales", widths, widths >= 1e-150, "positive (at least 1e-150)")
        given = numbers("degrees", degrees, (n, d), (n, 1), (d,), (n,) if d == 1 else (), ())
        given = given[:, None] if d == 1 and given.ndim == 1 else given
        freedom = read_only(np.broadcast_to(given, (n, d)).copy())
        require("degrees", freedom, (freedom >= 1e-6) & (freedom <= 1e12), "from 1e-6 to 1e12")
        self._set(means=centres, scales=widths, degrees=freedom, n_states=n)

    def width(self, n_states: int) -> int:
        return int(self.means.shape[1])

    def scorer(self, n_states: int, anchor: Self | None = None) -> Scorer:
        from scipy.special import poch

        # The ratio of gamma functions, which a difference of their logs loses at high degrees.
        peaks = poch(self.degrees / 2, 0.5) / np.sqrt(np.pi * self.degrees)
        normalisers = np.log(peaks) - np.log(self.scales)
        centres = (anchor or self).means
        return kernels_for(n_states).StudentTScorer(
            self.means, self.scales, self.degrees, normalisers, centres
        )

    def drift(self, anchor: Self) -> float:
        return float((((self.means - anchor.means) / self.scales) ** 2).max())

    def reestimate(self, statistics: Floats, anchor: Self, rules: Rules) -> Self:
        """EM on each value's hidden precision, whose mean is (degrees + 1) / degrees * q."""
        counts, shares, sums, squares, logs = np.split(statistics, 5, axis=1)
        gain = (self.degrees + 1) / self.degrees
        may_move = float("means" not in rules.fixed)
        means, shifts, gaps = recentred(sums, shares, anchor.means, self.means, may_move)
        scales, degrees = self.scales, self.degrees
        if "scales" not in rules.fixed:
            spread = gain * scatter(squares, shares, shifts, gaps)
            floored = np.sqrt(variance(spread, counts, rules.variance_floors, scales**2))
            scales = np.where(shares > STARVED, floored, scales)
        if "degrees" not in rules.fixed:
            learned = _likeliest_degrees(degrees, ratio(gain * shares + logs, counts, 1.0))
            degrees = np.where(counts > STARVED, learned, degrees)
        return self.trusted(means=means, scales=scales, degrees=degrees)

    def free_parameters(self, rules: Rules) -> int:
        size = self.means.size
        return self.unfixed(rules, means=size, scales=size, degrees=size)

    def locations(self) -> list[Floats]:
        return list(self.means.T)

    def spreads(self, n_states: int) -> Floats:
        return self.scales**2

    def placed(self, points: Floats, generator: np.random.Generator) -> Self:
        return self.replace(means=points, scales=self.scales / len(points) ** 0.5)

    def parted(self, generator: np.random.Generator) -> Self:
        steps = opposite_steps(self.means.shape, generator)
        return self.replace(means=self.means + self.scales * steps)

    def entropies(self) -> Floats:
        result: Floats = np.log(self.scales).sum(axis=1)
        return result

    def sample(self, states: Integers, generator: np.random.Generator) -> NDArray[Any]:
        return self.means[states] + self.scales[states] * generator.standard_t(self.degrees[states])


def _likeliest_degrees(old: Floats, moment: Floats) -> Floats:
    """Solve f(v) = log(v / 2) - digamma(v / 2) = E[precision - log precision] - 1."""
    from scipy.special import digamma

    target = np.maximum(moment - digamma((old + 1) / 2) + np.log(old / 2) - 1, 1e-100)
    # The range includes the old value, so the step cannot lower the likelihood.
    low, high = np.minimum(old, LEARNED_DEGREES[0]), np.maximum(old, LEARNED_DEGREES[1])
    degrees = old
    for _ in range(MOST_TURNS):
        # v f(v) lies between 1 and 2, and changes so slowly that each turn gains a digit or so.
        half = degrees / 2
        slow = np.where(half < 1e4, degrees * (np.log(half) - digamma(half)), 1 + 1 / (6 * half))
        before, degrees = degrees, np.minimum(np.maximum(slow / target, low), high)
        if np.abs(degrees / before - 1).max() < 1e-10:
            break
    return degrees
