"""Models, processes and comparisons that the service tests share."""

import contextlib
import re
import subprocess
import sys
import time

import numpy as np

import streamhmm as sh

COMMAND = [sys.executable, "-m", "streamhmm"]
ANY_PORT = "tcp://127.0.0.1:0"
ARRAYS = ("filtered", "surprise", "path", "smoothed", "certain")
SCALARS = ("offset", "log_likelihood", "path_offset", "smoothed_offset")

MODELS = {
    "room": sh.HMM(
        [0.5, 0.3, 0.2],
        [[0.9, 0.05, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]],
        sh.Gaussian([[0, 0], [2, 1], [-1, 3]], [[1, 1], [0.5, 2], [1, 0.3]]),
        states=["empty", "busy", "hot"],
        features=["light", "co2"],
    ),
    "weather": sh.HMM(
        [0.5, 0.5],
        [[0.7, 0.3], [0.3, 0.7]],
        sh.Categorical([[0.9, 0.1], [0.2, 0.8]], symbols=["umbrella", "none"]),
    ),
    # Emits 0 for ever: a 1 is impossible.
    "stuck": sh.HMM([1, 0], np.eye(2), sh.Categorical(np.eye(2))),
}


def readings(frames, seed=0):
    return np.random.default_rng(seed).normal(0.5, 1.5, (frames, 2))


def run(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


@contextlib.contextmanager
def started(*arguments, stdout=None):
    """A running command and the first line it wrote to stderr."""
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stderr.readline()
        finally:
            process.kill()


@contextlib.contextmanager
def served(path, bind=ANY_PORT, publish=ANY_PORT, *options):
    """A server process, with its `address`, its `publish` address and its earlier `warnings`."""
    with started("serve", path, "--bind", bind, "--publish", publish, *options) as (process, line):
        process.warnings = ""
        while line and not line.startswith("ready"):
            process.warnings += line
            line = process.stderr.readline()
        assert line, process.warnings
        process.address, process.publish = re.findall(r"tcp://\S+:\d+", line)[:2]
        yield process


class Restartable(contextlib.ExitStack):
    """A server that comes back on the same addresses."""

    def __init__(self, path, *options):
        super().__init__()
        self.path, self.options = path, options
        self.address = self.publish = ANY_PORT
        self.start()

    def start(self):
        self.process = self.enter_context(
            served(self.path, self.address, self.publish, *self.options)
        )
        self.address, self.publish = self.process.address, self.process.publish

    def restart(self):
        self.close()  # with SIGKILL
        self.start()


def wait_until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def assert_same(update, expected):
    for name in SCALARS:
        assert getattr(update, name) == getattr(expected, name), name
    for name in ARRAYS:
        got, wanted = getattr(update, name), getattr(expected, name)
        if wanted is None:
            assert got is None, name
        else:
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
            assert got.tobytes() == wanted.tobytes(), name


def until_final(subscriber):
    updates = []
    while not (updates and updates[-1].final):
        updates.append(subscriber.receive(timeout=10))
        assert updates[-1] is not None
    return updates


def assert_whole(updates, model, frames, **options):
    """The updates of a finished stream hold each frame once, with the bits of an unbroken run."""
    decoder = sh.Decoder(model, **options)
    expected = [decoder.push(frames), decoder.finish()]
    for start, rows in [("offset", "filtered"), ("path_offset", "path")]:
        stops = np.cumsum([len(getattr(update, rows)) for update in updates]).tolist()
        assert [getattr(update, start) for update in updates] == [0, *stops[:-1]]
    for name in ARRAYS:
        if getattr(expected[0], name) is not None:
            got, wanted = (
                b"".join(getattr(u, name).tobytes() for u in run) for run in (updates, expected)
            )
            assert got == wanted, name
    assert [update.final for update in updates] == [False] * (len(updates) - 1) + [True]
    assert updates[-1].log_likelihood == expected[-1].log_likelihood
