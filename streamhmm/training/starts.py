"""Starting models."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats
from streamhmm.emissions import Categorical, Emission, Gaussian
from streamhmm.errors import Error
from streamhmm.frames import is_missing
from streamhmm.model import HMM

STAY = 0.9


def variance_floors(frames: NDArray[Any]) -> Floats:
    """A hundredth of each column's small steps, squared: far below its noise, in any units."""
    floors = np.full(frames.shape[1], 1e-6)
    for column, values in enumerate(frames.T):
        steps = np.abs(np.diff(values[np.isfinite(values)].astype(float)))
        if steps.any():
            floors[column] = max((0.01 * np.quantile(steps[steps > 0], 0.1)) ** 2, 1e-290)
    return floors


def starting_model(
    frames: NDArray[Any], n: int, family: str, covariance: str, seed: int | None
) -> HMM:
    generator = np.random.default_rng(seed)
    emission: Emission
    if family == "categorical":
        symbols = sorted(s for s in set(frames[:, 0].tolist()) if not is_missing(s))
        emission = Categorical(generator.dirichlet(np.full(len(symbols), 5.0), n), symbols)
    elif family == "gaussian":
        emission = _spread_gaussians(frames.astype(float), n, covariance, generator)
    else:
        raise Error(f"emission must be 'categorical' or 'gaussian', not {family!r}")
    return HMM(np.full(n, 1 / n), STAY * np.eye(n) + (1 - STAY) / n, emission)


def _spread_gaussians(
    frames: Floats, n: int, covariance: str, generator: np.random.Generator
) -> Gaussian:
    """Means by k-means++ seeding."""
    frames = np.where(np.isfinite(frames), frames, np.nan)
    frames = np.where(np.isnan(frames), np.nanmean(frames, axis=0), frames)
    variances = np.maximum(frames.var(axis=0), variance_floors(frames))
    means = [generator.choice(frames)]
    nearest = np.full(len(frames), np.inf)
    while len(means) < n:
        nearest = np.minimum(nearest, ((frames - means[-1]) ** 2 / variances).sum(axis=1))
        if not nearest.any():
            raise Error(f"the data has {len(means)} distinct frames, too few for {n} states")
        means.append(generator.choice(frames, p=nearest / nearest.sum()))
    spread = np.diag(variances) if covariance in ("full", "tied") else variances
    return Gaussian(means, [spread / n] * n)
