"""`streamhmm train`: fit a model to tables."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import streamhmm as sh
from streamhmm.cli.options import Columns, Decimal, Encoding, HeaderLine, Missing, Separator
from streamhmm.cli.terminal import say
from streamhmm.io.options import ReadOptions
from streamhmm.io.text import listed


def train(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Tables, one sequence each; - is stdin.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="Where to write the model.")
    ],
    states: Annotated[
        int | None, Option(metavar="N", min=1, help="Learn this many states by Baum-Welch.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="COLUMN", help="Count from the states in this column.")
    ] = None,
    init: Annotated[
        Path | None, Option(metavar="MODEL", help="Continue Baum-Welch from this model.")
    ] = None,
    columns: Columns = None,
    emission: Annotated[
        str | None, Option(metavar="KIND", help="gaussian (the default) or categorical.")
    ] = None,
    covariance: Annotated[
        str | None, Option(metavar="KIND", help="diag (the default) or full.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", min=0, help="Seeds the first guess.")] = None,
    max_iter: Annotated[
        int | None, Option("--max-iter", "--iterations", metavar="N", help="The most iterations.")
    ] = None,
    tol: Annotated[
        float | None,
        Option("--tol", "--tolerance", metavar="X", help="Stop at this gain per frame."),
    ] = None,
    pseudocount: Annotated[
        float | None, Option(metavar="X", help="Added to counts, so that nothing is ruled out.")
    ] = None,
    missing: Missing = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_line: HeaderLine = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Fit a model to tables. Give one of --states, --labels and --init.

    \b
    Examples:
      streamhmm train monday.csv tuesday.csv --states 3 -o room.json
      streamhmm train office.csv --columns Light,CO2 --labels Occupancy -o office.json
      streamhmm train rolls.txt --emission categorical --states 2 -o dice.json
    """
    from streamhmm.io.sequences import read_sequences

    if [states, labels, init].count(None) != 2:
        raise sh.Error("give exactly one of --states N, --labels COLUMN and --init MODEL")
    if init and (emission or covariance):
        raise sh.Error("--init keeps that model's kind; leave out --emission and --covariance")
    _check_output(output, files)
    start = sh.load(init) if init else None
    sequences = read_sequences(
        files,
        ReadOptions(missing, separator, decimal, header_line, encoding),
        columns=columns,
        labels=labels,
        symbolic=emission == "categorical",
        model=start,
    )
    settings: dict[str, Any] = {
        "init": start,
        "labels": sequences.labels or None,
        "features": sequences.features,
        "emission": emission,
        "covariance": covariance,
        "seed": seed,
        "max_iter": max_iter,
        "tol": tol,
        "pseudocount": pseudocount,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    result = sh.fit(sequences.data, states, **given)
    result.model.save(output)

    frames = sum(map(len, sequences.data))
    features = f" of {listed(sequences.features)}" if sequences.features else ""
    say(f"Trained {result.model.n_states} states on {frames:,} frames{features}.")
    if labels is None:
        outcome = "Converged" if result.converged else "Stopped, not converged (see --max-iter),"
        say(f"{outcome} after {len(result.history)} iterations.")
    say(f"Log-likelihood {result.log_likelihood:.6g}. Wrote {output}.")


def _check_output(output: Path, files: list[str]) -> None:
    """Fail before training, and never replace data: `-o *.csv` is an easy slip."""
    if not output.parent.is_dir():
        raise sh.Error(f"cannot write {output}: there is no folder {output.parent}")
    if output.is_dir():
        raise sh.Error(f"{output} is a folder; give -o the name of a file")
    if not output.is_file():
        return
    with output.open("rb") as existing:
        holds_other_data = existing.read(64).lstrip()[:1] not in (b"", b"{")
    if holds_other_data or any(file != "-" and output.samefile(file) for file in files):
        raise sh.Error(f"{output} exists and is not a model; give -o another name")
