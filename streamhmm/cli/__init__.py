"""The `streamhmm` command. Each module NAME here defines the command function NAME."""

import importlib
import os
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from streamhmm.cli.connection import EnvironmentCommand
from streamhmm.cli.terminal import say
from streamhmm.errors import Error

SERVICE_COMMANDS = ("serve", "send", "watch", "status", "keygen")
COMMANDS = ("train", "decode", *SERVICE_COMMANDS, "demo")

EXAMPLES = """\b
Examples:
  streamhmm demo
  streamhmm train office.csv --states 3 -o office.json
  streamhmm decode office.json today.csv > states.csv
  streamhmm serve office.json
"""


class _Commands(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        option = super().get_help_option(ctx)
        if option:
            # Typer loads pydantic to check a None, which doubles the time of `COMMAND --help`.
            option.default = False
        return option


def build_app() -> typer.Typer:
    # Plain help, since loading Rich would double the time that --help takes.
    app = typer.Typer(
        cls=_Commands,
        help="Train hidden Markov models and decode streams with them.",
        epilog=EXAMPLES,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in COMMANDS:
        command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        app.command(name, cls=EnvironmentCommand if name in SERVICE_COMMANDS else None)(command)
    return app


def main() -> None:
    """Run a command. Typer itself keeps Ctrl-C and a closed pipe quiet."""
    try:
        build_app()(prog_name="streamhmm")
    except Error as error:
        say(f"streamhmm: {error}")
        sys.exit(1)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        say(f"streamhmm: {where}{error.strerror or error}")
        sys.exit(1)
