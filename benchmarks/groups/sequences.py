"""EM on 1,000 sequences of 200 frames from the sensor model."""

from collections.abc import Iterator

from benchmarks import cores, ours, peers
from benchmarks.harness import Cell, Contender
from benchmarks.workloads import Array, Workload, workload

SEQUENCES, FRAMES = 1000, 200


def _data() -> tuple[Workload, Array]:
    work = workload("sensor", SEQUENCES * FRAMES)
    return work, work.x.reshape(SEQUENCES, FRAMES, -1)


def _peers() -> list[Contender]:
    work, sequences = _data()
    return [
        peers.load("dynamax").em(work, sequences),
        peers.load("hmmlearn").em(work, [FRAMES] * SEQUENCES),
    ]


def cells() -> Iterator[Cell]:
    yield Cell("sequences/one-thread", 5, lambda: ours.em(*_data()), _peers, (ours.EM_NOTE,))
    yield Cell(
        "sequences/two-threads",
        1.8,
        lambda: ours.em(*_data(), threads=2),
        lambda: [ours.em(*_data())],
        (f"The two threads get two cores, of the {len(cores.AVAILABLE)} available.",),
    )
