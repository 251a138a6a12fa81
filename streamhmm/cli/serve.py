"""`streamhmm serve`: decode named streams for clients, and publish the updates."""

import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamhmm.cli.terminal import say
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_PUBLISH_ADDRESS
from streamhmm.service.limits import Limits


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
    state_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Keep streams here, so they survive a restart.")
    ] = None,
    checkpoint_interval: Annotated[
        float, Option(metavar="SECONDS", min=0, help="How long new frames wait to be saved.")
    ] = Limits.checkpoint_seconds,
    idle_timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.1, help="End a stream that is silent this long.")
    ] = Limits.idle_seconds,
    max_streams: Annotated[
        int, Option(metavar="N", min=1, help="The most open streams.")
    ] = Limits.max_streams,
    max_memory: Annotated[
        int, Option(metavar="MIB", min=1, help="The most memory for all decoders.")
    ] = Limits.max_memory >> 20,
    replay_memory: Annotated[
        int, Option(metavar="MIB", min=0, help="Recent updates kept for slow subscribers.")
    ] = Limits.replay_memory >> 20,
) -> None:
    """Decode streams for clients, until interrupted."""
    import logging

    from streamhmm.service.catalog import Catalog
    from streamhmm.service.server import Server

    logging.basicConfig(format="streamhmm: %(message)s")
    catalog = Catalog.read(models)
    limits = Limits(
        max_streams, max_memory << 20, replay_memory << 20, idle_timeout, checkpoint_interval
    )
    server = Server(catalog, bind, publish, limits, state_dir)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.stop())
    names = ", ".join(catalog.offers)
    say(
        f"ready: requests on {server.address}, updates on {server.publish_address}, serving {names}"
    )
    server.run()
