"""Catching a sentinel such as -200 that nobody has named, before it passes for a reading."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.emissions import Product
from streamhmm.emissions.base import Emission
from streamhmm.io.cells import CellReader
from streamhmm.io.kinds import ColumnKind, Kind
from streamhmm.io.rows import Rows

COMMON_SENTINELS = (-99.9, -99.99, -200, -999, -999.9, -999.99, -9999, -9999.9, -32768, -99999)


def lowest_means(emission: Emission, n_states: int) -> list[float]:
    """For each feature the lowest mean of any state, or 0 if the family has no means."""
    if isinstance(emission, Product):
        return [mean for part in emission.parts for mean in lowest_means(part, n_states)]
    width = emission.width(n_states)
    means = np.reshape(getattr(emission, "means", np.zeros(width)), (-1, width))
    return [float(mean) for mean in means.min(axis=0)]


class SentinelGuard:
    """Refuses a common sentinel that is over twice as low as all means and earlier readings.

    A real signal passes through the values on the way; a logger's mark comes out of nowhere.
    """

    def __init__(
        self,
        cells: CellReader,
        columns: Sequence[int],
        kinds: Sequence[ColumnKind],
        means: Sequence[float] | None,
        literal: Sequence[float] | None,
    ) -> None:
        self._cells = cells
        self._columns = columns
        self._features = [index for index, kind in enumerate(kinds) if kind is Kind.NUMBER]
        self._lowest = np.zeros(len(kinds)) if means is None else np.array(means)
        suspects = np.setdiff1d(COMMON_SENTINELS, literal or ())
        self._suspects = np.union1d(suspects, suspects.astype(np.float32))

    def check(self, rows: Rows, by_feature: Sequence[NDArray[Any]]) -> None:
        lowest = self._lowest.copy()  # a refused batch is checked again up to its fault
        for feature in self._features:
            values = by_feature[feature]
            least = np.fmin.reduce(values)
            if least / 2 < lowest[feature]:
                before = np.fmin.accumulate(np.r_[lowest[feature], values[:-1]])
                wrong = np.isin(values, self._suspects) & (values / 2 < before)
                value = f"{values[wrong.argmax()]:g}"
                problem = (
                    f"looks like a mark for no value; give --missing {value} if it is, or "
                    f"--literal {value} if it is a reading"
                )
                self._cells.refuse(rows, self._columns[feature], wrong, problem)
            lowest[feature] = np.fmin(lowest[feature], least)
        self._lowest = lowest
