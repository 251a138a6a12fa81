"""Counting from labels or from best paths, and EM with some frames clamped."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from training.support import assert_same_model, regimes, steps
from truth.builders import FAMILIES, random_problem
from truth.checks import assert_close, parameters
from truth.em import updated_parameters
from truth.enumeration import Enumeration
from truth.small import sticky
from truth.twin import Twin

import streamhmm as sh
from streamhmm.training import Recording

X = [np.array([1.0, 3, 10, 14, 2]), np.array([12.0, 12, 2])]
WORDS = [["sit", "sit", "walk", "walk", "sit"], ["walk", "walk", "sit"]]


def assert_counted(model):
    assert_close(model.start, [0.5, 0.5])
    assert_close(model.transitions, [[0.5, 0.5], [0.5, 0.5]])
    assert_close(model.emission.means, [[2], [12]])
    assert_close(model.emission.covariances, [[0.5], [2]])


def test_text_labels_are_counted_and_become_the_state_names():
    result = sh.fit(X, labels=WORDS, pseudocount=0)
    assert_counted(result.model)
    assert result.model.states == ("sit", "walk")
    assert result.converged
    assert_close(result.occupancy, [4, 4])
    assert_close(result.log_likelihood, sum(result.model.log_likelihood(x) for x in X))


def test_labels_may_come_in_recordings_or_series():
    recordings = [Recording(x, labels) for x, labels in zip(X, WORDS, strict=True)]
    assert_counted(sh.fit(recordings, pseudocount=0).model)
    assert_counted(sh.fit(X, labels=[pd.Series(w) for w in WORDS], pseudocount=0).model)


def test_symbols_and_ends_are_counted():
    data, labels = [np.array(list("aab")), np.array(list("abbb"))], [list("xxy"), list("xxyy")]
    model = sh.fit(data, labels=labels, emission="categorical", end=True, pseudocount=0).model
    assert_close(model.start, [1, 0])
    assert_close(model.transitions, [[0.5, 0.5], [0, 1 / 3]])
    assert_close(model.end, [0, 2 / 3])
    assert_close(model.emission.probabilities, [[0.75, 0.25], [0, 1]])


def test_a_step_that_the_labels_never_take_stays_possible_by_default():
    model = sh.fit([0.0, 1, 5, 6], labels=list("aabb")).model
    assert model.transitions.min() > 0
    assert model.start.min() > 0


@pytest.mark.parametrize(
    ("labels", "names"),
    [([10, 10, 2, 2], ("2", "10")), (["-1", "-1", "+1", "+1"], ("+1", "-1"))],
)
def test_states_follow_the_sorted_labels(labels, names):
    model = sh.fit([0.0, 2, 5, 7], labels=labels).model
    assert model.state_names == names
    assert_close(model.emission.means, [[6], [1]])


def test_text_labels_refer_to_the_names_of_the_initial_model():
    model = sh.fit(X, labels=WORDS, init=sticky(0, 1, states=["walk", "sit"])).model
    assert model.states == ("walk", "sit")
    assert_close(model.emission.means, [[12], [2]])


@pytest.mark.parametrize("family", FAMILIES)
def test_viterbi_training_counts_along_the_best_paths(family):
    model, x = random_problem(family, "dense", 3, 400)
    data = np.split(x, [150, 151])
    paths = [model.viterbi(part)[0] for part in data]
    counts = np.zeros((3, 3))
    for path in paths:
        np.add.at(counts, (path[:-1], path[1:]), 1)
    result = steps(data, model, method="viterbi")
    assert_close(result.objective[0], sum(Twin(model, x).best_log_probability for x in data))
    assert_close(result.model.start, np.bincount([path[0] for path in paths], minlength=3) / 3)
    assert_close(result.model.transitions, counts / counts.sum(axis=1, keepdims=True))
    if family != "product":
        expected = updated_parameters(model.emission, x, np.eye(3)[np.concatenate(paths)])
        for name, values in expected.items():
            assert_close(parameters(result.model.emission)[name], values)


@pytest.mark.parametrize("family", ["categorical", "diagonal", "poisson", "scores"])
@pytest.mark.parametrize("labels", [[0, -1, -1, 2, -1, 1, 1, -1], [-1, 1, 0, -1, 2, 2, -1, 0]])
def test_a_step_with_some_labels_sums_over_the_paths_that_agree(family, labels):
    model, x = random_problem(family, "dense", 3, 8, features=1)
    every, labels = Enumeration(model, x), np.array(labels)
    agree = ((every.paths == labels) | (labels < 0)).all(axis=1)
    weights, visits = softmax(every.joint[agree]), np.eye(3)[every.paths[agree]]
    posteriors = np.einsum("p,pti->ti", weights, visits)
    pairs = np.einsum("p,pti,ptj->ij", weights, visits[:, :-1], visits[:, 1:])

    result = steps(x, model, labels=labels)
    assert_close(result.history[0], logsumexp(every.joint[agree]))
    assert_close(result.model.start, posteriors[0])
    assert_close(result.model.transitions, pairs / pairs.sum(axis=1, keepdims=True))
    for name, values in updated_parameters(model.emission, x, posteriors).items():
        assert_close(getattr(result.model.emission, name), values)


def test_viterbi_training_takes_the_best_path_that_agrees_with_the_labels():
    model, x = random_problem("diagonal", "dense", 3, 8)
    every, labels = Enumeration(model, x), np.array([0, -1, -1, 2, -1, 1, 1, -1])
    agree = ((every.paths == labels) | (labels < 0)).all(axis=1)
    result = steps(x, model, labels=labels, method="viterbi")
    assert_close(result.objective[0], every.joint[agree].max())


@pytest.mark.parametrize(
    "labels",
    [
        [0, None, None, 1, None],
        [0, np.nan, np.nan, 1, np.nan],
        ["0", "", "", "1", ""],
        pd.Series(["0", None, None, "1", None]),
        pd.Series([0, None, None, 1, None], dtype="Int64"),
    ],
    ids=["None", "NaN", "blank", "text series", "nullable series"],
)
def test_every_way_to_write_unknown_means_the_same(labels):
    expected = steps(X[0], sticky(2, 9), labels=[0, -1, -1, 1, -1]).model
    assert_same_model(steps(X[0], sticky(2, 9), labels=labels).model, expected)


def test_a_few_labels_name_the_states_and_the_rest_is_learned():
    x, states = regimes(600)
    names = np.array(["c", "a", "b"])[states]
    few = np.where(np.arange(600) % 47 == 0, names, "")
    result = sh.fit([x[:300], Recording(x[300:], few[300:])])
    assert result.model.states == ("a", "b", "c")
    assert (np.array(result.model.states)[result.model.viterbi(x)[0]] == names).mean() > 0.99
    assert (np.diff(result.objective) > -1e-9).all()


def test_a_state_without_any_label_is_learned_too():
    x, states = regimes(600)
    model = sh.fit(x, 3, labels=np.where(states == 1, -1, states)).model
    assert_close(model.emission.means, [[0, 5], [4, 0], [9, 3]], 0.25)


@pytest.mark.parametrize(
    ("labels", "states"),
    [([-1, 1], ("-1", "1")), ([-2, -1, 0], ("-2", "-1", "0")), ([-1, 0, 1], ("0", "1"))],
)
def test_minus_one_is_a_label_where_it_plainly_belongs_to_a_scale(labels, states):
    x = np.arange(4.0 * len(labels))
    result = sh.fit(x, labels=np.repeat(labels, 4))
    assert result.model.states == states
    assert any("-1" in warning for warning in result.warnings) == ("-1" not in states)
