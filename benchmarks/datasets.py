"""The data on which training is judged. Public files are found through STREAMHMM_DATA."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Sequences = list[NDArray[Any]]


@dataclass(frozen=True)
class Dataset:
    """`load` returns sequences of shape (T, D), complete because hmmlearn takes no gaps."""

    name: str
    load: Callable[[], Sequences]
    n_states: int
    emission: str = "gaussian"
    covariance: str | None = None
    target: float | None = None  # hmmlearn's best of ten when the target was set, a frame
    decimals: int = 3  # to which the target is stated
    generated: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `fit` that say which model is wanted."""
        return {"n_states": self.n_states, "emission": self.emission, "covariance": self.covariance}


def folder() -> Path | None:
    given = os.environ.get("STREAMHMM_DATA")
    return Path(given) if given and Path(given).is_dir() else None


def _path(name: str) -> Path:
    return Path(os.environ["STREAMHMM_DATA"], name)


def _table(path: Path, columns: list[str] | list[int], **reading: Any) -> Sequences:
    table = pd.read_csv(path, **reading)
    chosen = table[columns] if isinstance(columns[0], str) else table.iloc[:, columns]
    return [np.ascontiguousarray(chosen.dropna(), dtype=float)]


def occupancy(file: str = "datatraining.txt") -> Sequences:
    return _table(_path("occupancy") / file, ["Temperature", "Humidity", "CO2"])


def tug() -> Sequences:
    channels = [f"{axis}_{sensor}" for sensor in ("acc", "gyro") for axis in "xyz"]
    return [_table(path, channels)[0] for path in sorted(_path("tug").glob("*.csv"))]


def nab() -> Sequences:
    return _table(_path("nab/machine_temperature_system_failure.csv"), ["value"])


def phage() -> Sequences:
    bases = "".join(_path("dna/lambda_virus.fa").read_text().splitlines()[1:])
    return [np.array([["ACGT".index(base)] for base in bases])]


def air_quality() -> Sequences:
    columns = ["PT08.S1(CO)", "PT08.S3(NOx)", "PT08.S5(O3)", "T", "RH"]
    path = _path("logs/airquality_nodate.csv")
    return _table(path, columns, sep=";", decimal=",", na_values=[-200])


def household_power() -> Sequences:
    columns = ["Global_active_power", "Voltage"]
    return _table(_path("logs/household_power.txt"), columns, sep=";", na_values=["?"])


def creek() -> Sequences:
    """Water temperature, depth and air temperature."""
    return _table(_path("logs/hobo_creek.csv"), [2, 4, 5], skiprows=1)


def earthquakes() -> Sequences:
    return [np.loadtxt(_path("textbook/earthquakes.txt"), dtype=np.int64).reshape(-1, 1)]


def _states(rng: np.random.Generator, n: int, stay: float, frames: int) -> NDArray[np.int64]:
    """A path that stays with probability `stay`, and otherwise favours a few successors."""
    moves = rng.dirichlet(np.full(n - 1, 0.5), n) * (1 - stay)
    rows = np.array([np.insert(row, state, stay) for state, row in enumerate(moves)]).cumsum(axis=1)
    path = np.zeros(frames, dtype=np.int64)
    for t, draw in enumerate(rng.random(frames - 1)):
        path[t + 1] = rows[path[t]].searchsorted(draw)
    return path


def restless() -> Sequences:
    """Overlapping Gaussians whose states almost never repeat, against a sticky start."""
    rng = np.random.default_rng(1)
    means, scales = rng.normal(0, 1.5, (6, 2)), rng.uniform(0.5, 1.2, (6, 2))
    path = _states(rng, 6, 0.02, 10_000)
    return [rng.normal(means[path], scales[path])]


def counts() -> Sequences:
    rng = np.random.default_rng(2)
    rates = rng.gamma(2.0, 3.0, (5, 3))
    return np.split(rng.poisson(rates[_states(rng, 5, 0.9, 6_000)]), 12)


def symbols() -> Sequences:
    rng = np.random.default_rng(3)
    table = rng.dirichlet(np.full(10, 0.5), 4).cumsum(axis=1)
    path = _states(rng, 4, 0.1, 10_000)
    return [(table[path] < rng.random((len(path), 1))).sum(axis=1, keepdims=True)]


TARGETS = (
    Dataset("occupancy", occupancy, 6, covariance="full", target=-7.294),
    Dataset("tug", tug, 8, covariance="diag", target=-9.351),
    Dataset("nab", nab, 5, covariance="diag", target=-2.424),
    Dataset("phage", phage, 2, "categorical", target=-1.37480, decimals=5),
)
# These show whether the defaults carry over to other data, so never tune on them.
HELD_OUT = (
    Dataset("air-quality", air_quality, 6, covariance="full"),
    Dataset("household", household_power, 5, covariance="diag"),
    Dataset("creek", creek, 5, covariance="full"),
    Dataset("office", lambda: occupancy("datatest.txt"), 4, covariance="diag"),
    Dataset("earthquakes", earthquakes, 3, "poisson"),
    Dataset("restless", restless, 6, covariance="diag", generated=True),
    Dataset("counts", counts, 5, "poisson", generated=True),
    Dataset("symbols", symbols, 4, "categorical", generated=True),
)
