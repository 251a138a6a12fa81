"""Both ends of the protocol, joined in memory."""

import json
import random

import numpy as np
import pytest
from service.serving import MODELS, assert_same, readings

import streamhmm as sh
from streamhmm.service import limits, producer, protocol
from streamhmm.service.arrays import unpack_update
from streamhmm.service.catalog import Catalog
from streamhmm.service.errors import MissedFrames, ServiceError
from streamhmm.service.feed import Feed
from streamhmm.service.streams import Streams


class Wire:
    def __init__(self):
        self.streams = Streams(Catalog(MODELS), "tcp://127.0.0.1:1")
        self.published = []

    def send(self, message):
        reply, publications = self.streams.answer(message)
        self.published += publications
        return protocol.unpack(protocol.REPLIES, reply)

    def ask(self, header, body=b""):
        return self.send(protocol.pack(header, body))

    def run(self, exchange):
        try:
            request = next(exchange)
            while True:
                request = exchange.send(self.ask(*request))
        except StopIteration as done:
            return done.value

    def open(self, name="s", model="room", **options):
        return self.run(producer.open_stream(name, model=model, **options))

    def push(self, stream, offset, frames, **flags):
        opened = stream.opened
        header = protocol.Push(7, opened.stream, opened.lease, offset, len(frames), **flags)
        return self.ask(header, frames.tobytes())

    def deliver(self, feed):
        """Hand over what was published and a mark; return the losses reported."""
        self.ask(feed.ping())
        for message in self.published:
            feed.receive(message)
        self.published.clear()
        lost = [event for event in feed.events if isinstance(event, MissedFrames)]
        feed.events.clear()
        return [(each.stream, each.start, each.stop, each.final) for each in lost]


@pytest.fixture
def wire():
    return Wire()


@pytest.fixture
def feed(wire):
    live = Feed(None, wire.streams.run)
    wire.deliver(live)
    return live


def test_a_repeat_is_answered_but_neither_decoded_nor_published_again(wire):
    stream, x = wire.open(), readings(10)
    decoder = sh.Decoder(MODELS["room"])
    expected = decoder.push(x[:5])
    for _ in range(2):
        assert_same(unpack_update(sh.Update, *wire.push(stream, 0, x[:5])), expected)
    assert len(wire.published) == 1
    assert_same(unpack_update(sh.Update, *wire.push(stream, 5, x[5:])), decoder.push(x[5:]))
    finish = protocol.Finish(1, "s", stream.opened.lease, 10)
    assert wire.ask(finish) == wire.ask(finish)
    assert len(wire.published) == 3
    assert wire.push(stream, 10, x)[0].code == "finished"


@pytest.mark.parametrize(("offset", "code"), [(6, "gap"), (0, "already_decoded")])
def test_other_frames_at_a_wrong_offset_are_refused_with_the_right_one(wire, offset, code):
    stream = wire.open()
    wire.push(stream, 0, readings(5))
    refusal, _ = wire.push(stream, offset, readings(5, seed=1))
    assert (refusal.code, refusal.expected, refusal.id) == (code, 5, 7)


def test_a_push_in_parts_can_be_repeated(wire):
    stream = wire.open()
    x = readings(2 * stream.opened.message_frames + 1)
    first = wire.run(stream.push(x))
    stream.offset = 0  # as if the last reply had been lost
    assert_same(wire.run(stream.push(x)), first)
    assert len(wire.published) == 3


def test_an_abandoned_push_leaves_nothing(wire):
    stream, x = wire.open(), readings(50)
    wire.push(stream, 0, readings(40, seed=1), more=True)
    assert wire.published == []
    assert_same(wire.run(stream.push(x)), sh.Decoder(MODELS["room"]).push(x))
    wire.push(stream, 50, x, more=True)
    assert wire.open().offset == 50


def test_kept_replies_are_bounded(monkeypatch):
    monkeypatch.setattr(limits, "KEPT_REPLY_BYTES", 10_000)
    monkeypatch.setattr(limits, "UNCOMMITTED_BYTES", 10_000)
    wire, x = Wire(), readings(200)
    a, b = wire.open("a"), wire.open("b")
    for stream in (a, b):
        wire.push(stream, 0, x)
    assert wire.push(a, 0, x)[0].code == "already_decoded"
    assert wire.push(b, 0, x)[0].frames == 200
    for stream in (a, b):
        wire.push(stream, 200, x, more=True)
    assert wire.push(a, 400, x, continues=True)[0].expected == 200
    assert wire.push(b, 400, x, continues=True)[0].offset == 400


