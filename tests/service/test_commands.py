"""`serve`, `send` and `watch` as real processes."""

import contextlib
import io
import json
import os
import pty
import re
import select
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from service.serving import (
    ANY_PORT,
    COMMAND,
    MODELS,
    Restartable,
    readings,
    run,
    served,
    started,
    until_final,
    wait_until,
)

import streamhmm as sh
from streamhmm.service.arrays import join_updates
from streamhmm.service.client import Client
from streamhmm.service.subscriber import Subscriber


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "monday.csv"
    pd.DataFrame(readings(100), columns=["light", "co2"]).to_csv(path, index=False)
    return path


def test_the_office_from_training_to_a_subscriber(data_folder, tmp_path):
    training, test = (data_folder / "occupancy" / f"data{n}.txt" for n in ("training", "test"))
    for name, how in {"office": ["--labels", "Occupancy"], "four": ["--states", 4]}.items():
        output = tmp_path / f"{name}.json"
        trained = run("train", training, "--columns", "Light,CO2", *how, "-o", output)
        assert trained.returncode == 0, trained.stderr
    rows = pd.read_csv(test, converters={"Light": float, "CO2": float})
    paths = {}
    with served(tmp_path) as server:
        for name in ("office", "four"):
            with Subscriber(server.address, ["datatest"]) as subscriber:
                sent = run("send", test, "--model", name, "--server", server.address)
                assert sent.returncode == 0, sent.stderr
                got = join_updates(until_final(subscriber))
            model = sh.load(tmp_path / f"{name}.json")
            decoder = sh.Decoder(model, lag=32)
            expected = join_updates([decoder.push(rows), decoder.finish()])
            for field in ("filtered", "surprise", "path"):
                assert getattr(got, field).tobytes() == getattr(expected, field).tobytes()
            assert got.log_likelihood == expected.log_likelihood
            paths[name] = np.array(model.state_names)[got.path]
    assert np.mean(paths["office"] == rows["Occupancy"].astype(str)) >= 0.975


@pytest.mark.parametrize("options", [[], ["--lag", 3, "--smooth", "--eager"]])
def test_send_prints_what_decode_prints(server, model_folder, table, options):
    sent = run("send", table, "--model", "room", "--server", server.address, *options)
    assert sent.stdout.count("\n") == 101, sent.stderr
    assert sent.stdout == run("decode", model_folder / "room.json", table, *options).stdout


def test_send_takes_text_symbols_from_a_pipe_and_names_a_bad_line(server):
    command = ["send", "-", "--server", server.address, "--model"]
    sent = run(*command, "weather", input="sky\numbrella\nnone\n")
    assert list(pd.read_csv(io.StringIO(sent.stdout))["state"]) == [0, 1], sent.stderr
    sent = run(*command, "stuck", input="symbol\n0\n0\n1\n")
    assert (sent.returncode, sent.stdout.count("\n")) == (1, 3)
    assert "line 4" in sent.stderr


def test_send_adds_to_an_open_stream_only_when_asked(server, client, table):
    client.open("taken", "room").push(readings(40, seed=1))
    command = ["send", table, "--model", "room", "--server", server.address, "--stream", "taken"]
    refused = run(*command)
    assert refused.returncode == 1 and "--append" in refused.stderr
    rows = pd.read_csv(io.StringIO(run(*command, "--append").stdout))
    decoder = sh.Decoder(MODELS["room"])
    updates = [decoder.push(readings(40, seed=1)), decoder.push(readings(100)), decoder.finish()]
    assert list(rows["frame"]) == list(range(40, 140))
    assert list(rows["state"]) == [
        MODELS["room"].states[n] for n in join_updates(updates).path[40:]
    ]


