"""One textbook EM step, from the twin's posteriors."""

import numpy as np

import streamhmm as sh
from truth.scores import component_scores, split_columns
from truth.twin import normalised


def chain_counts(model, twins):
    """Expected starts (N,), steps (N, N) and ends (N,); no ends for a model without `end`."""
    starts = sum(twin.smoothed[0] for twin in twins)
    steps = sum(twin.transition_posteriors.sum(axis=0) for twin in twins)
    ends = sum(twin.smoothed[-1] for twin in twins) * (model.end is not None)
    return starts, steps, ends


def updated_parameters(emission, x, weights):
    """Attribute name to new value (a list of such for a product), given complete frames."""
    x = np.asarray(x, dtype=float).reshape(len(x), -1)
    totals = weights.sum(axis=0)[:, None]
    match emission:
        case sh.Product():
            return [updated_parameters(*pair, weights) for pair in split_columns(emission, x)]
        case sh.Categorical():
            return {"probabilities": weights.T @ (x == np.array(emission.symbols)) / totals}
        case sh.Poisson():
            return {"rates": weights.T @ x / totals}
        case sh.GaussianMixture():
            shares = weights[..., None] * normalised(component_scores(emission, x))
            moments = _moments(x, shares, full=emission.covariances.ndim == 4)
            return {"weights": shares.sum(axis=0) / totals, **moments}
        case sh.Gaussian():
            return _moments(x, weights, full=emission.covariances.ndim == 3)
        case sh.StudentT():
            squares = ((x[:, None] - emission.means) / emission.scales) ** 2
            trust = weights[..., None] * (emission.degrees + 1) / (emission.degrees + squares)
            means = (trust * x[:, None]).sum(axis=0) / trust.sum(axis=0)
            spread = (trust * (x[:, None] - means) ** 2).sum(axis=0) / totals
            return {"means": means, "scales": np.sqrt(spread)}
    return {}


def _moments(x, weights, full):
    weights = weights / weights.sum(axis=0)
    means = np.einsum("t...,td->...d", weights, x)
    deviations = np.expand_dims(x, tuple(range(1, weights.ndim))) - means
    matrices = np.einsum("t...,t...d,t...e->...de", weights, deviations, deviations)
    return {"means": means, "covariances": matrices if full else np.einsum("...dd->...d", matrices)}
