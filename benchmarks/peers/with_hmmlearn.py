"""hmmlearn, with its faster "scaling" implementation."""

import copy
import logging
from typing import Any

import numpy as np
from hmmlearn import hmm

from benchmarks.datasets import Dataset, Sequences
from benchmarks.harness import Contender
from benchmarks.workloads import Array, Workload


def _build(work: Workload) -> tuple[Any, Array]:
    given = work.parameters
    settings = {"n_components": len(work.start), "implementation": "scaling", "init_params": ""}
    if work.family == "categorical":
        model = hmm.CategoricalHMM(n_features=given["probabilities"].shape[1], **settings)
        model.emissionprob_ = given["probabilities"]
    else:
        if work.family == "mixture":
            model = hmm.GMMHMM(n_mix=given["weights"].shape[1], **settings)
            model.weights_ = given["weights"]
        else:
            kind = "full" if work.family == "full" else "diag"
            model = hmm.GaussianHMM(covariance_type=kind, **settings)
        model.n_features = work.x.shape[1]
        model.means_, model.covars_ = given["means"], given["covariances"]
    model.startprob_, model.transmat_ = work.start, work.transitions
    return model, work.x.reshape(len(work.x), -1)


def filtering(work: Workload) -> Contender:
    """`score` runs the forward pass; hmmlearn has no call that returns filtered posteriors."""
    model, x = _build(work)
    return Contender(
        "hmmlearn", lambda: model.score(x), len(x), lambda score: {"log_likelihood": score}
    )


def viterbi(work: Workload) -> Contender:
    model, x = _build(work)
    return Contender("hmmlearn", lambda: model.decode(x), len(x), lambda best: {"path": best[1]})


def em(work: Workload, lengths: list[int] | None = None) -> Contender:
    """The body of the loop in `fit`, which spares the peer its set-up (k-means, for mixtures)."""
    initial, x = _build(work)
    if work.family == "mixture":
        initial._init_covar_priors()
        initial._fix_priors_shape()

    def iterate() -> dict[str, Any]:
        model = copy.deepcopy(initial)
        statistics, log_likelihood = model._do_estep(x, lengths)
        with np.errstate(invalid="ignore", divide="ignore"):  # states that no frame visits
            model._do_mstep(statistics)
        return {"log_likelihood": log_likelihood, "updated row": model.transmat_[work.busiest]}

    return Contender("hmmlearn", iterate, len(x), dict)


def fit(dataset: Dataset, sequences: Sequences, seed: int, iterations: int) -> Any:
    """A model trained from the peer's own start, with its own rule for stopping early."""
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    settings = {"n_iter": iterations, "random_state": seed, "implementation": "scaling"}
    if dataset.emission == "gaussian":
        model = hmm.GaussianHMM(dataset.n_states, dataset.covariance, **settings)
    else:
        family = hmm.PoissonHMM if dataset.emission == "poisson" else hmm.CategoricalHMM
        model = family(dataset.n_states, **settings)
    return model.fit(*joined(sequences))


def joined(sequences: Sequences) -> tuple[Array, list[int]]:
    return np.concatenate(sequences), [len(x) for x in sequences]
