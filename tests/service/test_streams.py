"""Both ends of the protocol, joined in memory."""

import itertools
import json

import numpy as np
import pytest
from service.serving import MODELS, assert_same, readings
from service.wire import Wire

import streamhmm as sh
from streamhmm.service import limits, many, messages
from streamhmm.service.arrays import unpack_update
from streamhmm.service.errors import ServiceError


def test_a_repeat_is_answered_but_neither_decoded_nor_published_again(wire):
    stream, x = wire.open(), readings(10)
    decoder = sh.Decoder(MODELS["room"])
    expected = decoder.push(x[:5])
    for _ in range(2):
        assert_same(unpack_update(*wire.push(stream, 0, x[:5])), expected)
    assert len(wire.published) == 1
    assert_same(unpack_update(*wire.push(stream, 5, x[5:])), decoder.push(x[5:]))
    finish = messages.Finish(1, "s", stream.opened.lease, 10)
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
        with pytest.raises(ServiceError, match="is open, at frame 3"):
            wire.open(**options)
    second = wire.open()
    assert second.offset == 3
    assert wire.push(first, 3, readings(1))[0].code == "superseded"
    wire.run(second.finish())
    assert wire.open(lag=5).offset == 0


def test_a_finished_stream_makes_room(monkeypatch):
    wire = Wire(max_streams=1)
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


def test_a_chunk_over_the_limit_is_refused_before_anything_is_sent(wire):
    stream = wire.open(model="stuck")
    with pytest.raises(ServiceError, match="push it in pieces"):
        next(stream.push(np.broadcast_to(0.0, stream.opened.push_frames + 1)))


def test_memory_for_decoders_is_bounded_and_given_back():
    wire = Wire(max_memory=3 * limits.stream_bytes(3, 32, False, False))
    streams = [wire.open(name) for name in "abc"]
    with pytest.raises(ServiceError, match="full, with 3 open"):
        wire.open("d")
    wire.run(streams[0].finish())
    with pytest.raises(ServiceError, match="full"):
        wire.open("d", lag=1000)
    assert wire.open("d").offset == 0


def test_names_and_lags_are_taken_up_to_their_limits(wire):
    assert wire.open("a" * limits.MAX_NAME_BYTES, lag=limits.MAX_LAG).offset == 0
    with pytest.raises(ServiceError, match="255 bytes"):
        wire.open("é" * 128)
    with pytest.raises(ServiceError, match="lag is over"):
        wire.open(lag=limits.MAX_LAG + 1)
    snapshot = sh.Decoder(MODELS["room"], limits.MAX_LAG + 1).snapshot()
    with pytest.raises(ServiceError, match="lag is over"):
        wire.open(snapshot=snapshot)


def test_no_message_holds_more_than_its_share_of_frames(wire):
    stream = wire.open()
    most = stream.opened.message_frames
    assert wire.push(stream, 0, readings(most + 1))[0].code == "too_large"
    forecast = messages.Forecast(1, "s", stream.lease, 0, most + 1)
    assert wire.ask(forecast)[0].code == "too_large"
    assert wire.push(stream, 0, readings(most))[0].frames == most


@pytest.mark.parametrize(
    ("capacity", "tidyings", "least", "most"),
    [(50_000, 0, 40_000, 50_000), (320_000, 1, 308_000, 310_000), (320_000, 2, 308_000, 310_000)],
)
def test_the_replay_buffer_is_bounded_and_tidying_frees_a_little(capacity, tidyings, least, most):
    wire = Wire(replay_memory=capacity)
    stream = wire.open()
    idle = wire.streams.memory
    wire.run(stream.push_all(np.split(readings(5000), 500)))
    wire.run(stream.push(readings(1)))
    for _ in range(tidyings):
        wire.streams.history.tidy()
    assert least < wire.streams.memory - idle <= most


def test_an_idle_stream_expires_and_a_busy_one_does_not():
    wire = Wire(idle_seconds=100)
    idle, busy, start = wire.open("idle"), wire.open("busy"), wire.streams.now
    wire.run(idle.push(readings(5)))
    wire.streams.chores(start + 60)
    wire.run(busy.push(readings(5)))
    wire.streams.chores(start + 120)
    assert wire.run(busy.push(readings(5))).offset == 5
    for exchange in (idle.push(readings(1)), idle.finish()):
        with pytest.raises(ServiceError, match="expired"):
            wire.run(exchange)
    assert wire.open("idle").offset == 0


