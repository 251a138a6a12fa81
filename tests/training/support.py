"""Data, loaders and comparisons that the training tests share."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from truth.builders import random_problem
from truth.checks import assert_close, parameters
from truth.twin import dense

import streamhmm as sh

COVARIANCES = ("diag", "full", "tied", "spherical")
METHODS = ("baum-welch", "viterbi")
# name: the family that draws the data, and the arguments of `fit` that model it
KINDS = {
    "categorical": ("categorical", {"emission": "categorical"}),
    **{form: ("full", {"covariance": form}) for form in COVARIANCES},
    **{
        f"mixture-{form}": ("full-mixture", {"emission": "mixture", "covariance": form})
        for form in COVARIANCES
    },
    "student-t": ("student-t", {"emission": "student-t"}),
    "poisson": ("poisson", {"emission": "poisson"}),
    "product": (
        "product",
        {"emission": ["gaussian", "student-t", "categorical", "poisson", "poisson"]},
    ),
}
every_kind = pytest.mark.parametrize("kind", KINDS)
every_method = pytest.mark.parametrize("method", METHODS)


def problem(kind, frames=240, regime="plain", seed=0):
    """Frames from a three-state model, and the arguments that fit that kind of model."""
    family, options = KINDS[kind]
    x = random_problem(family, "dense", 3, frames, regime, seed=seed)[1]
    return (x[:, :5] if kind == "product" else x), options


def regimes(frames=300, means=((0, 5), (4, 0), (9, 3)), seed=0):
    """Runs of ten frames around each mean in turn, and their states."""
    states = np.arange(frames) // 10 % len(means)
    return np.random.default_rng(seed).normal(np.array(means, float)[states]), states


def steps(data, model, count=1, **options):
    """Textbook iterations."""
    return sh.fit(data, init=model, max_iter=count, tol=None, **{"pseudocount": 0} | options)


def all_parameters(model):
    chain = {"start": model.start, "transitions": dense(model.transitions)}
    return chain | ({} if model.end is None else {"end": model.end}) | parameters(model.emission)


def assert_same_model(actual, expected, tolerance=1e-9):
    ours, theirs = all_parameters(actual), all_parameters(expected)
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert_close(ours[name], theirs[name], tolerance)


def assert_same_fit(actual, expected):
    assert_same_model(actual.model, expected.model)
    assert_close(actual.history, expected.history)
    assert_close(actual.log_likelihood, expected.log_likelihood)


def assert_valid(result, sequences):
    """Finite, normalised, scored truthfully, and reached without a fall."""
    model = result.model
    for name, values in all_parameters(model).items():
        assert np.isfinite(values).all(), name
    ends = 0 if model.end is None else model.end
    assert_close(dense(model.transitions).sum(axis=1) + ends, np.ones(model.n_states))
    assert np.isfinite(result.log_likelihood)
    assert_close(result.log_likelihood, sum(model.log_likelihood(x) for x in sequences), 1e-8)
    objective = np.array(result.objective)
    assert len(objective) == len(result.history) > 0
    assert np.isfinite(objective).all()
    assert (np.diff(objective) >= -1e-9 * (1 + np.abs(objective[1:]))).all(), np.diff(objective)


@dataclass(frozen=True)
class Loader:
    """Reads a file, and notes beside it which process did."""

    path: Path

    def __call__(self):
        with self.path.with_suffix(".readers").open("a") as log:
            print(os.getpid(), file=log)
        return np.load(self.path)

    def readers(self):
        return [int(pid) for pid in self.path.with_suffix(".readers").read_text().split()]


def saved(folder, sequences):
    paths = [folder / f"part-{index}.npy" for index in range(len(sequences))]
    for path, x in zip(paths, sequences, strict=True):
        np.save(path, x)
    return paths
