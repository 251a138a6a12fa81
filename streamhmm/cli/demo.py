"""`streamhmm demo`: train, serve, stream and subscribe, on made-up sensor data."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

import streamhmm as sh

TRAINING_FRAMES = 5000
CHUNK_FRAMES = 15
CHUNKS = 20
LAG = 8
BAR_WIDTH = 10
ANY_PORT = "tcp://127.0.0.1:0"


def demo(
    pause: Annotated[
        float, Option(metavar="SECONDS", min=0, max=60, help="The wait between chunks.")
    ] = 0.1,
) -> None:
    """Train on made-up sensor data, serve the model and watch a stream being decoded.

    \b
    Example:
      streamhmm demo
    """
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # stop the server too
    pump = _pump()
    readings, _ = pump.sample(TRAINING_FRAMES, seed=1)
    result = sh.fit(readings, pump.n_states, features=pump.features)
    print(
        f"1. Learned {pump.n_states} states from {TRAINING_FRAMES:,} unlabelled readings of a "
        "simulated pump."
    )
    with tempfile.TemporaryDirectory(prefix="streamhmm-demo-") as folder:
        path = Path(folder, "pump.json")
        result.model.save(path)
        with _server(path) as address:
            print(f"2. Started `streamhmm serve` at {address}.")
            print("3. A client streams new readings, and a subscriber receives these posteriors:\n")
            _stream(address, pump, pause)
    print("The server has stopped. Next: streamhmm train --help")


def _pump() -> "sh.HMM":
    return sh.HMM(
        start=[1, 0, 0],
        transitions=[[0.97, 0.03, 0], [0.015, 0.965, 0.02], [0.01, 0.03, 0.96]],
        emission=sh.Gaussian(
            means=[[0.5, 1.0], [2.0, 4.0], [3.5, 5.5]], covariances=[[0.4, 1], [0.6, 1.5], [1, 1.5]]
        ),
        states=["idle", "running", "straining"],
        features=["vibration", "current"],
    )


@contextmanager
def _server(model: Path) -> Iterator[str]:
    """Run a server in another process, and yield its address once it is ready."""
    command = [sys.executable, "-m", "streamhmm", "serve", str(model)]
    command += ["--bind", ANY_PORT, "--publish", ANY_PORT]
    # The user's own service settings would hand it their keys, state folder and metrics port.
    environment = {k: v for k, v in os.environ.items() if not re.match("STREAMHMM_(?!KERNELS)", k)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = ""
            for line in process.stderr or ():
                if ready := re.match(r"ready.*?(tcp://[\d.]+:\d+)", line):
                    yield ready[1]
                    return
            raise sh.Error(f"the server did not start: {line.strip()}")
        finally:
            process.terminate()


def _stream(address: str, pump: "sh.HMM", pause: float) -> None:
    readings, states = pump.sample(CHUNKS * CHUNK_FRAMES, seed=2)
    names = pump.state_names  # a fresh fit orders its states by vibration, as the pump does
    truth = [pump.state_names[state] for state in states]
    path: list[int] = []
    print("frame  " + "".join(f"{name:<{BAR_WIDTH + 7}}" for name in pump.state_names) + "truth")
    with sh.Subscriber(address, streams=["pump-1"]) as updates, sh.Client(address) as client:
        stream = client.open("pump-1", model="pump", lag=LAG)
        for start in range(0, len(readings), CHUNK_FRAMES):
            stream.push(readings[start : start + CHUNK_FRAMES])
            update = next(updates)
            path.extend(update.path)
            frame = update.offset + len(update.filtered) - 1
            bars = "".join(map(_bar, update.filtered[-1]))
            print(f"{frame:>5}  {bars}{truth[frame]}", flush=True)
            time.sleep(pause)
        stream.finish()
        path.extend(next(updates).path)
    right = sum(names[state] == name for state, name in zip(path, truth, strict=True))
    print(f"\nThe lag-{LAG} path found the true state in {right} of {len(truth)} frames.")


def _bar(probability: float) -> str:
    return f"{probability:.2f} {'#' * round(BAR_WIDTH * probability):.<{BAR_WIDTH}}  "
