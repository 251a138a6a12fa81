"""What a subscriber makes of published messages that are lost or come twice."""

import numpy as np
import pytest
from service.serving import MODELS, assert_same, assert_whole, readings
from service.wire import Listener, Wire

import streamhmm as sh
from streamhmm.service import limits

DROPS = [
    ([], []),
    ([0], [("s", 0, 5, False)]),
    ([1], [("s", 5, 10, False)]),
    ([2], [("s", 10, 10, True)]),
    ([1, 2], [("s", 5, 10, True)]),
    ([0, 1, 2], [("s", 0, 10, True)]),
]


def publish_ten_frames(wire, dropped):
    stream = wire.open()
    wire.run(stream.push_all(np.split(readings(10), 2)))
    wire.run(stream.finish())
    wire.published = [each for at, each in enumerate(wire.published) if at not in dropped]


def test_joining_late_is_no_loss(wire):
    stream = wire.open()
    wire.run(stream.push(readings(5)))
    late = Listener(wire)
    wire.run(stream.push(readings(5)))
    wire.run(stream.finish())
    wire.run(wire.open().push(readings(5)))
    assert late.losses() == []
    assert [update.offset for update in late.updates()] == [5, 10, 0]


@pytest.mark.parametrize(("dropped", "losses"), DROPS)
def test_a_subscriber_is_told_exactly_what_it_missed(dropped, losses):
    wire = Wire(replay_memory=0)
    listener = Listener(wire)
    publish_ten_frames(wire, dropped)
    assert listener.losses() == losses
    assert listener.losses() == []


@pytest.mark.parametrize("dropped", [dropped for dropped, _ in DROPS])
def test_what_was_dropped_comes_from_the_replay_buffer(wire, dropped):
    listener = Listener(wire)
    publish_ten_frames(wire, dropped)
    assert listener.losses() == []
    assert_whole(listener.updates(), MODELS["room"], readings(10))


def test_only_what_has_left_the_buffer_is_lost():
    wire = Wire(replay_memory=2 * limits.UPDATE_OVERHEAD_BYTES + 15 * limits.update_bytes(3, False))
    listener = Listener(wire)
    publish_ten_frames(wire, [0, 1, 2])
    assert listener.losses() == [("s", 0, 5, False)]
    assert [(u.offset, u.final) for u in listener.updates()] == [(5, False), (10, True)]


@pytest.mark.parametrize(("delivered", "start"), [(0, 0), (1, 5)])
def test_a_loss_is_reported_when_the_name_is_reused(delivered, start):
    wire = Wire(replay_memory=0)
    listener, stream = Listener(wire), wire.open()
    wire.run(stream.push(readings(5)))
    wire.run(stream.finish())
    del wire.published[delivered:]
    wire.run(wire.open().push(readings(5)))
    assert listener.losses() == [("s", start, 5, True)]


@pytest.mark.parametrize("dropped", [[2], [2, 3], range(7), range(9)])
def test_uses_of_one_name_are_replayed_in_order(wire, dropped):
    listener = Listener(wire)
    for drop in ([], [], dropped):
        publish_ten_frames(wire, drop)
    assert listener.losses() == []
    for first in (0, 3, 6):
        assert_whole(listener.updates()[first : first + 3], MODELS["room"], readings(10))
    assert len(listener.updates()) == 9


def test_a_stream_that_the_server_has_forgotten_is_reported(wire, monkeypatch):
    monkeypatch.setattr(limits, "FINISHED_STREAMS_KEPT", 1)
    listener = Listener(wire)
    publish_ten_frames(wire, [1, 2])
    wire.run(wire.open("other").finish())
    assert listener.losses() == [("s", 5, None, True)]


def test_a_restored_stream_has_no_missing_start(wire):
    listener, decoder = Listener(wire), sh.Decoder(MODELS["room"])
    decoder.push(readings(40))
    wire.run(wire.open(snapshot=decoder.snapshot()).push(readings(5)))
    assert listener.losses() == []
    assert_same(*listener.updates(), decoder.push(readings(5)))