def test_reopening_resumes_and_shuts_out_the_first_producer(wire):
    first = wire.open()
    wire.run(first.push(readings(3)))
    for options in ({"lag": 5}, {"model": "stuck"}, {"resume": False}):
        with pytest.raises(ServiceError, match="already open, at frame 3"):
            wire.open(**options)
    second = wire.open()
    assert second.offset == 3
    assert wire.push(first, 3, readings(1))[0].code == "superseded"
    wire.run(second.finish())
    assert wire.open(lag=5).offset == 0


def test_a_finished_stream_makes_room(wire, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STREAMS", 1)
    monkeypatch.setattr(limits, "FINISHED_STREAMS_KEPT", 1)
    a = wire.open("a")
    with pytest.raises(ServiceError, match="full"):
        wire.open("b")
    wire.run(a.finish())
    wire.run(wire.open("b").finish())
    assert wire.push(a, 0, readings(1))[0].code == "unknown_stream"


OPEN = {"op": "open", "id": 3, "protocol": 1, "stream": "t", "model": "room"}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"op": "dance"}, "malformed"),
        ({"lag": -1}, "malformed"),
        ({"lag": "5"}, "malformed"),
        ({"lag": 10**9}, "too_large"),
        ({"protocol": 2}, "unsupported_protocol"),
        ({"stream": ""}, "bad_name"),
        ({"stream": "a\nb"}, "bad_name"),
        ({"stream": "a" * 256}, "bad_name"),
        ({"model": "../room"}, "unknown_model"),
        ({"model": None}, "unknown_model"),
        ({"padding": " " * limits.MAX_MESSAGE_BYTES}, "too_large"),
    ],
)
def test_a_bad_request_gets_its_code_and_id(wire, change, code):
    refusal, _ = wire.send(json.dumps(OPEN | change).encode())
    assert (refusal.code, refusal.id) == (code, 3)


def test_unknown_fields_are_ignored(wire):
    assert wire.send(json.dumps(OPEN | {"colour": "red"}).encode())[0].offset == 0


def test_damaged_messages_change_no_other_stream(wire):
    bystander, x = wire.open("bystander"), readings(20)
    decoder = sh.Decoder(MODELS["room"])
    assert_same(wire.run(bystander.push(x)), decoder.push(x))
    rng, codes = random.Random(0), set()
    for _ in range(3000):
        target = wire.open("target").opened
        place = (1, "target", target.lease, target.offset)
        samples = [
            json.dumps(OPEN).encode(),
            protocol.pack(protocol.Push(*place, 2), x[:2].tobytes()),
            protocol.pack(protocol.Push(*place, 1, "json"), b'[["a",null]]'),
            protocol.pack(protocol.Ping(1, "abc", ["target"], 0)),
        ]
        message = bytearray(rng.choice(samples))
        at = rng.randrange(len(message))
        message[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
        codes.add(getattr(wire.send(bytes(message))[0], "code", None))
    assert {"malformed", "bad_shape", "bad_input"} <= codes
    assert "internal" not in codes
    assert_same(wire.run(bystander.push(x)), decoder.push(x))


def test_a_chunk_over_the_limit_is_refused_before_anything_is_sent(wire):
    stream = wire.open(model="stuck")
    with pytest.raises(ServiceError, match="push it in pieces"):
        next(stream.push(np.broadcast_to(0.0, stream.opened.push_frames + 1)))


def test_joining_late_is_no_loss(wire):
    stream = wire.open()
    wire.run(stream.push(readings(5)))
    late = Feed(None, wire.streams.run)
    wire.deliver(late)
    wire.run(stream.push(readings(5)))
    wire.run(stream.finish())
    wire.run(wire.open().push(readings(5)))
    assert wire.deliver(late) == []


@pytest.mark.parametrize(
    ("dropped", "losses"),
    [
        ([], []),
        ([0], [("s", 0, 5, False)]),
        ([1], [("s", 5, 10, False)]),
        ([2], [("s", 10, 10, True)]),
        ([1, 2], [("s", 5, 10, True)]),
        ([0, 1, 2], [("s", 0, 10, True)]),
    ],
)
def test_a_subscriber_is_told_exactly_what_it_missed(wire, feed, dropped, losses):
    stream = wire.open()
    wire.run(stream.push(readings(5)))
    wire.run(stream.push(readings(5)))
    wire.run(stream.finish())
    wire.published = [each for at, each in enumerate(wire.published) if at not in dropped]
    assert wire.deliver(feed) == losses
    assert wire.deliver(feed) == []


@pytest.mark.parametrize(("delivered", "start"), [(0, 0), (1, 5)])
def test_a_loss_is_reported_when_the_name_is_reused(wire, feed, delivered, start):
    stream = wire.open()
    wire.run(stream.push(readings(5)))
    wire.run(stream.finish())
    del wire.published[delivered:]
    wire.run(wire.open().push(readings(5)))
    assert wire.deliver(feed) == [("s", start, None, True)]
