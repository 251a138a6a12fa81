"""`streamhmm decode`: the states and posteriors of a table, as CSV."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import streamhmm as sh
from streamhmm.cli.options import Eager, Files, Legal, Smooth, reads_input
from streamhmm.io.options import ReadOptions

if TYPE_CHECKING:
    from streamhmm.io.decoded import DecodedWriter
    from streamhmm.io.inputs import Sequence
    from streamhmm.io.tables import Batch

DEFAULT_LAG = 32


@reads_input
def decode(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    files: Files,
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
    *,
    reading: ReadOptions,
) -> None:
    """Write each row's state and posteriors to stdout as CSV.

    \b
    Examples:
      streamhmm decode office.json today.csv > states.csv
      streamhmm decode office.json today.csv --offline
      tail -n +1 -f sensor.log | streamhmm decode office.json - --lag 0
    """
    from streamhmm.io.decoded import DecodedWriter
    from streamhmm.io.inputs import Needs, read_sequences

    if offline and (lag is not None or eager or legal):
        raise sh.Error("--lag, --eager and --legal are for streaming; leave them or --offline out")
    model = sh.load(model_file)
    lag = DEFAULT_LAG if lag is None else lag
    for index, sequence in enumerate(read_sequences(files, Needs.of(model), reading)):
        decoder = sh.Decoder(model, lag, smooth=smooth, eager=eager, legal=legal)
        writer = DecodedWriter(
            sys.stdout.buffer,
            model.state_names,
            sequence.time_names,
            smooth,
            0,
            sequence.keys,
            not index,
        )
        if offline:
            _decode_offline(model, sequence, writer)
        else:
            decode_stream(decoder, sequence, writer)


def impossible(sequence: "Sequence", batch: "Batch", row: int, frame: int) -> sh.Error:
    return sequence.fault(
        batch, row, f"no path through the model explains this row (frame {frame})"
    )


def decode_stream(decoder: "sh.Decoder", sequence: "Sequence", writer: "DecodedWriter") -> None:
    try:
        for batch in sequence.batches:
            try:
                writer.add(decoder.push(batch.observations), batch.times)
            except sh.ImpossibleObservation as error:
                row = error.frame - decoder.offset
                writer.add(decoder.push(batch.observations[:row]), batch.times)
                raise impossible(sequence, batch, row, error.frame) from None
    except sh.Error:
        # A pipe cannot be read again, so the rows that wait on the lag get their answer.
        with suppress(sh.Error):
            writer.add(decoder.finish())
        raise
    try:
        writer.add(decoder.finish())
    except sh.ImpossibleObservation as error:
        raise sh.Error(f"{sequence.name}: {error}") from None


def _decode_offline(model: "sh.HMM", sequence: "Sequence", writer: "DecodedWriter") -> None:
    batch = sequence.whole()
    if batch is None:
        return
    try:
        path, _ = model.viterbi(batch.observations)
    except sh.ImpossibleObservation as error:
        raise impossible(sequence, batch, error.frame, error.frame) from None
    writer.add_arrays(path, model.smooth(batch.observations), batch.times)
