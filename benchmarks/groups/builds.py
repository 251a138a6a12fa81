"""Each build of the kernels, beside hmmlearn."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from types import ModuleType

from benchmarks import ours, peers
from benchmarks.groups.offline import TASKS
from benchmarks.harness import Finding, Study, best_times, warm_up
from benchmarks.workloads import SHAPES, workload
from streamhmm.kernels import AVAILABLE, build_for

HEADING = (
    "ns a frame for filter / Viterbi / EM. The portable build should be no slower than hmmlearn,\n"
    "and the build in use (*) within a fifth of the fastest.\n"
)
# The wide and the large shapes are where hmmlearn's use of BLAS counts most.
MODELS = SHAPES | {
    "sparse": (*SHAPES["sparse"][:4], 200),
    "80-diagonal": ("diagonal", 8, 80, None, 20_000),
    "80-full": ("full", 8, 80, None, 10_000),
    "500-states": ("diagonal", 500, 6, None, 900),
}


def _times(library: ModuleType, name: str) -> list[float]:
    contenders = [getattr(library, call)(workload(MODELS[name])) for call, _ in TASKS.values()]
    for contender in contenders:
        warm_up(contender)
    return best_times(contenders, 3)


def _times_with(build: str, name: str) -> list[float]:
    """In a process of its own, since the build is chosen at import."""
    command = [sys.executable, "-m", __name__, name]
    environment = os.environ | {"STREAMHMM_KERNELS": build}
    return json.loads(subprocess.check_output(command, env=environment))


def _row(name: str, peer_fits: int) -> Finding:
    times, used = (
        {build: _times_with(build, name) for build in AVAILABLE},
        build_for(MODELS[name][1]),
    )
    best = map(min, zip(*times.values(), strict=True))
    short = [used] * any(a > 1.2 * b for a, b in zip(times[used], best, strict=True))
    if peer_fits:
        times["hmmlearn"] = _times(peers.load("hmmlearn"), name)
        pairs = zip(times["portable"], times["hmmlearn"], strict=True)
        short += ["portable"] * any(mine > theirs for mine, theirs in pairs)
    lines = (
        f"    {build + '*' * (build == used):<14}" + " / ".join(f"{time:,.1f}" for time in row)
        for build, row in times.items()
    )
    return Finding("\n".join(["", *lines]), short)


def cells() -> Iterator[Study]:
    for name in MODELS:
        yield Study(f"builds/{name}", HEADING, partial(_row, name))


if __name__ == "__main__":
    print(json.dumps(_times(ours, sys.argv[1])))
