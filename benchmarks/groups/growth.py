"""Time and memory at ten times the size, and the fixed costs of importing and loading."""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import streamhmm as sh
from benchmarks.harness import Finding, Study, best_time
from benchmarks.workloads import workload

MOST_GROWTH = 15
HEADING = (
    f"The growth of time, then of peak memory, at ten times the size (at most {MOST_GROWTH}x)."
)


def _peak_bytes(call: Callable[[], Any]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _calls(model: sh.HMM, x: Any) -> dict[str, Callable[[], Any]]:
    def stream() -> None:
        decoder = sh.Decoder(model)
        for begin in range(0, len(x), 100):
            decoder.push(x[begin : begin + 100])

    calls = {name: partial(getattr(model, name), x) for name in ("filter", "viterbi", "smooth")}
    em = partial(sh.fit, x, init=model, max_iter=1, tol=None)
    return calls | {"push": stream, "em": em}


def _growth(problem: Callable[[int], tuple[sh.HMM, Any]], size: int, _: int) -> Finding:
    small, large = _calls(*problem(size)), _calls(*problem(10 * size))
    figures, short = [], []
    for name in small:
        time = best_time(large[name], 1, 2) / best_time(small[name], 1, 2)
        memory = _peak_bytes(large[name]) / _peak_bytes(small[name])
        figures.append(f"{name} {time:.1f}x, {memory:.1f}x")
        short += [name] * (max(time, memory) > MOST_GROWTH)
    return Finding(f"{size:,} to {10 * size:,}: {'; '.join(figures)}", short)


def _frames(count: int) -> tuple[sh.HMM, Any]:
    work = workload("sensor")
    return work.model(), np.resize(work.x, (count, 6))


def _ring(n: int) -> tuple[sh.HMM, Any]:
    """Three arcs a state, as in the sparse row."""
    offsets = [0, 1, 2, 1 - n, 2 - n]
    transitions = sparse.diags_array([0.6, 0.3, 0.1, 0.3, 0.1], offsets=offsets, shape=(n, n))
    means = np.random.default_rng(0).normal(size=(n, 4))
    model = sh.HMM(np.full(n, 1 / n), transitions, sh.Gaussian(means, np.ones((n, 4))))
    return model, model.sample(200, seed=0)[0]


def _loading(_: int) -> Finding:
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        for n in (5_000, 50_000):
            _ring(n)[0].save(path)
            seconds = best_time(lambda: sh.Decoder(sh.load(path)), 10**9)
            figures.append(f"{n:,} states ({path.stat().st_size / 1e6:.1f} MB) {seconds:.3f} s")
    return Finding(f"load and open a decoder: {'; '.join(figures)}")


def _starting(_: int) -> Finding:
    programs = {
        "import numpy": ["-c", "import numpy"],
        "import streamhmm and its decoder": ["-c", "from streamhmm import Decoder"],
        "streamhmm --help": ["-m", "streamhmm", "--help"],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    seconds = {
        name: best_time(partial(run, [sys.executable, *arguments]), 10**9, 5)
        for name, arguments in programs.items()
    }
    figures = "; ".join(f"{name} {time:.2f} s" for name, time in seconds.items())
    return Finding(figures, ["--help over 0.3 s"] * (seconds["streamhmm --help"] > 0.3))


def cells() -> Iterator[Study]:
    yield Study("growth/frames", HEADING, partial(_growth, _frames, 1_000_000))
    yield Study("growth/sparse-states", HEADING, partial(_growth, _ring, 5_000))
    yield Study("growth/loading", HEADING, _loading)
    yield Study("growth/starting", HEADING, _starting)
