"""Covariance types, topologies, fixed groups, model choice, and the order of states."""

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm
from training.support import (
    COVARIANCES,
    all_parameters,
    assert_same_model,
    assert_valid,
    every_method,
    problem,
    regimes,
    steps,
)
from truth.builders import random_problem
from truth.checks import assert_close, assert_same_bits
from truth.small import sticky
from truth.twin import Twin

import streamhmm as sh


def matrices(emission):
    given = emission.covariances
    return given if given.ndim == 3 else given[..., None] * np.eye(given.shape[1])


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_steps_of_each_covariance_type_match_hmmlearn(covariance):
    drawn, x = random_problem("full", "dense", 3, 400)
    ones = np.tile(np.eye(3), (3, 1, 1)) if covariance in ("full", "tied") else np.ones((3, 3))
    model = drawn.replace(emission=sh.Gaussian(drawn.emission.means, ones))
    peer = hmm.GaussianHMM(3, covariance, covars_prior=0, n_iter=4, tol=-np.inf, init_params="")
    peer.startprob_, peer.transmat_ = model.start.copy(), model.transitions.copy()
    peer.means_ = model.emission.means.copy()
    peer.covars_ = ones[0] if covariance in ("tied", "spherical") else ones
    peer.fit(x, [150, 250])

    result = steps(np.split(x, [150]), model, 4, covariance=covariance)
    assert_close(result.history, list(peer.monitor_.history))
    assert_close(result.model.transitions, peer.transmat_)
    assert_close(result.model.emission.means, peer.means_)
    spherical = covariance == "spherical"  # the peer's public attribute repeats these rows
    expected = peer._covars_[..., None] * np.eye(3) if spherical else peer.covars_
    assert_close(matrices(result.model.emission), expected)


@pytest.mark.parametrize("covariance", ["tied", "spherical"])
def test_imposing_a_covariance_type_on_a_freer_model_does_not_make_the_objective_fall(covariance):
    model, x = random_problem("full", "dense", 3, 400)
    assert_valid(steps(x, model, 4, covariance=covariance), [x])


