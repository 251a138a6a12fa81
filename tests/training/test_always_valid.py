"""Whatever the data, a fit ends in a valid model and tells the truth about it."""

import numpy as np
import pytest
from training.support import (
    KINDS,
    all_parameters,
    assert_valid,
    every_kind,
    every_method,
    problem,
    regimes,
    steps,
)
from truth.builders import FAMILIES, random_problem
from truth.checks import assert_close
from truth.small import sticky

import streamhmm as sh


def _with(x, place, value):
    x = x.astype(float)
    x[place] = value
    return x


# Each turns frames of shape (T, D) into a list of sequences.
AWKWARD = {
    "constant column": lambda x: [_with(x, np.s_[:, 0], 3) if x.shape[1] > 1 else x],
    "stuck sensor": lambda x: [_with(x, np.s_[20:90], x[20])],
    "duplicates": lambda x: [np.repeat(x[:12], 10, axis=0)],
    "copied column": lambda x: [_with(x, np.s_[:, 1 % x.shape[1]], x[:, 0])],
    "outlier": lambda x: [_with(x, np.s_[50, 0], 1e7 if x.shape[1] > 1 else 40)],
    "tiny": lambda x: [np.unique(x, axis=0)[:4]],
    "single frames": lambda x: np.split(x[:30], 30),
    "blank sequence": lambda x: [x, np.full_like(x[:9], np.nan, dtype=float)],
    "rare column": lambda x: [_with(x, np.s_[12:, 0], np.nan)],
}


@every_kind
@every_method
@pytest.mark.parametrize("regime", ["plain", "harsh", "gaps"])
def test_the_objective_never_falls_in_a_fresh_fit(kind, method, regime):
    x, options = problem(kind, regime=regime)
    data = np.split(x, [1, 100])
    result = sh.fit(data, 3, method=method, restarts=1, max_iter=20, tol=None, **options)
    assert len(result.history) == 20
    assert_valid(result, data)


@every_kind
@every_method
@pytest.mark.parametrize("trouble", AWKWARD)
def test_the_objective_never_falls_on_awkward_data(kind, method, trouble):
    x, options = problem(kind, 120)
    data = AWKWARD[trouble](x.reshape(len(x), -1))
    result = sh.fit(data, 3, method=method, restarts=1, max_iter=10, tol=None, **options)
    assert_valid(result, data)


@pytest.mark.parametrize("kind", ["categorical", "full", "mixture-diag", "product"])
@pytest.mark.parametrize("trouble", AWKWARD)
def test_the_default_search_survives_awkward_data(kind, trouble):
    x, options = problem(kind, 120)
    data = AWKWARD[trouble](x.reshape(len(x), -1))
    assert_valid(sh.fit(data, 3, max_iter=10, **options), data)


@every_method
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("structure", ["zeros", "left-right", "sparse", "end"])
def test_structural_zeros_stay_zero_under_pseudocounts(method, family, structure):
    model, x = random_problem(family, structure, 5, 150, "gaps")
    result = steps(x, model, 6, pseudocount=0.5, method=method)
    assert_valid(result, [x])
    assert result.model.is_sparse == model.is_sparse
    before, after = all_parameters(model), all_parameters(result.model)
    for name in before:
        if name.endswith(("start", "transitions", "end", "probabilities")):
            np.testing.assert_array_equal(after[name] == 0, before[name] == 0, name)


def test_a_variance_that_starts_below_the_floor_does_not_make_the_objective_fall():
    x = np.concatenate([np.zeros(20), np.random.default_rng(0).normal(5, 1, 40)])
    model = sticky().replace(emission=sh.Gaussian([[0], [5]], [[1e-30], [1]]))
    assert_valid(steps(x, model, 5), [x])


