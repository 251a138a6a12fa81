"""Real servers that are killed, stopped and short of disk."""

import asyncio
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq
from service.faults import fault_run
from service.serving import (
    ANY_PORT,
    MODELS,
    Restartable,
    assert_same,
    assert_whole,
    readings,
    run,
    served,
    until_final,
    wait_until,
)
from service.soak import MAX_MEGABYTES, soak

import streamhmm as sh
from streamhmm.service import limits

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and prlimit")
ROOM = MODELS["room"]


@pytest.fixture
def durable(model_folder, tmp_path):
    """It makes no checkpoint unasked, so a kill always loses frames."""
    with Restartable(
        model_folder, "--state-dir", tmp_path, "--checkpoint-interval", 3600
    ) as server:
        yield server


def test_every_kind_of_push_continues_bit_for_bit_after_a_kill(durable):
    options = {"lag": 6, "smooth": True, "eager": True, "legal": True}
    x, days = readings(20_000), ["umbrella", None, "none"]
    with sh.Client(durable.address) as client, sh.Subscriber(durable.address) as subscriber:
        names = ["plain", "parts", "all", "many", "finish"]
        streams = {name: client.open(name, "room", **options) for name in names}
        got = {name: [stream.push(x[:50])] for name, stream in streams.items()}
        for name, stream in streams.items():
            assert stream.checkpoint() == 50
            got[name].append(stream.push(x[50:90]))
        text, twin = client.open("text", "weather"), sh.Decoder(MODELS["weather"])
        assert_same(text.push(days), twin.push(days))
        durable.restart()
        assert client.current("plain").offset == 50
        got["plain"].append(streams["plain"].push(x[90:100]))
        got["parts"].append(streams["parts"].push(x[90:]))
        got["all"] += streams["all"].push_all(np.split(x[90:1090], 100))
        got["many"].append(client.push_many({streams["many"]: x[90:100]})["many"])
        assert_same(text.push(days), twin.push(days))
        published = []
        for name, stream in streams.items():
            got[name].append(stream.finish())
            published += until_final(subscriber)
    for name, frames in zip(names, [100, 20_000, 1090, 100, 90], strict=True):
        for updates in (got[name], [update for update in published if update.stream == name]):
            assert_whole(updates, ROOM, x[:frames], **options)


def test_a_few_kills_under_load_lose_and_double_nothing(tmp_path):
    assert fault_run(tmp_path, kills=3)["pushes"] > 100


@linux_only
def test_a_short_soak(tmp_path):
    result = soak(tmp_path, n_streams=500, seconds=1, cores=2)
    assert (result["open streams"], result["errors"]) == (500, {})
    assert result["peak MB"] < MAX_MEGABYTES


def test_sigterm_saves_every_frame_and_a_new_producer_learns_its_offset(durable):
    x = readings(100)
    with sh.Client(durable.address) as client:
        first = client.open("s", "room").push(x[:60])
        durable.process.send_signal(signal.SIGTERM)
        assert durable.process.wait(10) == 0
        durable.restart()
        stream = client.open("s", "room")
        assert stream.offset == stream.durable == 60
        assert_whole([first, stream.push(x[60:]), stream.finish()], ROOM, x)


def test_closing_a_client_saves_the_frames_that_only_it_held(durable):
    async def produce():
        async with sh.AsyncClient(durable.address) as client:
            await (await client.open("asyncio", "room")).push(readings(10))

    with sh.Client(durable.address) as client:
        client.open("blocking", "room").push(readings(10))
    durable.restart()
    asyncio.run(produce())
    durable.restart()
    with sh.Client(durable.address) as client:
        assert [client.current(name).offset for name in ("blocking", "asyncio")] == [10, 10]


def test_checkpoints_come_unasked_and_a_subscriber_follows_a_moved_port(model_folder, tmp_path):
    x, options = readings(100), ("--state-dir", tmp_path, "--checkpoint-interval", 0.05)
    with (
        Restartable(model_folder, *options) as server,
        sh.Client(server.address) as client,
        sh.Subscriber(server.address, ["s"]) as subscriber,
    ):
        stream = client.open("s", "room")
        stream.push(x[:60])
        wait_until(lambda: stream.push([]) and stream.durable == 60)
        server.publish = ANY_PORT
        server.restart()
        stream = client.open("s", "room")
        stream.push(x[stream.offset :])
        stream.finish()
        assert_whole(until_final(subscriber), ROOM, x)


def test_a_second_server_is_kept_out_of_a_state_folder(durable, model_folder, tmp_path):
    durable.restart()  # a database that is only opened is locked as a new one is
    second = run(
        "serve", model_folder, "--bind", ANY_PORT, "--publish", ANY_PORT, "--state-dir", tmp_path
    )
    assert second.returncode != 0 and "another server is using it" in second.stderr
    assert "Traceback" not in second.stderr
    with sh.Client(durable.address) as client:
        assert client.open("s", "room").checkpoint() == 0


