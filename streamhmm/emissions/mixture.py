"""A mixture of Gaussians in each state."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.checks import Floats, Integers, distributions
from streamhmm.emissions.base import (
    Emission,
    Rules,
    choose,
    free_probabilities,
    sum_of_logs,
)
from streamhmm.emissions.gaussian import Gaussian, checked_covariances, checked_means
from streamhmm.kernels import kernels_for
from streamhmm.kernels.estimates import normalised

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Scorer


class GaussianMixture(Emission):
    """`weights` are (N, K), `means` (N, K, D), and `covariances` (N, K, D) or (N, K, D, D)."""

    family = "mixture"
    parameters = ("weights", "means", "covariances")
    weights: Floats
    means: Floats
    covariances: Floats

    def __init__(self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> None:
        shares = distributions("weights", weights, (None, None))
        centres = checked_means(means, (*shares.shape, None))
        spreads = checked_covariances(covariances, centres.shape)
        self._set(weights=shares, means=centres, covariances=spreads, n_states=len(shares))

    @cached_property
    def _components(self) -> Gaussian:
        """Component k of state i, as state i * K + k."""
        count = self.weights.size
        return object.__new__(Gaussian).trusted(
            means=self.means.reshape(count, -1),
            covariances=self.covariances.reshape(count, *self.covariances.shape[2:]),
            n_states=count,
        )

    def width(self, n_states: int) -> int:
        return int(self.means.shape[2])

    def scorer(self, n_states: int, anchor: Self | None = None) -> Scorer:
        # One padded row of states for each component; the padding repeats the last state.
        components = self.weights.shape[1]
        states = np.arange(kernels_for(n_states).padded_size(n_states)).clip(max=n_states - 1)
        order = (states * components + np.arange(components)[:, None]).ravel()
        anchors = anchor._components.take(order) if anchor else None
        gaussians = self._components.take(order).scorer(n_states, anchors, len(order))
        return kernels_for(n_states).MixtureScorer(self.weights, gaussians)

    def drift(self, anchor: Self) -> float:
        return self._components.drift(anchor._components)

    def reestimate(self, statistics: Floats, anchor: Self, rules: Rules) -> Self:
        n, k = self.weights.shape
        by_component = statistics.reshape(n, -1, k).transpose(0, 2, 1).reshape(n * k, -1)
        parts = self._components.reestimate(by_component[:, 1:], anchor._components, rules)
        weights = self.weights
        if "weights" not in rules.fixed:
            weights = normalised(statistics[:, :k], weights, rules.pseudocount)
        return self._from_components(weights, parts)

    def _from_components(self, weights: Floats, parts: Gaussian) -> Self:
        return self.trusted(
            weights=weights,
            means=parts.means.reshape(*weights.shape, -1),
            covariances=parts.covariances.reshape(*weights.shape, *parts.covariances.shape[1:]),
        )

    def grown(self, components: int, generator: np.random.Generator) -> Self:
        """Split each state's heaviest components, up to doubling them, towards `components`."""
        n, k = self.weights.shape
        splits = min(k, components - k)
        order = np.argsort(-self.weights, axis=1, kind="stable") + k * np.arange(n)[:, None]
        order = np.hstack([order[:, :splits].repeat(2, axis=1), order[:, splits:]])
        parts = self._components.take(order.ravel())
        is_half = np.broadcast_to(np.arange(k + splits) < 2 * splits, order.shape)
        means = parts.means.copy()
        means[is_half.ravel()] = self._components.take(order[is_half]).parted(generator).means
        weights = self.weights.ravel()[order] / (1 + is_half)
        return self._from_components(weights, parts.replace(means=means))

    def free_parameters(self, rules: Rules) -> int:
        own = self.unfixed(rules, weights=free_probabilities(self.weights))
        return own + self._components.free_parameters(rules)

    def log_prior(self) -> float:
        return sum_of_logs(self.weights)

    def locations(self) -> list[Floats]:
        return list(np.einsum("nk,nkd->dn", self.weights, self.means))

    def spreads(self, n_states: int) -> Floats:
        each = self._components.spreads(self.weights.size).reshape(self.means.shape)
        least: Floats = each.min(axis=1)
        return least

    def placed(self, points: Floats, generator: np.random.Generator) -> Self:
        repeated = points.repeat(self.weights.shape[1], axis=0)
        return self._from_components(self.weights, self._components.placed(repeated, generator))

    def parted(self, generator: np.random.Generator) -> Self:
        """The search for a start runs on mixtures of one component."""
        return self._from_components(self.weights, self._components.parted(generator))

    def entropies(self) -> Floats:
        each = self._components.entropies().reshape(self.weights.shape)
        result: Floats = (self.weights * each).sum(axis=1)
        return result

    def sample(self, states: Integers, generator: np.random.Generator) -> NDArray[Any]:
        chosen = choose(self.weights, states, generator)
        return self._components.sample(states * self.weights.shape[1] + chosen, generator)
