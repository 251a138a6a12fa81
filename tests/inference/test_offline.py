"""Calls on a whole sequence, against the log-domain twin."""

import numpy as np
import pytest
from scipy import sparse
from truth.checks import assert_close, assert_top_merit, stream
from truth.kit import Case, every_case, every_family
from truth.twin import Twin

import streamhmm as sh


@every_case
def test_filter_and_log_likelihood(case):
    assert_close(case.model.log_likelihood(case.x), case.twin.log_likelihood)
    assert_close(case.model.filter(case.x), case.twin.filtered)


@every_case
def test_posteriors(case):
    smoothed = case.twin.smoothed
    assert_close(case.model.smooth(case.x), smoothed)
    assert_top_merit(case.model.posterior_path(case.x), smoothed)
    assert_close(case.model.transition_posteriors(case.x), case.twin.transition_posteriors)


@every_case
def test_log_tables_keep_states_however_far_behind(case):
    assert_close(case.model.forward(case.x), case.twin.forward)
    assert_close(case.model.backward(case.x), case.twin.backward)


@every_case
def test_viterbi_finds_a_best_path_and_its_probability(case):
    path, log_probability = case.model.viterbi(case.x)
    assert_top_merit(path, case.twin.fixed_lag_merits(case.frames))
    assert_close(log_probability, case.twin.best_log_probability)
    assert_close(case.twin.joint(path), log_probability)
    assert_close(case.model.joint_log_probability(case.x, path), log_probability)
    other = np.roll(path, 3)
    assert_close(case.model.joint_log_probability(case.x, other), case.twin.joint(other))


@every_family
def test_expectation_of_values_and_of_a_set(case):
    smoothed = case.twin.smoothed
    assert_close(case.model.expectation(case.x, [2, -1, 0]), smoothed @ [2, -1, 0])
    assert_close(case.model.expectation(case.x, {0, 2}), smoothed[:, 0] + smoothed[:, 2])


@pytest.mark.parametrize("n", [2, 3, 8, 9, 33, 70])
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("lowest", [0, 1])
def test_ties_go_to_the_lower_state(n, kind, lowest):
    model = sh.HMM(np.full(n, 1 / n), kind(np.full((n, n), 1 / n)), sh.Scores())
    x = np.zeros((12, n))
    x[:, :lowest] = -1
    assert model.viterbi(x)[0].tolist() == [lowest] * 12
    assert stream(model, x, lag=3)["path"].tolist() == [lowest] * 12


@pytest.mark.parametrize("n", [9, 70])
def test_ties_go_to_the_lower_state_on_a_ring(n):
    ring = (np.eye(n) + np.roll(np.eye(n), 1, axis=1)) / 2
    model = sh.HMM(np.full(n, 1 / n), ring, sh.Scores())
    assert model.viterbi(np.zeros((12, n)))[0].tolist() == [0] * 12


@pytest.mark.parametrize(
    "kind", [np.array, sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.dia_array]
)
def test_any_matrix_format_gives_the_same_answers(kind):
    case = Case("diagonal", "left-right", 40, 50, "harsh")
    model = sh.HMM(case.model.start, kind(case.model.transitions), case.model.emission)
    assert_close(model.smooth(case.x), case.twin.smoothed)
    assert_close(model.viterbi(case.x)[1], case.twin.best_log_probability)


def test_stored_zeros_and_repeated_entries_of_a_sparse_matrix_mean_what_scipy_says():
    matrix = sparse.csr_array(([0.25, 0.5, 0.25, 0.0, 1.0], [1, 0, 1, 0, 1], [0, 3, 5]), (2, 2))
    emission, x = sh.Categorical([[0.8, 0.2], [0.2, 0.8]]), [0, 1, 1, 1, 0]
    twin = Twin(sh.HMM([1, 0], [[0.5, 0.5], [0, 1]], emission), x)
    model = sh.HMM([1, 0], matrix, emission)
    assert_close(model.smooth(x), twin.smoothed)
    assert_close(model.viterbi(x)[1], twin.best_log_probability)


@pytest.mark.parametrize("family", ["diagonal", "full"])
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1.0), (0.0, 1e-100), (0.0, 1e100)])
def test_the_units_of_the_data_cost_no_precision(family, shift, scale):
    case = Case(family, "dense", 5, 40)
    given = case.model.emission
    emission = sh.Gaussian(given.means * scale + shift, given.covariances * scale**2)
    model = sh.HMM(case.model.start, case.model.transitions, emission)
    x = case.x * scale + shift
    twin = Twin(model, x)
    assert_close(model.smooth(x), twin.smoothed)
    assert_close(model.log_likelihood(x), twin.log_likelihood)


