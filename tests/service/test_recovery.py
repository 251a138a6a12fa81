"""Crashes and lost replies at chosen moments, with a real state folder and no sockets."""

import random

import numpy as np
import pytest
from service.serving import MODELS, assert_same, assert_whole, readings
from service.wire import Listener

import streamhmm as sh
from streamhmm.service import limits, many

OPTIONS = [{}, {"lag": 0}, {"lag": 5, "smooth": True}, {"lag": 7, "eager": True, "legal": True}]


@pytest.mark.parametrize("seed", range(9))
def test_any_request_may_meet_a_checkpoint_a_crash_or_a_lost_reply(durable_wire, monkeypatch, seed):
    monkeypatch.setattr(limits, "MAX_UPDATE_BYTES", 500)  # a dozen frames, so pushes have parts
    monkeypatch.setattr(limits, "PRODUCER_LOG_BYTES", 5000)
    monkeypatch.setattr(limits, "PIPELINE_MESSAGES", 4)
    wire, rng, crashes = durable_wire, random.Random(seed), []
    listener = Listener(wire, changes=seed % 3 == 2)

    def mishap():
        if rng.random() < 0.1:
            wire.checkpoint()
        if rng.random() < 0.1 and wire.published:
            wire.published.pop()
        if rng.random() < 0.03:
            crashes.append(wire.restart())
            return True
        return rng.random() < 0.05

    def chunk(stream):
        sent[stream].append(readings(rng.choice([0, 1, 2, 5, 30]), rng.randrange(10**6)))
        return sent[stream][-1]

    wire.loses_reply = mishap
    streams = [wire.open(f"s{k}", **options) for k, options in enumerate(OPTIONS)]
    sent, got = {stream: [] for stream in streams}, {stream: [] for stream in streams}
    for _ in range(100):
        stream, action = rng.choice(streams), rng.randrange(5)
        if action == 0:
            got[stream].append(wire.run(stream.push(chunk(stream))))
        elif action == 1:
            got[stream] += wire.run(stream.push_all([chunk(stream) for _ in range(6)]))
        elif action == 2:
            updates = wire.run(many.push_many(streams, [chunk(each) for each in streams]))
            for each in streams:
                got[each].append(updates[each.name])
        elif action == 3:
            assert (
                sh.Decoder.restore(MODELS["room"], wire.run(stream.snapshot())).offset
                == stream.offset
            )
        else:
            listener.catch_up()
    for stream in streams:
        got[stream].append(wire.run(stream.finish()))
    assert crashes and listener.losses() == []
    for stream, options in zip(streams, OPTIONS, strict=True):
        published = [update for update in listener.updates() if update.stream == stream.name]
        assert [c for u in published for c in u.changes] == [
            c for u in got[stream] for c in u.changes
        ]
        for updates in [got[stream]] if seed % 3 == 2 else [got[stream], published]:
            assert_whole(updates, MODELS["room"], np.concatenate(sent[stream]), **options)


def test_a_push_many_whose_reply_was_lost_can_be_repeated_stream_by_stream(wire):
    streams, chunks = [wire.open("a"), wire.open("b")], [readings(3), readings(3, seed=1)]
    next(many.push_many(streams, chunks))  # sent and decoded, then given up
    for stream, chunk in zip(streams, chunks, strict=True):
        assert_same(wire.run(stream.push(chunk)), sh.Decoder(MODELS["room"]).push(chunk))


@pytest.mark.parametrize("call", ["push", "push_all", "push_many"])
def test_a_producer_holds_a_bounded_number_of_frames(durable_wire, monkeypatch, call):
    monkeypatch.setattr(limits, "PRODUCER_LOG_BYTES", 16 * 1000)
    wire, chunk = durable_wire, readings(100)
    stream, decoder = wire.open(), sh.Decoder(MODELS["room"])
    exchanges = {
        "push": lambda: stream.push(chunk),
        "push_all": lambda: stream.push_all([chunk] * 3),
        "push_many": lambda: many.push_many([stream], [chunk]),
    }
    for _ in range(50):  # the server makes no checkpoint unasked
        wire.run(exchanges[call]())
        assert stream.offset - stream.durable <= 1300
        assert sum(part.frames for part in stream._log) == stream.offset - stream.durable
    wire.restart()
    decoder.push(np.tile(chunk, (stream.offset // 100, 1)))
    assert_same(wire.run(stream.finish()), decoder.finish())


def test_without_a_state_folder_a_producer_holds_nothing(wire):
    stream = wire.open()
    wire.run(stream.push(readings(10)))
    assert wire.run(stream.checkpoint()) is None and not stream._log


def test_the_caller_may_reuse_its_array(durable_wire):
    wire, x = durable_wire, readings(20)
    stream, buffer, updates = wire.open(), np.empty((10, 2)), []
    for half in np.split(x, 2):
        buffer[:] = half
        updates.append(wire.run(stream.push(buffer)))
    buffer[:] = 0
    wire.restart()
    assert_whole([*updates, wire.run(stream.finish())], MODELS["room"], x)


def test_a_superseded_producer_stays_shut_out_after_a_crash(durable_wire):
    wire = durable_wire
    first = wire.open()
    wire.run(first.push(readings(3)))
    second = wire.open()
    wire.restart()
    with pytest.raises(sh.ServiceError, match="another producer"):
        wire.run(first.push(readings(1)))
    assert wire.run(second.push(readings(1))).offset == 3


def test_a_state_folder_put_back_from_an_older_copy_is_an_error(durable_wire):
    wire = durable_wire
    stream, file = wire.open(), wire.state / "streams.sqlite"
    wire.restart()
    older = file.read_bytes()
    wire.run(stream.push(readings(10)))
    wire.run(stream.checkpoint())
    wire.close()
    file.write_bytes(older)
    wire.restart()
    with pytest.raises(sh.ServiceError, match="lost frames 0 to 9"):
        wire.run(stream.push(readings(1)))


def test_a_push_that_is_refused_for_want_of_disk_has_not_been_decoded(durable_wire, monkeypatch):
    monkeypatch.setattr(limits, "PRODUCER_LOG_BYTES", 1000)
    wire = durable_wire
    stream = wire.open()
    x = readings(stream.opened.message_frames + 1)  # in parts, and more than the producer holds
    wire.close()  # every write now fails
    assert_same(wire.run(stream.push(x)), sh.Decoder(MODELS["room"]).push(x))
    with pytest.raises(sh.ServiceError, match="cannot use"):
        wire.run(stream.push(x))
    assert stream.offset == wire.streams.latest["s"].offset == len(x)


def test_integers_that_were_sent_beside_floats_can_be_repeated_alone(wire):
    streams, chunks = [wire.open("a"), wire.open("b")], [np.array([[1, 2]]), readings(1)]
    next(many.push_many(streams, chunks))  # sent and decoded, then given up
    for stream, chunk in zip(streams, chunks, strict=True):
        updates = [wire.run(stream.push(chunk)), wire.run(stream.finish())]
        assert_whole(updates, MODELS["room"], chunk)
