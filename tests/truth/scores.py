"""Each frame's log-likelihood under each state, from scipy.stats."""

import numpy as np
from scipy import stats

import streamhmm as sh


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def width(emission):
    if isinstance(emission, sh.Categorical):
        return 1
    return (emission.rates if isinstance(emission, sh.Poisson) else emission.means).shape[-1]


def split_columns(product, x):
    edges = np.cumsum([width(part) for part in product.parts])[:-1]
    return zip(product.parts, np.split(x, edges, axis=1), strict=True)


def scores(emission, x):
    """(T, N), with NaN features marginalised out."""
    x = np.asarray(x, dtype=float).reshape(len(x), -1)
    match emission:
        case sh.Scores():
            return np.where(np.isnan(x), 0.0, x)
        case sh.Product():
            return sum(scores(part, columns) for part, columns in split_columns(emission, x))
        case sh.Categorical():
            table = dict(zip(emission.symbols, log(emission.probabilities).T, strict=True))
            nothing = np.zeros(len(emission.probabilities))
            return np.array([nothing if np.isnan(symbol) else table[symbol] for symbol in x[:, 0]])
        case sh.GaussianMixture():
            return np.logaddexp.reduce(component_scores(emission, x), axis=2)
        case sh.Gaussian():
            return _gaussian(emission.means, emission.covariances, x)
        case sh.StudentT():
            law = stats.t.logpdf(x[:, None], emission.degrees, emission.means, emission.scales)
            return _sum_present(law, x)
        case sh.Poisson():
            return _sum_present(stats.poisson.logpmf(x[:, None], emission.rates), x)
    raise TypeError(emission)


def component_scores(mixture, x):
    """(T, N, K), weights included."""
    parts = [
        _gaussian(mixture.means[:, k], mixture.covariances[:, k], x)
        for k in range(mixture.weights.shape[1])
    ]
    return np.stack(parts, axis=2) + log(mixture.weights)


def _sum_present(per_feature, x):
    return np.where(np.isnan(x)[:, None], 0.0, per_feature).sum(axis=2)


def _gaussian(means, covariances, x):
    if covariances.ndim == 2:
        return _sum_present(stats.norm.logpdf(x[:, None], means, np.sqrt(covariances)), x)
    table = np.zeros((len(x), len(means)))
    present = ~np.isnan(x)
    for seen in np.unique(present[present.any(axis=1)], axis=0):
        frames = (present == seen).all(axis=1)
        for state, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            table[frames, state] = stats.multivariate_normal.logpdf(
                x[frames][:, seen], mean[seen], covariance[np.ix_(seen, seen)]
            )
    return table
