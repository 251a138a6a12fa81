"""dynamax's recursions, each jitted together with its emissions, in float64.

Inputs are on the device before the clock starts, and XLA drops whatever is not returned.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model import inference
from jax.scipy.special import logsumexp

from benchmarks.harness import Contender, best_times
from benchmarks.workloads import Array, Workload

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # on one core a hand-over only costs


def _component_scores(work: Workload, x: Any) -> Any:
    means, variances = work.parameters["means"], work.parameters["covariances"]
    constant = np.log(work.parameters.get("weights", 1.0))
    constant = constant - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=-1)
    linear = jnp.tensordot(x, means / variances, (1, -1))
    return constant + linear - jnp.tensordot(x**2, 0.5 / variances, (1, -1))


def scores(work: Workload, x: Any) -> Any:
    """(T, N) log-likelihoods, as matrix products: several times faster than the textbook form."""
    if work.family == "categorical":
        return jnp.asarray(np.log(work.parameters["probabilities"].T))[x]
    if work.family == "full":
        means, covariances = work.parameters["means"], work.parameters["covariances"]
        whiten = np.linalg.inv(np.linalg.cholesky(covariances))
        white = jnp.tensordot(x, whiten, (1, -1)) - np.einsum("nij,nj->ni", whiten, means)
        return -0.5 * (np.linalg.slogdet(2 * np.pi * covariances)[1] + (white**2).sum(axis=-1))
    parts = _component_scores(work, x)
    return logsumexp(parts, axis=-1) if work.family == "mixture" else parts


def _contender(
    work: Workload,
    function: Callable[..., dict[str, Any]],
    x: Array,
    answer: Callable[[Any], dict[str, Any]] = dict,
) -> Contender:
    """Compile with the chain as a constant or as an argument, whichever proves faster."""

    def compiled(function: Callable[..., Any], *inputs: Any) -> Contender:
        jitted = jax.jit(function)
        jax.block_until_ready(jitted(*inputs))
        return Contender(
            "dynamax", lambda: jax.block_until_ready(jitted(*inputs)), len(work.x), answer
        )

    start, transitions, frames = jax.device_put((work.start, work.transitions, x))
    constant = compiled(partial(function, start, transitions), frames)
    if len(start) > 64:  # as an argument, a large matrix is up to ten times slower
        return constant
    forms = [constant, compiled(function, start, transitions, frames)]
    return forms[np.argmin(best_times(forms, rounds=2))]


def filtering(work: Workload, streams: Array | None = None) -> Contender:
    def run(start: Any, transitions: Any, x: Any) -> dict[str, Any]:
        posterior = inference.hmm_filter(start, transitions, scores(work, x))
        return {"filtered": posterior.filtered_probs}

    if streams is None:
        return _contender(work, run, work.x)
    return _contender(work, jax.vmap(run, (None, None, 0)), streams)


def viterbi(work: Workload) -> Contender:
    def run(start: Any, transitions: Any, x: Any) -> dict[str, Any]:
        return {"path": inference.hmm_posterior_mode(start, transitions, scores(work, x))}

    return _contender(work, run, work.x)


def _emission_statistics(work: Workload, x: Any, weights: Any) -> Any:
    if work.family == "categorical":
        return jax.ops.segment_sum(weights, x, work.parameters["probabilities"].shape[1])
    if work.family == "mixture":
        shares = jax.nn.softmax(_component_scores(work, x), axis=-1)
        weights = (weights[..., None] * shares).reshape(len(x), -1)
    squares = (x[:, :, None] * x[:, None]).reshape(len(x), -1) if work.family == "full" else x**2
    return weights.sum(axis=0), weights.T @ x, weights.T @ squares


def em(work: Workload, sequences: Array | None = None) -> Contender:
    """The E-step alone."""

    def run(start: Any, transitions: Any, x: Any) -> dict[str, Any]:
        posterior = inference.hmm_smoother(start, transitions, scores(work, x))
        return {
            "log_likelihood": posterior.marginal_loglik,
            "transitions": posterior.trans_probs,
            "emissions": _emission_statistics(work, x, posterior.smoothed_probs),
        }

    def run_many(*inputs: Any) -> dict[str, Any]:
        each = jax.vmap(run, (None, None, 0))(*inputs)
        return jax.tree.map(lambda values: values.sum(axis=0), each)

    def answer(result: Any) -> dict[str, Any]:
        counts = result["transitions"][work.busiest]
        return {"log_likelihood": result["log_likelihood"], "updated row": counts / counts.sum()}

    if sequences is None:
        return _contender(work, run, work.x, answer)
    return _contender(work, run_many, sequences, answer)


def fixed_lag_smoothing(work: Workload, lag: int) -> Contender:
    def run(start: Any, transitions: Any, x: Any) -> dict[str, Any]:
        # Its window products are not rescaled, so shift the scores to keep them in range.
        shifted = scores(work, x)
        shifted -= shifted.max(axis=1, keepdims=True)
        posterior = inference.hmm_fixed_lag_smoother(start, transitions, shifted, lag + 1)
        return {"smoothed": posterior.smoothed_probs[lag:, 0]}

    return _contender(work, run, work.x)


def frame_by_frame(work: Workload) -> Contender:
    """One jitted filter step a call, on frames that arrive as NumPy arrays."""

    @jax.jit
    def step(predicted: Any, frame: Any) -> tuple[Any, Any]:
        posterior = inference.hmm_filter(predicted, work.transitions, scores(work, frame[None]))
        return posterior.filtered_probs[0], posterior.filtered_probs[0] @ work.transitions

    frames = list(work.x)
    start = jax.device_put(work.start)

    def run() -> dict[str, Any]:
        predicted = start
        for frame in frames:
            filtered, predicted = step(predicted, frame)
        return {"last filtered": np.asarray(filtered)}

    return Contender("dynamax", run, len(frames), dict)
