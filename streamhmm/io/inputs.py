"""Any supported input as sequences of batches for a model, in bounded memory.

for sequence in read_sequences(files, Needs.of(model), options):
    decoder = Decoder(model)
    for batch in sequence.batches:
        decoder.push(batch.observations)
"""

from collections import abc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamhmm.errors import Error
from streamhmm.io.columns import name_key
from streamhmm.io.decoded import as_column
from streamhmm.io.files import STANDARD_INPUT, expand, open_bytes
from streamhmm.io.formats import open_table
from streamhmm.io.kinds import ColumnKind, is_symbolic, kinds_of
from streamhmm.io.lines import BadLine
from streamhmm.io.options import ReadOptions
from streamhmm.io.sentinels import lowest_means
from streamhmm.io.sound import sound_blocks, sound_format
from streamhmm.io.tables import Batch
from streamhmm.io.text import listed, sequence_name

if TYPE_CHECKING:
    from streamhmm import AudioSettings
    from streamhmm.model import HMM


@dataclass(frozen=True)
class Needs:
    """What a reader must know of a model, which may live on a server."""

    kinds: abc.Sequence[ColumnKind]
    features: abc.Sequence[str] | None = None
    states: abc.Sequence[str] = ()
    lowest_means: abc.Sequence[float] | None = None
    audio: "AudioSettings | None" = None
    missing: abc.Sequence[str] | None = None

    @classmethod
    def of(cls, model: "HMM") -> Self:
        emission, size = model.emission, model.n_states
        return cls(
            kinds_of(emission, size),
            model.features,
            model.state_names,
            lowest_means(emission, size),
            model.audio,
            model.missing,
        )


@dataclass(frozen=True)
class Sequence:
    """One sequence, whose batches must be used up before the next sequence is taken."""

    source: str
    time_names: list[str]
    batches: Iterator[Batch]
    unit: str  # what a batch's `lines` count
    key_name: str | None = None  # the column that splits the file
    key: str | None = None
    one_of_many_files: bool = False
    is_audio: bool = False

    @property
    def name(self) -> str:
        return sequence_name(self.source, self.key_name, self.key)

    @property
    def keys(self) -> dict[str, str]:
        """The output columns that tell this sequence from the others."""
        keys = {} if self.key_name is None else {self.key_name: self.key or ""}
        if not self.one_of_many_files:
            return keys
        return {"source_file" if "file" in keys else "file": self.source} | keys

    def fault(self, batch: Batch, row: int, problem: str) -> Error:
        line = int(batch.lines.take(row, mode="clip"))
        return BadLine(self.source, line, problem, unit=self.unit)

    def whole(self) -> Batch | None:
        """All the batches as one; None if there are no rows."""
        batches = list(self.batches)
        if not batches:
            return None
        observations, times, lines = zip(*batches, strict=True)
        columns = [pa.concat_arrays(column) for column in zip(*times, strict=True)]
        return Batch(np.concatenate(observations), columns, np.concatenate(lines))


def read_sequences(
    files: abc.Sequence[str | Path], needs: Needs, options: ReadOptions
) -> Iterator[Sequence]:
    """The sequences of files and folders, or of standard input for `-`.

    All have the time columns and keys of the first, so that they fit under one header.
    """
    names, options = expand(files), options.with_stored(needs.missing)
    for name in names:
        if name != "-":
            Path(name).stat()  # a mistyped name fails before any output
    many = names != [str(files[0])]
    first = None
    for name in names:
        for sequence in _read_file(name, needs, options):
            first = first or sequence
            yield replace(_like(first, sequence), one_of_many_files=many)


def _read_file(name: str, needs: Needs, options: ReadOptions) -> Iterator[Sequence]:
    source = STANDARD_INPUT if name == "-" else name
    if sound_format(name, options, needs.audio is not None):
        if needs.audio is None:
            raise Error(f"{source} is audio, but the model was not trained on audio")
        batches = _timed(sound_blocks(name, needs.audio, options), needs.audio)
        if name != "-":  # a file that is not audio fails before any output
            batches = chain(list(islice(batches, 1)), batches)
        yield Sequence(source, ["time"], batches, "frame", is_audio=True)
        return
    with open_bytes(name) as stream:
        table = open_table(stream, source, options, all(map(is_symbolic, needs.kinds)))
        convert = table.converter(needs.kinds, needs.features, needs.states, needs.lowest_means)
        for key, rows in table.sequences():
            yield Sequence(source, table.time_names, convert(rows), table.unit, table.key_name, key)


def _timed(blocks: Iterator[NDArray[Any]], settings: "AudioSettings") -> Iterator[Batch]:
    done = 0
    for block in blocks:
        frames = np.arange(done, done + len(block))
        done += len(block)
        yield Batch(
            block, [as_column([repr(settings.seconds(f)) for f in frames.tolist()])], frames
        )


def _like(first: Sequence, sequence: Sequence) -> Sequence:
    """Put a later file's time columns in the order of the first file's."""
    wanted, own = ([name_key(name) for name in s.time_names] for s in (first, sequence))
    if first.is_audio != sequence.is_audio:
        raise Error(f"of {first.source} and {sequence.source} only one is audio; read them apart")
    if len(wanted) != len(own) or (first.key is None) != (sequence.key is None):
        ours, theirs = (
            listed([*s.time_names, *filter(None, [s.key_name])]) or "none"
            for s in (sequence, first)
        )
        raise Error(
            f"{sequence.source} has other time or key columns ({ours}) than {first.source} "
            f"({theirs}); read it on its own"
        )
    batches = sequence.batches
    if wanted != own and sorted(wanted) == sorted(own):
        order = [own.index(name) for name in wanted]
        batches = (batch._replace(times=[batch.times[i] for i in order]) for batch in batches)
    return replace(sequence, time_names=first.time_names, key_name=first.key_name, batches=batches)
