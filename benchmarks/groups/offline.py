"""Filter, Viterbi and one EM iteration over a whole sequence, on each workload."""

from collections.abc import Iterator

from benchmarks import ours, peers
from benchmarks.harness import Cell
from benchmarks.workloads import workload

# cell: the function that we and each peer provide, and the peers that have it
TASKS = {
    "filter": ("filtering", ("hmmlearn", "dynamax")),
    "viterbi": ("viterbi", ("hmmlearn", "dynamax", "librosa")),
    "em": ("em", ("hmmlearn", "dynamax")),
}
TARGETS = {
    "dice": (6, 5, 6),
    "sensor": (12, 6, 10),
    "activity": (10, 10, 8),
    "speech": (4, 6, 4),
    "dense": (1.5, 10, 3),
    "sparse": (20, 100, 100),
}
# Peers that would add seconds to a cell, and take 1.4 times as long as another or more.
HOPELESS = {
    "speech/filter": "hmmlearn",
    "speech/em": "hmmlearn",
    "sparse/filter": "hmmlearn",
    "sparse/viterbi": "librosa",
    "sparse/em": "hmmlearn",
}


def _cell(row: str, task: str, target: float) -> Cell:
    name = f"{row}/{task}"
    function, libraries = TASKS[task]
    notes = [ours.EM_NOTE] if task == "em" else []
    if name in HOPELESS:
        notes.append(f"{HOPELESS[name]} is left out: it is far slower than another peer.")
    return Cell(
        name,
        target,
        lambda: getattr(ours, function)(workload(row)),
        lambda: [
            getattr(peers.load(library), function)(workload(row))
            for library in libraries
            if library != HOPELESS.get(name)
        ],
        tuple(notes),
    )


def cells() -> Iterator[Cell]:
    for row, targets in TARGETS.items():
        for task, target in zip(TASKS, targets, strict=True):
            yield _cell(row, task, target)
    yield Cell(
        "numba-loop",
        3,
        lambda: ours.filtering(workload("sensor")),
        lambda: [peers.load("numba").filtering(workload("sensor"))],
        ("Our filter on the sensor model, against a plain compiled loop.",),
    )
