"""Subscribers that are late, slow or choosy, against real servers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from service.serving import (
    ANY_PORT,
    MODELS,
    assert_same,
    assert_whole,
    readings,
    served,
    until_final,
    wait_until,
)

import streamhmm as sh
from streamhmm.service import limits

ROOM = MODELS["room"]


def test_a_late_subscriber_asks_where_a_stream_stands(server, client):
    stream = client.open("late", "room", lag=3)
    last = stream.push(readings(20))
    with sh.Subscriber(server.address, ["late"]) as subscriber:
        state = subscriber.current("late")
        assert (state.offset, state.path_offset, state.state) == (20, 17, last.path[-1])
        assert (state.filtered, state.version) == (last.filtered[-1].tolist(), last.version)
        assert_same(stream.push(readings(2)), subscriber.receive(10))
        with pytest.raises(sh.ServiceError, match="no stream 'absent'"):
            subscriber.current("absent")


def test_nothing_is_missed_from_the_moment_of_entering(server, client):
    for count in range(10):
        with sh.Subscriber(server.address) as subscriber:
            client.open(f"prompt-{count}", "room").finish()
            assert subscriber.receive(10).stream == f"prompt-{count}"


def test_a_slow_subscriber_catches_up_from_the_replay_buffer(model_folder, monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIBER_QUEUE_MESSAGES", 1)
    x = readings(6000 * 100)
    with (
        served(model_folder) as server,
        sh.Client(server.address) as client,
        sh.Subscriber(server.address) as subscriber,
    ):
        stream = client.open("slow", "room")
        stream.push_all(np.split(x, 6000))
        stream.finish()
        assert_whole(until_final(subscriber), ROOM, x)
        assert client.status()[server.address].replayed_updates > 0


def test_changes_alone_beside_a_subscriber_to_everything(server, client):
    x, _ = ROOM.sample(200, seed=2)
    with (
        sh.Subscriber(server.address, changes=True) as changes,
        sh.Subscriber(server.address) as everything,
    ):
        stream = client.open("changing", "room", lag=200)
        stream.finish()
        assert changes.receive(10).final and everything.receive(10).final
        stream = client.open("changing", "room", lag=2)
        stream.push_all(x)
        stream.finish()
        few, every = until_final(changes), until_final(everything)
    assert_whole(every, ROOM, x, lag=2)
    path = np.concatenate([update.path for update in every]).tolist()
    expected = [(t, state) for t, state in enumerate(path) if t == 0 or state != path[t - 1]]
    assert [change for update in few for change in update.changes] == expected
    assert len(few) <= len(expected) + 1 < 100


def test_an_idle_stream_releases_its_tail_to_subscribers(model_folder):
    with (
        served(model_folder, ANY_PORT, ANY_PORT, "--idle-timeout", 0.7) as server,
        sh.Client(server.address) as client,
        sh.Subscriber(server.address) as subscriber,
    ):
        stream = client.open("idle", "room")
        stream.push(readings(50))
        updates = until_final(subscriber)
        assert_whole(updates, ROOM, readings(50))
        assert updates[-1].expired and len(updates[-1].path) == 32
        with pytest.raises(sh.ServiceError, match="expired"):
            stream.push(readings(1))


def test_another_thread_can_ask_and_close_while_one_waits(server, client):
    client.open("quiet", "room").push(readings(5))
    with ThreadPoolExecutor() as pool, sh.Subscriber(server.address, ["quiet"]) as subscriber:
        waiting = pool.submit(next, subscriber)
        wait_until(waiting.running)
        assert [subscriber.current("quiet").offset for _ in range(3)] == [5, 5, 5]
        subscriber.close()
        with pytest.raises(sh.Error, match="is closed"):
            waiting.result(10)
