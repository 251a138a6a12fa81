"""Pipelines, large chunks and several servers, over real sockets."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from service.serving import MODELS, assert_same, assert_whole, readings, served

import streamhmm as sh
from streamhmm.service.link import Links

ROOM = MODELS["room"]


def test_a_pipeline_gives_the_updates_of_single_pushes(client):
    chunks = np.split(readings(30_000), [*range(0, 3000, 3), 29_000])
    decoder = sh.Decoder(ROOM)
    updates = client.open("pipeline", "room").push_all(iter(chunks))
    for update, chunk in zip(updates, chunks, strict=True):
        assert_same(update, decoder.push(chunk))


def test_other_streams_are_answered_while_a_large_chunk_is_decoded(server, client):
    """Its frames count only once all are decoded, and the server's memory shows it under way."""

    def report():
        return client.status()[server.address]

    small, turns = client.open("small", "room"), 0
    with sh.Client(server.address) as other, ThreadPoolExecutor(1) as pool:
        large, idle = other.open("large", "room", lag=300, smooth=True), report().memory
        pushing = pool.submit(large.push, readings(300_000))
        while not pushing.done():
            begun = report().memory > idle + 200_000
            small.push(readings(1))
            turns += begun and client.current("large").offset == 0
        assert len(pushing.result().filtered) == 300_000
    assert turns >= 3


def test_streams_spread_over_servers_and_a_dead_one_takes_only_its_own(model_folder):
    names, x = [f"s{k}" for k in range(40)], readings(10)
    with (
        served(model_folder) as one,
        served(model_folder) as two,
        sh.Client([one.address, two.address], timeout=1) as client,
        sh.Subscriber([two.address, one.address], names) as named,
        sh.Subscriber(f"{two.address},{one.address}") as everything,
    ):
        streams = [client.open(name, "room") for name in names]
        client.push_many(streams, np.array([x] * 40))
        counts = [sum(r.streams["room"].values()) for r in client.status().values()]
        assert sum(counts) == 40 and min(counts) > 0
        for subscriber in (named, everything):
            updates = {(update := subscriber.receive(10)).stream: update for _ in names}
            assert sorted(updates) == sorted(names)
            assert_same(update, sh.Decoder(ROOM).push(x))
            assert {subscriber.current(name).offset for name in names} == {10}
        two.kill()
        two.wait()
        with pytest.raises(sh.PartlyRefused, match=two.address) as caught:
            client.push_many(streams, [x] * 40)
        assert [len(caught.value.updates), len(caught.value.errors)] == counts
        name, update = caught.value.updates.popitem()
        last = streams[names.index(name)].finish()
        assert_whole([updates[name], update, last], ROOM, np.tile(x, (2, 1)))


def test_a_new_server_takes_its_share_of_names_and_moves_no_others():
    def homes(addresses):
        links = Links(addresses, 1, None)
        try:
            return [links.home_of(f"s{k}").address for k in range(3000)]
        finally:
            links.close()

    before, after = homes(["inproc://a", "inproc://b"]), homes([f"inproc://{k}" for k in "cba"])
    moved = [new for old, new in zip(before, after, strict=True) if old != new]
    assert set(moved) == {"inproc://c"} and 900 < len(moved) < 1100
    assert (
        "".join(home[-1] for home in after[:16]) == "acbccabaccaaaacc"
    )  # in every process and release


def test_push_many_says_how_it_is_called(client):
    stream, x = client.open("misused", "room"), readings(1)
    for arguments in [([stream],), (stream, x), ([stream], iter([x])), ([stream], {"misused": x})]:
        with pytest.raises(sh.Error, match="push_many takes"):
            client.push_many(*arguments)
    with pytest.raises(sh.Error, match="1 streams, but 2 chunks"):
        client.push_many([stream], [x, x])
