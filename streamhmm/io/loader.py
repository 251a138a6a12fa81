"""One file as sequences. A loader is small and picklable, and reads where it is called."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from streamhmm.errors import Error
from streamhmm.io.columns import Role
from streamhmm.io.files import STANDARD_INPUT, is_pipe, open_bytes
from streamhmm.io.formats import open_table
from streamhmm.io.kinds import ColumnKind, Kind, is_symbolic
from streamhmm.io.lines import BadLine
from streamhmm.io.options import ReadOptions
from streamhmm.io.rows import Rows
from streamhmm.io.sentinels import SentinelGuard
from streamhmm.io.sound import sound_blocks
from streamhmm.io.tables import Table
from streamhmm.io.text import listed, printable, sequence_name

if TYPE_CHECKING:
    from streamhmm import AudioSettings
    from streamhmm.training import Recording


@dataclass(frozen=True)
class Source:
    name: str  # as the user typed it
    content: Path | bytes  # an absolute path, or all that a pipe held, since it is read twice

    @classmethod
    def of(cls, file: str | Path) -> Self:
        if str(file) == "-":
            return cls(STANDARD_INPUT, sys.stdin.buffer.read())
        path = Path(file).absolute()
        return cls(str(file), path.read_bytes() if is_pipe(file) else path)


@dataclass(frozen=True)
class Plan:
    """How to read each table of a job."""

    options: ReadOptions
    kinds: tuple[ColumnKind, ...]  # one for each feature or, while `width` is 0, one for all
    columns: str | None = None  # the text of --columns
    labels: str | None = None  # the text of --labels
    width: int = 0  # 0 until a model or the first table has set the features
    features: tuple[str, ...] | None = None
    lowest_means: Sequence[float] | None = None  # of the --init model
    label_meanings: Mapping[str | None, int | str | None] = field(default_factory=dict)
    label_problem: str = "was not there when the file was first read"
    audio: "AudioSettings | None" = None  # set if the files are audio


@dataclass
class Survey:
    """What a job must know of all its tables before it reads any for good."""

    features: tuple[str, ...] | None = None
    frames: int = 0
    letters: bool = False  # of DNA or protein
    lowest: list[float] = field(default_factory=list)  # by feature; NaN if it has no values
    words: list[set[str]] = field(default_factory=list)  # by feature, for those of Kind.WORD
    labels: set[str] = field(default_factory=set)  # --missing values included
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Loader:
    source: Source
    plan: Plan

    def __call__(self) -> list["Recording"]:
        """The file's sequences, with None for an unknown label."""
        from streamhmm.training import Recording

        plan, recordings = self.plan, []
        if plan.audio:
            blocks = list(
                sound_blocks(self.source.name, plan.audio, plan.options, self.source.content)
            )
            if not blocks:
                raise Error(f"{self.source.name} is too short to hold one frame of audio")
            return [Recording(np.concatenate(blocks), None, self.source.name, plan.features)]
        with self._open(notify=lambda _: None) as (table, chosen, label):
            for name, parts in _sequences(table):
                frames, labels = [], []
                for rows in parts:
                    frames.append(table.observations(rows, chosen, plan.kinds))
                    if label is not None:
                        meanings, problem = plan.label_meanings, plan.label_problem
                        labels.append(table.cells.labels(rows, label, meanings, problem))
                known = np.concatenate(labels) if labels else None
                recordings.append(Recording(np.concatenate(frames), known, name, plan.features))
        return recordings

    def locate(self, message: str, frame: int) -> BadLine | None:
        """A message that starts with a sequence's name, as a fault at the line of its frame."""
        with self._open(notify=lambda _: None) as (table, _, _):
            for name, parts in _sequences(table):
                if message.startswith(prefix := f"{name}: "):
                    lines = np.concatenate([rows.lines for rows in parts])
                    line, problem = int(lines.take(frame, mode="clip")), message[len(prefix) :]
                    return BadLine(table.source, line, problem, unit=table.unit)
        return None

    def survey(self) -> Survey:
        """Check every cell, in bounded memory."""
        if self.plan.audio:
            return Survey(self.plan.features, sum(len(r.observations) for r in self()), lowest=[0])
        found = Survey()
        with self._open(found.notices.append) as (table, chosen, label):
            kinds = self.plan.kinds * (len(chosen) // len(self.plan.kinds))
            found.lowest = [np.nan] * len(chosen)
            found.words = [set() for _ in chosen]
            found.letters = table.letters
            guard = SentinelGuard(
                table.cells, chosen, kinds, self.plan.lowest_means, self.plan.options.literal
            )
            for rows in (rows for _, parts in _sequences(table) for rows in parts):
                found.frames += len(rows.lines)
                for index, values in enumerate(table.features(rows, chosen, kinds, guard)):
                    if values.dtype == object:
                        found.words[index] |= set(values) - {None}
                        values = np.array([0.0 if found.words[index] else np.nan])
                    found.lowest[index] = np.fmin.reduce(values, initial=found.lowest[index])
                if label is not None:
                    found.labels |= set(table.cells.text(rows, label).unique().to_pylist()) - {""}
            for column, kind, words in zip(chosen, kinds, found.words, strict=True):
                table.check_header(column, words if isinstance(kind, Kind) else kind)
            if table.columns.named:
                found.features = tuple(table.columns.names[column] for column in chosen)
        return found

    @contextmanager
    def _open(self, notify: Callable[[str], None]) -> Iterator[tuple[Table, list[int], int | None]]:
        plan = self.plan
        symbolic = [is_symbolic(kind) for kind in plan.kinds]
        with open_bytes(self.source.name, self.source.content) as stream:
            table = open_table(stream, self.source.name, plan.options, all(symbolic), notify)
            label = None if plan.labels is None else table.columns.pick(plan.labels, "--labels")
            if plan.width:
                chosen = table.columns.for_model(
                    plan.width, plan.features, any(symbolic), plan.columns, label
                )
            else:
                chosen = _choose_features(table, plan, label, notify)
            table.check_features(chosen)
            if label in chosen:
                raise Error(f"{table.source}: the --labels column cannot be a feature too")
            yield table, chosen, label


def _sequences(table: Table) -> Iterator[tuple[str, Iterator[Rows]]]:
    first = None
    for key, parts in table.sequences():
        if first := next(parts, None):
            yield printable(sequence_name(table.source, table.key_name, key)), chain([first], parts)
    if first is None:
        raise Error(f"{table.source} has no rows of data")


def _choose_features(
    table: Table, plan: Plan, label: int | None, notify: Callable[[str], None]
) -> list[int]:
    columns, symbolic = table.columns, any(map(is_symbolic, plan.kinds))
    if plan.columns is not None:
        chosen = columns.pick_all(plan.columns)
    else:
        chosen = columns.defaults(symbolic, label)
        left_out = ", ".join(
            f"{columns.label(index)} ({role})"
            for index, role in enumerate(columns.roles)
            if index != label and index not in chosen and role != Role.SEQUENCE
        )
        if not chosen:
            raise Error(
                f"{table.source} has no column of features, only {left_out or 'the labels'}; "
                "choose with --columns, or train on words with --emission categorical"
            )
        if left_out:
            notify(f"{table.source}: leaving out {left_out}; --columns overrides this")
    names = [columns.names[index] for index in chosen]
    if len(plan.kinds) == 1 and symbolic and len(chosen) > 1:
        raise Error(
            f"{table.source}: symbols come from one column; choose among {listed(names)} with "
            "--columns, or give --emission a kind for each"
        )
    if len(plan.kinds) not in (1, len(chosen)):
        raise Error(
            f"--emission names {len(plan.kinds)} kinds, but {table.source} gives {len(chosen)} "
            f"feature(s) ({listed(names)}); choose with --columns"
        )
    return columns.find_all(names) if plan.columns is None else chosen
