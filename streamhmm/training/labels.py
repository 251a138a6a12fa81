"""Labels: which are unknown, which states they make, and each frame's state number."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.frames import as_array, is_missing

UNKNOWN = -1


class Labels(NamedTuple):
    """One sequence's labels: its distinct values, and each frame's index among them."""

    values: list[Any]  # None stands for unknown
    indexes: NDArray[np.int32]

    def states(self, numbers: Mapping[Any, int]) -> NDArray[np.int32]:
        for value in self.values:
            if value not in (None, UNKNOWN) and value not in numbers:
                raise Error(f"the label {value!r} is not a state of the model")
        table = [numbers.get(value, UNKNOWN) for value in self.values]
        return np.array(table, np.int32)[self.indexes]


def read_labels(given: Any, frames: int) -> Labels:
    array = as_array(given)
    if array.shape not in ((frames,), (frames, 1)):
        raise Error(f"there are {frames} frames, but the labels have shape {array.shape}")
    if array.dtype.kind == "O":
        places: dict[Any, int] = {}
        indexes: Any = [places.setdefault(_plain(value), len(places)) for value in array.flat]
        values = list(places)
    else:
        distinct, indexes = np.unique(array.ravel(), return_inverse=True)
        values = list(map(_plain, distinct.tolist()))
    return Labels(values, np.asarray(indexes, np.int32))


def _plain(value: Any) -> Any:
    if is_missing(value) or value == "":
        return None
    if isinstance(value, Real) and not isinstance(value, bool):
        return int(float(value)) if float(value).is_integer() else float(value)
    return value if isinstance(value, bool) else str(value)


def without_placeholder(labels: frozenset[Any], are_numbered: bool) -> frozenset[Any]:
    """-1 stands for unknown, unless the other labels show a scale that it belongs to."""
    others = labels - {None, UNKNOWN}
    is_scale = all(isinstance(label, int | float) for label in others) and (
        0 not in others or min(others) < 0
    )
    if UNKNOWN not in labels or (others and is_scale and not are_numbered):
        return labels
    return others | {None}


def name_states(labels: Collection[Any], n_states: int | None) -> tuple[str, ...] | None:
    """The names that labels give a fresh model; None where they are state numbers."""
    is_whole = all(type(label) is int and label >= 0 for label in labels)
    # Too many whole numbers are taken as numbers too, so that the one out of range is found.
    if n_states is not None and is_whole and (max(labels) < n_states or len(labels) > n_states):
        return None
    ordered = sorted(labels, key=lambda label: (isinstance(label, str), label))
    names = list(dict.fromkeys(map(str, ordered)))
    if not names:
        raise Error("every label is unknown")
    if n_states is not None and n_states < len(names):
        raise Error(f"the labels name {len(names)} states, but n_states is {n_states}")
    spare = (f"unlabelled {k}" for k in range(1, (n_states or 0) - len(names) + 1))
    return (*names, *spare)


def state_numbers(labels: Collection[Any], names: tuple[str, ...]) -> dict[Any, int]:
    """Each label's state: by name if it is one, else by number."""
    places = {name: place for place, name in enumerate(names)}
    numbered = {label: label for label in labels if type(label) is int and 0 <= label < len(names)}
    by_name = {label: places[str(label)] for label in labels if str(label) in places}
    return numbered if len(by_name) < len(numbered) == len(labels) else by_name
