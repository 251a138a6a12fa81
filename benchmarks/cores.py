"""Holds the process to a number of cores. Imports nothing that starts a thread pool."""

import contextlib
import os
from pathlib import Path

CAN_PIN = hasattr(os, "sched_setaffinity")
AVAILABLE = sorted(os.sched_getaffinity(0)) if CAN_PIN else list(range(os.cpu_count() or 1))


def limit_libraries() -> None:
    """Give BLAS, Numba and XLA one thread each. They read these settings when imported."""
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    os.environ["JAX_PLATFORMS"] = "cpu"


def pin(count: int) -> None:
    """Confine every thread, present and future, to `count` cores."""
    if CAN_PIN:
        for thread in Path("/proc/self/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), AVAILABLE[-count:])