@pytest.mark.parametrize(
    "kind", [k for k in KINDS if k not in ("categorical", "poisson", "product")]
)
@pytest.mark.parametrize("stuck", [False, True], ids=["plain", "at the floor"])
def test_units_and_offsets_change_nothing_else(kind, stuck):
    x = regimes()[0]
    if stuck:
        x[x[:, 0] > 6.5, 1] = 3.0
    # One variance for all features has a meaning only while they share a unit.
    scale = np.array([1e-6, 1e-6 if "spherical" in kind else 1e5])
    offset = scale * [-3e4, 1e5]
    options = KINDS[kind][1] | {"max_iter": 15, "restarts": 3}
    plain, moved = sh.fit(x, 3, **options), sh.fit(x * scale + offset, 3, **options)
    assert_close((moved.model.emission.means - offset) / scale, plain.model.emission.means, 1e-5)
    assert_close(moved.model.transitions, plain.model.transitions, 1e-5)
    assert_close(moved.log_likelihood + len(x) * np.log(scale).sum(), plain.log_likelihood, 1e-6)
    assert (moved.converged, len(moved.history)) == (plain.converged, len(plain.history))


def test_a_starved_component_is_reported():
    x = np.random.default_rng(0).normal(size=100)
    emission = sh.GaussianMixture([[0.5, 0.5]], [[[0], [1000]]], [[[1], [1]]])
    result = steps(x, sh.HMM([1], [[1]], emission), 3)
    assert_valid(result, [x])
    assert result.starved == ()
    assert any("component" in warning for warning in result.warnings)


def test_a_variance_at_its_floor_is_reported():
    x = np.column_stack([np.arange(20.0), np.ones(20)])
    assert any("floor" in warning for warning in sh.fit(x, 1).warnings)


def test_a_healthy_fit_reports_nothing():
    result = sh.fit(regimes()[0], 3)
    assert (result.converged, result.starved, result.warnings) == (True, (), ())
    assert result.frames == 300
    assert_close(result.occupancy, [100] * 3, 0.02)


def test_no_state_collapses_onto_a_few_repeated_points():
    x = np.random.default_rng(0).normal(size=600)
    x[300:303] = 2.5
    assert sh.fit(x, 2).occupancy.min() > 10


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
def test_converged_is_true_only_once_the_gain_is_below_the_tolerance(tol):
    x, model = sticky(0, 1.5).sample(400, seed=0)[0], sticky(3, 4)
    finished = sh.fit(x, init=model, tol=tol)
    assert finished.converged
    onward = sh.fit(x, init=finished.model, max_iter=2, tol=None)
    assert np.diff(onward.objective)[0] < tol * len(x)

    stopped = sh.fit(x, init=model, tol=tol, max_iter=2)
    assert not stopped.converged
    assert len(stopped.history) == 2
    assert any("converge" in warning for warning in stopped.warnings)
    assert not sh.fit(x, init=model, tol=None, max_iter=2).converged


@every_kind
def test_one_seed_gives_the_same_bits_at_any_thread_count(kind):
    x, options = problem(kind, 500, "gaps")
    data = np.split(x, [3, 40, 200, 210, 330, 331])
    results = [
        sh.fit(data, 3, seed=5, restarts=3, max_iter=5, threads=threads, **options)
        for threads in (1, 2, 5)
    ]
    assert len({(r.model.fingerprint, r.log_likelihood, tuple(r.history)) for r in results}) == 1


def test_enough_data_to_share_among_threads_gives_the_same_bits():
    x = regimes(150_000)[0]
    data = np.split(x, np.sort(np.random.default_rng(0).choice(len(x), 60, replace=False)))
    results = [sh.fit(data, 3, restarts=2, max_iter=3, threads=threads) for threads in (1, 2, 5)]
    assert len({(r.model.fingerprint, r.log_likelihood) for r in results}) == 1


@every_kind
def test_the_data_is_left_as_it_was(kind):
    x, options = problem(kind, regime="gaps")
    before = x.copy()
    sh.fit(x, 2, restarts=2, max_iter=2, **options)
    np.testing.assert_array_equal(x, before)
