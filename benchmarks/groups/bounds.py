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
    "Arithmetic: the multiplications and maxima that the algorithm needs, at the rate of DGEMM.\n"
    "Cache: half of the transition matrix, at the rate at which DDOT reads from L2.\n"
    "Latency: the recursion's dependent operations, each timed in a chain of its own.\n"
)
EXP, LOG = 15, 13  # multiplications in the vector exp and log
STRIP = 4 * {"avx512": 8, "avx2": 4}.get(BUILD, 2)
IN_L2 = 1 << 14  # doubles: too many for L1, few enough for any L2


@cache
def _multiply_add_ns() -> float:
    square = np.ones((1024, 1024))
    return best_time(lambda: square @ square, 1024**3, rounds=40)


@cache
def _reading_ns() -> float:
    """For one value in L2."""
    array = np.ones(IN_L2 + 8)
    array = array[-array.ctypes.data % 64 // 8 :][:IN_L2]  # from the start of a cache line
    call = best_time(partial(array[:1].dot, array[:1]), IN_L2)
    return best_time(lambda: array.dot(array), IN_L2) - call


@cache
def _dependent_ns(multiplies: bool) -> float:
    from numba import njit

    @njit
    def chain(total: float, operand: float, count: int) -> float:
        for _ in range(count):
            total = total * operand if multiplies else total + operand
        return total

    return best_time(partial(chain, 1.0, 1.000001, 10**6), 10**6)


def _operations(name: str, task: str) -> float:
    """Multiplications, fused or not, and Viterbi's maxima. Additions may run beside them."""
    family, n, d, arcs, _ = SHAPES[name]
    score, statistics = {
        "categorical": (0, 0),
        "diagonal": (2 * d, 2 * d),
        "full": (d * (d + 3) / 2, d * (d + 3) / 2),
        "mixture": (COMPONENTS * (2 * d + EXP) + LOG, COMPONENTS * 2 * d),
    }[family]
    if task == "viterbi":
        # A large dense step tests each source twice for each strip, then tries at least one.
        return n * (score + (arcs or (n if n < 32 else 2 * n / STRIP + 1)))
    if arcs:
        # In logs: an exp for each arc but the best, and one for the state. The E-step skips
        # states of no weight.
        return n * (score + arcs * (EXP + 1))
    return n * (score + n + EXP * (family != "categorical") + (task == "em") * (2 * n + statistics))


def _bound(name: str, task: str) -> tuple[float, str]:
    _, n, _, arcs, _ = SHAPES[name]
    passes = 2 if task == "em" else 1
    step = _dependent_ns(task != "viterbi") + np.ceil(np.log2(arcs or n)) * _dependent_ns(False)
    reads_matrix = not arcs and n * n > IN_L2 and task != "viterbi"
    return max(
        (_operations(name, task) * _multiply_add_ns(), "arithmetic"),
        (passes * reads_matrix * n * n / 2 * _reading_ns(), "cache"),
        (passes * step, "latency"),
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
