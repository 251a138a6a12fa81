"""The filter a user would write for diagonal Gaussians: plain loops, compiled by Numba."""

from typing import Any

import numba
import numpy as np

from benchmarks.harness import Contender
from benchmarks.workloads import Array, Workload


@numba.njit
def _filter(
    x: Array, predicted: Array, transitions: Array, means: Array, weights: Array, constants: Array
) -> tuple[Array, float]:
    n, d = means.shape
    filtered = np.empty((len(x), n))
    log_likelihood = 0.0
    for t in range(len(x)):
        peak = -np.inf
        for j in range(n):
            score = constants[j]
            for k in range(d):
                score -= weights[j, k] * (x[t, k] - means[j, k]) ** 2
            filtered[t, j] = score
            peak = max(peak, score)
        total = 0.0
        for j in range(n):
            filtered[t, j] = predicted[j] * np.exp(filtered[t, j] - peak)
            total += filtered[t, j]
            predicted[j] = 0.0
        log_likelihood += np.log(total) + peak
        for i in range(n):
            share = filtered[t, i] / total
            filtered[t, i] = share
            for j in range(n):
                predicted[j] += share * transitions[i, j]
    return filtered, log_likelihood


def _tables(work: Workload) -> tuple[Array, Array, Array, Array]:
    variances = work.parameters["covariances"]
    constants = -0.5 * np.log(2 * np.pi * variances).sum(axis=1)
    return work.transitions, work.parameters["means"], 0.5 / variances, constants


def filtering(work: Workload) -> Contender:
    tables = _tables(work)
    return Contender(
        "Numba",
        lambda: _filter(work.x, work.start.copy(), *tables),
        len(work.x),
        lambda result: {"filtered": result[0], "log_likelihood": result[1]},
    )


def frame_by_frame(work: Workload) -> Contender:
    transitions, means, weights, constants = _tables(work)
    frames = list(work.x[:, None])

    def run() -> dict[str, Any]:
        predicted = work.start.copy()
        for frame in frames:
            result = _filter(frame, predicted, transitions, means, weights, constants)
        return {"last filtered": result[0][0]}

    return Contender("Numba", run, len(frames), dict)