def words(count=30):
    """Sequences that pass once through means 6, 0 and 3, and the frames spent at each."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(3, 12, (count, 3))
    return [rng.normal(np.repeat([6.0, 0, 3], row), 0.2) for row in lengths], lengths


@every_method
def test_left_to_right_states_are_in_time_order_and_only_the_last_ends(method):
    data, lengths = words()
    result = sh.fit(data, 3, topology="left-right", end=True, method=method)
    assert_valid(result, data)
    model, leave = result.model, 1 / lengths.mean(axis=0)
    assert model.start.tolist() == [1, 0, 0]
    assert_close(model.emission.means, [[6], [0], [3]], 0.05)
    expected = np.diag(1 - leave) + np.diag(leave[:2], 1)
    assert_close(model.transitions, expected, 1e-3)
    np.testing.assert_array_equal(model.transitions == 0, expected == 0)
    assert model.end[:2].tolist() == [0, 0]


def test_a_fully_connected_fit_learns_where_sequences_end():
    data, lengths = words()
    assert_close(sh.fit(data, 3, end=True).model.end, [0, 1 / lengths[:, 2].mean(), 0], 1e-3)
    assert sh.fit(data, 3, restarts=1).model.end is None


@pytest.mark.parametrize(
    ("family", "group", "kept"),
    [
        ("diagonal", "start", {"start"}),
        ("diagonal", "transitions", {"transitions", "end"}),
        ("diagonal", "emission", {"means", "covariances"}),
        ("diagonal", "means", {"means"}),
        ("full", "means", {"means"}),
        ("full", "covariances", {"covariances"}),
        ("mixture", "weights", {"weights"}),
        ("full-mixture", "means", {"means"}),
        ("categorical", "probabilities", {"probabilities"}),
        ("poisson", "rates", {"rates"}),
        ("student-t", "means", {"means"}),
        ("student-t", "scales", {"scales"}),
        ("student-t", "degrees", {"degrees"}),
        ("product", "means", {"0.means", "3.means"}),
    ],
)
def test_a_fixed_group_keeps_its_bits_and_the_others_move(family, group, kept):
    model, x = random_problem(family, "end", 3, 200)
    result = steps(x, model, 5, fixed=[group], pseudocount=1e-3)
    assert_valid(result, [x])
    before, after = all_parameters(model), all_parameters(result.model)
    assert {name for name in before if np.array_equal(before[name], after[name])} == kept


def test_variances_are_taken_about_fixed_means():
    model, x = random_problem("diagonal", "dense", 3, 200)
    weights = Twin(model, x).smoothed[..., None]
    expected = (weights * (x[:, None] - model.emission.means) ** 2).sum(0) / weights.sum(0)
    assert_close(steps(x, model, fixed=["means"]).model.emission.covariances, expected)


# Three states and three features; the chain adds 2 starts and 6 transitions.
@pytest.mark.parametrize(
    ("kind", "emitting"),
    [
        ("categorical", 3 * 4),
        ("diag", 9 + 9),
        ("full", 9 + 18),
        ("tied", 9 + 6),
        ("spherical", 9 + 3),
        ("mixture-diag", 3 + 18 + 18),
        ("mixture-full", 3 + 18 + 36),
        ("student-t", 9 + 9 + 9),
        ("poisson", 9),
        ("product", 6 + 9 + 12 + 3 + 3),
    ],
)
def test_the_criteria_count_the_free_parameters(kind, emitting):
    x, options = problem(kind)
    result = sh.fit(np.split(x, 2), 3, restarts=1, max_iter=2, **options)
    count = 8 + emitting
    assert result.n_parameters == count
    assert_close(result.aic, 2 * count - 2 * result.log_likelihood)
    assert_close(result.bic, np.log(len(x)) * count - 2 * result.log_likelihood)


def test_structural_zeros_and_fixed_groups_are_not_free_parameters():
    data = words()[0]
    assert sh.fit(data, 3, topology="left-right").n_parameters == 2 + 6
    assert sh.fit(data, 3, topology="left-right", end=True).n_parameters == 3 + 6
    assert steps(data, sticky(0, 5), fixed=["transitions", "means"]).n_parameters == 1 + 2


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_the_state_count_with_the_lowest_criterion_is_chosen(criterion):
    result = sh.fit(regimes(600)[0], range(1, 5), criterion=criterion, max_iter=50)
    assert [each.model.n_states for each in result.candidates] == [1, 2, 3, 4]
    best = min(result.candidates, key=lambda each: getattr(each, criterion))
    assert result.model.fingerprint == best.model.fingerprint
    assert criterion == "aic" or result.model.n_states == 3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("emission", ["gaussian", "mixture", "student-t", "poisson"])
def test_a_fresh_fit_numbers_its_states_by_their_first_mean(emission, seed):
    x, states = regimes(means=[(40, 10), (10, 25), (25, 40)])
    result = sh.fit(x.round(), 3, emission=emission, seed=seed, max_iter=30)
    np.testing.assert_array_equal(result.model.viterbi(x.round())[0], np.array([2, 0, 1])[states])


def test_the_second_feature_orders_states_that_tie_on_the_first():
    x = regimes(means=[(0, 20), (0, 0), (0, 10)])[0]
    x[:, 0] = 7.3
    assert_close(sh.fit(x, 3).model.emission.means[:, 1].round(), [0, 10, 20])


def test_occupancy_follows_the_canonical_order():
    x = regimes(means=[(9,), (9,), (9,), (0,), (20,), (20,)])[0]
    assert_close(sh.fit(x, 3).occupancy, [50, 150, 100], 1e-3)


def test_a_fit_from_a_model_keeps_its_order_and_names():
    old = sticky(9, 1, states=["high", "low"], features=["level"])
    model = sh.fit(regimes(means=[(0,), (10,)])[0], init=old).model
    assert (model.states, model.features) == (("high", "low"), ("level",))
    assert_close(model.emission.means.round(), [[10], [0]])
    assert_same_bits(old.emission.means, [[9.0], [1.0]])


def test_columns_are_matched_by_name():
    table = pd.DataFrame(regimes()[0], columns=["heat", "noise"])
    swapped = table[["noise", "heat"]]
    model = sh.fit([table, table], 3, restarts=1).model
    assert model.features == ("heat", "noise")
    assert_same_model(sh.fit([table, swapped], 3, restarts=1).model, model)
    assert_same_model(steps(swapped, model).model, steps(table, model).model)
