"""The Node.js example against a real server. It needs `npm install` in examples/node."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from service.serving import ANY_PORT, ARRAYS, MODELS, SCALARS, readings, started

import streamhmm as sh

EXAMPLE = Path(__file__).parents[1] / "examples" / "node"
NODE = shutil.which("node")

pytestmark = pytest.mark.skipif(
    not (NODE and (EXAMPLE / "node_modules" / "zeromq").is_dir()),
    reason="needs node, and `npm install` in examples/node",
)


@contextlib.contextmanager
def serving(folder, model, *options, bind=ANY_PORT):
    file = folder / f"{model}.json"
    MODELS[model].save(file)
    with started("serve", file, "--bind", bind, "--publish", ANY_PORT, *options) as (_, line):
        assert line.startswith("ready"), line
        yield re.search(r"tcp://\S+:\d+", line)[0]


@contextlib.contextmanager
def node(*arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([NODE, *arguments], cwd=EXAMPLE, text=True, **pipes) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@contextlib.contextmanager
def watching(address):
    with node("watch.js", address, "room-1") as watcher:
        assert watcher.stderr.readline() == "watching room-1\n"
        yield watcher


def push(sender, chunks):
    updates = []
    for chunk in chunks:
        rows = [[None if value != value else value for value in row] for row in chunk.tolist()]
        print(json.dumps(rows), file=sender.stdin, flush=True)
        line = sender.stdout.readline()
        assert line, sender.stderr.read()
        updates.append(json.loads(line))
    return updates


def remaining(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return [json.loads(line) for line in output.splitlines()]


def assert_decoded(updates, decoder, chunks):
    expected = [*map(decoder.push, chunks), decoder.finish()]
    for update, wanted in zip(updates, expected, strict=True):
        for name in SCALARS + ARRAYS:
            assert update.get(name) == np.asarray(getattr(wanted, name)).tolist(), name
    assert updates[-1]["final"]


def sensor_chunks():
    frames = readings(120)
    frames[7, 1] = np.nan
    return np.split(frames, [1, 10, 40, 41, 90])


@pytest.mark.parametrize(
    ("model", "chunks", "options"),
    [
        ("room", sensor_chunks(), {"lag": 5, "smooth": True, "eager": True}),
        ("weather", [np.array([["umbrella"], [None], ["none"]])] * 3, {"lag": 2}),
    ],
)
def test_producer_and_subscriber_match_a_decoder(tmp_path, model, chunks, options):
    with (
        serving(tmp_path, model) as address,
        watching(address) as watcher,
        node("send.js", address, "room-1", json.dumps(options)) as sender,
    ):
        for updates in (push(sender, chunks) + remaining(sender), remaining(watcher)):
            assert_decoded(updates, sh.Decoder(MODELS[model], **options), chunks)


def test_both_carry_on_after_a_kill_that_loses_frames(tmp_path):
    chunks = sensor_chunks()
    options = ("--state-dir", tmp_path / "state", "--checkpoint-interval", 1000)
    with contextlib.ExitStack() as clients:
        with serving(tmp_path, "room", *options) as address:
            watcher = clients.enter_context(watching(address))
            sender = clients.enter_context(node("send.js", address, "room-1"))
            updates = push(sender, chunks[:3])
        assert updates[-1]["durable"] == 0
        # The subscriber sleeps through the rest, on the old publishing port, so it must catch up.
        watcher.send_signal(signal.SIGSTOP)
        with serving(tmp_path, "room", *options, bind=address):
            updates += push(sender, chunks[3:]) + remaining(sender)
            watcher.send_signal(signal.SIGCONT)
            for output in (updates, remaining(watcher)):
                assert_decoded(output, sh.Decoder(MODELS["room"]), chunks)


def test_the_subscriber_reports_frames_that_the_server_no_longer_holds(tmp_path):
    with contextlib.ExitStack() as clients:
        options = ("--state-dir", tmp_path / "state", "--replay-memory", 0)
        with serving(tmp_path, "room", *options) as address:
            watcher = clients.enter_context(watching(address))
            watcher.send_signal(signal.SIGSTOP)
        with serving(tmp_path, "room", *options, bind=address), sh.Client(address) as client:
            client.open("room-1").push(readings(3))
            watcher.send_signal(signal.SIGCONT)
            output, errors = watcher.communicate()
    assert (watcher.returncode, output) == (1, "")
    assert "lost track of stream room-1 at frame 0" in errors


def test_a_restart_without_a_state_folder_is_an_error(tmp_path):
    with contextlib.ExitStack() as clients:
        with serving(tmp_path, "room") as address:
            sender = clients.enter_context(node("send.js", address, "room-1"))
            push(sender, [readings(3)])
        with serving(tmp_path, "room", bind=address):
            output, errors = sender.communicate("[[0, 0]]\n")
    assert (sender.returncode, output) == (1, "")
    assert "the server has restarted and lost stream 'room-1'" in errors
