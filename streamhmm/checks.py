"""Checks on constructor arguments, and the immutability that lets them be checked only once."""

import operator
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.errors import Error

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Loose enough for rows normalised in float32. Values are kept as given.
SUM_TOLERANCE = 1e-6


class Frozen:
    """An immutable object that its constructor's arguments, named in `parameters`, rebuild."""

    parameters: ClassVar[tuple[str, ...]] = ()
    _cached_names: ClassVar[list[str]]

    def __init_subclass__(cls) -> None:
        cls._cached_names = [
            name for name in dir(cls) if isinstance(getattr(cls, name, None), cached_property)
        ]

    def _set(self, **values: object) -> None:
        self.__dict__.update(values)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable: build a new one")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameters}

    def trusted(self, **changes: object) -> Self:
        """A copy with changes that need no checks. Training checks the model that it ends in."""
        result = object.__new__(type(self))
        result.__dict__.update(self.__dict__)
        for name in self._cached_names:
            result.__dict__.pop(name, None)
        for name, value in changes.items():
            result.__dict__[name] = read_only(value) if isinstance(value, np.ndarray) else value
        return result

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(self.arguments().values())


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be made writeable again."""
    array.setflags(write=False)
    return array.view()


def numbers(name: str, values: ArrayLike, *shapes: tuple[int | None, ...]) -> Floats:
    """A finite, read-only copy with one of `shapes`, where None is any length but zero."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        array = array.astype(np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"{name} must be a rectangular array of numbers: {error}") from None
    if not any(_fits(array.shape, shape) for shape in shapes):
        wanted = " or ".join(str(shape).replace("None", "any") for shape in dict.fromkeys(shapes))
        raise Error(f"{name} must have shape {wanted}, not {array.shape}")
    require(name, array, np.isfinite(array), "finite")
    return read_only(array)


def _fits(shape: tuple[int, ...], pattern: tuple[int | None, ...]) -> bool:
    return len(shape) == len(pattern) and all(
        size > 0 and wanted in (None, size) for size, wanted in zip(shape, pattern, strict=True)
    )


def require(name: str, array: Floats, holds: NDArray[np.bool_], what: str) -> None:
    """Name the first entry of which `holds` is false."""
    if not holds.all():
        index = np.argwhere(~holds)[0].tolist()
        state = f" (state {index[0]})" if index else ""
        raise Error(f"{name}{index or ''}{state} is {array[tuple(index)]}, but must be {what}")


def require_unit_sums(name: str, sums: Floats) -> None:
    wrong = np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)
    if wrong.size:
        row = f" row {wrong[0]} (state {wrong[0]})" if sums.ndim else ""
        raise Error(f"{name}{row} sums to {sums.flat[wrong[0]]:.10g}, but must sum to 1")


def distributions(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    """`numbers` whose last axis holds probabilities that sum to 1."""
    array = numbers(name, values, shape)
    require(name, array, array >= 0, "a probability, not negative")
    require_unit_sums(name, np.asarray(array.sum(axis=-1)))
    return array


def distinct(name: str, values: Iterable[Any], count: int) -> tuple[Any, ...]:
    try:
        items = tuple(item.item() if isinstance(item, np.generic) else item for item in values)
        seen = set(items)
    except TypeError:
        raise Error(f"{name} must be a list of {count} names or numbers") from None
    if len(items) != count:
        raise Error(f"{name} has {len(items)} entries, but the model needs {count}")
    if len(seen) < count:
        last_place = {item: place for place, item in enumerate(items)}
        repeated = next(item for place, item in enumerate(items) if last_place[item] != place)
        raise Error(f"{name} lists {repeated!r} more than once")
    return items


def names(name: str, values: Iterable[object] | None, count: int) -> tuple[str, ...] | None:
    if values is None:
        return None
    return distinct(name, map(str, distinct(name, values, count)), count)


def whole_number(name: str, value: Any, lowest: int, highest: int = 2**48) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise Error(f"{name} must be a whole number, not {value!r}") from None
    if not lowest <= number <= highest:
        limit = f"at least {lowest}" if number < lowest else f"at most {highest:,}"
        raise Error(f"{name} must be {limit}, not {number}")
    return number
