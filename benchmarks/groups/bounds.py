"""How near each workload comes to what the processor could do at best."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from benchmarks import ours
from benchmarks.groups.offline import TASKS
from benchmarks.harness import Finding, Study, best_time, best_times, warm_up
from benchmarks.workloads import COMPONENTS, SHAPES, workload

HEADING = (
    "The largest of three lower bounds in ns a frame, and the fraction of that speed reached.\n"
    "Arithmetic: the operations that the algorithm needs, at the rate of a large matrix product.\n"
    "Cache: the transition matrix at the rate of a matrix-vector product of that size.\n"
    "Latency: the recursion's dependent operations, each as slow as one dependent addition.\n"
)
EXP, LOG = 18, 22  # operations in the vector exp and log


@cache
def _operation_ns() -> float:
    matrix = np.ones((1000, 1000))
    return best_time(lambda: matrix @ matrix, 1000**3)


@cache
def _dependent_ns() -> float:
    from numba import njit

    @njit
    def running_sum(total: float, count: int) -> float:
        for _ in range(count):
            total += 0.1
        return total

    return best_time(partial(running_sum, 0.0, 10**6), 10**6)


def _streaming_ns(n: int) -> float:
    matrix, row = np.ones((n, n)), np.ones(n)
    return best_time(lambda: [row @ matrix for _ in range(100)], 100)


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
    passes = 2 if task == "em" else 1
    return max(
        (_operations(name, task) * _operation_ns(), "arithmetic"),
        (passes * _streaming_ns(n) if not arcs and n > 64 else 0, "cache"),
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
