import re

import numpy as np
import pytest
from scipy.sparse import csr_array

import streamhmm as sh
from streamhmm.cli.summary import Summary
from streamhmm.occupancy import dwell_times, long_run_shares


def words(text):
    return re.sub(" +", " ", text)


def test_states_dwell_times_transitions_and_emissions_are_shown(run, model_file):
    text = words(run("inspect", model_file).stdout)
    for line in ["off 0.5 10 0.667", "on 0.5 5 0.333", "on 0.2 0.8", "on 2 ± 1 1 ± 1.41"]:
        assert f" {line}\n" in text


@pytest.mark.parametrize(
    ("emission", "shown"),
    [
        (sh.Categorical([[0.25, 0.75]], ["x", "\x1b[2J"]), "state x \\x1b[2J\n 0 0.25 0.75"),
        (sh.Categorical([[0.01] * 49 + [0.51]]), "49 (0.51), 0 (0.01), 1 (0.01)"),
        (sh.Gaussian([[1e9 + 2.5, 0]], [[[1, -1], [-1, 4]]]), "1000000002.5 ± 1 0 ± 2 -0.50"),
        (sh.GaussianMixture([[0.4, 0.6]], [[[1], [5]]], [[[4], [9]]]), "0.4 1 ± 2\n 0.6 5 ± 3"),
        (sh.StudentT([[1]], [[2]], 4), "1 ± 2 (4)"),
        (sh.Product([sh.Poisson([[3.5]]), sh.Poisson([[7]])]), "feature 2\n 0 7"),
        (sh.Scores(), "log-likelihood for each state"),
    ],
)
def test_every_family(emission, shown):
    text = words("\n".join(Summary(sh.HMM([1], [[1]], emission), [0], 12, 100).lines()))
    assert shown in text and "for ever" in text


def test_a_huge_model_stays_short_and_any_state_can_be_asked_for(run, tmp_path):
    n = 50_000
    here = np.arange(n)
    arcs = csr_array((np.repeat([0.75, 0.25], n), (np.r_[here, here], np.r_[here, (here + 1) % n])))
    sh.HMM(np.full(n, 1 / n), arcs, sh.Poisson(here[:, None])).save(tmp_path / "m.json")
    text = run("inspect", tmp_path / "m.json").stdout
    assert len(text.splitlines()) < 80 and "49,980 more states" in text
    assert "49999 (0.75), 0 (0.25)" in run("inspect", tmp_path / "m.json", "--state", 49999).stdout


def test_a_rare_exit_is_not_rounded_to_certainty():
    model = sh.HMM([1, 0], [[1 - 1e-7, 1e-7], [0.5, 0.5]], sh.Scores())
    assert "0 0.9999999 1e-07" in words("\n".join(Summary(model, [0], 12, 100).lines()))


def test_dwell_times_and_shares_match_a_long_walk():
    transitions = np.random.default_rng(0).dirichlet(np.ones(4), 4)
    model = sh.HMM([1, 0, 0, 0], transitions, sh.Poisson(np.ones((4, 1))))
    states = model.sample(200_000, seed=0)[1]
    visits = np.bincount(states[np.diff(states, prepend=-1) != 0])
    np.testing.assert_allclose(dwell_times(model), np.bincount(states) / visits, rtol=0.02)
    np.testing.assert_allclose(long_run_shares(model), np.bincount(states) / 200_000, rtol=0.03)


@pytest.mark.parametrize("transitions", [np.eye(2), [[0.5, 0.5], [0, 1]], [[1, 0], [0.5, 0.5]]])
def test_a_chain_that_cannot_return_has_no_long_run_shares(transitions):
    assert long_run_shares(sh.HMM([0.5, 0.5], transitions, sh.Scores())) is None


def test_ending_counts_as_leaving():
    assert dwell_times(sh.HMM([1], [[0.75]], sh.Scores(), end=[0.25])) == [4]
