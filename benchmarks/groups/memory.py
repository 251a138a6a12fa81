"""The memory that one training iteration takes on one very long memory-mapped sequence."""

import multiprocessing
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import streamhmm as sh
from benchmarks.harness import Finding, Study

FRAMES, BLOCK, STATES = 100_000_000, 1_000_000, 8
TARGET_MB = 500
POLL_SECONDS = 0.002

HEADING = f"""\
One iteration on one memory-mapped sequence of {FRAMES:,} frames ({STATES} states, one feature).
Memory is the peak of a whole new process, less the pages of mapped files.
"""


def _model() -> sh.HMM:
    emission = sh.Gaussian(2.0 * np.arange(STATES)[:, None], np.ones((STATES, 1)))
    return sh.HMM(np.full(STATES, 1 / STATES), 0.9 * np.eye(STATES) + 0.1 / STATES, emission)


def _write(path: Path) -> None:
    frames = np.lib.format.open_memmap(path, "w+", np.float64, (FRAMES, 1))
    frames.reshape(-1, BLOCK)[:] = _model().sample(BLOCK, seed=0)[0].ravel()
    frames.flush()


def _train(path: Path) -> None:
    result = sh.fit(np.load(path, mmap_mode="r"), init=_model(), max_iter=1, tol=None)
    if not np.isclose(result.occupancy.sum(), FRAMES, rtol=1e-9):
        raise RuntimeError(f"the states hold {result.occupancy.sum()} of {FRAMES} frames")


def _unmapped_megabytes(pid: int | None) -> float:
    found = re.search(r"RssAnon:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0  # none once the process has ended


def _measure(peer_fits: int) -> Finding:
    if not Path("/proc/self/status").exists():
        return Finding("skipped: it reads Linux's /proc")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.npy")
        _write(path)
        process = multiprocessing.get_context("spawn").Process(target=_train, args=(path,))
        begin, peak = time.perf_counter(), 0.0
        process.start()
        while process.is_alive():
            peak = max(peak, _unmapped_megabytes(process.pid))
            time.sleep(POLL_SECONDS)
        spent = time.perf_counter() - begin
    if process.exitcode:
        raise RuntimeError(f"training ended with status {process.exitcode}")
    figures = f"{peak:.0f} MB (target: under {TARGET_MB}), {spent:.1f} s"
    return Finding(figures, ["memory"] if peak >= TARGET_MB else [])


def cells() -> Iterator[Study]:
    yield Study("memory/long-sequence", HEADING, _measure)
