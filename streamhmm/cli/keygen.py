"""`streamhmm keygen`: CURVE key pairs for servers and clients."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from streamhmm.cli.terminal import say
from streamhmm.errors import Error


def keygen(
    name: Annotated[
        Path, Argument(metavar="NAME", help="The files' name without its ending; may be a path.")
    ],
) -> None:
    """Write a key pair: NAME.key to hand out, and NAME.key_secret to keep.

    A server admits the clients whose .key files are in its --authorized folder. To revoke a key,
    delete its file there, then restart the server to end the connections that are already open.

    \b
    Examples:
      streamhmm keygen server
      streamhmm keygen sensor && mkdir clients && cp sensor.key clients/
      streamhmm serve models --key server.key_secret --authorized clients
      streamhmm status --key sensor.key_secret --server-key server.key
    """
    from streamhmm.service.security import create_keys

    if name.is_dir():
        raise Error(f"{name} is a folder; name the keys too, as in {name / 'server'}")
    public, secret = create_keys(name)
    say(f"wrote {public} to hand out, and {secret} to keep")
