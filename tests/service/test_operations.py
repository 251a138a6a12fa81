"""Metrics, `status` and options from the environment, on real processes."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families
from service.serving import ANY_PORT, COMMAND, MODELS, readings, run, served, started
from typer.main import get_command
from typer.testing import CliRunner

import streamhmm as sh
from streamhmm.cli import SERVICE_COMMANDS, build_app
from streamhmm.service.client import Client
from streamhmm.service.metrics import Exporter

ODD_NAME = 'a"} 1\nfake_total{x="\\\x1b[2J'


def scrape(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    connection.close()
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_count_what_happened_and_names_stay_text(tmp_path):
    MODELS["room"].save(tmp_path / f"{ODD_NAME}.json")
    places = ["--bind", ANY_PORT, "--publish", ANY_PORT, "--metrics", "localhost:0"]
    with started("serve", tmp_path, *places) as (_, line):
        address, _, url = re.findall(r"\w+://127.0.0.1:\d+", line)
        port = int(url.rpartition(":")[2])
        with Client(address) as client:
            streams = [client.open(name) for name in "abc"]
            for stream in streams:
                stream.push(readings(7))
            streams[0].finish()
            with pytest.raises(sh.Error):
                client.current("nobody")
            report = client.status()[address]
        found = scrape(port)
        shown = run("status", "--server", address).stdout
    version = MODELS["room"].fingerprint[:16]
    assert found["streamhmm_frames_total",] == 21
    assert found["streamhmm_streams",] == 2
    assert found["streamhmm_healthy",] == 1
    assert found["streamhmm_dropped_replies_total",] == 0
    assert found["streamhmm_errors_total", "unknown_stream"] == 1
    assert found["streamhmm_model_info", ODD_NAME, version] == 1
    assert found["streamhmm_model_streams", ODD_NAME, version] == 2
    assert found["streamhmm_stream_memory_bytes",] == report.memory > 0
    assert not any(key[0].startswith("fake") for key in found)
    latency = "streamhmm_request_duration_seconds"
    buckets = [value for key, value in found.items() if key[0] == f"{latency}_bucket"]
    assert buckets == sorted(buckets) and buckets[-1] == found[f"{latency}_count",] >= 8
    assert found[f"{latency}_sum",] > 0
    assert "\x1b" not in shown and "\nfake" not in shown and f"2 open on {version}" in shown


def test_metrics_beyond_loopback_need_their_own_consent(model_folder):
    for address in ("0.0.0.0:9570", "[::]:9570", "example.invalid:9570"):
        with pytest.raises(sh.Error, match="--expose-metrics"):
            Exporter(address)
        Exporter(address, may_be_remote=True)  # listens only once started
    for address in ("9570", ":9570", "127.0.0.1:70000", "http://127.0.0.1:9570"):
        with pytest.raises(sh.Error, match="not a metrics address"):
            Exporter(address, may_be_remote=True)


def test_insecure_does_not_expose_metrics(model_folder, monkeypatch):
    monkeypatch.setattr("streamhmm.service.server.Server.__init__", lambda *_: pytest.fail("bound"))
    command = ["serve", str(model_folder), "--insecure", "--metrics", "0.0.0.0:0"]
    assert "--expose-metrics" in str(CliRunner().invoke(build_app(), command).exception)


def test_status_passes_only_if_every_server_answers(model_folder):
    with served(model_folder) as server, socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        down = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with Client(server.address) as client:
            client.open("s", "room").push(readings(1234))
        good = run("status", "--server", server.address)
        mixed = run("status", "--server", f"{down},{server.address}", "--timeout", 1, "--json")
    assert good.returncode == 0 and f"{server.address}  ok" in good.stdout
    assert "frames: 1,234" in good.stdout and "streams: 1 open" in good.stdout
    records = json.loads(mixed.stdout)
    assert mixed.returncode == 1 and not records[down]["healthy"]
    assert down in records[down]["problem"]
    assert records[server.address]["healthy"] and records[server.address]["frames"] == 1234


def test_ctrl_c_ends_a_status_that_waits():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        command = [*COMMAND, "status", "--server", address, "--timeout", "3600"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as status:
            try:
                silent.accept()[0].close()
                status.send_signal(signal.SIGINT)
                assert (status.wait(20), status.stderr.read()) == (130, "")
            finally:
                status.kill()


def test_status_fails_while_streams_cannot_be_saved(model_folder, tmp_path):
    import resource

    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux, to limit another process")
    with (
        served(model_folder, ANY_PORT, ANY_PORT, "--state-dir", tmp_path) as server,
        Client(server.address) as client,
    ):
        stream = client.open("s", "room")
        before = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (0, before[1]))  # like a full disk
        stream.push(readings(5))
        with pytest.raises(sh.Error):
            stream.checkpoint()
        result = run("status", "--server", server.address)
        assert result.returncode == 1 and "PROBLEM: cannot use" in result.stdout
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, before)
        assert stream.checkpoint() == 5
        assert run("status", "--server", server.address).returncode == 0


@pytest.mark.parametrize("name", SERVICE_COMMANDS)
def test_help_has_examples_and_every_variable(name):
    text = CliRunner().invoke(build_app(), [name, "--help"]).output
    assert re.search(r"Examples:\n +streamhmm ", text)
    for parameter in get_command(build_app()).commands[name].params:
        for option in (option for option in parameter.opts if option.startswith("--")):
            assert "STREAMHMM_" + option[2:].upper().replace("-", "_") in text


def test_options_come_from_the_environment_and_the_command_line_wins(model_folder, monkeypatch):
    for name, value in {"MODELS": model_folder, "BIND": ANY_PORT, "MAX_STREAMS": 1}.items():
        monkeypatch.setenv(f"STREAMHMM_{name}", str(value))
    monkeypatch.setenv("STREAMHMM_PUBLISH", "not an address")
    with started("serve", "--publish", ANY_PORT) as (_, line):
        assert "metrics" not in line
        address = re.search(r"tcp://\S+:\d+", line)[0]
        more = {"STREAMHMM_SERVER": address, "STREAMHMM_MODEL": "weather", "STREAMHMM_JSON": "1"}
        assert run("send", "-", input="sky\nnone\n", env=os.environ | more).returncode == 0
        assert json.loads(run("status", env=os.environ | more).stdout)[address]["frames"] == 1
        with Client(address) as client:
            client.open("one", "room")
            with pytest.raises(sh.Error, match="streams"):
                client.open("two", "room")


def test_a_commands_help_loads_no_heavy_library():
    result = run("serve", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded and not {"numpy", "prometheus_client", "pydantic", "zmq"} & loaded
