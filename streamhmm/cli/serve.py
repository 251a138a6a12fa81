"""`streamhmm serve`: decode named streams for clients, and publish the updates."""

import gc
import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamhmm.cli.terminal import say
from streamhmm.errors import Error
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_PUBLISH_ADDRESS
from streamhmm.service.limits import Limits


def serve(
    models: Annotated[
        Path,
        Argument(
            metavar="MODEL_OR_FOLDER",
            envvar="STREAMHMM_MODELS",
            help="A model file, or a folder of them.",
        ),
    ],
    bind: Annotated[
        str, Option(metavar="ADDRESS", help="Where requests arrive. Port 0 takes a free one.")
    ] = DEFAULT_ADDRESS,
    publish: Annotated[
        str, Option(metavar="ADDRESS", help="Where updates leave. Port 0 takes a free one.")
    ] = DEFAULT_PUBLISH_ADDRESS,
    key: Annotated[
        Path | None, Option(metavar="FILE", help="The server's .key_secret file; see keygen.")
    ] = None,
    authorized: Annotated[
        Path | None, Option(metavar="DIR", help="The .key files of the clients to admit.")
    ] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Listen beyond loopback without keys, open to anyone.")
    ] = False,
    metrics: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Offer Prometheus metrics here, over HTTP.")
    ] = None,
    expose_metrics: Annotated[
        bool, Option("--expose-metrics", help="Allow --metrics beyond loopback, open to anyone.")
    ] = False,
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
    """Decode streams for clients, until interrupted.

    \b
    Examples:
      streamhmm serve office.json
      streamhmm serve models --state-dir state --metrics 127.0.0.1:9570
      streamhmm serve models --bind tcp://0.0.0.0:5570 --publish tcp://0.0.0.0:5571 \\
          --key server.key_secret --authorized clients
    """
    import logging

    from streamhmm.service.catalog import Catalog
    from streamhmm.service.security import Guard
    from streamhmm.service.server import Server

    logging.basicConfig(format="streamhmm: %(message)s")
    if (key is None) != (authorized is None):
        raise Error("--key and --authorized go together; see `streamhmm keygen --help`")
    guard = Guard(key, authorized) if key and authorized else None
    exporter = None
    if metrics is not None:
        from streamhmm.service.metrics import Exporter

        exporter = Exporter(metrics, expose_metrics)
    catalog = Catalog.read(models)
    limits = Limits(
        max_streams, max_memory << 20, replay_memory << 20, idle_timeout, checkpoint_interval
    )
    server = Server(catalog, bind, publish, limits, state_dir, guard, insecure)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.stop())
    places = [f"requests on {server.address}", f"updates on {server.publish_address}"]
    try:
        if exporter:
            places.append(f"metrics on {exporter.start(server)}")
        say(f"ready: {', '.join(places)}, serving {', '.join(catalog.offers)}")
    except BaseException:
        server.stop()  # so that `run` only closes the sockets and the state folder
        raise
    finally:
        gc.freeze()  # what is loaded by now need not be scanned while clients wait
    server.run()
