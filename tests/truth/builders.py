"""Random models, and data for them that is drawn without the library's sampler."""

import numpy as np
from scipy import sparse

import streamhmm as sh

FAMILIES = (
    "categorical",
    "diagonal",
    "full",
    "mixture",
    "full-mixture",
    "student-t",
    "poisson",
    "product",
    "scores",
)
STRUCTURES = ("dense", "zeros", "left-right", "sparse", "tiny", "end")
# plain: frames as the model would emit them.
# harsh: states far apart, outliers, and frames from states that the chain cannot be in.
# gaps: missing features and frames, outliers, and symbols that some states never emit.
REGIMES = ("plain", "harsh", "gaps")
SYMBOLS = 5


def random_problem(family, structure, n, frames, regime="plain", features=3, seed=0):
    """A model and a sequence that it can explain."""
    rng = np.random.default_rng(seed)
    start, transitions = _chain(rng, structure, n)
    states = [rng.choice(n, p=start)]
    for _ in range(frames - 1):
        states.append(rng.choice(n, p=transitions[states[-1]]))
    end = None
    if structure == "end":
        end = rng.uniform(0.01, 0.4, n) * (rng.random(n) < 0.7)
        end[states[-1]] = 0.2
        transitions = transitions * (1 - end[:, None])
    if structure == "sparse":
        transitions = sparse.csr_array(transitions)
    if regime == "harsh":
        states = np.where(rng.random(frames) < 0.2, rng.integers(n, size=frames), states)
    emission, x = _emission(rng, family, n, features, np.array(states), regime)
    if regime == "gaps":
        x = x.astype(float)
        x[rng.random(frames) < 0.15] = np.nan
        if family != "scores":
            x[rng.random(x.shape) < 0.1] = np.nan
    return sh.HMM(start, transitions, emission, end=end), x


def _chain(rng, structure, n):
    start = rng.uniform(0.1, 1, n)
    weights = rng.uniform(0.1, 1, (n, n)) + np.eye(n) * rng.uniform(0, n, n)
    rows, columns = np.indices((n, n))
    kept = (rng.random((n, n)) < 0.4) | (columns == rng.permutation(n)[:, None])
    if structure in ("zeros", "tiny"):
        low = 1e-300 if structure == "tiny" else 0.0
        weights *= np.where(kept, 1.0, low)
        start[1::2] *= low
    elif structure == "left-right":
        weights *= (columns >= rows) & (columns <= rows + 2)
        start[1:] = 0
    elif structure == "sparse":
        weights *= rng.permuted(columns, axis=1) < min(3, max(1, n - 1))
    return start / start.sum(), weights / weights.sum(axis=1, keepdims=True)


def _emission(rng, family, n, d, states, regime):
    if family == "product":
        kinds = ("diagonal", "categorical", "poisson", "full")
        parts, columns = zip(*(_emission(rng, k, n, 2, states, regime) for k in kinds), strict=True)
        return sh.Product(list(parts)), np.column_stack(columns)
    if family == "categorical":
        return _categorical(rng, n, states, regime)
    if family == "scores":
        return sh.Scores(), _scores(rng, n, states, regime)
    outliers = (rng.random((len(states), d)) < 0.04) * (regime != "plain")
    if family == "poisson":
        rates = rng.uniform(0.2, 1500 if regime == "harsh" else 12, (n, d))
        return sh.Poisson(rates), rng.poisson(rates[states]) + 700 * outliers
    emission, x = _continuous(rng, family, n, d, states, spread=25 if regime == "harsh" else 1.5)
    return emission, x + 60 * outliers


def _choose(rng, rows):
    return np.array([rng.choice(len(row), p=row) for row in rows])


def _categorical(rng, n, states, regime):
    weights = rng.uniform(0.05, 1, (n, SYMBOLS)) ** 2
    rare = rng.random((n, SYMBOLS)) < 0.4
    rare[np.arange(n), rng.integers(SYMBOLS, size=n)] = False
    weights[rare] *= {"plain": 1.0, "harsh": 1e-200, "gaps": 0.0}[regime]
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    return sh.Categorical(probabilities), _choose(rng, probabilities[states])


def _scores(rng, n, states, regime):
    size = 900.0 if regime == "harsh" else 2.0
    x = rng.normal(-size, size / 2, (len(states), n))
    if regime == "gaps":
        x[rng.random(x.shape) < 0.3] = -np.inf
    x[np.arange(len(states)), states] = rng.normal(size=len(states))
    return x + rng.normal(0, size, (len(states), 1))  # densities may exceed 1


def _continuous(rng, family, n, d, states, spread):
    mixed = "mixture" in family
    shape = (n, 3, d) if mixed else (n, d)
    weights = rng.dirichlet([4.0] * 3, n)
    source = (states, _choose(rng, weights[states])) if mixed else states
    means, scales = rng.normal(0, spread, shape), rng.uniform(0.6, 1.4, shape)
    if family == "student-t":
        degrees = rng.uniform(2.5, 12, shape)
        x = means[source] + scales[source] * rng.standard_t(degrees[source])
        return sh.StudentT(means, scales, degrees), x
    factors = scales[..., None] * np.eye(d)
    covariances = scales**2
    if "full" in family:
        factors = factors + np.tril(rng.normal(0, 0.6 / np.sqrt(d), (*shape, d)), -1)
        covariances = factors @ factors.mT
    x = means[source] + np.einsum("tij,tj->ti", factors[source], rng.normal(size=(len(states), d)))
    if mixed:
        return sh.GaussianMixture(weights, means, covariances), x
    return sh.Gaussian(means, covariances), x
