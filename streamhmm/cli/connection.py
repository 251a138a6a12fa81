"""Options shared by the commands of the service, and their environment variables."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand, TyperOption

from streamhmm.service import DEFAULT_ADDRESS

Servers = Annotated[
    list[str] | None,
    Option(
        metavar="ADDRESS",
        help=f"The server's --bind address, or several as A,B; {DEFAULT_ADDRESS} if not given.",
    ),
]
Key = Annotated[Path | None, Option(metavar="FILE", help="This client's .key_secret file.")]
ServerKey = Annotated[Path | None, Option(metavar="FILE", help="The server's .key file.")]
Timeout = Annotated[float, Option(metavar="SECONDS", help="How long a server may stay silent.")]


def addresses(servers: list[str] | None) -> list[str]:
    """From repeated options, each of which may be a list."""
    listed = ",".join(servers or [DEFAULT_ADDRESS]).replace(",", " ").split()
    return list(dict.fromkeys(listed))


class EnvironmentCommand(TyperCommand):
    """Reads each option --some-name from STREAMHMM_SOME_NAME too.

    Typer's own prefix would add the command's name, so that `send`, `watch` and `status` could
    not share one STREAMHMM_SERVER.
    """

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        for option in self.params:
            if isinstance(option, TyperOption):
                name = max(option.opts, key=len).removeprefix("--")
                option.envvar = f"STREAMHMM_{name.upper().replace('-', '_')}"
                option.show_envvar = True
