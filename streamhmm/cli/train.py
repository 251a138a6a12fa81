"""`streamhmm train`: fit a model to tables, FASTA or audio."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Exit, Option

from streamhmm.cli.holdout import split_files
from streamhmm.cli.options import Files, reads_input
from streamhmm.cli.report import Report
from streamhmm.errors import Error
from streamhmm.io.files import expand, format_of
from streamhmm.io.options import ReadOptions

FAMILIES = ("gaussian", "mixture", "student-t", "poisson", "categorical", "scores")
MAX_STATE_COUNTS = 100


@reads_input
def train(
    files: Files,
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="Where to write the model.")
    ],
    states: Annotated[
        str | None, Option(metavar="N", help="Learn this many states, or the best of 2-6 or 2,4.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="COLUMN", help="The known states; an empty cell is unknown.")
    ] = None,
    init: Annotated[
        Path | None, Option(metavar="MODEL", help="Continue from this model, keeping its states.")
    ] = None,
    holdout: Annotated[
        list[str] | None,
        Option(
            metavar="FILE...", help="Publish only if no worse than --init on these; else exit 3."
        ),
    ] = None,
    emission: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help=f"{', '.join(FAMILIES)}; or A,B with one for each column.  [default: gaussian]",
        ),
    ] = None,
    components: Annotated[
        int | None, Option(metavar="K", min=1, help="Gaussians in each state of a mixture.")
    ] = None,
    covariance: Annotated[
        str | None, Option(metavar="KIND", help="diag (the default), full, tied or spherical.")
    ] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="baum-welch (the default) or viterbi.")
    ] = None,
    topology: Annotated[
        str | None, Option(metavar="NAME", help="full (the default) or left-right.")
    ] = None,
    end: Annotated[bool, Option("--end", help="Learn where sequences end too.")] = False,
    fixed: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Parameters to keep: start, transitions, emission, means..."),
    ] = None,
    criterion: Annotated[
        str | None, Option(metavar="NAME", help="Chooses among --states: bic (the default) or aic.")
    ] = None,
    restarts: Annotated[
        int | None, Option(metavar="N", min=1, help="How many starting points to try.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", min=0, help="Seeds the starting points.")
    ] = None,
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
    threads: Annotated[
        int | None, Option(metavar="N", min=1, help="How many threads share the work.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read and train on this Dask cluster's workers.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Report on stdout as one JSON object.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Fit a model to tables, FASTA or audio. Give --states, --labels or --init.

    \b
    Examples:
      streamhmm train monday.csv tuesday.csv --states 2-6 -o room.json
      streamhmm train office.csv --columns Light,CO2 --labels Occupancy -o office.json
      streamhmm train rolls.txt --emission categorical --states 2 -o dice.json
      streamhmm train zero/ --states 8 --topology left-right --end -o zero.json
      streamhmm train may/*.csv --init room.json --holdout june/*.csv -o room.json
    """
    from streamhmm.cli.job import Job

    counts = [] if states is None else state_counts(states)
    settings: dict[str, Any] = {
        "components": components,
        "covariance": covariance,
        "method": method,
        "topology": topology,
        "end": end or None,
        "fixed": _names(",".join(fixed)) if fixed else None,
        "criterion": criterion,
        "restarts": restarts,
        "seed": seed,
        "max_iter": max_iter,
        "tol": tol,
        "pseudocount": pseudocount,
        "threads": threads,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    report = Report()
    try:
        files, held_out = split_files(files, holdout or [], sys.argv)
        letters = (reading.format or format_of(expand(files, quiet=True)[0])) == "fasta"
        families = _names(emission or ("categorical" if letters else "gaussian"))
        if not (counts or init or labels is not None):
            raise Error("give --states N, --labels COLUMN or --init MODEL")
        if held_out and not init:
            raise Error("--holdout needs --init MODEL, the model to compare with")
        if init:
            _check_init(settings | {"states": states, "emission": emission})
        _check_families(families, components)
        status = Job(
            files=files,
            held_out=held_out,
            output=output,
            init=init,
            options=reading,
            columns=reading.columns,
            labels=labels,
            families=families,
            counts=counts,
            scheduler=scheduler,
            settings=given,
            report=report,
        ).run()
    except BadParameter:
        as_json = False  # a mistyped command is no job
        raise
    except Exception as error:
        report.error = str(error)
        raise
    finally:
        if as_json:
            report.print_json()
    raise Exit(status)


def state_counts(text: str) -> list[int]:
    """The numbers that "3", "2-6" or "2,4,8-10" stands for."""
    counts: set[int] = set()
    for piece in _names(text):
        match = re.fullmatch(r"([0-9]{1,9})(?: *- *([0-9]{1,9}))?", piece)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span or span[0] < 1:
            raise BadParameter(f"{text!r} is not like 3, 2-6 or 2,4", param_hint="--states")
        counts.update(span[: MAX_STATE_COUNTS + 1])
        if len(counts) > MAX_STATE_COUNTS:
            raise BadParameter(f"try at most {MAX_STATE_COUNTS} counts", param_hint="--states")
    return sorted(counts)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _check_init(settings: dict[str, Any]) -> None:
    for name in ("states", "emission", "components", "topology", "end", "restarts"):
        if settings[name] is not None:
            raise Error(f"--init keeps that model's states and form; leave out --{name}")


def _check_families(families: list[str], components: int | None) -> None:
    for family in families:
        if family not in FAMILIES:
            raise Error(f"--emission is one of {', '.join(FAMILIES)}, not {family!r}")
    if components is not None and "mixture" not in families:
        raise Error("--components is for --emission mixture")