@pytest.mark.parametrize("kept", [1, 3, 1000])
def test_every_change_of_state_arrives_and_nothing_else(wire, kept):
    x, _ = MODELS["room"].sample(400, seed=1)
    listener, stream = Listener(wire, changes=True), wire.open(lag=3)
    updates = [*wire.run(stream.push_all(np.split(x, 200))), wire.run(stream.finish())]
    path = np.concatenate([update.path for update in updates]).tolist()
    changes = [(t, state) for t, state in enumerate(path) if t == 0 or state != path[t - 1]]
    assert len(wire.published) <= len(changes) + 1 < 100
    wire.published = wire.published[::kept]
    assert listener.losses() == []
    assert [change for update in listener.updates() for change in update.changes] == changes
    assert all(update.changes for update in listener.updates()[:-1])


def test_quiet_frames_are_no_loss_to_a_subscriber_to_changes():
    wire = Wire(replay_memory=0)
    listener, stream = Listener(wire, changes=True), wire.open(lag=0)
    for frame in [[0, 0]] * 5 + [[-9, 3]] * 5:
        wire.run(stream.push(frame))
    wire.run(stream.finish())
    assert listener.losses() == []
    assert [update.changes for update in listener.updates()] == [[(0, 0)], [(5, 2)], []]


def test_frames_that_a_restarted_server_will_get_again_are_not_lost(durable_wire):
    wire, x = durable_wire, readings(15)
    listener, stream = Listener(wire), wire.open()
    wire.run(stream.push_all(np.split(x, 3)))
    del wire.published[1]
    wire.restart()
    assert listener.losses() == []
    wire.run(stream.finish())
    assert listener.losses() == []
    assert_whole(listener.updates(), MODELS["room"], x)


def test_frames_sent_again_in_other_chunks_come_once(durable_wire):
    wire, x, options = durable_wire, readings(60), {"lag": 4, "smooth": True, "eager": True}
    listener = Listener(wire)
    wire.run(wire.open(**options).push(x[:25]))
    wire.restart()
    stream = wire.open(**options)
    wire.run(stream.push_all(np.split(x, 6)))
    wire.run(stream.finish())
    assert listener.losses() == []
    assert_whole(listener.updates(), MODELS["room"], x, **options)


@pytest.mark.parametrize("heard", [True, False])
@pytest.mark.parametrize("frames", [6, 30])
def test_other_frames_in_place_of_those_that_a_crash_lost_are_handed_on(
    durable_wire, frames, heard
):
    wire, listener = durable_wire, Listener(durable_wire)
    stream = wire.open()
    wire.run(stream.push(readings(5)))
    wire.run(stream.checkpoint())
    wire.run(stream.push(readings(10)))
    listener.catch_up()
    wire.restart()
    expected = wire.run(wire.open().push_all(np.split(readings(frames, seed=1), 2)))
    if not heard:  # published before the subscriber had reconnected
        wire.published.clear()
    assert listener.losses() == []
    assert expected[0].offset == 5
    for update, wanted in zip(listener.updates()[2:], expected, strict=True):
        assert_same(update, wanted)


def test_a_change_in_place_of_quiet_frames_that_a_crash_lost_is_handed_on(durable_wire):
    wire, listener = durable_wire, Listener(durable_wire, changes=True)
    stream = wire.open(lag=0)
    wire.run(stream.push([0, 0]))
    wire.run(stream.checkpoint())
    wire.run(stream.push_all([[0, 0]] * 9))
    listener.catch_up()
    wire.restart()
    wire.run(wire.open(lag=0).push([-9, 3]))
    assert listener.losses() == []
    assert [update.changes for update in listener.updates()] == [[(0, 0)], [(1, 2)]]
