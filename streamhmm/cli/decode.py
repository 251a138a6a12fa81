"""`streamhmm decode`: the states and posteriors of a table, as CSV."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import streamhmm as sh
from streamhmm.cli.options import Eager, Files, Legal, Segments, Smooth, reads_input
from streamhmm.io.options import ReadOptions

if TYPE_CHECKING:
    from streamhmm.cli.output import Output
    from streamhmm.io.inputs import Sequence
    from streamhmm.io.tables import Batch
    from streamhmm.service.messages import ModelInfo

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
    segments: Segments = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write each row's state and posteriors to stdout as CSV.

    \b
    Examples:
      streamhmm decode office.json today.csv > states.csv
      streamhmm decode office.json today.csv --offline
      streamhmm decode office.json logs/ --segments
      arecord -t raw -f S16_LE -r 16000 | streamhmm decode words.json - --rate 16000 --segments
      tail -n +1 -f sensor.log | streamhmm decode office.json - --lag 0
    """
    from streamhmm.cli.output import Output
    from streamhmm.io.inputs import Needs, read_sequences

    if offline and (lag is not None or eager or legal):
        raise sh.Error("--lag, --eager and --legal are for streaming; leave them or --offline out")
    model = sh.load(model_file)
    lag = DEFAULT_LAG if lag is None else lag
    legal = legal or joins_words(model)
    for index, sequence in enumerate(read_sequences(files, Needs.of(model), reading)):
        decoder = sh.Decoder(model, lag, smooth=smooth, eager=eager, legal=legal)
        output = Output(model, sequence, segments, with_header=not index)
        if offline:
            _decode_offline(model, sequence, output)
        else:
            decode_stream(decoder, sequence, output)


def joins_words(model: "sh.HMM | ModelInfo") -> bool:
    """Such a model needs --legal, or a revised decision would leave fragments of words."""
    return model.labels is not None and len(model.last_states) > 0


def impossible(sequence: "Sequence", batch: "Batch", row: int, frame: int) -> sh.Error:
    return sequence.fault(
        batch, row, f"no path through the model explains this row (frame {frame})"
    )


def decode_stream(decoder: "sh.Decoder", sequence: "Sequence", output: "Output") -> None:
    try:
        for batch in sequence.batches:
            try:
                output.add(decoder.push(batch.observations), batch.times)
            except sh.ImpossibleObservation as error:
                row = error.frame - decoder.offset
                output.add(decoder.push(batch.observations[:row]), batch.times)
                raise impossible(sequence, batch, row, error.frame) from None
        try:
            output.add(decoder.finish())
        except sh.ImpossibleObservation as error:
            raise sh.Error(f"{sequence.name}: {error}") from None
    except sh.Error:
        # A pipe cannot be read again, so the rows that wait on the lag get their answer.
        with suppress(sh.Error):
            output.add(decoder.finish(ended=False))
        output.close()
        raise
    output.close()


def _decode_offline(model: "sh.HMM", sequence: "Sequence", output: "Output") -> None:
    batch = sequence.whole()
    if batch is None:
        return
    try:
        path, _ = model.viterbi(batch.observations)
    except sh.ImpossibleObservation as error:
        raise impossible(sequence, batch, error.frame, error.frame) from None
    output.writer.add_arrays(path, model.smooth(batch.observations), batch.times)
    output.close()