def test_push_all_stops_at_a_refused_chunk_and_returns_those_before(wire):
    stream, decoder = wire.open(model="stuck"), sh.Decoder(MODELS["stuck"])
    for bad, kind in (([0, 1], sh.ImpossibleObservation), (np.zeros((2, 2)), sh.Error)):
        with pytest.raises(sh.PartlyRefused, match="chunk 2") as caught:
            wire.run(stream.push_all([[0], [0, 0], bad, [0, 0], [0]]))
        assert isinstance(caught.value.errors[2], kind)
        assert list(caught.value.updates) == [0, 1]
        for update, chunk in zip(caught.value.updates.values(), [[0], [0, 0]], strict=True):
            assert_same(update, decoder.push(chunk))
    assert_same(wire.run(stream.push([0])), decoder.push([0]))


def test_no_chunk_behind_a_refused_one_is_decoded(wire):
    stream = wire.open(model="stuck")
    with pytest.raises(sh.PartlyRefused):
        wire.run(stream.push_all([[0], [1], [], [0], [0, 0]]))
    assert stream.offset == wire.streams.latest["s"].offset == 1


def test_push_many_takes_unlike_streams_and_names_those_refused(wire):
    plans = {
        "plain": ("room", {}, readings(3)),
        "empty": ("room", {}, readings(0)),
        "large": ("room", {}, readings(40_000)),
        "smooth": ("room", {"lag": 2, "smooth": True, "eager": True}, readings(9)),
        "text": ("weather", {}, ["none", "umbrella"]),
        "zeros": ("stuck", {}, [0, 0]),
        "impossible": ("stuck", {}, [0, 1]),
        "misshapen": ("room", {}, np.zeros((2, 5))),
    }
    streams = [wire.open(name, model, **options) for name, (model, options, _) in plans.items()]
    with pytest.raises(sh.PartlyRefused) as caught:
        wire.run(many.push_many(streams, [chunk for *_, chunk in plans.values()]))
    assert set(caught.value.errors) == {"impossible", "misshapen"}
    assert caught.value.errors["impossible"].frame == 1
    for name, (model, options, chunk) in list(plans.items())[:-2]:
        assert_same(caught.value.updates[name], sh.Decoder(MODELS[model], **options).push(chunk))
    assert [stream.offset for stream in streams] == [3, 0, 40_000, 9, 2, 2, 0, 0]


def test_push_many_of_thousands_of_streams_survives_lost_replies(wire):
    streams, replies = [wire.open(f"s{k}") for k in range(5000)], itertools.count()
    wire.loses_reply = lambda: next(replies) in (2, 40)
    chunks = readings(10_000).reshape(5000, 2, 2)
    updates = wire.run(many.push_many(streams, chunks))
    assert next(replies) < 100 and {stream.offset for stream in streams} == {2}
    for stream, chunk in zip(streams[::50], chunks[::50], strict=True):
        assert_same(updates[stream.name], sh.Decoder(MODELS["room"]).push(chunk))


def test_push_many_is_one_message(wire):
    streams, requests = [wire.open(f"s{k}") for k in range(100)], []
    wire.loses_reply = lambda: requests.append(1)
    chunks = readings(400).reshape(100, 4, 2)
    updates = wire.run(many.push_many(streams, chunks))
    assert len(requests) == 1
    for stream, chunk in zip(streams, chunks, strict=True):
        assert_same(updates[stream.name], sh.Decoder(MODELS["room"]).push(chunk))


def test_streams_that_take_turns_get_nothing_of_each_other(wire):
    x = readings(40)
    options = [{}, {"eager": True}, {"smooth": True}, {"eager": True, "smooth": True}]
    uses = [("room", x, own) for own in options] + [("stuck", np.zeros(40), {})]
    streams = [wire.open(f"s{k}", model, lag=3, **own) for k, (model, _, own) in enumerate(uses)]
    decoders = [sh.Decoder(MODELS[model], 3, **own) for model, _, own in uses]
    for start, stop in itertools.pairwise([0, 1, 2, 5, 8, 8, 9, 10, 40]):
        for stream, decoder, (_, frames, _) in zip(streams, decoders, uses, strict=True):
            chunk = frames[start:stop]
            assert_same(wire.run(stream.push(chunk)), decoder.push(chunk))
