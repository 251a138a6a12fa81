"""Serve a model, retrain it when its sensor drifts, and let the open stream pick it up.

python examples/retrain.py
"""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import streamhmm as sh

FRAMES = 5000
ANY_PORT = "tcp://127.0.0.1:0"


def pump(drift: float) -> sh.HMM:
    """The simulated machine, whose sensor reads too high by `drift`."""
    emission = sh.Gaussian(means=[[drift], [2 + drift]], covariances=[[1], [1]])
    return sh.HMM([0.5, 0.5], [[0.98, 0.02], [0.02, 0.98]], emission, states=["idle", "running"])


@contextmanager
def serving(file: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "streamhmm", "serve", str(file)]
    command += ["--bind", ANY_PORT, "--publish", ANY_PORT]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stderr.readline() if server.stderr else ""
            ready = re.match(r"ready: requests on (\S+),", line)
            yield ready[1] if ready else sys.exit(f"the server did not start: {line}")
        finally:
            server.terminate()


with tempfile.TemporaryDirectory() as folder:
    file = Path(folder, "pump.json")
    readings, _ = pump(drift=0).sample(FRAMES, seed=0)
    sh.fit(readings, n_states=2).model.save(file)

    with serving(file) as address, sh.Client(address) as client:
        stream = client.open("pump-1", follow=True)

        def monitor(name: str, drift: float, seed: int) -> np.ndarray:
            readings, states = pump(drift).sample(FRAMES, seed=seed)
            update = stream.push(readings)
            right = np.mean(update.filtered.argmax(axis=1) == states)
            print(
                f"{name}: {right:.1%} right, surprise {update.surprise.mean():.2f}, "
                f"from frame {update.offset}, version {update.version}"
            )
            return readings

        monitor("fresh", drift=0, seed=1)
        recent = monitor("drifted", drift=1.5, seed=2)

        # Starting from the served model keeps each state's meaning, and needs no labels.
        served = client.models()["pump"].version
        sh.fit(recent, init=sh.load(file)).model.save(file)
        deadline = time.monotonic() + 30
        while client.models()["pump"].version == served and time.monotonic() < deadline:
            time.sleep(0.1)

        monitor("retrained", drift=1.5, seed=3)
        stream.finish()
