"""Full Gaussians with missing features, by inner products and, when those would cancel, without."""

import numpy as np
import pytest
from scipy import special, stats
from truth.checks import assert_close, assert_same_stream, stream
from truth.twin import Twin

import streamhmm as sh


def correlated_model(n, width, correlation, rng):
    scales = rng.uniform(0.5, 2, (n, width))
    correlations = (1 - correlation) * np.eye(width) + correlation
    covariances = correlations * scales[:, None, :] * scales[:, :, None]
    emission = sh.Gaussian(rng.normal(size=(n, width)), covariances)
    return sh.HMM(np.full(n, 1 / n), np.full((n, n), 1 / n), emission)


def frames_with_any_number_of_gaps(model, count, rng):
    x = model.sample(count, seed=1)[0]
    width = x.shape[1]
    for frame, missing in zip(x, np.resize([0, 1, 2, 3, 4, width - 1, width], count), strict=True):
        frame[rng.permutation(width)[:missing]] = np.nan
    return rng.permutation(x)


def marginal_score(frame, mean, covariance):
    seen = ~np.isnan(frame)
    if not seen.any():
        return 0.0
    return stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(frame[seen])


def conditional_moments(frame, mean, covariance):
    seen = ~np.isnan(frame)
    gain = np.linalg.solve(covariance[seen][:, seen], covariance[seen]).T
    return mean + gain @ (frame - mean)[seen], covariance - gain @ covariance[seen]


@pytest.mark.parametrize("correlation", [0.3, 0.999])
@pytest.mark.parametrize(("n", "width"), [(1, 1), (2, 2), (3, 3), (9, 7), (5, 13), (3, 70)])
def test_scores_are_those_of_the_features_present(n, width, correlation):
    rng = np.random.default_rng(width)
    model = correlated_model(n, width, correlation, rng)
    x = frames_with_any_number_of_gaps(model, 43, rng)
    laws = list(zip(model.emission.means, model.emission.covariances, strict=True))
    scores = [[marginal_score(frame, *law) for law in laws] for frame in x]
    whole = stream(model, x)
    assert_close(-whole["surprise"], special.logsumexp(scores, axis=1, b=1 / n), 1e-10)
    assert_same_stream(stream(model, x, [1, 2, 7, 30]), whole)


@pytest.mark.parametrize("correlation", [0.5, 0.9, 0.999, 1 - 1e-10])
def test_a_feature_loses_no_digits_to_the_missing_twin_that_it_follows(correlation):
    model = sh.HMM([1], [[1]], sh.Gaussian([[0, 0]], [[[1, correlation], [correlation, 1]]]))
    x = np.column_stack([np.linspace(-9, 9, 37), np.full(37, np.nan)])
    assert_close(-stream(model, x)["surprise"], stats.norm.logpdf(x[:, 0]), 1e-14)


@pytest.mark.parametrize("noise", [0.3, 1e-2, 1e-5])
@pytest.mark.parametrize("missing", [[0], [2], [0, 2], [1, 2], [0, 1, 2], [0, 2, 3], [0, 1, 2, 4]])
def test_twins_lose_no_digits_when_one_or_both_are_missing(noise, missing):
    rng = np.random.default_rng(0)
    mixing = np.eye(6) + 0.2 * rng.normal(size=(6, 6))
    mixing[2] = mixing[0] + noise * mixing[2]
    units = 10.0 ** np.arange(-3, 3)
    covariance, x = mixing @ mixing.T, 3 * rng.normal(size=(21, 6)) @ mixing.T
    x[:, missing] = np.nan
    model = sh.HMM([1], [[1]], sh.Gaussian([np.zeros(6)], [covariance * np.outer(units, units)]))
    expected = [marginal_score(frame, np.zeros(6), covariance) for frame in x]
    scores = np.log(np.delete(units, missing)).sum() - stream(model, x * units)["surprise"]
    # The whitening matrix has entries of 1 / noise. Inner products would lose the square of that.
    assert_close(scores, expected, 3e-15 / noise)


def test_hundreds_of_gaps_keep_their_volume_in_range():
    covariance = 0.999 ** np.abs(np.subtract.outer(np.arange(1200), np.arange(1200)))
    model = sh.HMM([1], [[1]], sh.Gaussian([np.zeros(1200)], [covariance]))
    x = np.full((1, 1200), np.nan)
    x[0, 0] = 1.5
    assert_close(model.log_likelihood(x), stats.norm.logpdf(1.5))


@pytest.mark.parametrize("correlation", [0.3, 0.99])
@pytest.mark.parametrize(("n", "width"), [(1, 2), (3, 6), (9, 5)])
def test_an_em_step_fills_gaps_with_their_conditional_moments(n, width, correlation):
    rng = np.random.default_rng(width)
    model = correlated_model(n, width, correlation, rng)
    x = frames_with_any_number_of_gaps(model, 150 * n, rng)
    old, new = model.emission, sh.fit(x, init=model, max_iter=1, tol=None).model.emission
    for state, weights in enumerate(Twin(model, x).smoothed.T):
        moments = [conditional_moments(f, old.means[state], old.covariances[state]) for f in x]
        filled, doubts = map(np.array, zip(*moments, strict=True))
        scatter = np.cov(filled.T, aweights=weights, bias=True)
        assert_close(new.means[state], np.average(filled, 0, weights))
        assert_close(new.covariances[state], scatter + np.average(doubts, 0, weights))


@pytest.mark.parametrize("correlation", [0.3, 0.99])
def test_later_em_steps_equal_first_steps_from_the_same_model(correlation):
    """Later steps keep their sums about the first means."""
    rng = np.random.default_rng(0)
    model = start = correlated_model(3, 6, correlation, rng)
    x = frames_with_any_number_of_gaps(model, 500, rng)
    for _ in range(3):
        model = sh.fit(x, init=model, max_iter=1, tol=None).model
    at_once = sh.fit(x, init=start, max_iter=3, tol=None).model
    assert_close(at_once.emission.means, model.emission.means)
    assert_close(at_once.emission.covariances, model.emission.covariances)
