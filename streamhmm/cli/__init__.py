"""The `streamhmm` command. Each module NAME here defines the command function NAME.

Everything else is imported inside `main`, so that Ctrl-C is quiet while the program loads too.
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import typer

MODEL_COMMANDS = ("train", "decode", "score", "plot", "inspect", "sample", "join")
SERVICE_COMMANDS = ("serve", "send", "watch", "status", "keygen")
COMMANDS = (*MODEL_COMMANDS, *SERVICE_COMMANDS, "demo")

EXAMPLES = """\b
Examples:
  streamhmm demo
  streamhmm train office.csv --states 3 -o office.json
  streamhmm decode office.json today.csv > states.csv
  streamhmm plot office.json today.csv -o today.png
  streamhmm serve office.json
"""


def build_app(names: tuple[str, ...] = COMMANDS) -> "typer.Typer":
    import typer
    from typer.core import TyperGroup

    from streamhmm.cli.connection import EnvironmentCommand

    class Commands(TyperGroup):
        def get_help_option(self, ctx: Any) -> Any:
            option = super().get_help_option(ctx)
            if option:
                # Typer loads pydantic to check a None, which doubles the time of `COMMAND --help`.
                option.default = False
            return option

    # Plain help, since loading Rich would double the time that --help takes.
    app = typer.Typer(
        cls=Commands,
        callback=lambda: None,  # keeps a lone command a subcommand
        help="Train hidden Markov models and decode streams with them.",
        epilog=EXAMPLES,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        app.command(name, cls=EnvironmentCommand if name in SERVICE_COMMANDS else None)(command)
    return app


def main() -> None:
    try:
        status = _run()
    except KeyboardInterrupt:
        status = 130
    sys.exit(status)


def _run() -> int:
    """Run a command, and turn each failure that is not a bug into one line and an exit status."""
    from typer import BadParameter

    from streamhmm.cli.terminal import say
    from streamhmm.errors import Error

    usage_error: Any = BadParameter.__base__  # Typer does not export it
    output: Any = sys.stdout
    output.reconfigure(errors="backslashreplace")  # for names that the locale cannot spell
    try:
        arguments = None if sys.argv[1:] else ["--help"]
        # Only the command that is named, since building each one takes time.
        app = build_app(tuple(name for name in sys.argv[1:2] if name in COMMANDS) or COMMANDS)
        status = app(arguments, prog_name="streamhmm", standalone_mode=False)
        output.flush()
        return int(status or 0)
    except usage_error as error:
        command = error.ctx.command_path if error.ctx else "streamhmm"
        say(f"streamhmm: {error.format_message()} (see `{command} --help`)")
        return 2
    except Error as error:
        say(f"streamhmm: {error}")
    except MemoryError as error:
        say(f"streamhmm: out of memory. {error}".strip())
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            say(f"streamhmm: {where}{error.strerror or error}")
    try:
        output.flush()
    except OSError:  # or Python would try again on exit, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())
    return 1