def test_watch_pipes_json_lines_with_every_bit(server, client):
    command = ("watch", "piped", "--server", server.address)
    with started(*command, stdout=subprocess.PIPE) as (watch, line):
        assert line.startswith("watching"), line
        stream = client.open("piped", "room", lag=2, smooth=True, eager=True)
        expected = [stream.push(readings(9)), stream.finish()]
        records = map(json.loads, watch.communicate(timeout=10)[0].splitlines())
    assert watch.returncode == 0
    for record, update in zip(records, expected, strict=True):
        for field in ("filtered", "surprise", "path", "smoothed", "certain"):
            assert record[field] == getattr(update, field).tolist()


@contextlib.contextmanager
def on_a_terminal(monkeypatch, *command):
    """A running command, and a function that waits until it draws a pattern."""
    for name, value in {"TERM": "xterm", "COLUMNS": "100", "LINES": "24"}.items():
        monkeypatch.setenv(name, value)
    screen, terminal = pty.openpty()

    def shows(pattern):
        text, deadline = b"", time.monotonic() + 20
        while not re.search(pattern, re.sub(rb"\x1b\[[\d;]*m", b"", text)):
            assert time.monotonic() < deadline, text[-1000:]
            if select.select([screen], [], [], 1)[0]:
                text += os.read(screen, 65536)

    try:
        with started(*command, stdout=terminal) as (process, _):
            yield process, shows
    finally:
        os.close(terminal)
        os.close(screen)


def test_watch_is_a_live_view_on_a_terminal(server, client, monkeypatch):
    stream = client.open("shown", "room", lag=0)
    stream.push([[-1, 3]] * 5)
    with on_a_terminal(monkeypatch, "watch", "shown", "--server", server.address) as (watch, shows):
        shows(rb"shown +5 +hot .* hot 100%")  # from before it began
        busy = stream.push([[3, 0]] * 7).filtered[-1, 1]
        shows(f"shown +12 +busy +7 .* busy {busy:.0%}".encode())
        stream.finish()
        shows(rb"shown +12 +busy .* finished")
        assert watch.wait(10) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_live_view_gives_the_cursor_back(server, monkeypatch, number):
    with on_a_terminal(monkeypatch, "watch", "never", "--server", server.address) as (watch, shows):
        shows(rb"never +0 +waiting")
        watch.send_signal(number)
        shows(rb"\x1b\[\?25h")
        assert (watch.wait(10), watch.stderr.read()) == (128 + number, "")


def test_watch_lists_changes_on_a_terminal(server, client, monkeypatch):
    command = ("watch", "listed", "--changes", "--server", server.address)
    with on_a_terminal(monkeypatch, *command) as (_, shows):
        stream = client.open("listed", "room")
        stream.push([[-1, 3]] * 5)
        stream.finish()
        shows(rb"listed  frame 0: hot\s+listed  finished: 5 frames")


