"""The forms that training data may take, and how each is loaded."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from streamhmm.errors import Error


@dataclass(eq=False, slots=True)
class Recording:
    """One sequence. `name` is used in errors, and `features` names its columns."""

    observations: Any
    labels: Any = None
    name: str | None = None
    features: Sequence[str] | None = None


def is_lazy(observations: object) -> bool:
    return isinstance(observations, str | os.PathLike) or callable(observations)


@dataclass(frozen=True, eq=False)
class Sources:
    """Items of the data as they were given. There may be millions, so none is touched early."""

    items: Sequence[Any]
    labels: Sequence[Any] | None
    are_alike: bool  # unlabelled plain arrays of one type and width, none of them empty
    first: int = 0  # the number of the first item among all

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Recording:
        """A named Recording. A path or a callable is not yet loaded."""
        item = self.items[index]
        given = item if isinstance(item, Recording) else Recording(item)
        is_path = isinstance(given.observations, str | os.PathLike)
        name = os.fspath(given.observations) if is_path else f"sequence {self.first + index}"
        labels = None if self.labels is None else self.labels[index]
        labels = given.labels if labels is None else labels
        return Recording(given.observations, labels, given.name or name, given.features)

    def observations(self) -> Sequence[Any]:
        if self.are_alike:
            return self.items
        return [item.observations if isinstance(item, Recording) else item for item in self.items]

    def part(self, start: int, stop: int) -> "Sources":
        labels = None if self.labels is None else self.labels[start:stop]
        return Sources(self.items[start:stop], labels, self.are_alike, self.first + start)


def as_sources(data: Any, labels: Any, width: int | None) -> Sources:
    if isinstance(data, Iterator):
        data = list(data)
    if _is_one_sequence(data, width):
        is_listed = isinstance(labels, list | tuple) and len(labels) == 1 and np.ndim(labels[0])
        data, labels = [data], labels if is_listed or labels is None else [labels]
    items = list(data)
    if labels is None:
        return Sources(items, None, _are_alike(items))
    if len(labels) != len(items):
        raise Error(f"there are {len(items)} sequences, but labels for {len(labels)}")
    return Sources(items, list(labels), False)


def _are_alike(items: list[Any]) -> bool:
    return (
        set(map(type, items)) == {np.ndarray}
        and set(map(attrgetter("dtype", "ndim"), items)) == {(items[0].dtype, 2)}
        and all(map(len, items))
        and len({x.shape[1] for x in items}) == 1
    )


def _is_one_sequence(data: Any, width: int | None) -> bool:
    if isinstance(data, np.ndarray):
        return data.ndim != 3
    if not isinstance(data, list | tuple) or not data:
        return True
    first = data[0]
    if isinstance(first, str):
        return not first.endswith(".npy")
    if not isinstance(first, list | tuple):
        return not (isinstance(first, Recording) or is_lazy(first) or np.ndim(first))
    # Lists of equally many scalars could be the rows of a table.
    if not first or np.ndim(first[0]) or any(np.size(row) != len(first) for row in data):
        return False
    if width is None and len(data) > len(first) > 1:
        raise Error(
            f"{len(data)} lists of {len(first)} values could be frames or sequences: "
            "pass one array for one sequence, or a list of arrays for several"
        )
    return len(first) == width != 1


def loaded(recording: Recording) -> list[Recording]:
    """The sequences that a recording stands for, with their observations in hand."""
    source = recording.observations
    if not is_lazy(source):
        return [recording]
    if isinstance(source, str | os.PathLike):
        try:
            table = np.lib.format.open_memmap(source, mode="r")
        except (OSError, ValueError) as error:
            raise Error(f"{recording.name}: cannot be read as a .npy array: {error}") from None
        return [replace(recording, observations=table)]
    result = source()
    if isinstance(result, Recording):
        result = [result]
    if not (isinstance(result, list) and all(isinstance(item, Recording) for item in result)):
        result = [Recording(result)]
    return [
        Recording(
            item.observations,
            recording.labels if item.labels is None else item.labels,
            item.name or recording.name,
            item.features or recording.features,
        )
        for item in result
    ]


def named(error: Error, name: str | None) -> Error:
    """`error`, with a recording's name in front."""
    error.args = (f"{name}: {error}", *error.args[1:])
    return error
