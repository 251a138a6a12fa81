"""Delimited text as batches of observations.

For a command that feeds a model (the format options are in streamhmm.cli.options):

    with open_table(path, ReadOptions(missing, separator, decimal, header_line, encoding)) as table:
        for batch in table.frames(n_features, features, symbols, columns):
            decoder.push(batch.observations)

and to print the updates, from streamhmm.io.decoded:

    writer = DecodedWriter(sys.stdout.buffer, state_names, table.time_names)
    writer.add(update, batch.times)  # for each push
    writer.add(final_update)
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from streamhmm.io.options import ReadOptions


class Batch(NamedTuple):
    observations: NDArray[Any]  # (T, D) float64, or (T,) symbols; on a pipe, what has arrived
    times: list[Any]  # the time columns, as typed


class Table:
    time_names: list[str]

    def frames(
        self,
        n_features: int,
        features: Sequence[str] | None = None,
        symbols: Sequence[int] | Sequence[str] | None = None,
        columns: str | None = None,
    ) -> Iterator[Batch]:
        """The rows as a model wants them. `columns` is the text of the --columns option."""
        raise NotImplementedError


def open_table(path: str | Path, options: ReadOptions) -> AbstractContextManager[Table]:
    """Open a file, or standard input for `-`."""
    raise NotImplementedError
