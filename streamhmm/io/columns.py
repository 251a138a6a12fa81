"""What each column of a table is for, and finding columns by name."""

import re
import unicodedata
from collections.abc import Sequence
from enum import StrEnum
from itertools import groupby
from operator import itemgetter

import numpy as np

from streamhmm.errors import Error
from streamhmm.io.layout import Layout
from streamhmm.io.spelling import PLAIN_NUMBER, is_missing, is_time, resembles_number
from streamhmm.io.text import listed, quoted

_TIME_NAME = re.compile(
    r"(unix|utc|local|epoch)?(date|time|datetime|timestamp|epoch|year|month|day|hour|minute)"
    r"(utc|[mun]?s)?([(\[].*)?"
)
# These mark a time only over rising values: "T" may be a temperature, "response_time" a feature.
_TIME_WORDS = {"time", "date", "timestamp", "elapsed", "seconds", "second", "sec", "ms", "ts", "t"}
_ROW_NAMES = {"#", "index", "idx", "row", "rownumber", "record", "id", "unnamed:0"}
_ROW_WORDS = {"n", "no", "nr", "frame", "sample", "step", "seq", "id", "index"}
_TELLING_ROWS = 6  # fewer values rise evenly by chance too often
_UNIX_TIME_2001 = 1e9


class Role(StrEnum):
    NUMBERS = "numbers"
    TEXT = "text"
    TIME = "time"
    ROW_NUMBER = "row number"
    EMPTY = "empty"
    SEQUENCE = "sequence"


