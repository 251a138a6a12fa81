"""`streamhmm sample`: data drawn from a model, as CSV."""

import sys
from collections.abc import Callable
from itertools import chain, repeat
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import streamhmm as sh
from streamhmm.io.text import quoted


def sample(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    frames: Annotated[
        int,
        Option("--frames", "-n", metavar="T", min=0, help="Rows in a sequence, unless it ends."),
    ] = 1000,
    seed: Annotated[
        int | None, Option(metavar="N", min=0, help="The same seed gives the same rows.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="COLUMN", help="Add the true states, as a column of this name.")
    ] = None,
    sequences: Annotated[
        int | None,
        Option(metavar="K", min=1, help="Draw K sequences, numbered in a column `sequence`."),
    ] = None,
) -> None:
    """Draw data from a model, and write it to stdout as CSV.

    \b
    Examples:
      streamhmm sample office.json --frames 5000 --seed 1 > made-up.csv
      streamhmm sample office.json --labels state | streamhmm train - --labels state -o copy.json
      streamhmm sample word.json --sequences 100 > takes.csv
    """
    import numpy as np

    from streamhmm.blocks import sample_in_blocks
    from streamhmm.io.decoded import as_cell
    from streamhmm.io.kinds import Kind, kinds_of

    def speller(kind: Any) -> Callable[[Any], str]:
        if isinstance(kind, Kind):
            return "{:.0f}".format if kind is Kind.COUNT else repr
        # A lone sign, as for a strand or a gap in DNA, is no formula, and must be read back.
        return {s: s if s in ("+", "-") else as_cell(str(s)) for s in kind}.__getitem__

    model = sh.load(model_file)
    header = list(model.features or (f"x{n}" for n in range(1, model.n_features + 1)))
    for name in ["sequence"] * (sequences is not None) + ([] if labels is None else [labels]):
        if name.casefold() in map(str.casefold, header):
            raise sh.Error(f"there is already a column {quoted(name)}, so it cannot be added")
        header.append(name)
    spellers = list(map(speller, kinds_of(model.emission, model.n_states)))
    state_cells = np.array(list(map(as_cell, model.state_names)), object)
    generator = np.random.default_rng(seed)
    # The header waits for the first block, so that a model which cannot be sampled prints nothing.
    pending = [",".join(map(as_cell, header))]
    for number in range(sequences or 1):
        for values, states in sample_in_blocks(model, frames, generator):
            by_column = values.reshape(len(states), -1).T.tolist()
            columns: list[Any] = list(map(map, spellers, by_column))
            if sequences is not None:
                columns.append(repeat(str(number), len(states)))
            if labels is not None:
                columns.append(state_cells[states])
            _write(chain(pending, map(",".join, zip(*columns, strict=True))))
            pending = []
    if pending:
        _write(pending)


def _write(lines: Any) -> None:
    sys.stdout.buffer.write(("\n".join(lines) + "\n").encode())
