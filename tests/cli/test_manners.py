"""What every command promises: examples, one-line errors, and quiet when stopped."""

import os
import re
import signal
import subprocess
import sys

import pytest
from service.serving import ANY_PORT, served, started

import streamhmm as sh
from streamhmm.cli import COMMANDS

MISTAKES = {
    "train": "absent.csv --states 2 -o m.json",
    "decode": "model.json absent.csv",
    "score": "model.json absent.csv",
    "plot": "model.json log.csv -o log.csv",
    "inspect": "model.json --state absent",
    "sample": "model.json --labels a",
    "join": "absent.json model.json -o m.json",
    "serve": f"absent.json --bind {ANY_PORT} --publish {ANY_PORT}",
    "send": "absent.csv --server {server}",
    "watch": "--server {server} --key absent.key_secret --server-key absent.key",
    "status": "--server {server} --key absent.key_secret --server-key absent.key",
    "keygen": ".",
    "demo": "--pause never",
}
# Those that write to stdout, but for `watch`.
WRITERS = {
    "train": "log.csv --columns a,b --states 2 --json -o m.json",
    "decode": "model.json log.csv",
    "score": "model.json log.csv",
    "inspect": "model.json",
    "sample": "model.json -n 1000000000000",
    "send": "log.csv --server {server}",
    "status": "--server {server}",
    "demo": "--pause 0",
}
# Each of these waits to read the named pipe, and so is certainly running when it is stopped.
READERS = {
    "train": "log.csv --init pipe -o m.json",
    "decode": "pipe log.csv",
    "score": "pipe log.csv",
    "plot": "pipe log.csv -o p.png",
    "inspect": "pipe",
    "sample": "pipe",
    "join": "pipe model.json -o m.json",
    "send": "pipe --server {server}",
}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "m.json"
    sh.HMM([1], [[1]], sh.Gaussian([[0]], [[1]]), features=["a"]).save(path)
    with served(path) as server:
        yield server.address


@pytest.fixture
def words(address, model_file, log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    return lambda name, table: [name, *table[name].format(server=address).split()]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_and_loads_no_heavy_library(name):
    command = [sys.executable, "-X", "importtime", "-m", "streamhmm", name, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.search(r"Examples?:\n.*streamhmm ", done.stdout)
    loaded = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "typer" in loaded
    assert not {"numpy", "pyarrow", "scipy", "zmq", "rich", "matplotlib", "pydantic"} & loaded


@pytest.mark.parametrize("name", COMMANDS)
def test_a_mistake_is_one_line(run, words, name):
    done = run(*words(name, MISTAKES), status=2 if name == "demo" else 1)
    assert re.fullmatch("streamhmm: .+\n", done.stderr) and not done.stdout


def test_a_mistyped_option_is_one_line(run):
    message = run("sample", "--sed\x1b", status=2).stderr
    assert re.fullmatch(r"streamhmm: .*--sed\\x1b.*streamhmm sample --help.*\n", message)


@pytest.mark.parametrize("name", WRITERS)
def test_a_closed_pipe_is_quiet(command, words, name):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*command, *words(name, WRITERS)], stdout=writer, stderr=subprocess.PIPE, timeout=60
    )
    os.close(writer)
    assert done.returncode == 1
    assert not re.search(b"Traceback|Exception|pipe|streamhmm:", done.stderr)


def test_watch_leaves_a_closed_pipe_quietly(address):
    with started("watch", "--server", address, stdout=subprocess.PIPE) as (watch, _):
        watch.stdout.close()
        with sh.Client(address) as client:
            client.open("unread").finish()
        assert (watch.wait(20), watch.stderr.read()) == (1, "")


@pytest.mark.parametrize("name", READERS)
def test_ctrl_c_is_quiet(command, words, tmp_path, name):
    os.mkfifo("pipe")
    with (
        subprocess.Popen([*command, *words(name, READERS)], stderr=subprocess.PIPE) as process,
        (tmp_path / "pipe").open("w"),
    ):
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
        assert re.fullmatch(b"(Interrupted.*\n)?", process.stderr.read())


def test_ctrl_c_is_quiet_in_the_demo(command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([*command, "demo", "--pause", "60"], **pipes) as process:
        next(line for line in process.stdout if b"#" in line)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does, to its server too
        assert (process.wait(20), process.stderr.read()) == (130, b"")


def test_the_demo_ignores_the_users_service_settings(run, tmp_path, monkeypatch):
    for name in ("STATE_DIR", "KEY", "METRICS"):
        monkeypatch.setenv(f"STREAMHMM_{name}", str(tmp_path / name))
    assert "The server has stopped" in run("demo", "--pause", 0).stdout
    assert not list(tmp_path.iterdir())
