"""One step of Baum-Welch against the twin's, which tests the E-step over the whole range."""

import numpy as np
import pytest
from truth.builders import FAMILIES
from truth.checks import assert_close
from truth.em import chain_counts, updated_parameters
from truth.kit import Case, every_case
from truth.twin import Twin, dense

import streamhmm as sh


def one_step(data, model):
    return sh.fit(data, init=model, max_iter=1, tol=None, pseudocount=0)


def assert_chain_updated(result, model, twins):
    starts, steps, ends = chain_counts(model, twins)
    assert_close(result.history[0], sum(twin.log_likelihood for twin in twins))
    assert_close(result.model.start, starts / len(twins))
    totals = steps.sum(axis=1) + ends
    visited = totals > 1e-3  # other rows are ratios of next to nothing
    transitions = dense(result.model.transitions)
    assert_close(transitions[visited], steps[visited] / totals[visited, None])
    assert not transitions[dense(model.transitions) == 0].any()
    if model.end is not None:
        assert_close(result.model.end[visited], ends[visited] / totals[visited])


def assert_parameters(emission, expected):
    if isinstance(expected, list):
        for part, values in zip(emission.parts, expected, strict=True):
            assert_parameters(part, values)
    else:
        for name, values in expected.items():
            assert_close(getattr(emission, name), values)


@every_case
def test_the_chain_is_re_estimated_and_the_likelihood_does_not_fall(case):
    result = one_step(case.x, case.model)
    assert_chain_updated(result, case.model, [case.twin])
    assert result.log_likelihood >= result.history[0] - 1e-9 * abs(result.history[0])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("n", "features"), [(1, 1), (3, 2), (9, 5)])
def test_every_parameter_is_re_estimated_over_several_sequences(family, n, features):
    case = Case(family, "dense", n, 120 * n, features=features)
    sequences = np.split(case.x, [1, 3, 50])
    twins = [Twin(case.model, x) for x in sequences]
    result = one_step(sequences, case.model)
    assert_chain_updated(result, case.model, twins)
    weights = np.concatenate([twin.smoothed for twin in twins])
    expected = updated_parameters(case.model.emission, case.x, weights)
    assert_parameters(result.model.emission, expected)
    assert_close(result.log_likelihood, sum(result.model.log_likelihood(x) for x in sequences))


@pytest.mark.parametrize("segment_rows", [45, 1000])
@pytest.mark.parametrize("structure", ["dense", "tiny", "end"])
def test_a_large_model_that_keeps_its_predictions(monkeypatch, structure, segment_rows):
    case = Case("diagonal", structure, 131, 100, "gaps")
    monkeypatch.setattr(case.model.kernels, "SEGMENT_VALUES", 2 * 131 * segment_rows)
    assert_chain_updated(one_step(case.x, case.model), case.model, [case.twin])
