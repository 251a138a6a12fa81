"""`streamhmm decode`: the states and posteriors of a table, as CSV."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import streamhmm as sh
from streamhmm.cli.options import (
    Columns,
    Decimal,
    Eager,
    Encoding,
    HeaderLine,
    Legal,
    Missing,
    Separator,
    Smooth,
)
from streamhmm.io.lines import BadLine
from streamhmm.io.options import ReadOptions

if TYPE_CHECKING:
    from streamhmm.io.decoded import DecodedWriter
    from streamhmm.io.tables import Batch

DEFAULT_LAG = 32
_IMPOSSIBLE = "no path through the model explains this row (frame {})"


def decode(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    file: Annotated[str, Argument(metavar="FILE", help="A table; - is stdin.")],
    lag: Annotated[
        int | None,
        Option(
            metavar="L",
            min=0,
            help=f"Decide each row L rows later; 0 answers at once.  [default: {DEFAULT_LAG}]",
        ),
    ] = None,
    offline: Annotated[
        bool, Option("--offline", help="Read everything, then give the best path and smoothing.")
    ] = False,
    smooth: Smooth = False,
    eager: Eager = False,
    legal: Legal = False,
    columns: Columns = None,
    missing: Missing = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_line: HeaderLine = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Write each row's state and posteriors to stdout as CSV.

    \b
    Examples:
      streamhmm decode office.json today.csv > states.csv
      streamhmm decode office.json today.csv --offline
      tail -n +1 -f sensor.log | streamhmm decode office.json - --lag 0
    """
    from streamhmm.io.decoded import DecodedWriter
    from streamhmm.io.kinds import is_symbolic, kinds_of
    from streamhmm.io.tables import open_table

    if offline and (lag is not None or eager or legal):
        raise sh.Error("--lag, --eager and --legal are for streaming; leave them or --offline out")
    options = ReadOptions(missing, separator, decimal, header_line, encoding)
    model = sh.load(model_file)
    kinds = kinds_of(model.emission, model.n_states)
    lag = DEFAULT_LAG if lag is None else lag
    decoder = None if offline else sh.Decoder(model, lag, smooth=smooth, eager=eager, legal=legal)
    with open_table(file, options, all(map(is_symbolic, kinds))) as table:
        batches = table.frames(kinds, model.features, columns, model.state_names)
        writer = DecodedWriter(sys.stdout.buffer, model.state_names, table.time_names, smooth)
        if decoder is None:
            _decode_offline(model, list(batches), writer, table.source)
        else:
            decode_stream(decoder, batches, writer, table.source)


def decode_stream(
    decoder: "sh.Decoder", batches: Iterator["Batch"], writer: "DecodedWriter", source: str
) -> None:
    try:
        for batch in batches:
            try:
                writer.add(decoder.push(batch.observations), batch.times)
            except sh.ImpossibleObservation as error:
                row = error.frame - decoder.offset
                writer.add(decoder.push(batch.observations[:row]), batch.times)
                line = int(batch.lines[row])
                raise BadLine(source, line, _IMPOSSIBLE.format(error.frame)) from None
    except sh.Error:
        # A pipe cannot be read again, so the rows that wait on the lag get their answer.
        with suppress(sh.Error):
            writer.add(decoder.finish())
        raise
    writer.add(decoder.finish())


def _decode_offline(
    model: "sh.HMM", batches: list["Batch"], writer: "DecodedWriter", source: str
) -> None:
    import numpy as np
    import pyarrow as pa

    if not batches:
        return
    observations = np.concatenate([batch.observations for batch in batches])
    try:
        path, _ = model.viterbi(observations)
    except sh.ImpossibleObservation as error:
        lines = np.concatenate([batch.lines for batch in batches])
        line = int(lines.take(error.frame, mode="clip"))
        raise BadLine(source, line, _IMPOSSIBLE.format(error.frame)) from None
    by_column = zip(*(batch.times for batch in batches), strict=True)
    writer.add_arrays(path, model.smooth(observations), [pa.concat_arrays(c) for c in by_column])
