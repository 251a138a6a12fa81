"""Gaussians with diagonal or full covariances."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.checks import Floats, Integers, numbers, read_only, require
from streamhmm.emissions.base import Emission, Rules, frames_by_state, opposite_steps
from streamhmm.errors import Error
from streamhmm.kernels import LARGEST_VALUE, kernels_for
from streamhmm.kernels.estimates import STARVED, ratio, recentred, scatter, variance

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Scorer

SMALLEST_VARIANCE = 1e-300
# Estimated correlation matrices stay this far from singular, so that they factorise accurately.
SMALLEST_CORRELATION_EIGENVALUE = 1e-11


class Gaussian(Emission):
    """`means` are (N, D); `covariances` are variances (N, D) or matrices (N, D, D)."""

    family = "gaussian"
    parameters = ("means", "covariances")
    means: Floats
    covariances: Floats

    def __init__(self, means: ArrayLike, covariances: ArrayLike) -> None:
        centres = checked_means(means, (None, None))
        spreads = checked_covariances(covariances, centres.shape)
        self._set(means=centres, covariances=spreads, n_states=len(centres))

    @property
    def variances(self) -> Floats:
        """(N, D), whichever form the covariances have."""
        full = self.covariances.ndim == 3
        return self.covariances.diagonal(axis1=1, axis2=2) if full else self.covariances

    def width(self, n_states: int) -> int:
        return int(self.means.shape[1])

    def scorer(self, n_states: int, anchor: Self | None = None, padded: int = 0) -> Scorer:
        full = self.covariances.ndim == 3
        kernels = kernels_for(n_states)
        kernel = kernels.FullGaussianScorer if full else kernels.DiagonalGaussianScorer
        return kernel(self.means, self.covariances, (anchor or self).means, padded)

    def drift(self, anchor: Self) -> float:
        return float(((self.means - anchor.means) ** 2 / self.variances).max())

    def reestimate(self, statistics: Floats, anchor: Self, rules: Rules) -> Self:
        n, d = self.means.shape
        full = self.covariances.ndim == 3
        if full:
            side = round((statistics.shape[1] - 1 - d) ** 0.5)
            counts, sums = statistics[:, :1], statistics[:, 1 : 1 + d]
            lower = np.tril(statistics[:, 1 + d :].reshape(n, side, side)[:, :d, :d])
            squares = lower + np.tril(lower, -1).transpose(0, 2, 1)
        else:
            counts, sums, squares = statistics[:, :d], statistics[:, d:-d], statistics[:, -d:]
        may_move = float("means" not in rules.fixed)
        means, shifts, gaps = recentred(sums, counts, anchor.means, self.means, may_move)
        if "covariances" in rules.fixed:
            return self.trusted(means=means)

        if full:
            counts = counts[:, :, None]
            spread = squares + counts * (_outer(gaps) - _outer(shifts))
        else:
            spread = scatter(squares, counts, shifts, gaps)
        floors = rules.variance_floors
        if rules.covariance == "tied":
            spread, counts = spread.sum(axis=0), counts.sum(axis=0)
        elif rules.covariance == "spherical":
            spread, counts = spread.sum(axis=1)[:, None], counts.sum(axis=1)[:, None]
            floors = floors.mean()
        present = self.covariances
        if not full:
            return self.trusted(means=means, covariances=variance(spread, counts, floors, present))
        floored = _floor_matrices(ratio(spread, counts, present), floors, present)
        return self.trusted(means=means, covariances=np.where(counts > STARVED, floored, present))

    def free_parameters(self, rules: Rules) -> int:
        n, d = self.means.shape
        each = d * (d + 1) // 2 if self.covariances.ndim == 3 else d
        spreads = {"tied": each, "spherical": n}.get(rules.covariance or "", n * each)
        return self.unfixed(rules, means=n * d, covariances=spreads)

    def locations(self) -> list[Floats]:
        return list(self.means.T)

    def spreads(self, n_states: int) -> Floats:
        if self.covariances.ndim == 2:
            return self.covariances
        # Given the other features, so that collapse onto a slanted line shows too.
        units = _outer(np.sqrt(self.variances))
        return self.variances / np.linalg.inv(self.covariances / units).diagonal(axis1=1, axis2=2)

    def placed(self, points: Floats, generator: np.random.Generator) -> Self:
        return type(self)(points, self.covariances / len(points) ** min(1, 2 / points.shape[1]))

    def parted(self, generator: np.random.Generator) -> Self:
        steps = opposite_steps(self.means.shape, generator)
        return self.replace(means=self.means + self._shaped(steps, np.arange(len(steps))))

    def entropies(self) -> Floats:
        full = self.covariances.ndim == 3
        volumes = (
            np.linalg.slogdet(self.covariances)[1] if full else np.log(self.covariances).sum(1)
        )
        result: Floats = volumes / 2
        return result

    def sample(self, states: Integers, generator: np.random.Generator) -> NDArray[Any]:
        noise = generator.standard_normal((len(states), self.means.shape[1]))
        result: Floats = self.means[states] + self._shaped(noise, states)
        return result

    def _shaped(self, noise: Floats, states: Integers) -> Floats:
        """Give standard normal rows the covariance of their states, in place."""
        if self.covariances.ndim == 2:
            noise *= np.sqrt(self.covariances)[states]
        else:
            for state, frames in frames_by_state(states):
                noise[frames] = noise[frames] @ np.linalg.cholesky(self.covariances[state]).T
        return noise


def checked_means(means: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    array = numbers("means", means, shape)
    limit = LARGEST_VALUE
    require("means", array, np.abs(array) < limit, f"below {limit:g} in size")
    return array


def checked_covariances(covariances: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Variances of the means' `shape`, or symmetric positive definite matrices."""
    array = numbers("covariances", covariances, shape, (*shape, shape[-1]))
    full = array.ndim > len(shape)
    variances = array.diagonal(axis1=-2, axis2=-1) if full else array
    what = f"a positive variance (at least {SMALLEST_VARIANCE:g})"
    require("covariances", variances, variances >= SMALLEST_VARIANCE, what)
    if full:
        scales = np.sqrt(variances)
        correlations = array / scales[..., :, None] / scales[..., None, :]
        symmetric = np.abs(correlations - correlations.swapaxes(-1, -2)) <= 1e-6
        require("covariances", array, symmetric, "symmetric: equal to its mirror entry")
        # Below rounding noise, an eigenvalue's sign means nothing.
        definite = np.linalg.eigvalsh(correlations)[..., 0] > 1e-15 * shape[-1]
        if not definite.all():
            index = np.argwhere(~definite)[0].tolist()
            raise Error(f"covariances{index} (state {index[0]}) is not positive definite")
    return read_only(array)


def _outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]


def _floor_matrices(matrices: Floats, floors: Floats, present: Floats) -> Floats:
    """The likeliest covariances whose variance in no direction is below the floors'."""
    floors = np.maximum(
        floors, SMALLEST_CORRELATION_EIGENVALUE * matrices.diagonal(axis1=-2, axis2=-1)
    )
    units = _outer(np.sqrt(floors))
    values, vectors = np.linalg.eigh(matrices / units)
    if values.min() >= 1:
        return matrices
    lowest = np.linalg.eigvalsh(present / units)[:, :1].clip(0.01, 1)
    lift = (vectors * np.maximum(lowest - values, 0)[..., None, :]) @ vectors.swapaxes(-1, -2)
    result: Floats = matrices + units * (lift + lift.swapaxes(-1, -2)) / 2
    return result