def test_a_state_that_falls_behind_slowly_can_still_win():
    model = sh.HMM([0.5, 0.5], np.eye(2), sh.Categorical([[0.8, 0.2], [0.2, 0.8]]))
    x = [0] * 1500 + [1] * 1501
    assert_close(model.filter(x)[-1], [0.2, 0.8])
    assert_close(model.smooth(x), np.tile([0.2, 0.8], (len(x), 1)))
    assert model.viterbi(x)[0].all()


@pytest.mark.parametrize("n", [2, 8, 20])
@pytest.mark.parametrize("behind", [390, 480, 490, 700, 720, 760, 5000])
@pytest.mark.parametrize("regained", [-300, -30, 0, 30])
def test_a_comeback_is_exact_on_either_side_of_the_limits_of_scaling(n, behind, regained):
    model, x = sh.HMM(np.full(n, 1 / n), np.eye(n), sh.Scores()), np.zeros((9, n))
    x[1:3, -1], x[5:7, -1] = -behind / 2, (behind + regained) / 2
    share = np.exp(regained) / (n - 1 + np.exp(regained))
    np.testing.assert_allclose(model.smooth(x)[:, -1], share, rtol=1e-9, atol=1e-90)


@pytest.mark.parametrize("n", [32, 47, 70])
@pytest.mark.parametrize("spread", [0.01, 3, 300])
@pytest.mark.parametrize(("zeros", "depth"), [(0, 1), (0, 600), (0.3, 1), (0.3, 600)])
def test_skipping_hopeless_sources_of_a_dense_matrix_changes_no_answer(n, spread, zeros, depth):
    rng = np.random.default_rng(n)
    matrix = np.exp(-depth * rng.random((n, n))) * (rng.random((n, n)) >= zeros) + np.eye(n)
    model = sh.HMM(np.full(n, 1 / n), matrix / matrix.sum(axis=1, keepdims=True), sh.Scores())
    x = spread * rng.normal(size=(30, n))
    twin = Twin(model, x)
    path, log_probability = model.viterbi(x)
    assert_close(log_probability, twin.best_log_probability)
    assert_close(twin.joint(path), log_probability)
    assert_close(model.forward(x), twin.forward)
    assert_close(model.smooth(x), twin.smoothed)


def test_the_only_source_is_kept_when_its_score_swamps_its_arcs():
    matrix = np.kron(np.eye(2), np.full((32, 32), 1 / 32))
    model, x = sh.HMM(np.full(64, 1 / 64), matrix, sh.Scores()), np.zeros((3, 64))
    x[0, 32:], x[2, :32] = -1e30, -np.inf
    assert model.viterbi(x)[0].tolist() == [32] * 3


def test_the_kernels_exp_is_exact_to_rounding():
    scores = np.c_[np.zeros(20_000), np.linspace(0, -500, 20_000)]
    odds = sh.HMM([0.5, 0.5], np.full((2, 2), 0.5), sh.Scores()).filter(scores)
    np.testing.assert_allclose(odds[:, 1] / odds[:, 0], np.exp(scores[:, 1]), rtol=1e-15)


def test_end_can_pick_a_state_that_was_far_behind():
    emission = sh.Gaussian([[0.0], [60.0]], [[1.0], [1.0]])
    model = sh.HMM([0.5, 0.5], [[0.5, 0.5], [0.25, 0.25]], emission, end=[0, 0.5])
    x = np.zeros(4)
    twin = Twin(model, x)
    assert_close(model.log_likelihood(x), twin.log_likelihood)
    assert_close(model.smooth(x), twin.smoothed)
    record = stream(model, x, lag=2, smooth=True)
    assert_close(record["log_likelihood"], twin.log_likelihood)
    assert_close(record["smoothed"], twin.fixed_lag_smoothed(2))
    assert record["path"].tolist() == [0, 0, 0, 1]


def test_a_rate_or_weight_of_zero_is_allowed():
    mixture = sh.GaussianMixture([[1, 0], [0.5, 0.5]], [[[0], [3]]] * 2, np.ones((2, 2, 1)))
    for emission in (sh.Poisson([[0.0], [2.0]]), mixture):
        model, x = sh.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission), [0, 0, 3, 0]
        assert_close(model.forward(x), Twin(model, x).forward)
