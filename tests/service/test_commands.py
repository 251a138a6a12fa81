"""`serve`, `send` and `watch` as real processes."""

import io
import json
import os
import pty
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest
from service.serving import ANY_PORT, MODELS, readings, run, served, started, until_final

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


def test_watch_is_readable_on_a_terminal(server, client):
    screen, terminal = pty.openpty()
    with started("watch", "shown", "--server", server.address, stdout=terminal) as (watch, _):
        stream = client.open("shown", "room")
        stream.push([[-1, 3]] * 5)
        stream.finish()
        assert watch.wait(10) == 0
    os.close(terminal)
    text = b""
    while b"log-likelihood" not in text:
        text += os.read(screen, 4096)
    os.close(screen)
    assert b"shown  frame 4: hot (" in text and b"finished: 5 frames" in text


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
