"""Student-t scores, which take one log a frame where features share their degrees, and EM."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from truth.checks import assert_close, assert_same_stream, stream

import streamhmm as sh


def mixed_model(n, degrees, rng):
    emission = sh.StudentT(rng.normal(size=(n, 5)), rng.uniform(0.5, 2, (n, 5)), degrees)
    return sh.HMM(np.full(n, 1 / n), np.full((n, n), 1 / n), emission)


def frames_of_every_size(rng):
    """Several large features in one frame take their product out of range."""
    x = rng.normal(size=(150, 5))
    x[::3] *= 10.0 ** rng.uniform(0, 140, (50, 5))
    x[70:][rng.random((80, 5)) < 0.2] = np.nan
    return x


@pytest.mark.parametrize("n", [1, 3, 11])
@pytest.mark.parametrize("degrees", [0.01, 4.0, 300.0, [1.0, 2.0, 4.0, 4.0, 9.0]])
def test_scores_match_scipy_at_any_distance_and_with_gaps(n, degrees):
    rng = np.random.default_rng(n)
    model, x = mixed_model(n, degrees, rng), frames_of_every_size(rng)
    law = stats.t(model.emission.degrees, model.emission.means, model.emission.scales)
    expected = special.logsumexp(np.nansum(law.logpdf(x[:, None]), axis=2), axis=1, b=1 / n)
    whole = stream(model, x)
    assert_close(-whole["surprise"], expected, 1e-12)
    assert_same_stream(stream(model, x, [1, 2, 7, 69, 70, 71]), whole)


def test_very_many_shared_degrees_give_a_gaussian():
    rng = np.random.default_rng(0)
    model, x = mixed_model(4, 1e12, rng), rng.normal(size=(40, 5))
    gaussian = sh.Gaussian(model.emission.means, model.emission.scales**2)
    assert_close(model.filter(x), model.replace(emission=gaussian).filter(x))


@pytest.mark.parametrize("old", [0.01, 0.6, 4.0, 150.0, 1e5, 1e12])
@pytest.mark.parametrize("true", [0.3, 3.0, 1000.0])
def test_an_em_step_takes_the_degrees_that_maximise_the_expected_likelihood(old, true):
    x = np.random.default_rng(0).standard_t(true, 500).clip(-1e3, 1e3)
    shape, rates = (old + 1) / 2, (old + x**2) / 2
    gain = np.mean(special.digamma(shape) - np.log(rates) - shape / rates)

    def slope(degrees):
        return np.log(degrees / 2) + 1 - special.digamma(degrees / 2) + gain

    low, high = min(old, 0.5), max(old, 200)
    expected = low if slope(low) < 0 else high if slope(high) > 0 else None
    expected = expected or optimize.brentq(slope, low, high, xtol=1e-14)
    start = sh.HMM([1], [[1]], sh.StudentT([[0]], [[1]], old))
    learned = sh.fit(x, init=start, max_iter=1, tol=None).model.emission.degrees[0, 0]
    # Only the inverse of the degrees is well determined where they are many.
    assert_close(1 / learned, 1 / expected)