@linux_only
def test_a_full_disk_is_reported_and_loses_nothing(durable, monkeypatch):
    import resource

    def limit_files(size):
        resource.prlimit(durable.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def problem():
        return client.status()[durable.address].problem

    monkeypatch.setattr(limits, "PRODUCER_LOG_BYTES", 2000)
    x = readings(300)
    with sh.Client(durable.address) as client:
        stream = client.open("s", "room")
        limit_files(1)
        got = [stream.push(x[:100]), stream.push(x[100:200])]  # as much as the client will hold
        for call in (lambda: stream.push(x[200:]), lambda: client.open("new", "room")):
            with pytest.raises(sh.ServiceError, match=r"streams\.sqlite") as caught:
                call()
            assert caught.value.code == "storage"
        assert "streams.sqlite" in problem()
        limit_files(resource.RLIM_INFINITY)
        wait_until(lambda: problem() is None)
        durable.restart()
        assert_whole([*got, stream.push(x[200:]), stream.finish()], ROOM, x)


def test_names_never_become_paths(model_folder, tmp_path):
    names = ["../up", str(tmp_path / "absolute"), "a/b", "..", "C:\\x", "'; DROP TABLE streams"]
    ROOM.save(tmp_path / "outside.json")
    with (
        Restartable(model_folder, "--state-dir", tmp_path / "state") as server,
        sh.Client(server.address) as client,
    ):
        for count, name in enumerate(names):
            stream = client.open(name, "room")
            stream.push(readings(count))
            stream.checkpoint()
        for model in (tmp_path / "outside", f"../{tmp_path.name}/outside", "room.json", "./room"):
            with pytest.raises(sh.ServiceError, match="there is no model"):
                client.open("s", str(model))
        server.restart()
        assert [client.current(name).offset for name in names] == list(range(len(names)))
    files = {path.name.removesuffix("-wal") for path in tmp_path.rglob("*")}
    assert files == {"outside.json", "state", "streams.sqlite"}


def test_a_lost_reply_is_asked_for_again_over_a_new_connection(server):
    """A relay swallows every other reply."""
    stopping, lost = threading.Event(), []

    def relay():
        while not stopping.is_set():
            if front.poll(20):
                peer, request = front.recv_multipart()
                back.send(request)
                reply = back.recv()
                if request in lost:
                    front.send_multipart([peer, reply])
                else:
                    lost.append(request)

    with (
        zmq.Context() as context,
        context.socket(zmq.ROUTER) as front,
        context.socket(zmq.DEALER) as back,
        ThreadPoolExecutor(1) as pool,
    ):
        front.linger, back.linger, back.rcvtimeo = 0, 0, 10_000
        front.bind(ANY_PORT)
        back.connect(server.address)
        with sh.Client(front.last_endpoint.decode()) as client:
            pool.submit(relay)
            try:
                stream = client.open("relayed", "room")
                updates = [stream.push(readings(40)), stream.finish()]
            finally:
                stopping.set()
    assert len(lost) == 3
    assert_whole(updates, ROOM, readings(40))


def test_a_client_gives_up_in_time_or_waits_for_a_server_that_is_late(model_folder):
    with served(model_folder) as gone:
        pass
    with sh.Client(gone.address, timeout=0.7) as client:
        began = time.monotonic()
        with pytest.raises(sh.ServerTimeout, match=gone.address):
            client.open("given-up", "room")
        assert 0.6 < time.monotonic() - began < 3
    with sh.Client(gone.address, timeout=30) as client, ThreadPoolExecutor(1) as pool:
        opening = pool.submit(client.open, "waiting", "room")
        with served(model_folder, gone.address):
            assert opening.result().offset == 0
            with pytest.raises(sh.ServiceError, match="no stream"):
                client.current("given-up")


def test_ctrl_c_in_push_many_repeats_no_frame_and_leaves_none_unsaved(durable):
    class Interrupting:
        def __array__(self, dtype=None, copy=None):
            if streams[0].offset > 4:  # this chunk goes alone, once the other is answered
                raise KeyboardInterrupt
            return np.array(["umbrella"])

    with sh.Client(durable.address) as client:
        streams = [client.open("numbers", "room"), client.open("text", "weather")]
        streams[0].push(readings(4))
        with pytest.raises(KeyboardInterrupt):
            client.push_many(streams, [readings(3), Interrupting()])
        assert [stream.offset for stream in streams] == [4, 0]
    durable.restart()
    with sh.Client(durable.address) as client:
        assert client.current("numbers").offset == 7
