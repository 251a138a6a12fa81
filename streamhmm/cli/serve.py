"""`streamhmm serve`: decode named streams for clients, and publish the updates."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamhmm.cli.terminal import say
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_PUBLISH_ADDRESS


def serve(
    models: Annotated[
        Path, Argument(metavar="MODEL_OR_FOLDER", help="A model file, or a folder of them.")
    ],
    bind: Annotated[
        str, Option(metavar="ADDRESS", help="Where requests arrive. Port 0 takes a free one.")
    ] = DEFAULT_ADDRESS,
    publish: Annotated[
        str, Option(metavar="ADDRESS", help="Where updates leave. Port 0 takes a free one.")
    ] = DEFAULT_PUBLISH_ADDRESS,
) -> None:
    """Decode streams for clients on this machine, until interrupted."""
    import logging

    from streamhmm.service.catalog import Catalog
    from streamhmm.service.server import Server

    logging.basicConfig(format="streamhmm: %(message)s")
    catalog = Catalog.read(models)
    server = Server(catalog, bind, publish)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.stop())
    names = ", ".join(catalog.descriptions)
    say(
        f"ready: requests on {server.address}, updates on {server.publish_address}, serving {names}"
    )
    server.run()
