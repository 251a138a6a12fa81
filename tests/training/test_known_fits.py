"""Small fits whose answers can be worked out on paper."""

import numpy as np
import pytest
from training.support import COVARIANCES, assert_valid, every_method, steps
from truth.checks import assert_close
from truth.small import one_way, sticky

import streamhmm as sh

IDENTITY = sh.Categorical([[1, 0], [0, 1]])
UNIFORM = sh.HMM([0.5, 0.5], [[0.5, 0.5], [0.5, 0.5]], IDENTITY)


@every_method
def test_a_state_that_is_never_left_keeps_its_row(method):
    model = steps([0, 0, 0, 1], UNIFORM, method=method).model
    assert_close(model.transitions, [[2 / 3, 1 / 3], [0.5, 0.5]])


def test_pseudocounts_are_added_to_each_count():
    model = steps([0, 0, 0, 1, 1], UNIFORM, pseudocount=2).model
    assert_close(model.start, [3 / 5, 2 / 5])
    assert_close(model.transitions, [[4 / 7, 3 / 7], [2 / 5, 3 / 5]])


@pytest.mark.parametrize("pseudocount", [0, 1e-3])
def test_sequences_of_one_frame_leave_the_transitions_alone(pseudocount):
    data = [np.array([symbol]) for symbol in (0, 1, 0)]
    model = steps(data, sticky(), 3, pseudocount=pseudocount).model
    assert_close(model.transitions, sticky().transitions)


@every_method
def test_a_starved_state_stays_valid_and_is_reported(method):
    x = np.array([-1.0, 0, 1, 0, -1, 1, 0, 0])
    result = steps(x, sticky(0, 1000), method=method)
    assert_valid(result, [x])
    assert_close(result.model.emission.means[0], [0])
    assert_close(result.model.emission.covariances[0], [0.5])
    assert_close(result.occupancy, [8, 0])
    assert result.starved == (1,)
    assert any("state" in warning and "1" in warning for warning in result.warnings)


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("slope", [1, 0], ids=["collinear", "constant column"])
def test_singular_data_gives_a_valid_model(slope, covariance):
    x = np.arange(8.0)[:, None] * [1e8, slope * 1e8]
    assert_valid(sh.fit(x, 1, covariance=covariance, pseudocount=0), [x])


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize(("centre", "spread"), [(1e9, 1), (0, 1e-4)])
def test_a_variance_is_exact_at_any_offset_and_scale(centre, spread, covariance):
    x = centre + spread * np.array([1.0, -1] * 4)
    emission = sh.fit(x, 1, covariance=covariance, pseudocount=0).model.emission
    assert_close(emission.variances / spread**2, [[1]])
    assert_close((emission.means - centre) / spread, [[0]])


def test_a_variance_is_exact_after_one_step_from_far_away():
    far = sh.HMM([1], [[1]], sh.Gaussian([[0]], [[1]]))
    emission = steps(1e9 + np.array([1.0, -1] * 4), far).model.emission
    assert_close(emission.covariances, [[1]], 1e-6)


@pytest.mark.parametrize("order", [1, -1])
def test_sequences_are_pooled_by_frame_in_either_order(order):
    data = [np.array([0.0, 2]), np.array([4.0, 6, 8])][::order]
    emission = sh.fit(data, 1, pseudocount=0).model.emission
    assert_close(emission.means, [[4]])
    assert_close(emission.covariances, [[8]])


@pytest.mark.parametrize("seed", range(12))
def test_two_clusters_are_found_in_order_with_every_seed(seed):
    model = sh.fit([0, 0.1, -0.1, 0, 10, 10.1, 9.9, 10], 2, seed=seed).model
    assert_close(model.emission.means, [[0], [10]], 1e-6)


@every_method
def test_a_sequence_that_cannot_end_is_named(method):
    model = one_way().replace(transitions=[[0.5, 0.5], [0, 0.5]], end=[0, 0.5], emission=IDENTITY)
    with pytest.raises(sh.Error, match="sequence 1"):
        steps([np.array([0, 1]), np.array([0, 0])], model, method=method)


@every_method
def test_a_declared_symbol_that_was_never_seen_still_scores(method):
    options = {"emission": "categorical", "symbols": ["a", "b", "c"], "method": method}
    model = sh.fit(list("aabababbbaab"), 2, **options).model
    assert model.emission.symbols == ("a", "b", "c")
    assert np.isfinite(model.log_likelihood(["c", "a", "c"]))
