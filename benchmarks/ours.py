"""Our side of the cells that more than one group uses. Public calls only."""

from typing import Any

from scipy import sparse

import streamhmm as sh
from benchmarks.harness import Contender
from benchmarks.workloads import Array, Workload

EM_ITERATIONS = 10
EM_NOTE = (
    f"Ours is fit(init=model, max_iter={EM_ITERATIONS}, tol=None, pseudocount=0) divided by "
    f"{EM_ITERATIONS}: E-steps, M-steps and the final score. The dynamax time is its E-step alone."
)


def filtering(work: Workload) -> Contender:
    model = work.model()
    return Contender(
        "filter",
        lambda: model.filter(work.x),
        len(work.x),
        lambda filtered: {"filtered": filtered, "log_likelihood": model.log_likelihood(work.x)},
    )


def viterbi(work: Workload) -> Contender:
    model = work.model()
    return Contender(
        "viterbi", lambda: model.viterbi(work.x), len(work.x), lambda best: {"path": best[0]}
    )


def em(work: Workload, sequences: Array | None = None, threads: int = 1) -> Contender:
    model = work.model()
    data = work.x if sequences is None else list(sequences)
    options = {"threads": threads} if threads > 1 else {}  # pinned to one core otherwise

    def fit(iterations: int = EM_ITERATIONS) -> Any:
        return sh.fit(data, init=model, max_iter=iterations, tol=None, pseudocount=0, **options)

    def answer(result: Any) -> dict[str, Any]:
        updated = sparse.csr_array(fit(1).model.transitions).toarray()
        return {"log_likelihood": result.history[0], "updated row": updated[work.busiest]}

    name = f"ours on {threads} thread(s)"
    return Contender(name, fit, EM_ITERATIONS * len(work.x), answer, cores=threads)
