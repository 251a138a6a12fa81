"""A model is checked when built, and cannot change afterwards."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from truth.checks import assert_close, assert_same_bits, parameters
from truth.kit import every_family
from truth.small import SYMBOLS, sticky

import streamhmm as sh

ONES = np.ones((2, 2))


def build(**changes):
    arguments = {"start": [0.5, 0.5], "transitions": [[0.9, 0.1], [0.1, 0.9]]}
    return sh.HMM(**arguments | {"emission": sh.Gaussian(ONES, ONES)} | changes)


def test_constructor_arguments_are_attributes():
    model = build(transitions=ONES / 4, end=[0.5, 0.5], states=["a", "b"], features=["x", "y"])
    assert (model.n_states, model.n_features) == (2, 2)
    assert (model.states, model.features) == (("a", "b"), ("x", "y"))
    assert list(model.state_names) == ["a", "b"]
    assert_same_bits(model.start, [0.5, 0.5])
    assert_same_bits(model.transitions, ONES / 4)
    assert_same_bits(model.end, [0.5, 0.5])
    assert (build().end, build().states, build().features) == (None, None, None)
    assert list(sh.Categorical(SYMBOLS).symbols) == [0, 1]


@pytest.mark.parametrize("degrees", [4, [4, 4], [[4], [4]]])
def test_degrees_of_freedom_broadcast(degrees):
    x = [[0.0, 9.0]]
    expected = build(emission=sh.StudentT(ONES, ONES, 4 * ONES)).log_likelihood(x)
    assert build(emission=sh.StudentT(ONES, ONES, degrees)).log_likelihood(x) == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"start": [0.5, 0.6]}, "start"),
        ({"start": [1.5, -0.5]}, "start"),
        ({"start": [np.nan, 1]}, "start"),
        ({"start": [[0.5, 0.5]]}, "start"),
        ({"start": [0.5, 0.25, 0.25]}, "start|transitions"),
        ({"start": ["a", "b"]}, "start"),
        ({"start": []}, "start"),
        ({"transitions": [[0.9, 0.1], [0.3, 0.9]]}, r"(state|row) 1\b"),
        ({"transitions": [[0.9, 0.1], [0, 0]]}, r"(state|row) 1\b"),
        ({"transitions": sparse.csr_array([[1, 0], [0.3, 0.9]])}, r"(state|row) 1\b"),
        ({"transitions": sparse.csr_array([[1, 0], [1.5, -0.5]])}, "transitions"),
        ({"transitions": [[1, 0], [1.5, -0.5]]}, "transitions"),
        ({"transitions": [[1, 0], [np.nan, 1]]}, "transitions"),
        ({"transitions": [[1, 0, 0], [1, 0, 0]]}, "transitions"),
        ({"transitions": [[1, 0], [1]]}, "transitions"),
        ({"end": [0.1, 0.1]}, "end"),
        ({"end": [0, 0, 0]}, "end"),
        ({"emission": sh.Categorical([[1.0]] * 3)}, "emission"),
        ({"emission": SYMBOLS}, "emission"),
        ({"states": ["a"]}, "state"),
        ({"states": ["a", "a"]}, "state"),
        ({"features": ["x", "y", "z"]}, "feature"),
        ({"features": ["x", "x"]}, "feature"),
    ],
)
def test_a_wrong_model_is_refused_with_its_cause(changes, cause):
    with pytest.raises(sh.Error, match=cause):
        build(**changes)


@pytest.mark.parametrize(
    ("family", "arguments", "cause"),
    [
        ("Categorical", ([[0.5, 0.5], [0.5, 0.6]],), r"(state|row) 1\b"),
        ("Categorical", ([[1.5, -0.5]],), "probabilit"),
        ("Categorical", (SYMBOLS, ["a"]), "symbol"),
        ("Categorical", (SYMBOLS, ["a", "a"]), "symbol"),
        ("Gaussian", (ONES, [[1, 1], [1, 0]]), r"state 1\b"),
        ("Gaussian", (ONES, [np.eye(2), [[1, 2], [2, 1]]]), r"state 1\b"),
        ("Gaussian", (ONES, [np.eye(2), [[1, 0.5], [0, 1]]]), "symmetric"),
        ("Gaussian", (ONES, np.ones((2, 3))), "variances"),
        ("Gaussian", ([[0, np.inf], [0, 0]], ONES), "means"),
        ("GaussianMixture", (ONES, np.ones((2, 2, 1)), np.ones((2, 2, 1))), "weights"),
        ("GaussianMixture", (ONES / 2, np.ones((2, 3, 1)), np.ones((2, 3, 1))), "means|weights"),
        ("StudentT", (ONES, -ONES, 4), "scales"),
        ("StudentT", (ONES, ONES, 0), "degrees"),
        ("StudentT", (ONES, ONES, [3, 4, 5]), "degrees"),
        ("Poisson", (-ONES,), "rates"),
        ("Product", ([],), "part"),
    ],
)
def test_a_wrong_emission_is_refused_with_its_cause(family, arguments, cause):
    with pytest.raises(sh.Error, match=cause):
        getattr(sh, family)(*arguments)


def test_the_parts_of_a_product_must_agree_on_the_states():
    with pytest.raises(sh.Error, match="state"):
        sh.Product([sh.Poisson(ONES), sh.Poisson([[1.0]])])


def test_rows_rounded_to_single_precision_are_accepted():
    rows = np.array([[0.9, 0.1], [1 / 3, 2 / 3]])
    x = np.zeros((3, 2))
    rounded = build(transitions=rows.astype(np.float32))
    assert_close(rounded.filter(x), build(transitions=rows).filter(x), tolerance=1e-6)


@every_family
def test_a_model_cannot_be_changed(case):
    model = case.model
    for values in (model.start, model.transitions, *parameters(model.emission).values()):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 0
    for name in ("start", "transitions", "emission", "end", "states", "features"):
        with pytest.raises(AttributeError):
            setattr(model, name, getattr(model, name))
    for name in parameters(model.emission):
        if "." not in name:
            with pytest.raises(AttributeError):
                setattr(model.emission, name, getattr(model.emission, name))


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_model_keeps_its_own_copy_of_its_arguments(kind):
    start, matrix = np.array([0.5, 0.5]), kind(sticky().transitions.tolist())
    means, variances = np.array([[0.0], [3.0]]), np.ones((2, 1))
    model = sh.HMM(start, matrix, sh.Gaussian(means, variances))
    for values in (start, matrix.data if sparse.issparse(matrix) else matrix, means, variances):
        values.fill(9)
    assert_close(model.smooth([0, 1, 3]), sticky(0, 3).smooth([0, 1, 3]))
    assert (model.start[0], model.transitions[0, 0], model.emission.means[0, 0]) == (0.5, 0.9, 0)


@every_family
def test_a_model_can_be_copied_and_sent_to_another_process(case):
    for clone in (copy.deepcopy(case.model), pickle.loads(pickle.dumps(case.model))):
        assert_same_bits(clone.smooth(case.x), case.model.smooth(case.x))


def test_importing_loads_no_heavy_library():
    script = "import sys; from streamhmm import HMM, Decoder, Gaussian; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numpy" in loaded
    assert not {"scipy", "pandas", "zmq", "typer", "rich", "msgspec", "duckdb"} & set(loaded)
