"""`streamhmm inspect`: a model in a readable form."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, get_terminal_size

import streamhmm as sh

MOST_STATES = 20
MOST_FEATURES = 12


def inspect(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    states: Annotated[
        list[str] | None,
        Option("--state", metavar="NAME", help="Show only this state. Repeat for more."),
    ] = None,
    everything: Annotated[
        bool,
        Option(
            "--all", help=f"Go beyond the first {MOST_STATES} states and {MOST_FEATURES} features."
        ),
    ] = False,
) -> None:
    """Show a model's states, dwell times, transitions and emissions.

    \b
    Examples:
      streamhmm inspect office.json
      streamhmm inspect office.json --state busy --state empty
      streamhmm inspect digits.json --all | less
    """
    from streamhmm.cli.summary import Summary
    from streamhmm.io.text import listed, quoted

    model = sh.load(model_file)
    names = model.state_names
    for name in states or ():
        if name not in names:
            raise sh.Error(f"{model_file} has no state {quoted(name)}, only {listed(names)}")
    chosen = [names.index(name) for name in states or ()]
    shown = chosen or range(model.n_states)[: None if everything else MOST_STATES]
    features = model.n_features if everything else MOST_FEATURES
    width = get_terminal_size((100, 24)).columns
    for line in Summary(model, shown, features, width).lines():
        print(line)