def name_key(name: str) -> str:
    """A name without what varies: case, how words are joined, and a spreadsheet's text mark."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"^# |^'(?=[-+=@])|[\s_]|(?<=\w)-(?=[a-z])", "", name)


def _role(name: str | None, sample: list[str]) -> Role:
    cells = [cell for cell in sample if not is_missing(cell)]
    if name == "" and not cells:
        return Role.EMPTY
    if _TIME_NAME.fullmatch(name_key(name or "")) or 2 * sum(map(is_time, cells)) > len(cells):
        return Role.TIME
    if name_key(name or "") in _ROW_NAMES:
        return Role.ROW_NUMBER
    if cells and not any(map(resembles_number, cells)):
        return Role.TEXT
    pointed = (cell.replace(",", ".") for cell in cells)
    values = np.array([float(cell) for cell in pointed if re.fullmatch(PLAIN_NUMBER, cell)])
    values = values[np.abs(values) < 1e300]
    steps = np.diff(values)
    rising = (steps > 0).sum() > 20 * (steps < 0).sum()
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*", name or "")}
    if len(values) < 2:  # the first row of a pipe
        rising = name == "t" or bool(words & {"time", "date", "timestamp", "elapsed"})
    if rising and words & _TIME_WORDS:
        return Role.TIME
    if name == "" or (rising and words and words <= _ROW_WORDS):
        return Role.ROW_NUMBER
    if rising and len(values) >= _TELLING_ROWS:
        if (steps == 1).all():
            return Role.ROW_NUMBER
        if values[0] > _UNIX_TIME_2001 or np.allclose(steps, steps[0], rtol=1e-6, atol=0):
            return Role.TIME
    return Role.NUMBERS


class Columns:
    def __init__(self, source: str, layout: Layout) -> None:
        self._source = source
        self._sample = layout.sample
        self.named = layout.names is not None
        given: Sequence[str | None] = layout.names or [None] * len(layout.sample)
        self.names = [name or f"column{i}" for i, name in enumerate(given, 1)]
        self.roles = [_role(name, cells) for name, cells in zip(given, layout.sample, strict=True)]
        self._by_key: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._by_key.setdefault(name_key(name), []).append(index)

    def split_by(self, key: int) -> None:
        """Mark the column of sequences. Clocks and counters may start again with each."""
        runs = [list(run) for _, run in groupby(enumerate(self._sample[key]), itemgetter(1))]
        longest = [row for row, _ in max(runs, key=len, default=[])]
        for index in self.with_role(Role.NUMBERS) if len(longest) > 1 else ():
            cells = [self._sample[index][row] for row in longest]
            role = _role(self.names[index] if self.named else None, cells)
            if role in (Role.TIME, Role.ROW_NUMBER):
                self.roles[index] = role
        self.roles[key] = Role.SEQUENCE

    def with_role(self, *roles: Role) -> list[int]:
        return [index for index, role in enumerate(self.roles) if role in roles]

    def label(self, index: int) -> str:
        return quoted(self.names[index]) if self.named else str(index + 1)

    def has_all(self, names: Sequence[str]) -> bool:
        return all(name_key(name) in self._by_key for name in names)

    def find(self, name: str, option: str = "--columns") -> int:
        alike = self._by_key.get(name_key(name), [])
        matches = [index for index in alike if self.names[index] == name.strip()] or alike
        if not matches:
            raise Error(
                f"{self._source} has no column {quoted(name)}, only {listed(self.names)}; choose "
                f"with {option}, or with --header-line if those are not its column names"
            )
        if len(matches) > 1:
            raise Error(
                f"{self._source}: columns {matches[0] + 1} and {matches[1] + 1} are both called "
                f"{quoted(name)}; choose by position with {option}"
            )
        return matches[0]

    def find_all(self, names: Sequence[str]) -> list[int]:
        return self._distinct([self.find(name) for name in names])

    def pick(self, choice: str, option: str = "--columns") -> int:
        """A column by name or, failing that, by position from 1."""
        by_position = name_key(choice) not in self._by_key and choice.strip().isdecimal()
        if by_position and 1 <= int(choice) <= len(self.names):
            return int(choice) - 1
        return self.find(choice, option)

    def pick_all(self, choices: str) -> list[int]:
        """Columns from a list with commas between them, though names may hold commas too."""
        pieces, picked = choices.split(","), []
        longest = 1 + max(name.count(",") for name in self.names)
        while pieces:
            sizes = range(longest, 1, -1)
            size = next((n for n in sizes if name_key(",".join(pieces[:n])) in self._by_key), 1)
            picked.append(self.pick(",".join(pieces[:size])))
            del pieces[:size]
        return self._distinct(picked)

    def defaults(self, symbolic: bool, exclude: int | None = None) -> list[int]:
        """The features of a table when nobody has named any."""
        roles = (Role.NUMBERS, Role.TEXT) if symbolic else (Role.NUMBERS,)
        return [index for index in self.with_role(*roles) if index != exclude]

    def for_model(
        self,
        n_features: int,
        features: Sequence[str] | None,
        symbolic: bool,
        choices: str | None,
        exclude: int | None = None,
    ) -> list[int]:
        """The columns that hold a model's features, in the model's order."""
        keys = self.with_role(Role.SEQUENCE)
        if choices is not None:
            chosen = self.pick_all(choices)
            # The model's own names, listed in another order, must not swap its features.
            order = [name_key(name) for name in features or ()]
            if sorted(order) == sorted(name_key(self.names[index]) for index in chosen):
                chosen = chosen if len(set(order)) < len(order) else self.find_all(features or ())
        elif features and self.named:
            chosen = self.find_all(features)
        elif not self.named and len(self.names) - len(keys) == n_features:
            chosen = [index for index in range(len(self.names)) if index not in keys]
        else:
            chosen = self.defaults(symbolic, exclude)
        if len(chosen) != n_features:
            found = f" ({listed([self.names[index] for index in chosen])})" if chosen else ""
            raise Error(
                f"the model takes {n_features} feature(s), but {self._source} gives "
                f"{len(chosen)}{found}; choose with --columns"
            )
        return chosen

    def _distinct(self, indices: list[int]) -> list[int]:
        if len(set(indices)) < len(indices):
            twice = self.label(max(indices, key=indices.count))
            raise Error(f"{self._source}: column {twice} is chosen twice; check --columns")
        return indices
