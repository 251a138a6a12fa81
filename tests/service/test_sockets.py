"""The client and the subscriber against real server processes."""

import itertools
import json
import re
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import zmq
from service.serving import MODELS, assert_same, readings, served, until_final

import streamhmm as sh
from streamhmm.service import limits
from streamhmm.service.arrays import join_updates
from streamhmm.service.client import Client
from streamhmm.service.errors import MissedFrames, ServerTimeout, ServiceError
from streamhmm.service.subscriber import Subscriber


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)))
def test_client_and_subscriber_get_the_bits_of_a_local_decoder(server, client, flags):
    x = readings(300)
    x[7, 0] = x[20] = np.nan
    decoder = sh.Decoder(MODELS["room"], 9, *flags)
    with Subscriber(server.address, ["bits"]) as subscriber:
        stream = client.open("bits", "room", 9, *flags)
        chunks = [x[0], x[1:4].tolist(), x[4:4], x[4:100].astype("f4"), np.asfortranarray(x[100:])]
        expected = [*map(decoder.push, chunks), decoder.finish()]
        replies = [*map(stream.push, chunks), stream.finish()]
        published = until_final(subscriber)
    for reply, wanted in zip(replies, expected, strict=True):
        assert_same(reply, wanted)
    del expected[2]  # an empty push publishes nothing
    for update, wanted in zip(published, expected, strict=True):
        assert_same(update, wanted)
        assert (update.stream, update.model) == ("bits", "room")
    assert replies[0].filtered.flags.writeable and replies[0].filtered.flags.aligned


def test_float64_arrays_in_any_layout_are_sent_as_their_values(client):
    x = readings(12)
    unaligned = np.frombuffer(b"?" + x.tobytes(), offset=1).reshape(x.shape)
    masked = np.ma.masked_greater(x, 1)
    chunks = [x, x[::2], x[::-1], x[:, ::-1], x[:2, 0], x[:1].T[:, 0], x.astype(">f8")]
    chunks += [unaligned, masked, x.view("i8") >> 60, np.broadcast_to(x[0], (5, 2)), np.empty(0)]
    decoder, stream = sh.Decoder(MODELS["room"]), client.open("layouts", "room")
    replies = [*map(stream.push, chunks), *stream.push_all(chunks)]
    for reply, chunk in zip(replies, 2 * chunks, strict=True):
        assert_same(reply, decoder.push(chunk))
    for wrong in (x.ravel(), x.T.copy(), x[None], np.array(1.0)):
        with pytest.raises(sh.Error, match="shape"):
            stream.push(wrong)
    stream.finish()
    with pytest.raises(ServiceError, match="has finished"):
        stream.push(x)


def test_a_call_may_be_made_from_within_another(client):
    def chunks():
        assert client.current("nested").offset == 0
        yield readings(3)

    (update,) = client.open("nested", "room").push_all(chunks())
    assert_same(update, sh.Decoder(MODELS["room"]).push(readings(3)))
    assert client.current("nested").offset == 3


def test_text_symbols_and_data_frames(client):
    days = ["umbrella", None, "none", pd.NA, np.nan, "umbrella"]
    stream = client.open("text", "weather")
    assert stream.model.symbols == ("umbrella", "none")
    with pytest.raises(sh.Error, match="parasol"):
        stream.push(["umbrella", "parasol"])
    assert_same(stream.push(days), sh.Decoder(MODELS["weather"]).push(days))
    x = readings(5)
    table = pd.DataFrame({"co2": x[:, 1], "note": "-", "light": x[:, 0]})
    assert_same(client.open("table", "room").push(table), sh.Decoder(MODELS["room"]).push(x))


def test_a_large_chunk_is_split_and_rejoined(server, client):
    x = readings(300_000)
    expected = sh.Decoder(MODELS["room"], 4, smooth=True, eager=True).push(x)
    with Subscriber(server.address, "large") as subscriber:
        stream = client.open("large", "room", 4, smooth=True, eager=True)
        assert_same(stream.push(x), expected)
        stream.finish()
        assert_same(join_updates(until_final(subscriber)[:-1]), expected)


@pytest.mark.parametrize("frames", [2, 50_000])
def test_a_failing_push_leaves_nothing_behind(server, client, frames):
    bad = np.zeros(frames, dtype=int)
    bad[-1] = 1
    decoder = sh.Decoder(MODELS["stuck"])
    with Subscriber(server.address, ["failing"]) as subscriber:
        stream = client.open("failing", "stuck")
        assert_same(stream.push([0] * 3), decoder.push([0] * 3))
        with pytest.raises(sh.ImpossibleObservation) as local:
            decoder.push(bad)
        with pytest.raises(sh.ImpossibleObservation) as remote:
            stream.push(bad)
        assert (remote.value.frame, str(remote.value)) == (local.value.frame, str(local.value))
        assert_same(stream.push([0, 0]), decoder.push([0, 0]))
        stream.finish()
        assert [len(update.filtered) for update in until_final(subscriber)] == [3, 2, 0]


