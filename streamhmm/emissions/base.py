"""What every emission family provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats, Frozen, Integers
from streamhmm.errors import Error
from streamhmm.frames import is_missing
from streamhmm.kernels import LARGEST_VALUE

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Scorer


@dataclass(frozen=True)
class Rules:
    """The constraints of an M-step."""

    variance_floors: Floats  # one for each column
    pseudocount: float = 0.0
    covariance: str | None = None  # "tied" or "spherical" constrain the emission's own form
    fixed: frozenset[str] = frozenset()  # constructor arguments that keep their values


class BadValue(Error):
    """A value that the family cannot score. The model adds the names of its frame and feature."""

    def __init__(self, frame: int, column: int, value: object, wanted: str) -> None:
        super().__init__(frame, column, value, wanted)
        self.frame, self.column, self.value, self.wanted = frame, column, value, wanted

    def described(self, features: tuple[str, ...] | None) -> Error:
        feature = repr(features[self.column]) if features else self.column
        value = self.value.item() if isinstance(self.value, np.generic) else self.value
        shown = repr(value).removesuffix(".0")
        return Error(f"frame {self.frame}, feature {feature}: {shown} is not {self.wanted}")


class Emission(Frozen, ABC):
    """The distribution of a frame in each state. Array parameters have the state as first axis."""

    family: ClassVar[str]
    n_states: int | None  # None where any number will do
    # Whether arrays of numbers go to the kernel as they are, without `encode`.
    takes_numbers: bool = True

    @abstractmethod
    def width(self, n_states: int) -> int:
        """The number of columns in a frame."""

    @abstractmethod
    def scorer(self, n_states: int, anchor: Self | None = None) -> Scorer:
        """The kernel. Its statistics are taken about the means of `anchor`, or of this emission."""

    @abstractmethod
    def reestimate(self, statistics: Floats, anchor: Self, rules: Rules) -> Self:
        """The M-step, from the (states, rows) statistics of `scorer(n_states, anchor)`."""

    @abstractmethod
    def sample(self, states: Integers, generator: np.random.Generator) -> NDArray[Any]:
        """One observation for each of `states`."""

    @abstractmethod
    def free_parameters(self, rules: Rules) -> int:
        """How many numbers training chooses."""

    def log_prior(self) -> float:
        """The sum of the log probabilities that pseudo-counts pull on."""
        return 0.0

    def locations(self) -> list[Floats]:
        """Each state's mean, for each column that has one. States are ordered by these."""
        return []

    def spreads(self, n_states: int) -> Floats:
        """(N, D): each state's least variance in each column; inf where none is estimated."""
        return np.full((n_states, self.width(n_states)), np.inf)

    def placed(self, points: Floats, generator: np.random.Generator) -> Self:
        """A starting point: state k, for now like every other, moved towards `points[k]`."""
        return self

    def parted(self, generator: np.random.Generator) -> Self:
        """States 2k and 2k + 1, for now equal, pushed apart in a random direction."""
        return self

    def entropies(self) -> Floats | float:
        """Each state's entropy, up to a constant: what a frame costs in a state fitted to it."""
        return 0.0

    def drift(self, anchor: Self) -> float:
        """The largest squared distance from a mean to its anchor, in variances.

        Variances estimated about that anchor lost this factor of their precision.
        """
        return 0.0

    def encode(self, frames: NDArray[Any], n_states: int) -> NDArray[Any]:
        """(T, D) frames as the numbers that the kernel reads."""
        if frames.dtype.kind in "biuf":
            return frames
        result = np.empty(frames.shape)
        for (frame, column), value in np.ndenumerate(frames):
            try:
                result[frame, column] = np.nan if is_missing(value) else float(value)
            except (TypeError, ValueError, OverflowError):
                raise BadValue(frame, column, value, "a number") from None
        return result

    def objection(self, values: Floats, n_states: int) -> tuple[int, str] | None:
        """The column of an encoded frame that the kernel refuses, and what it should have been."""
        return first_wrong(
            np.abs(values) >= LARGEST_VALUE,
            f"a finite number below {LARGEST_VALUE:g} in size",
        )

    def refusal(
        self, n_states: int, features: tuple[str, ...] | None, frame: int, values: list[float]
    ) -> Error:
        """The error for a frame that the kernel refused."""
        column, wanted = self.objection(np.array(values), n_states) or (0, "valid for this model")
        return BadValue(frame, column, values[column], wanted).described(features)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.arguments() | changes)

    def leaves(self) -> list[Emission]:
        """This emission, or the parts of a product."""
        return [self]

    def transformed(self, change: Callable[[Emission], Emission]) -> Emission:
        """The emission with `change` applied to each of its `leaves`."""
        return change(self)

    def take(self, states: Integers) -> Self:
        """The emission whose state k is this one's `states[k]`."""
        arguments = self.arguments().items()
        rows = {k: v[states] for k, v in arguments if isinstance(v, np.ndarray)}
        return self.trusted(**rows, n_states=self.n_states and len(states))

    def unfixed(self, rules: Rules, **counts: int) -> int:
        return sum(count for name, count in counts.items() if name not in rules.fixed)

    def __repr__(self) -> str:
        listed = (f"{k}={getattr(v, 'shape', v)}" for k, v in self.arguments().items())
        return f"{type(self).__name__}({', '.join(listed)})"


def first_wrong(wrong: NDArray[np.bool_], wanted: str) -> tuple[int, str] | None:
    return (int(wrong.argmax()), wanted) if wrong.any() else None


def free_probabilities(rows: Floats) -> int:
    return int(np.count_nonzero(rows) - rows.size // rows.shape[-1])


def sum_of_logs(probabilities: Floats) -> float:
    return float(np.log(probabilities[probabilities > 0]).sum())


def opposite_steps(shape: tuple[int, ...], generator: np.random.Generator) -> Floats:
    """Rows of length 0.8, each even one opposite to the next: the halves of a standard normal."""
    steps = generator.standard_normal((shape[0] // 2, shape[1]))
    steps *= 0.8 / np.linalg.norm(steps, axis=1, keepdims=True)
    return np.stack([steps, -steps], axis=1).reshape(shape)


def choose(rows: Floats, states: Integers, generator: np.random.Generator) -> Integers:
    """A column drawn from the row of each state."""
    cumulative = rows.cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    uniforms = generator.random(len(states))
    chosen = np.empty_like(states)
    for state, frames in frames_by_state(states):
        chosen[frames] = cumulative[state].searchsorted(uniforms[frames], side="right")
    return chosen


def frames_by_state(states: Integers) -> list[tuple[int, Integers]]:
    order = np.argsort(states, kind="stable")
    present, starts = np.unique(states[order], return_index=True)
    return list(zip(present.tolist(), np.split(order, starts)[1:], strict=True))