def test_watch_names_the_states_of_a_version_retired_before_it_began(tmp_path):
    MODELS["room"].save(tmp_path / "room.json")
    with served(tmp_path) as server, Client(server.address) as client:
        old = client.open("old")
        variant(["a", "b", "c"]).save(tmp_path / "room.json")
        wait_until(lambda: client.describe().states[0] == "a")
        with started("watch", "--server", server.address, stdout=subprocess.PIPE) as (watch, _):
            old.push(readings(3))
            assert json.loads(watch.stdout.readline())["states"] == ["empty", "busy", "hot"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_server_cleanly(model_folder, number):
    with served(model_folder / "room.json", "tcp://localhost:*") as server:
        with Client(server.address) as client:
            assert client.open("s").model.name == "room"
        server.send_signal(number)
        assert (server.wait(5), server.stderr.read()) == (0, "")


def test_serve_refuses_what_it_cannot_do(server, model_folder, tmp_path):
    (tmp_path / "broken.json").write_text("{")
    for path, bind, publish, cause in [
        (model_folder, "tcp://*:0", ANY_PORT, "not a loopback address"),
        (model_folder, ANY_PORT, "tcp://0.0.0.0:0", "not a loopback address"),
        (model_folder, "tcp://127.0.0.1:70000", ANY_PORT, "not an address"),
        (model_folder, server.address, ANY_PORT, f"cannot listen on {server.address}"),
        (tmp_path, ANY_PORT, ANY_PORT, "broken.json"),
    ]:
        result = run("serve", path, "--bind", bind, "--publish", publish)
        assert result.returncode == 1 and cause in result.stderr, result.stderr


def variant(states):
    room = MODELS["room"]
    transitions = np.full((3, 3), 0.1) + 0.7 * np.eye(3)
    return sh.HMM(
        [0.2, 0.3, 0.5], transitions, room.emission, states=states, features=room.features
    )


@contextlib.contextmanager
def piped_send(client, address, *options):
    """A `send` of the stream "s", and a function that feeds it rows until the server has them."""
    command = [*COMMAND, "send", "-", "--stream", "s", "--server", address, *options]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:

        def feed(rows, total):
            process.stdin.write("".join(f"{a!r},{b!r}\n" for a, b in rows.tolist()))
            process.stdin.flush()
            wait_until(lambda: client.status()[address].frames >= total)

        try:
            process.stdin.write("light,co2\n")
            yield process, feed
        finally:
            process.kill()


@pytest.mark.parametrize("ending", ["end of input", signal.SIGINT, signal.SIGTERM])
def test_send_leaves_no_frame_unsaved(model_folder, tmp_path, ending):
    options = ["--state-dir", tmp_path, "--checkpoint-interval", 3600]
    with (
        Restartable(model_folder / "room.json", *options) as server,
        Client(server.address) as client,
    ):
        with piped_send(client, server.address) as (send, feed):
            feed(readings(50), 50)
            server.restart()  # now only `send` has the frames
            if ending == "end of input":
                send.stdin.close()
            else:
                send.send_signal(ending)
            assert send.wait(20) == (0 if ending == "end of input" else 128 + ending)
            notice = send.stderr.read()
        server.restart()
        state = client.current("s")
    assert (state.offset, state.final) == (50, ending != signal.SIGTERM)
    assert ("left open; 50 frames are saved" in notice) == (ending == signal.SIGTERM)


def test_send_follows_a_retrained_model(tmp_path):
    MODELS["room"].save(tmp_path / "room.json")
    retrained = variant(MODELS["room"].states)
    with (
        served(tmp_path) as server,
        Client(server.address) as client,
        piped_send(client, server.address, "--follow") as (_, feed),
    ):
        feed(readings(50), 50)
        retrained.save(tmp_path / "room.json")
        wait_until(lambda: retrained.fingerprint.startswith(client.describe().version))
        feed(readings(5), 55)
        assert retrained.fingerprint.startswith(client.current("s").version)


def test_send_and_watch_spread_over_several_servers(server, model_folder, table):
    with served(model_folder) as other, Client([server.address, other.address]) as client:
        opened = (client.open(f"spread-{n}", "room") for n in range(40))
        names = {stream.producer.link.address: stream.name for stream in opened}.values()
        assert len(names) == 2
        both = ["--server", server.address, "--server", other.address]
        with started("watch", *names, *both, stdout=subprocess.PIPE) as (watch, _):
            for name in names:
                to = ["--server", f"{other.address},{server.address}", "--stream", name]
                assert run("send", table, "--model", "room", *to).returncode == 0
            records = list(map(json.loads, watch.communicate(timeout=10)[0].splitlines()))
    assert {r["stream"]: r["offset"] for r in records if r["final"]} == dict.fromkeys(names, 100)


def test_watch_can_show_changes_alone(server, client):
    command = ("watch", "changing", "--changes", "--server", server.address)
    with started(*command, stdout=subprocess.PIPE) as (watch, _):
        stream = client.open("changing", "room", lag=0)
        for row in [[-1, 3]] * 4 + [[3, 0]] * 4:
            stream.push([row])
        stream.finish()
        records = map(json.loads, watch.communicate(timeout=10)[0].splitlines())
    assert [record["changes"] for record in records] == [[[0, 2]], [[4, 1]], []]


def test_watch_names_the_states_of_each_version_and_of_new_models(tmp_path):
    MODELS["room"].save(tmp_path / "room.json")
    with served(tmp_path) as server, Client(server.address) as client:
        old = client.open("old")
        command = ("watch", "old", "new", "other", "--server", server.address)
        with started(*command, stdout=subprocess.PIPE) as (watch, _):
            variant(["a", "b", "c"]).save(tmp_path / "room.json")
            MODELS["weather"].save(tmp_path / "weather.json")
            wait_until(lambda: len(m := client.models()) == 2 and m["room"].states[0] == "a")
            for stream in (client.open("new", "room"), client.open("other", "weather"), old):
                stream.finish()
            records = map(json.loads, watch.communicate(timeout=10)[0].splitlines())
    assert {record["stream"]: tuple(record["states"]) for record in records} == {
        "old": ("empty", "busy", "hot"),
        "new": ("a", "b", "c"),
        "other": MODELS["weather"].state_names,
    }


def test_watch_ends_with_a_stream_that_expires(model_folder):
    with (
        served(model_folder, ANY_PORT, ANY_PORT, "--idle-timeout", 0.5) as server,
        Client(server.address) as client,
        started("watch", "s", "--server", server.address, stdout=subprocess.PIPE) as (watch, _),
    ):
        client.open("s", "room").push(readings(5))
        last = json.loads(watch.communicate(timeout=20)[0].splitlines()[-1])
    assert (watch.returncode, last["expired"], len(last["path"])) == (0, True, 5)


def test_watch_outwaits_a_server_that_is_down_past_its_time_out(model_folder, tmp_path):
    with (
        Restartable(model_folder, "--state-dir", tmp_path) as server,
        Client(server.address) as client,
    ):
        command = ("watch", "s", "--server", server.address, "--timeout", 1)
        with started(*command, stdout=subprocess.PIPE) as (watch, _):
            stream = client.open("s", "room")
            updates = [stream.push(readings(20))]
            server.close()
            assert "still waiting" in watch.stderr.readline()
            server.start()
            updates += [stream.push(readings(20, seed=1)), stream.finish()]
            records = map(json.loads, watch.communicate(timeout=20)[0].splitlines())
    rows = [row for record in records for row in record["filtered"]]
    assert (watch.returncode, rows) == (0, join_updates(updates).filtered.tolist())


def test_send_knows_the_marks_for_no_value_from_the_served_model(tmp_path):
    MODELS["room"].replace(missing=["9999"]).save(tmp_path / "room.json")
    (tmp_path / "marked.csv").write_text("light,co2\n1,2\n9999,1\n")
    (tmp_path / "blank.csv").write_text("light,co2\n1,2\n,1\n")
    with served(tmp_path) as server:
        sent = run("send", tmp_path / "marked.csv", "--server", server.address)
    assert sent.stdout.count("\n") == 3
    assert sent.stdout == run("decode", tmp_path / "room.json", tmp_path / "blank.csv").stdout


def test_another_ctrl_c_ends_a_send_that_waits_for_a_dead_server(model_folder, monkeypatch):
    monkeypatch.setenv("STREAMHMM_TIMEOUT", "3600")
    with (
        served(model_folder / "room.json") as server,
        Client(server.address) as client,
        piped_send(client, server.address) as (send, feed),
    ):
        feed(readings(5), 5)
        server.kill()
        server.wait()

        def has_quit():
            send.send_signal(signal.SIGINT)
            return send.poll() is not None

        wait_until(has_quit, 20)
        assert send.returncode == -signal.SIGINT and "Traceback" not in send.stderr.read()
