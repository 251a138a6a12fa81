"""librosa's Viterbi, fed by jitted emissions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from librosa import sequence

from benchmarks.harness import Contender
from benchmarks.peers.with_dynamax import scores
from benchmarks.workloads import Workload


def viterbi(work: Workload) -> Contender:
    @jax.jit
    def likelihoods(x: Any) -> Any:
        logs = scores(work, x)
        return jnp.exp(logs - logs.max(axis=1, keepdims=True))  # librosa wants values in [0, 1]

    x = jax.device_put(work.x)

    def run() -> dict[str, Any]:
        table = np.asarray(likelihoods(x)).T
        return {"path": sequence.viterbi(table, work.transitions, p_init=work.start)}

    return Contender("librosa", run, len(work.x), dict)
