"""Bad input to `fit` gets an error that names its cause."""

import numpy as np
import pandas as pd
import pytest
from training.support import regimes, saved
from truth.small import frozen, one_way, sticky

import streamhmm as sh
from streamhmm.training import Recording

GOOD = regimes(60)[0]


@pytest.mark.parametrize("data", [[], np.empty((0, 2)), [np.empty(0)], np.full((5, 2), np.nan)])
def test_no_data_is_refused(data):
    with pytest.raises(sh.Error, match=r"empty|\bno\b|missing"):
        sh.fit(data, 2)


@pytest.mark.parametrize(
    "bad",
    [np.empty((0, 2)), np.ones((9, 3)), np.array([[0, 1], [np.inf, 2]]), np.ones((4, 2, 2))],
    ids=["empty", "too wide", "infinite", "three axes"],
)
@pytest.mark.parametrize("given", ["array", "recording", "path"])
def test_a_bad_sequence_is_named(tmp_path, bad, given):
    item, name = {
        "array": (bad, "sequence 1"),
        "recording": (Recording(bad, name="tuesday"), "tuesday"),
        "path": (saved(tmp_path, [bad])[0], "part-0.npy"),
    }[given]
    with pytest.raises(sh.Error, match=name):
        sh.fit([GOOD, item, GOOD], 2)


@pytest.mark.parametrize("content", [None, b"", b"1,2\n3,4\n"], ids=["absent", "empty", "text"])
def test_a_file_that_cannot_be_read_is_named(tmp_path, content):
    path = tmp_path / "monday.npy"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(sh.Error, match="monday"):
        sh.fit([GOOD, path], 2)


def test_more_states_than_distinct_points_is_refused():
    with pytest.raises(sh.Error, match="distinct") as caught:
        sh.fit([Recording(np.array([1.0, 2] * 50), name="switch")], 3)
    assert "switch" in str(caught.value)


def test_a_rare_point_counts_as_distinct():
    x = np.zeros(300_000)
    x[123_457] = 1
    assert sh.fit(x, 2, restarts=1, max_iter=1).model.n_states == 2


def test_a_cycle_with_fewer_symbols_than_states_is_learned():
    result = sh.fit([0, 0, 1] * 40, 3, emission="categorical")
    assert result.log_likelihood > -1


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([0] * 59, {}),
        ([0] * 61, {}),
        ([0] * 59 + [2], {"n_states": 2}),
        ([0] * 59 + [-2], {"init": sticky(0, 1)}),
        (["up"] * 60, {"init": sticky(0, 1)}),
        ([1] * 30 + [0] * 30, {"init": one_way(0, 1)}),
    ],
    ids=["short", "long", "too high", "negative", "unknown name", "impossible"],
)
def test_labels_that_do_not_match_name_their_sequence(labels, options):
    with pytest.raises(sh.Error, match="sequence 1"):
        sh.fit([GOOD[:, 0]] * 2, labels=[[0] * 30 + [1] * 30, labels], **options)


def test_labels_for_another_number_of_sequences_are_refused():
    with pytest.raises(sh.Error, match="label"):
        sh.fit([GOOD] * 3, labels=[[0] * 60] * 2)


@pytest.mark.parametrize("threads", [1, 2])
def test_an_impossible_sequence_is_named_with_its_frame(threads):
    data = [np.zeros(9), Recording(np.array([0, 0, 0, 1, 0]), name="friday")]
    with pytest.raises(sh.Error, match=r"friday.*frame 3"):
        sh.fit(data, init=frozen(), threads=threads)


def test_a_sequence_too_short_to_reach_the_last_state_is_named():
    with pytest.raises(sh.Error, match="sequence 1"):
        sh.fit([GOOD, GOOD[:2]], 3, topology="left-right", end=True)


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (-4, {"emission": "poisson"}),
        (0.5, {"emission": "poisson"}),
        (7, {"emission": "categorical", "symbols": [0, 1, 2]}),
    ],
)
def test_a_value_outside_the_family_is_named(value, options):
    with pytest.raises(sh.Error, match=rf"sequence 1.*frame 2.*{value}"):
        sh.fit([np.array([0, 1, 2, 1]), np.array([1, 0, value])], 2, **options)


def test_a_missing_column_is_named():
    tables = [pd.DataFrame(GOOD, columns=["heat", last]) for last in ("noise", "light")]
    with pytest.raises(sh.Error, match=r"sequence 1.*noise"):
        sh.fit(tables, 2)


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        *(("n_states", value) for value in (None, 0, 2.5, [])),
        ("emission", "gamma"),
        ("emission", ["gaussian"] * 3),
        ("covariance", "banded"),
        ("method", "newton"),
        ("topology", "ring"),
        ("criterion", "dic"),
        ("fixed", ["mean"]),
        ("restarts", 0),
        ("max_iter", -1),
        ("tol", float("nan")),
        ("pseudocount", -1),
        ("threads", 0),
        ("init", "model.json"),
    ],
    ids=str,
)
def test_a_bad_argument_is_named(argument, value):
    with pytest.raises(sh.Error, match=argument):
        sh.fit(GOOD, **{"n_states": 2, argument: value})


def test_a_state_count_that_contradicts_the_initial_model_is_refused():
    with pytest.raises(sh.Error, match="states"):
        sh.fit(GOOD[:, 0], 3, init=sticky(0, 1))
