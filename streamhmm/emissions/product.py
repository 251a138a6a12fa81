"""Independent emissions over consecutive columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats, Integers
from streamhmm.emissions.base import BadValue, Emission, Rules
from streamhmm.errors import Error
from streamhmm.kernels import kernels_for

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Scorer

MAX_NESTING = 16


class Product(Emission):
    """Each of `parts` takes the next columns of the frame, and their probabilities multiply."""

    family = "product"
    parameters = ("parts",)
    parts: tuple[Emission, ...]
    _nesting: int

    def __init__(self, parts: Iterable[Emission]) -> None:
        listed = tuple(parts) if isinstance(parts, Iterable) else ()
        if not listed or not all(isinstance(part, Emission) for part in listed):
            raise Error("parts must be a list of one or more emissions")
        sizes = {part.n_states for part in listed} - {None}
        if len(sizes) > 1:
            raise Error(f"parts differ in their number of states: {[p.n_states for p in listed]}")
        nesting = 1 + max(part._nesting if isinstance(part, Product) else 0 for part in listed)
        if nesting > MAX_NESTING:
            raise Error(f"products may be nested at most {MAX_NESTING} deep")
        self._set(parts=listed, n_states=next(iter(sizes), None), _nesting=nesting)
        self._set(takes_numbers=all(part.takes_numbers for part in listed))

    def columns(self, n_states: int) -> Iterator[tuple[Emission, slice]]:
        """Each part, with the columns it takes."""
        start = 0
        for part in self.parts:
            yield part, slice(start, start := start + part.width(n_states))

    def width(self, n_states: int) -> int:
        return sum(part.width(n_states) for part in self.parts)

    def scorer(self, n_states: int, anchor: Self | None = None) -> Scorer:
        pairs = zip(self.parts, (anchor or self).parts, strict=True)
        return _joined([part.scorer(n_states, other) for part, other in pairs], n_states)

    def encode(self, frames: NDArray[Any], n_states: int) -> NDArray[Any]:
        if self.takes_numbers and frames.dtype.kind in "biuf":
            return frames
        result = np.empty(frames.shape)
        for part, columns in self.columns(n_states):
            try:
                result[:, columns] = part.encode(frames[:, columns], n_states)
            except BadValue as bad:
                bad.column += columns.start
                raise
        return result

    def objection(self, values: Floats, n_states: int) -> tuple[int, str] | None:
        for part, columns in self.columns(n_states):
            if found := part.objection(values[columns], n_states):
                return columns.start + found[0], found[1]
        return None

    def drift(self, anchor: Self) -> float:
        return max(part.drift(other) for part, other in zip(self.parts, anchor.parts, strict=True))

    def reestimate(self, statistics: Floats, anchor: Self, rules: Rules) -> Self:
        n_states, parts = len(statistics), []
        for (part, columns), other in zip(self.columns(n_states), anchor.parts, strict=True):
            own, statistics = np.split(statistics, [part.scorer(n_states).statistics_rows], axis=1)
            own_rules = replace(rules, variance_floors=rules.variance_floors[columns])
            parts.append(part.reestimate(own, other, own_rules))
        return type(self)(parts)

    def free_parameters(self, rules: Rules) -> int:
        return sum(part.free_parameters(rules) for part in self.parts)

    def log_prior(self) -> float:
        return sum(part.log_prior() for part in self.parts)

    def locations(self) -> list[Floats]:
        return [column for part in self.parts for column in part.locations()]

    def spreads(self, n_states: int) -> Floats:
        return np.hstack([part.spreads(n_states) for part in self.parts])

    def placed(self, points: Floats, generator: np.random.Generator) -> Self:
        pairs = self.columns(len(points))
        return type(self)(part.placed(points[:, columns], generator) for part, columns in pairs)

    def parted(self, generator: np.random.Generator) -> Self:
        return type(self)(part.parted(generator) for part in self.parts)

    def entropies(self) -> Floats | float:
        return sum(part.entropies() for part in self.parts)

    def leaves(self) -> list[Emission]:
        return [leaf for part in self.parts for leaf in part.leaves()]

    def transformed(self, change: Callable[[Emission], Emission]) -> Emission:
        return Product(part.transformed(change) for part in self.parts)

    def take(self, states: Integers) -> Self:
        return type(self)(part.take(states) for part in self.parts)

    def sample(self, states: Integers, generator: np.random.Generator) -> NDArray[Any]:
        drawn = [part.sample(states, generator) for part in self.parts]
        has_text = any(columns.dtype.kind in "UO" for columns in drawn)
        return np.column_stack([columns.astype(object if has_text else float) for columns in drawn])


def _joined(scorers: list[Scorer], n_states: int) -> Scorer:
    half = len(scorers) // 2
    if not half:
        return scorers[0]
    left, right = _joined(scorers[:half], n_states), _joined(scorers[half:], n_states)
    return kernels_for(n_states).ProductScorer(left, right)
