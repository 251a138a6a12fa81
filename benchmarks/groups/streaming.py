"""`Decoder` and `DecoderBank` on the sensor model."""

from collections.abc import Iterator
from typing import Any

import streamhmm as sh
from benchmarks import peers
from benchmarks.harness import Cell, Contender
from benchmarks.workloads import Workload, workload

LAG = 32
STREAMS = 1000
FILTER_ONLY = "The peer only filters; we also decode the lag-32 path."


def _single_frames() -> Workload:
    return workload("sensor", 5_000)


def _long() -> Workload:
    return workload("sensor", 400 * 256)


def _smoothed() -> Workload:
    return workload("sensor", 20_000)


def _pushes(work: Workload, size: int, lag: int = LAG) -> Contender:
    model = work.model()
    chunks = [work.x[begin : begin + size] for begin in range(0, len(work.x), size)]

    def run() -> dict[str, Any]:
        push = sh.Decoder(model, lag=lag).push
        for chunk in chunks:
            update = push(chunk)
        return {"last filtered": update.filtered[-1]}

    return Contender(f"our push at lag {lag}", run, len(work.x), dict)


def _filter_and_viterbi(work: Workload) -> Contender:
    model = work.model()
    return Contender(
        "our filter plus our viterbi",
        lambda: (model.filter(work.x), model.viterbi(work.x)),
        len(work.x),
        lambda results: {"last filtered": results[0][-1]},
    )


def _smoothing(work: Workload) -> Contender:
    model = work.model()
    return Contender(
        "push",
        lambda: sh.Decoder(model, lag=LAG, smooth=True).push(work.x),
        len(work.x),
        lambda update: {"smoothed": update.smoothed},
    )


def _bank_cell() -> Cell:
    def streams() -> tuple[Workload, Any]:
        work = workload("sensor", STREAMS * 200)
        return work, work.x.reshape(STREAMS, 200, -1)

    def bank() -> Contender:
        work, chunks = streams()
        model = work.model()
        return Contender(
            "bank",
            lambda: sh.DecoderBank(model, STREAMS, lag=LAG).push(chunks),
            len(work.x),
            lambda update: {"filtered": update.filtered},
        )

    notes = (FILTER_ONLY, "1,000 streams of 200 frames; our time includes building the bank.")
    return Cell("bank", 3, bank, lambda: [peers.load("dynamax").filtering(*streams())], notes)


def cells() -> Iterator[Cell]:
    for peer, target in (("dynamax", 15), ("numba", 1)):
        yield Cell(
            f"push-1/{peer}",
            target,
            lambda: _pushes(_single_frames(), 1),
            lambda peer=peer: [peers.load(peer).frame_by_frame(_single_frames())],
            (FILTER_ONLY,),
        )
    yield Cell(
        "push-256/lag-32", 1, lambda: _pushes(_long(), 256), lambda: [_filter_and_viterbi(_long())]
    )
    yield Cell(
        "push-256/lag-1024",
        1 / 1.2,
        lambda: _pushes(_long(), 256, lag=1024),
        lambda: [_pushes(_long(), 256)],
    )
    yield Cell(
        "smoothing",
        25,
        lambda: _smoothing(_smoothed()),
        lambda: [peers.load("dynamax").fixed_lag_smoothing(_smoothed(), LAG)],
        ("Lag 32. Our time includes the filtered posteriors and the path.",),
    )
    yield _bank_cell()
