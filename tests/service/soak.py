"""Holds many streams open under steady load, and watches the server's memory. Linux only.

From tests/: python -m service.soak --streams 10000 --seconds 600
"""

import argparse
import os
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from service.serving import ANY_PORT, assert_same, served

import streamhmm as sh

MAX_MEGABYTES = 300
MAX_GROWTH = 1.03  # of the last quarter's peak over the second quarter's
GROUP = 250


def sensor_model():
    rng = np.random.default_rng(0)
    emission = sh.Gaussian(rng.normal(0, 2, (8, 6)), rng.uniform(0.5, 2, (8, 6)))
    return sh.HMM(np.full(8, 1 / 8), 0.92 * np.eye(8) + 0.01, emission)


def megabytes(pid, field):
    return (
        int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 976.5625
    )


def cpu_seconds(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + time.process_time()


def soak(folder, n_streams, seconds, cores):
    """Every update must reach the subscriber, and one stream is checked bit for bit."""
    model, rng = sensor_model(), np.random.default_rng(1)
    model.save(folder / "sensor.json")
    twin, samples = sh.Decoder(model), []
    with (
        served(
            folder / "sensor.json", ANY_PORT, ANY_PORT, "--state-dir", folder / "state"
        ) as server,
        sh.Client(server.address, timeout=60) as client,
        sh.Subscriber(server.address, timeout=60) as subscriber,
    ):
        streams = [client.open(f"sensor-{k}") for k in range(n_streams)]
        groups = [streams[k : k + GROUP] for k in range(0, n_streams, GROUP)]
        seen = {stream.name: 0 for stream in streams}

        def feed(group, frames):
            chunks = rng.normal(0, 2, (len(group), frames, 6))
            updates = client.push_many(group, chunks)
            if group is groups[0]:
                assert_same(updates[group[0].name], twin.push(chunks[0]))
            for _ in group:
                update = subscriber.receive(60)
                assert update.offset == seen[update.stream]
                seen[update.stream] += len(update.surprise)

        for group in groups:
            feed(group, 100)  # past twice the lag, so every decoder is at its full size
        began, spent, turn = time.monotonic(), cpu_seconds(server.pid), 0
        while (elapsed := time.monotonic() - began) < seconds:
            feed(groups[turn % len(groups)], int(rng.integers(1, 9)))
            samples.append((elapsed, megabytes(server.pid, "VmRSS")))
            time.sleep(min(max((cpu_seconds(server.pid) - spent) / cores - elapsed, 0), 1))
            turn += 1
        assert seen == {stream.name: stream.offset for stream in streams}
        (report,) = client.status().values()
        times, sizes = np.array(samples).T
        return {
            "open streams": sum(report.streams["sensor"].values()),
            "frames": report.frames,
            "rounds": turn // len(groups),
            "errors": report.errors,
            "peak MB": round(megabytes(server.pid, "VmHWM"), 1),
            "peak MB by quarter": [
                round(float(sizes[times // (seconds / 4) == k].max(initial=0)), 1) for k in range(4)
            ],
            "state MB": round(sum(f.stat().st_size for f in (folder / "state").iterdir()) / 1e6, 1),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--cores", type=float, default=0.2, help="for server and clients together")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = soak(Path(scratch), given.streams, given.seconds, given.cores)
    print(result)
    assert result["peak MB"] < MAX_MEGABYTES and not result["errors"]
    assert result["peak MB by quarter"][3] <= MAX_GROWTH * result["peak MB by quarter"][1]
