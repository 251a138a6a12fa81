"""Keys, and the addresses that need them. Everything here stays on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import threading
import time

import pytest
import zmq
import zmq.auth
from service.serving import ANY_PORT, MODELS, readings, run, served, started
from zmq.utils.monitor import recv_monitor_message

import streamhmm as sh
from streamhmm.service import security
from streamhmm.service.catalog import Catalog
from streamhmm.service.client import Client
from streamhmm.service.errors import ServerTimeout
from streamhmm.service.security import Guard, checked_endpoint, create_keys, credentials
from streamhmm.service.server import Server

REMOTE = ["tcp://*:0", "tcp://0.0.0.0:0", "tcp://[::]:0", "tcp://192.0.2.1:0", "tcp://eth0:0"]


@pytest.fixture
def keys(tmp_path):
    for name in ("server", "listed", "stranger"):
        create_keys(tmp_path / name)
    (tmp_path / "clients").mkdir()
    shutil.copy(tmp_path / "listed.key", tmp_path / "clients")
    return tmp_path


def pair(keys, name):
    return {"key": keys / f"{name}.key_secret", "server_key": keys / "server.key"}


@pytest.fixture
def guarded(keys):
    guard = Guard(keys / "server.key_secret", keys / "clients")
    server = Server(Catalog(MODELS), ANY_PORT, ANY_PORT, guard=guard)
    thread = threading.Thread(target=server.run)
    thread.start()
    yield server, guard
    server.stop()
    thread.join()


def admitted(server, keys, name):
    """Whether the handshake succeeds on the request socket, and on the publishing socket."""
    outcomes = []
    ends = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
    for kind, address in ((zmq.DEALER, server.address), (zmq.SUB, server.publish_address)):
        context = zmq.Context()
        try:
            peer = context.socket(kind)
            if name:
                credentials(**pair(keys, name)).apply(peer)
            monitor = peer.get_monitor_socket(ends)
            peer.connect(address)
            assert monitor.poll(10_000)
            outcomes.append(recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED)
            peer.disable_monitor()
        finally:
            context.destroy(linger=0)
    return outcomes


def test_keygen_writes_a_pair_that_zeromq_reads_and_never_overwrites(tmp_path):
    made = run("keygen", tmp_path / "room.1", umask=0)
    public, secret = tmp_path / "room.1.key", tmp_path / "room.1.key_secret"
    assert made.returncode == 0 and secret.stat().st_mode & 0o777 == 0o600
    _, secret_key = zmq.auth.load_certificate(secret)
    assert zmq.auth.load_certificate(public) == (zmq.curve_public(secret_key), None)
    assert secret_key.decode() not in made.stdout + made.stderr + public.read_text()
    before = secret.read_bytes()
    public.unlink()
    again = run("keygen", tmp_path / "room.1")
    assert again.returncode == 1 and "never overwritten" in again.stderr
    assert secret.read_bytes() == before and not public.exists()


def test_a_secret_is_private_from_its_creation(tmp_path, monkeypatch):
    modes, real_open = {}, os.open

    def observed(path, *arguments):
        descriptor = real_open(path, *arguments)
        modes[path.name] = os.fstat(descriptor).st_mode & 0o777
        return descriptor

    monkeypatch.setattr(os, "open", observed)
    create_keys(tmp_path / "a")
    assert modes["a.key_secret"] == 0o600


@pytest.mark.parametrize("address", REMOTE)
def test_another_address_needs_keys_and_its_refusal_binds_nothing(address, monkeypatch, tmp_path):
    monkeypatch.setattr(zmq.Socket, "bind", lambda *_: pytest.fail("a socket was bound"))
    for bind, publish in ((address, ANY_PORT), (ANY_PORT, address)):
        with pytest.raises(sh.Error, match=r"not a loopback address.*--key.*--insecure"):
            Server(Catalog(MODELS), bind, publish, state_dir=tmp_path / "state")
    assert not (tmp_path / "state").exists()
    assert checked_endpoint(address, may_be_remote=True) == address


@pytest.mark.parametrize("way", ["keys", "insecure", "neither"])
def test_serve_goes_on_to_bind_only_with_keys_or_insecure(way, keys, model_folder, monkeypatch):
    from typer.testing import CliRunner

    from streamhmm.cli import build_app

    def refuse_to_bind(_socket, endpoint, guard):
        raise sh.Error(f"would bind {endpoint} {'with' if guard else 'without'} keys")

    monkeypatch.setattr("streamhmm.service.server._bind", refuse_to_bind)
    options, outcome = {
        "keys": (["--key", keys / "server.key_secret", "--authorized", keys], "0:0 with keys"),
        "insecure": (["--insecure"], "0:0 without keys"),
        "neither": ([], "not a loopback address"),
    }[way]
    command = ["serve", model_folder, "--bind", "tcp://0.0.0.0:0", *options]
    assert outcome in str(CliRunner().invoke(build_app(), list(map(str, command))).exception)


def test_only_listed_keys_get_onto_either_socket(guarded, keys, caplog):
    server, _ = guarded
    assert admitted(server, keys, "listed") == [True, True]
    for name in ("stranger", "server", None):
        assert admitted(server, keys, name) == [False, False], name
    assert caplog.text.count("refused the key") == 2
    with (
        Client(server.address, 0.3, **pair(keys, "stranger")) as client,
        pytest.raises(ServerTimeout, match="does not accept this key"),
    ):
        client.open("s", "room")
    assert server.dispatcher.report().streams == {}


def test_nobody_gets_in_with_the_authenticator_stopped(guarded, keys):
    server, guard = guarded
    guard.stop()
    for name in ("stranger", "listed", None):
        assert admitted(server, keys, name) == [False, False], name


def test_the_folder_adds_and_revokes_keys_while_serving(guarded, keys, caplog):
    server, _ = guarded
    with Client(server.address, **pair(keys, "listed")) as client:
        stream = client.open("s", "room")
        (keys / "clients/listed.key").unlink()
        (keys / "clients/broken.key").write_text("public-key")
        shutil.copy(keys / "stranger.key", keys / "clients")
        time.sleep(security.REREAD_SECONDS + 0.05)
        assert admitted(server, keys, "listed") == [False, False]
        assert admitted(server, keys, "stranger") == [True, True]
        assert "broken.key" in caplog.text
        # As documented: only a restart ends a connection that is already open.
        assert len(stream.push(readings(3)).filtered) == 3
    shutil.rmtree(keys / "clients")
    time.sleep(security.REREAD_SECONDS + 0.05)
    assert admitted(server, keys, "stranger") == [False, False]


@pytest.mark.parametrize(
    "content",
    [b"", b"\xff\x00" * 50, b"public-key", b'public-key = "short"']
    + [b"public-key = " + letter * 40 for letter in (b"~", b"#", b"\xff")],
)
def test_a_bad_key_file_is_named(keys, content):
    bad = keys / "clients/bad.key"
    bad.write_bytes(content)
    for read in (
        lambda: Guard(keys / "server.key_secret", keys / "clients"),
        lambda: Guard(bad, keys),
        lambda: credentials(keys / "listed.key_secret", bad),
    ):
        with pytest.raises(sh.Error, match=r"bad\.key does not hold a CURVE key"):
            read()


def test_key_files_from_pyzmq_and_from_windows_are_read(keys):
    _, secret = zmq.auth.create_certificates(keys, "theirs")
    (keys / "crlf.key").write_bytes((keys / "server.key").read_bytes().replace(b"\n", b"\r\n"))
    expected = (
        *zmq.auth.load_certificate(secret),
        zmq.auth.load_certificate(keys / "server.key")[0],
    )
    assert credentials(secret, keys / "crlf.key") == expected


def test_serve_does_not_start_on_bad_keys(keys, model_folder):
    secret_line = (keys / "stranger.key_secret").read_text().splitlines()[-1]
    (keys / "mixed.key_secret").write_text((keys / "server.key").read_text() + secret_line)
    (keys / "empty").mkdir()
    for options, cause in {
        "--key server.key_secret": "go together",
        "--key server.key --authorized clients": "holds no secret key",
        "--key mixed.key_secret --authorized clients": "does not match",
        "--key absent --authorized clients": "absent: No such file",
        "--key server.key_secret --authorized listed.key": "not a folder",
        "--key server.key_secret --authorized empty": "holds no .key file",
    }.items():
        places = ["--bind", ANY_PORT, "--publish", ANY_PORT]
        result = run("serve", model_folder, *places, *options.split(), cwd=keys)
        assert result.returncode == 1 and cause in result.stderr, result.stderr


def test_the_commands_work_with_keys(keys, model_folder):
    options = ["--key", keys / "server.key_secret", "--authorized", keys / "clients"]
    with served(model_folder / "weather.json", ANY_PORT, ANY_PORT, *options) as server:
        to = ["--server", server.address]
        listed = [*to, "--key", keys / "listed.key_secret", "--server-key", keys / "server.key"]
        with started("watch", "stdin", *listed, stdout=subprocess.PIPE) as (watch, _):
            sent = run("send", "-", *listed, input="sky\numbrella\nnone\n")
            assert sent.stdout.count("\n") == 3, sent.stderr
            assert '"final":true' in watch.communicate(timeout=10)[0]
        assert run("status", *listed).returncode == 0
        assert run("status", *to, "--timeout", 0.3).returncode == 1
        server.terminate()
        assert server.wait(10) == 0


def test_a_guarded_server_that_cannot_bind_exits(keys, model_folder):
    options = ["--key", keys / "server.key_secret", "--authorized", keys / "clients"]
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as taken:
        place = f"127.0.0.1:{taken.getsockname()[1]}"
        for more in (["--publish", f"tcp://{place}"], ["--publish", ANY_PORT, "--metrics", place]):
            result = run("serve", model_folder, "--bind", ANY_PORT, *options, *more)
            assert result.returncode == 1 and "cannot listen on" in result.stderr, result.stderr