def test_many_streams_from_threads_stay_apart(client):
    def feed(seed):
        stream, decoder = client.open(f"many-{seed}", "room"), sh.Decoder(MODELS["room"])
        for chunk in np.split(readings(50, seed), 10):
            assert_same(stream.push(chunk), decoder.push(chunk))
        return stream.finish().offset

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(feed, range(40))) == [50] * 40


def test_a_name_matches_only_itself_among_thousands(server, client):
    names = [*(f"other-{n}" for n in range(3000)), "s1"]
    with Subscriber(server.address, names) as subscriber:
        for name in ("s10", "s1"):
            client.open(name, "room").finish()
        assert subscriber.receive(5).stream == "s1"
        assert subscriber.receive(0.05) is None


def test_a_slow_subscriber_stalls_nobody_and_learns_what_it_lost(server, client, monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIBER_QUEUE_MESSAGES", 1)
    chunk, spans, lost = readings(300), [], 0
    with Subscriber(server.address, ["slow"]) as subscriber:
        stream = client.open("slow", "room")
        for _ in range(5000):
            stream.push(chunk)
        stream.finish()
        final = False
        while not final:
            try:
                update = subscriber.receive(10)
                spans.append((update.offset, update.offset + len(update.filtered)))
                final = update.final
            except MissedFrames as missed:
                spans.append((missed.start, missed.stop))
                final, lost = missed.final, lost + 1
    assert lost
    starts, stops = zip(*spans, strict=True)
    assert (*starts, stream.offset) == (0, *stops)


def test_a_client_written_from_the_protocol_page(server):
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo = 0, 5000
        socket.connect(server.address)

        def ask(*frames):
            socket.send_multipart(frames)
            header, body = socket.recv().split(b"\n", 1)
            return json.loads(header), body

        opened, _ = ask(b'{"op":"open","id":1,"protocol":1,"stream":"raw","model":"room"}')
        for frames in ([b""], [b"\xff{"], [b"{}", b"second frame"]):
            assert ask(*frames)[0]["code"] == "malformed"
        push = {"op": "push", "id": 2, "stream": "raw", "lease": opened["lease"], "offset": 0}
        header = json.dumps(push | {"frames": 1}).encode() + b"\n"
        assert ask(header + struct.pack("<d", 1))[0]["code"] == "bad_shape"
        reply, body = ask(header + struct.pack("<2d", 1, 2))
    expected = sh.Decoder(MODELS["room"]).push([1, 2])
    assert (reply["op"], reply["id"], reply["frames"]) == ("decoded", 2, 1)
    numbers = (expected.log_likelihood, *expected.filtered[0], *expected.surprise)
    assert struct.unpack("<5d", body) == numbers


def test_a_push_that_timed_out_can_be_repeated(server):
    x, decoder = readings(6), sh.Decoder(MODELS["room"])
    with Client(server.address, timeout=0.5) as client:
        stream = client.open("paused", "room")
        server.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(ServerTimeout):
                stream.push(x[:3])
        finally:
            server.send_signal(signal.SIGCONT)
        for chunk in (x[:3], x[3:]):
            assert_same(stream.push(chunk), decoder.push(chunk))


def test_a_dead_server_is_named_and_a_restart_is_an_error(model_folder):
    with (
        served(model_folder) as first,
        Client(first.address, timeout=0.5) as client,
        Subscriber(first.address, timeout=0.5) as subscriber,
    ):
        stream = client.open("s", "room")
        assert subscriber.receive(0.8) is None  # quiet streams are not a dead server
        first.kill()
        first.wait()
        for call in (lambda: stream.push(readings(1)), lambda: next(subscriber)):
            with pytest.raises(ServerTimeout, match=re.escape(first.address)):
                call()
        with served(model_folder, first.address, first.publish):
            with pytest.raises(ServiceError, match="restarted"):
                stream.push(readings(1))
            with pytest.raises(MissedFrames, match="everything from frame 0 of stream 's'"):
                next(subscriber)
            assert_same(client.open("s", "room").push(readings(3)), next(subscriber))


def test_misuse_gets_a_clear_error(server):
    with pytest.raises(sh.Error, match="not an address"):
        Client("127.0.0.1:5570")
    with pytest.raises(sh.Error, match="with"):
        next(Subscriber(server.address))
    with Client(server.address) as client:
        assert client.models()["room"].states == ("empty", "busy", "hot")
        with pytest.raises(sh.Error, match="lag"):
            client.open("misuse", "room", lag=-1)
    with pytest.raises(sh.Error, match="closed"):
        client.models()
