"""Starting models: one that ignores the data's structure, and informed ones made from it."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from streamhmm.checks import Floats
from streamhmm.emissions import (
    Categorical,
    Emission,
    Gaussian,
    GaussianMixture,
    Poisson,
    Product,
    Scores,
    StudentT,
)
from streamhmm.model import HMM

FIRST_DEGREES = 5.0


def flat_emission(
    families: Sequence[str],
    symbols: dict[int, list[Any]],
    means: Floats,
    variances: Floats,
    covariance: str | None,
) -> Emission:
    """One state for all the data, given each column's family. A mixture has one component."""
    parts: list[Emission] = []
    for family, run in groupby(range(len(families)), families.__getitem__):
        columns = list(run)
        centre, spread = means[None, columns], variances[None, columns]
        if family == "categorical":
            for column in columns:
                count = len(symbols[column])
                parts.append(Categorical(np.full((1, count), 1 / count), symbols[column]))
        elif family == "gaussian":
            parts.append(with_covariance(Gaussian(centre, spread), covariance))
        elif family == "mixture":
            parts.append(with_covariance(GaussianMixture([[1]], [centre], [spread]), covariance))
        elif family == "student-t":
            parts.append(StudentT(centre, np.sqrt(spread), FIRST_DEGREES))
        elif family == "poisson":
            parts.append(Poisson(centre.clip(0.01)))
        else:
            parts.append(Scores())
    return parts[0] if len(parts) == 1 else Product(parts)


def with_covariance(emission: Emission, covariance: str | None) -> Emission:
    """Gaussians in the form, variances or matrices, that `covariance` is estimated in."""
    if covariance is None or not isinstance(emission, Gaussian | GaussianMixture):
        return emission
    spreads, is_full = emission.covariances, emission.covariances.ndim > emission.means.ndim
    if covariance in ("full", "tied"):
        spreads = spreads if is_full else spreads[..., None] * np.eye(spreads.shape[-1])
    elif is_full:
        spreads = spreads.diagonal(axis1=-2, axis2=-1)
    # A start that breaks the constraint could be likelier than any model that keeps it.
    if covariance == "spherical" and np.ptp(spreads, axis=-1).any():
        spreads = np.broadcast_to(spreads.mean(axis=-1, keepdims=True), spreads.shape)
    matrices = spreads.reshape(-1, *spreads.shape[-2:])
    if covariance == "tied" and np.ptp(matrices, axis=0).any():
        spreads = np.broadcast_to(matrices.mean(axis=0), spreads.shape)
    return emission.replace(covariances=spreads)


def repeated(emission: Emission, n: int) -> Emission:
    return emission.take(np.zeros(n, np.int64))


def connected(emission: Emission, n: int, stay: float, end: float | None = None) -> HMM:
    """Every state may start, follow any other and, given `end`, end."""
    transitions = stay * np.eye(n) + (1 - stay) / n
    return with_end(HMM(np.full(n, 1 / n), transitions, emission), end)


def with_end(model: HMM, end: float | None) -> HMM:
    if end is None:
        return model
    return model.replace(
        transitions=model.transitions * (1 - end), end=np.full(model.n_states, end)
    )


def left_to_right(emission: Emission, n: int, ends: bool) -> HMM:
    """Start in state 0, then stay or step. Only the last state may end."""
    from scipy.sparse import diags_array

    last = np.arange(n) == n - 1
    stay = np.where(last & (not ends), 1.0, 0.5)
    transitions = diags_array([stay, np.full(n - 1, 0.5)], offsets=[0, 1], shape=(n, n))
    if n <= 256:
        transitions = transitions.toarray()
    return HMM(last[::-1], transitions, emission, 0.5 * last if ends else None)


def k_means(points: Floats, weights: Floats, n: int, generator: np.random.Generator) -> Floats:
    """`n` centres for weighted points of unit scale: k-means++ seeds, then a few rounds."""
    chosen: list[int] = []
    nearest = np.ones(len(points))
    for _ in range(n):
        odds = weights * (nearest if nearest.any() else 1)
        chosen.append(int(odds.cumsum().searchsorted(generator.random() * odds.sum())))
        distances = ((points - points[chosen[-1]]) ** 2).sum(axis=1)
        nearest = np.minimum(nearest, distances) if len(chosen) > 1 else distances
    centres = points[chosen]
    if len(set(chosen)) < n:  # fewer points than centres: equal states would never part
        centres = centres + 0.1 * generator.standard_normal(centres.shape)
    for _ in range(3):
        owners = ((centres**2).sum(axis=1) - 2 * points @ centres.T).round(6).argmin(axis=1)
        shares = weights * (owners == np.arange(n)[:, None])
        totals = shares.sum(axis=1, keepdims=True)
        centres = np.where(totals > 0, shares @ points / totals.clip(1e-300), centres)
    return centres
