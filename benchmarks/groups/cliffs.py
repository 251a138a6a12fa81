"""Shapes away from the main table: none should cost much more than its neighbours suggest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import streamhmm as sh
from benchmarks import ours, peers
from benchmarks.groups.offline import TASKS
from benchmarks.harness import Contender, Finding, Study, best_times, disagreements, warm_up
from benchmarks.workloads import Workload, workload

MOST_OVER_NEIGHBOURS = 1.5
LEAST_OVER_PEER = 2.0
HEADING = (
    "ns a frame. In brackets: the cost over what the neighbours suggest (at most "
    f"{MOST_OVER_NEIGHBOURS}), then\nafter a slash the ratio to the faster of hmmlearn and dynamax "
    f"(at least {LEAST_OVER_PEER}).\nA sweep's neighbours are interpolated in log-log; a variant's "
    "neighbour is the first row.\n"
)
FRAMES = 20_000
ROUNDS = 5
Row = dict[str, list[Contender]]  # by column: ours, then any peers
Times = dict[Any, dict[str, list[float]]]  # of each row's contenders


def _offline(work: Workload, with_peers: bool) -> Row:
    row = {}
    for task, (function, _) in TASKS.items():
        mine = getattr(ours, function)(work)
        answer = warm_up(mine)
        libraries = ("hmmlearn", "dynamax") if with_peers else ()
        others = [getattr(peers.load(name), function)(work) for name in libraries]
        # A peer that underflows to another answer, or fails, sets no pace.
        row[task] = [mine, *(peer for peer in others if _agrees(answer, peer))]
    return row


def _agrees(answer: Any, peer: Contender) -> bool:
    try:
        return not list(disagreements(answer, warm_up(peer)))
    except ValueError:
        return False


def _timed(rows: dict[Any, Row]) -> Times:
    """The whole table takes turns, so that a slow spell of the machine is not taken for a cliff."""
    everyone = [contender for row in rows.values() for cell in row.values() for contender in cell]
    times = iter(best_times(everyone, ROUNDS))
    return {
        label: {column: [next(times) for _ in cell] for column, cell in row.items()}
        for label, row in rows.items()
    }


def _table(rows: Times, suggested: Callable[[Any, str], float | None]) -> Finding:
    lines, short = [""], []
    for label, row in rows.items():
        cells = []
        for column, (time, *others) in row.items():
            usual, peer = suggested(label, column), min(others, default=None)
            notes = [f"{time / usual:.1f}"] if usual else ["-"]
            notes += [f"{peer / time:.1f}x"] if peer else []
            cells.append(f"{column} {time:,.0f} ({' / '.join(notes)})".ljust(32))
            if (usual and time > MOST_OVER_NEIGHBOURS * usual) or (
                peer and peer < LEAST_OVER_PEER * time
            ):
                short.append(f"{label} {column}")
        lines.append(f"    {label!s:<24}{''.join(cells)}".rstrip())
    return Finding("\n".join([*lines, ""]), short)


def _sweep(sizes: Sequence[int], measure: Callable[[int, bool], Row], peer_fits: int) -> Finding:
    rows = _timed({size: measure(size, peer_fits > 0) for size in sizes})

    def between(size: int, column: str) -> float | None:
        place = sizes.index(size)
        if not 0 < place < len(sizes) - 1:
            return None
        sides = [sizes[place - 1], sizes[place + 1]]
        times = [rows[side][column][0] for side in sides]
        return float(np.exp(np.interp(np.log1p(size), np.log1p(sides), np.log(times))))

    return _table(rows, between)


def _states(n: int, with_peers: bool) -> Row:
    frames = min(FRAMES, 10**8 // n**2 + 500)
    return _offline(
        workload(("diagonal", n, 6, None, frames)), with_peers and n in (3, 5, 11, 24, 100, 500)
    )


def _features(family: str, d: int, with_peers: bool) -> Row:
    return _offline(workload((family, 8, d, None, FRAMES)), with_peers and d in (1, 7, 80))


def _alone(call: Callable[[], Any], units: int) -> list[Contender]:
    return [Contender("", call, units, dict)]


def _pushing(work: Workload, size: int, **options: Any) -> list[Contender]:
    model, x = work.model(), work.x
    chunks = [x[begin : begin + size] for begin in range(0, len(x), size)]

    def run() -> None:
        push = sh.Decoder(model, **options).push
        for chunk in chunks:
            push(chunk)

    return _alone(run, len(x))


def _chunks(size: int, _: bool) -> Row:
    work = workload("sensor")
    work = replace(work, x=np.resize(work.x, (max(size, FRAMES), 6)))
    return {"push": _pushing(work, size), "smooth": _pushing(work, size, smooth=True)}


def _lags(lag: int, _: bool) -> Row:
    work = workload("sensor", 40_000)
    row = {"push": _pushing(work, 256, lag=lag)}
    return row | {
        name: _pushing(work, 256, lag=lag, **{name: True}) for name in ("eager", "legal", "smooth")
    }


def _variants(name: str) -> Iterator[tuple[str, Workload]]:
    work, rng = workload(name, FRAMES), np.random.default_rng(1)
    x, n, means = work.x, len(work.start), work.parameters["means"]
    yield "plain", work
    yield "float32", replace(work, x=x.astype(np.float32))
    yield "strided", replace(work, x=np.asfortranarray(x))
    gaps = rng.random(x.shape) < 0.1
    yield "10% missing", replace(work, x=np.where(gaps, np.nan, x))
    if work.family == "full":
        # The second feature nearly follows from the first.
        mixing = np.eye(x.shape[1])
        mixing[1, :2] = 1, 0.1
        covariances = mixing @ work.parameters["covariances"] @ mixing.T
        alike = replace(work, parameters={"means": means @ mixing.T, "covariances": covariances})
        yield "10% missing, correlated", replace(alike, x=np.where(gaps, np.nan, x @ mixing.T))
    yield "5% outliers", replace(work, x=np.where(rng.random((len(x), 1)) < 0.05, 100 * x, x))
    apart = replace(work, parameters=work.parameters | {"means": 100 * means})
    yield "far-apart states", replace(apart, x=apart.model().sample(FRAMES, seed=1)[0])
    step = n / FRAMES
    chain = (1 - step) * np.eye(n) + step * np.eye(n, k=1)
    chain[-1, -1] = 1
    onward = replace(work, start=np.eye(n)[0], transitions=chain, busiest=0)
    # This sample stops short of the last states, whose variances then collapse in training.
    yield "left to right", replace(onward, x=onward.model().sample(FRAMES, seed=1)[0])
    every_state = np.arange(FRAMES) * n // FRAMES
    yield "left to right, to end", replace(onward, x=work.model().emission.sample(every_state, rng))


def _inputs(name: str, peer_fits: int) -> Finding:
    unusual = ("float32", "strided", "10% missing")  # the peers convert, or cannot do these
    rows = {
        label: _offline(work, peer_fits > 0 and not label.startswith(unusual))
        for label, work in _variants(name)
    }
    return _against_first(rows)


def _against_first(rows: dict[Any, Row]) -> Finding:
    times = _timed(rows)
    first = next(iter(times.values()))
    return _table(times, lambda _, column: first[column][0])


def _calls(model: sh.HMM, sequences: list[Any]) -> Row:
    frames, steps = sum(map(len, sequences)), ours.EM_ITERATIONS
    fit = partial(sh.fit, sequences, init=model, max_iter=steps, tol=None, pseudocount=0)

    def each(name: str) -> list[Any]:
        return list(map(getattr(model, name), sequences))

    names = ("filter", "viterbi", "smooth")
    row = {name: _alone(partial(each, name), frames) for name in names}
    return row | {"em": _alone(fit, steps * frames)}


def _families(_: int) -> Finding:
    work, rng = workload("sensor", FRAMES), np.random.default_rng(2)
    means, variances = work.parameters["means"], work.parameters["covariances"]
    symbols = sh.Categorical(rng.dirichlet(np.ones(6), 8))
    emissions = {
        "gaussian": sh.Gaussian(means, variances),
        "categorical": symbols,
        "poisson": sh.Poisson(3 * variances),
        "student-t": sh.StudentT(means, variances, 4),
        "student-t, own degrees": sh.StudentT(means, variances, rng.uniform(3, 8, means.shape)),
        "product": sh.Product([sh.Gaussian(means[:, :5], variances[:, :5]), symbols]),
    }
    rows = {}
    for name, emission in emissions.items():
        model = work.model().replace(emission=emission)
        rows[name] = _calls(model, [model.sample(FRAMES, seed=1)[0]])
    scored = work.model().replace(emission=sh.Scores())
    rows["scores"] = _calls(scored, [rng.normal(size=(FRAMES, 8))])
    return _against_first(rows)


def _lengths(length: int, _: bool) -> Row:
    work = workload("sensor")
    return _calls(work.model(), list(work.x.reshape(-1, length, 6)))


def cells() -> Iterator[Study]:
    sweeps = {
        "states": ((2, 3, 4, 5, 8, 11, 16, 24, 48, 100, 256, 500, 700), _states),
        "diagonal-features": ((1, 3, 7, 20, 80, 160), partial(_features, "diagonal")),
        "full-features": ((1, 3, 7, 20, 80), partial(_features, "full")),
        "chunks": ((1, 4, 16, 256, 4096, 65_536, 1_000_000), _chunks),
        "lags": ((0, 1, 8, 32, 256, 1024, 10_000), _lags),
        "sequence-lengths": ((5, 20, 100, 1000, 100_000), _lengths),
    }
    for name, (sizes, measure) in sweeps.items():
        yield Study(f"cliffs/{name}", HEADING, partial(_sweep, sizes, measure))
    for name in ("sensor", "activity"):
        yield Study(f"cliffs/{name}-inputs", HEADING, partial(_inputs, name))
    yield Study("cliffs/families", HEADING, _families)
