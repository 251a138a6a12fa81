"""Samples follow the model. Seeds are fixed; bounds are five standard errors or p = 1e-6."""

import numpy as np
import pytest
from scipy import stats
from truth.builders import STRUCTURES
from truth.checks import assert_same_bits
from truth.kit import FAMILY_CASES, Case, over
from truth.scores import split_columns
from truth.small import SYMBOLS, sticky
from truth.twin import dense

import streamhmm as sh

every_sampler = over([case for case in FAMILY_CASES if case.family != "scores"])


def assert_frequencies(outcomes, probabilities):
    counts = np.bincount(outcomes, minlength=len(probabilities))
    errors = np.sqrt(len(outcomes) * probabilities * (1 - probabilities).clip(0))
    assert (np.abs(counts - len(outcomes) * probabilities) <= 5 * errors + 1e-6).all()


def assert_distributed(values, cdf):
    assert stats.kstest(values, cdf).pvalue > 1e-6


def assert_normal_mixture(x, weights, means, covariances):
    """Test each axis and each sum of two, which between them fix a covariance matrix."""
    axes = np.eye(x.shape[1])
    matrices = covariances if covariances.ndim == 3 else covariances[..., None] * axes
    for first, second in zip(*np.triu_indices(len(axes)), strict=True):
        line = axes[first] + axes[second]
        values = (x @ line)[:, None]
        levels = stats.norm.cdf(values, means @ line, np.sqrt(matrices @ line @ line)) @ weights
        assert_distributed(levels, "uniform")


def assert_emitted_by(emission, state, x):
    match emission:
        case sh.Product():
            for part, columns in split_columns(emission, x):
                assert_emitted_by(part, state, columns)
        case sh.Categorical():
            assert_frequencies(x[:, 0].astype(int), emission.probabilities[state])
        case sh.Poisson():
            for counts, rate in zip(x.T, emission.rates[state], strict=True):
                law = stats.poisson(rate)
                low = law.cdf(law.median())
                assert abs(counts.mean() - rate) < 5 * np.sqrt(rate / len(x))
                assert_frequencies((counts > law.median()).astype(int), np.array([low, 1 - low]))
        case sh.StudentT():
            law = stats.t(emission.degrees[state], emission.means[state], emission.scales[state])
            for levels in law.cdf(x).T:
                assert_distributed(levels, "uniform")
        case sh.GaussianMixture():
            given = (emission.weights, emission.means, emission.covariances)
            assert_normal_mixture(x, *(values[state] for values in given))
        case _:
            assert_normal_mixture(x, [1], emission.means[[state]], emission.covariances[[state]])


@every_sampler
def test_observations_follow_their_state(case):
    x, states = case.model.sample(20_000, seed=1)
    assert x.shape == (20_000, *case.x.shape[1:])
    assert (states.shape, states.dtype) == ((20_000,), np.int64)
    for state in range(case.n):
        assert_emitted_by(case.model.emission, state, x.reshape(len(x), -1)[states == state])


@every_sampler
def test_a_seed_fixes_the_sample(case):
    first, again, other = (case.model.sample(50, seed=seed) for seed in (3, 3, 4))
    assert_same_bits(first[0], again[0])
    assert_same_bits(first[1], again[1])
    assert not np.array_equal(first[0], other[0])
    assert not np.array_equal(case.model.sample(50)[0], case.model.sample(50)[0])


@pytest.mark.parametrize("structure", STRUCTURES)
def test_states_follow_the_chain_and_stop_where_it_ends(structure):
    model, limit = Case("categorical", structure, 5, 10).model, 40
    paths = [model.sample(limit, seed=seed)[1] for seed in range(500)]
    assert_frequencies([path[0] for path in paths], model.start)
    # Ending is a step to a sixth state.
    walks = [path if len(path) == limit else np.append(path, 5) for path in paths]
    sources = np.concatenate([walk[:-1] for walk in walks])
    targets = np.concatenate([walk[1:] for walk in walks])
    end = np.zeros(5) if model.end is None else model.end
    for state, row in enumerate(np.column_stack([dense(model.transitions), end])):
        assert_frequencies(targets[sources == state], row)


def test_samples_are_in_the_declared_symbols():
    model = sh.HMM([0.5, 0.5], sticky().transitions, sh.Categorical(SYMBOLS, symbols=["a", "b"]))
    x, states = model.sample(200, seed=0)
    assert set(x) == {"a", "b"}
    assert np.isfinite(model.joint_log_probability(x, states))


def test_no_frames_is_an_empty_sample_and_fewer_is_an_error():
    x, states = sticky(0, 3).sample(0)
    assert (x.shape, states.shape) == ((0, 1), (0,))
    with pytest.raises(sh.Error, match="frames"):
        sticky().sample(-1)


def test_scores_that_the_caller_supplies_cannot_be_sampled():
    with pytest.raises(sh.Error, match="sample"):
        sh.HMM([1], [[1]], sh.Scores()).sample(3)
