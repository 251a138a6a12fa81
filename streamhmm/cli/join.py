"""`streamhmm join`: word models in, one looped model out."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamhmm.cli.terminal import say
from streamhmm.errors import Error


def join(
    models: Annotated[
        list[Path],
        Argument(metavar="MODEL...", help="A model for each word, which is its file's stem."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="MODEL", help="Where to write the joined model.")
    ],
    penalty: Annotated[
        float,
        Option(metavar="P", help="The log probability that each extra word costs, up to 500."),
    ] = 0.0,
) -> None:
    """Join word models into one loop, in which any word may follow any other.

    Each state is labelled with its word. The words must have been trained with --end. Raise
    --penalty if decoding finds words that were not said.

    \b
    Examples:
      streamhmm join yes.json no.json silence.json -o answers.json
      streamhmm join words/*.json --penalty 60 -o digits.json
    """
    import streamhmm as sh

    paths: dict[str, Path] = {}
    for path in models:
        if path.stem in paths:
            raise Error(f"{paths[path.stem]} and {path} both name the word {path.stem!r}")
        if output.exists() and output.samefile(path):
            raise Error(f"{path} is both a word and the output; write the output elsewhere")
        paths[path.stem] = path
    joined = sh.join({word: sh.load(path) for word, path in paths.items()}, penalty)
    joined.save(output)
    say(f"wrote {output}: {len(paths)} words, {joined.n_states} states")
