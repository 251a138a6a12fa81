"""What a cell is, how its contenders are timed, and how their answers are compared."""

import gc
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks import cores

TURN_SECONDS = 0.05  # a quick call is repeated for this long in each turn
SLOW_SECONDS = 3.0  # a contender that has used this much sits out after its second turn
TOLERANCE = 1e-6  # dynamax floors probabilities at 1e-15 and drops those below 1e-8


@dataclass(frozen=True)
class Contender:
    """`run` does `units` of work and is timed. `answer` names its results, and is not."""

    name: str
    run: Callable[[], Any]
    units: int
    answer: Callable[[Any], Mapping[str, Any]]
    cores: int = 1


@dataclass(frozen=True)
class Cell:
    """One comparison: the fastest peer's time over ours should reach `target`."""

    name: str
    target: float
    ours: Callable[[], Contender]
    peers: Callable[[], Sequence[Contender]]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    """A study's line of figures, and the targets that it missed."""

    figures: str
    short: Sequence[str] = ()


@dataclass(frozen=True)
class Study:
    """A measurement that is not a ratio of times. Studies with one `heading` make one table.

    `run` takes the number of fits that the peer gets, which is 0 for none.
    """

    name: str
    heading: str
    run: Callable[[int], Finding]


def warm_up(contender: Contender) -> Mapping[str, Any]:
    """Run once, which compiles whatever is compiled lazily, and return the answer."""
    cores.pin(contender.cores)
    return contender.answer(contender.run())


def disagreements(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[str]:
    """Describe each result that both sides name and that differs."""
    shared = sorted(ours.keys() & theirs.keys())
    if not shared:
        yield "no result in common"
    for name in shared:
        mine, other = np.asarray(ours[name]), np.asarray(theirs[name])
        if mine.shape != other.shape:
            yield f"{name} has shape {other.shape}, ours {mine.shape}"
        elif not np.allclose(mine, other, rtol=1e-9, atol=TOLERANCE):
            yield f"{name} differs by up to {np.abs(mine - other).max():.3g}"


def best_times(contenders: Sequence[Contender], rounds: int) -> list[float]:
    """The best ns a unit of each. They take turns, so that drift touches all alike."""
    best = [math.inf] * len(contenders)
    spent = [0.0] * len(contenders)
    gc.collect()
    gc.disable()
    try:
        for turn in range(rounds):
            for index, contender in enumerate(contenders):
                if turn >= 2 and spent[index] > SLOW_SECONDS:
                    continue
                seconds = _take_turn(contender)
                spent[index] += sum(seconds)
                best[index] = min(best[index], min(seconds) * 1e9 / contender.units)
    finally:
        gc.enable()
    return best


def best_time(call: Callable[[], Any], units: int, rounds: int = 3) -> float:
    """The best ns a unit of one call, once warmed up."""
    call()
    return best_times([Contender("", call, units, dict)], rounds)[0]


def _take_turn(contender: Contender) -> list[float]:
    cores.pin(contender.cores)
    seconds: list[float] = []
    while sum(seconds) < TURN_SECONDS:
        begin = time.perf_counter()
        contender.run()
        seconds.append(time.perf_counter() - begin)
    return seconds
