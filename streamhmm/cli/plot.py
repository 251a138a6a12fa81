"""`streamhmm plot`: a picture of a decode."""

import io
import re
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import streamhmm as sh
from streamhmm.cli.decode import DEFAULT_LAG
from streamhmm.cli.options import Files, reads_input
from streamhmm.cli.terminal import say
from streamhmm.extras import require
from streamhmm.io.options import ReadOptions

SUFFIXES = (".png", ".svg", ".pdf")


@reads_input
def plot(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    files: Files,
    output: Annotated[
        Path, Option("--output", "-o", metavar="PICTURE", help="A .png, .svg or .pdf to write.")
    ],
    show: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="The features to draw.  [default: the first six]"),
    ] = None,
    frames: Annotated[
        str, Option(metavar="A:B", help="Draw only frames A to B-1, counted from 0.")
    ] = ":",
    lag: Annotated[
        int, Option(metavar="L", min=0, help="Decide each frame L frames later.")
    ] = DEFAULT_LAG,
    offline: Annotated[
        bool, Option("--offline", help="Draw the best path and the smoothed posteriors.")
    ] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Draw the data coloured by state, the posteriors and the surprise.

    \b
    Examples:
      streamhmm plot office.json today.csv -o today.png
      streamhmm plot office.json today.csv --show Light,CO2 --frames 500:900 --offline -o noon.svg
    """
    if not (bounds := re.fullmatch(r"([0-9]{1,18})?:([0-9]{1,18})?", frames)):
        raise BadParameter(f"{frames!r} is not like 500:900, :900 or 500:", param_hint="--frames")
    if output.suffix.lower() not in SUFFIXES:  # which also keeps `-o *.csv` from replacing data
        raise sh.Error(f"{output} must end in one of {', '.join(SUFFIXES)}")
    if not output.parent.is_dir():
        raise sh.Error(f"cannot write {output}: there is no folder {output.parent}")
    require("matplotlib", "plot", "`streamhmm plot`")

    from streamhmm import plotting
    from streamhmm.cli.decode import impossible
    from streamhmm.io.atomic import write_atomically
    from streamhmm.io.inputs import Needs, read_sequences

    model = sh.load(model_file)
    sequences = read_sequences(files, Needs.of(model), reading)
    read = [(sequence, batch) for sequence in sequences if (batch := sequence.whole()) is not None]
    if not read:
        raise sh.Error(f"there are no frames to draw in {', '.join(files)}")
    first, known = read[0][0], model.features or ()
    name = Path(first.source).name + first.name.removeprefix(first.source)  # without the folders
    try:
        figure = plotting.plot(
            model,
            *(batch.observations for _, batch in read),
            lag=lag,
            offline=offline,
            show=show and [n for t in show for n in ([t] if t in known else re.split(", *", t))],
            frames=slice(*(None if bound is None else int(bound) for bound in bounds.groups())),
            times=_times([batch.times for _, batch in read]),
            time_name=" ".join(first.time_names),
            title=name + f" and {len(read) - 1:,} more" * (len(read) > 1),
        )
    except plotting.ImpossibleSequence as error:
        (sequence, batch), frame = read[error.sequence], error.frame
        raise impossible(sequence, batch, min(frame, len(batch.observations) - 1), frame) from None
    picture = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        figure.savefig(picture, format=output.suffix[1:].lower())
    write_atomically(output, picture.getvalue())
    for warning in caught[:1]:  # a font that lacks a script warns of every letter
        say(f"Warning: {warning.message}")
    say(f"Wrote {output}.")


def _times(by_sequence: list[list[Any]]) -> Any:
    """Each frame's time columns as one text, such as a date and a clock time."""
    import pyarrow as pa
    import pyarrow.compute as pc

    columns = [pa.chunked_array(parts) for parts in zip(*by_sequence, strict=True)]
    if len(columns) > 1:
        return pc.binary_join_element_wise(*columns, " ")
    return columns[0] if columns else None
