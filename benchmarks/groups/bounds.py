"""How near each workload comes to what the processor could do at best."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from benchmarks import ours
from benchmarks.groups.offline import TASKS
from benchmarks.harness import Finding, Study, best_time, best_times, warm_up
from benchmarks.workloads import COMPONENTS, SHAPES, workload
from streamhmm.kernels import BUILD

HEADING = (
    "The largest of three lower bounds in ns a frame, and the fraction of that speed reached.\n"
    "Arithmetic: the operations that the algorithm needs, at two whole vectors a cycle.\n"
    "Cache: the transition matrix at one 64-byte line a cycle.\n"
    "Latency: the recursion's dependent operations, at four cycles each.\n"
    "A cycle is a quarter of one measured dependent addition.\n"
)
LANES = {"avx512": 8, "avx2": 4}
EXP, LOG = 18, 22  # operations in the vector exp and log


@cache
def _dependent_ns() -> float:
    from numba import njit

    @njit
    def running_sum(total: float, count: int) -> float:
        for _ in range(count):
            total += 0.1
        return total

    return best_time(partial(running_sum, 0.0, 10**6), 10**6)


def _operations(name: str, task: str) -> float:
    family, n, d, arcs, _ = SHAPES[name]
    score, statistics = {
        "categorical": (0, 1),
        "diagonal": (3 * d, 4 * d),
        "full": (d * (d + 5) / 2, d * (d + 7) / 2),
        "mixture": (COMPONENTS * (3 * d + EXP) + LOG, COMPONENTS * 4 * d),
    }[family]
    if task == "viterbi":
        return n * (score + 2 * (arcs or n))
    # Sparse chains run in logs: an exp for each arc, and an exp and a log for each state.
    step = arcs * (EXP + 2) + EXP + LOG if arcs else n + EXP * (family != "categorical")
    return n * (score + step + (task == "em") * (2 * (arcs or n) + statistics))


def _bound(name: str, task: str) -> tuple[float, str]:
    _, n, _, arcs, _ = SHAPES[name]
    passes, cycle = 2 if task == "em" else 1, _dependent_ns() / 4
    return max(
        (_operations(name, task) * cycle / (2 * LANES.get(BUILD, 2)), "arithmetic"),
        (passes * n * n / 8 * cycle if not arcs and n > 64 else 0, "cache"),
        (passes * (1 + np.ceil(np.log2(arcs or n))) * _dependent_ns(), "latency"),
    )


def _row(name: str, _: int) -> Finding:
    figures = []
    for task, (function, _libraries) in TASKS.items():
        contender = getattr(ours, function)(workload(name))
        warm_up(contender)
        bound, kind = _bound(name, task)
        figures.append(f"{task} {bound:,.1f} ({kind}) {bound / best_times([contender], 5)[0]:.0%}")
    return Finding("; ".join(figures))


def cells() -> Iterator[Study]:
    for name in SHAPES:
        yield Study(f"bounds/{name}", HEADING, partial(_row, name))
