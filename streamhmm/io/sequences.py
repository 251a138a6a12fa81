"""Whole tables as sequences to train on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.io.options import ReadOptions
from streamhmm.io.spelling import is_missing
from streamhmm.io.tables import Table, open_table
from streamhmm.io.text import listed, notice, quoted

if TYPE_CHECKING:
    from streamhmm.model import HMM

# "007" and "+7" are left as words, since as numbers they would become one and the same.
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,14})(?:[.,]00?)?")
_COMMON_SENTINELS = (-200, -999, -9999, -99999)


@dataclass
class Sequences:
    data: list[NDArray[Any]] = field(default_factory=list)
    labels: list[NDArray[Any]] = field(default_factory=list)
    features: list[str] | None = None  # None for tables without a header


def read_sequences(
    paths: Sequence[str | Path],
    options: ReadOptions,
    *,
    columns: str | None = None,
    labels: str | None = None,
    symbolic: bool = False,
    model: "HMM | None" = None,
) -> Sequences:
    """Read one sequence a file. The model, or else the first file, sets the features."""
    result = Sequences()
    symbols = getattr(model.emission, "symbols", None) if model else None
    symbolic = symbols is not None if model else symbolic
    width, names = (model.n_features, model.features) if model else (0, None)
    for path in paths:
        with open_table(path, options, symbolic) as table:
            label = None if labels is None else table.columns.pick(labels)
            if width:
                chosen = table.columns.for_model(width, names, symbolic, columns, label)
            else:
                chosen = _choose_features(table, columns, label, symbolic)
            if label in chosen:
                raise Error(f"{table.source}: the --labels column cannot be a feature too")
            if names is None and table.columns.named:
                names = tuple(table.columns.names[index] for index in chosen)
            width = len(chosen)
            data, states = [], []
            for rows in table.rows():
                if symbolic and symbols is None:
                    data.append(table.cells.words(rows, chosen[0]))
                else:
                    data.append(table.observations(rows, chosen, symbols))
                if label is not None:
                    states.append(table.cells.labels(rows, label))
            if not data:
                raise Error(f"{table.source} has no rows of data")
            result.data.append(np.concatenate(data))
            if symbolic:
                table.check_header(chosen[0], symbols or set(result.data[-1]))
            result.labels += [np.concatenate(states)] if states else []
    result.features = list(names) if names else None
    result.labels = _as_whole_numbers(result.labels, labels=True)
    if symbolic and symbols is None:
        result.data = _as_whole_numbers(result.data, labels=False)
    elif not symbolic:
        _check_values(result, may_drop=columns is None and model is None)
    return result


def _choose_features(
    table: Table, choices: str | None, label: int | None, symbolic: bool
) -> list[int]:
    columns = table.columns
    chosen = columns.defaults(symbolic, label) if choices is None else columns.pick_all(choices)
    if choices is None:
        left_out = [
            f"{columns.label(index)} ({role})"
            for index, role in enumerate(columns.roles)
            if index != label and index not in chosen
        ]
        if not chosen:
            found = ", ".join(left_out) or "the labels"
            raise Error(
                f"{table.source} has no column of features, only {found}; choose with --columns, "
                "or train on words with --emission categorical"
            )
        if left_out:
            notice(f"{table.source}: leaving out {', '.join(left_out)}; --columns overrides this")
    names = [columns.names[index] for index in chosen]
    if symbolic and len(chosen) > 1:
        raise Error(f"symbols come from one column; choose among {listed(names)} with --columns")
    return columns.find_all(names) if choices is None else chosen


def _as_whole_numbers(sequences: list[NDArray[Any]], labels: bool) -> list[NDArray[Any]]:
    """Words that are all whole numbers become numbers, so that 10 sorts after 9."""
    numbers: dict[str | None, float] = {}
    for word in set().union(*sequences):
        if word is None or is_missing(word):
            numbers[word] = np.nan
        elif match := _WHOLE_NUMBER.fullmatch(word):
            numbers[word] = int(match[1])
        else:
            return sequences
    gaps = sorted(word or "" for word, number in numbers.items() if np.isnan(number))
    if len(gaps) == len(numbers):
        return sequences
    if labels and gaps:
        raise Error(f"some rows have {listed(gaps)} for a label; with --labels every row needs one")
    return [np.array([numbers[word] for word in words]) for words in sequences]


def _check_values(sequences: Sequences, may_drop: bool) -> None:
    lowest = np.fmin.reduce([np.fmin.reduce(frames) for frames in sequences.data])
    names = sequences.features or [f"feature {i + 1}" for i in range(len(lowest))]
    for sentinel in _COMMON_SENTINELS:
        if suspects := [names[index] for index in np.flatnonzero(lowest == sentinel)]:
            notice(
                f"{sentinel} is the lowest value of {listed(suspects, 3)}; if it stands for no "
                f"value, train and decode with --missing {sentinel}"
            )
    empty = np.isnan(lowest)
    if not empty.any():
        return
    if empty.all() or not may_drop or sequences.features is None:
        raise Error(f"{quoted(names[empty.argmax()])} has no values; choose with --columns")
    notice(f"leaving out {listed([names[i] for i in np.flatnonzero(empty)])} (no values)")
    sequences.features = [names[index] for index in np.flatnonzero(~empty)]
    sequences.data = [frames[:, ~empty] for frames in sequences.data]
