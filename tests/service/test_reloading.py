"""New versions of a model, and the streams that are open when they come."""

import itertools

import numpy as np
import pytest
from service.serving import MODELS, Restartable, assert_same, readings, wait_until
from service.wire import Wire

import streamhmm as sh
from streamhmm.service import catalog, many
from streamhmm.service.catalog import Catalog, Offer
from streamhmm.switching import switched

OLD = MODELS["room"]
ARCS = np.array([[0.6, 0.3, 0.1], [0.3, 0.5, 0.2], [0.2, 0.2, 0.6]])
SHIFTED = sh.Gaussian([[0.5, 0], [2, 2], [-1, 2]], np.ones((3, 2)))


def retrained(**changes):
    parts = {"start": OLD.start, "transitions": ARCS, "emission": SHIFTED}
    return sh.HMM(**parts | {"states": OLD.states, "features": OLD.features} | changes)


NEW = retrained()


def version(model):
    return Offer.of("room", model).info.version


def carried_over(posterior, model=NEW):
    """The model that starts where a stream with this belief would be one step later."""
    start = posterior @ model.transitions
    return sh.HMM(start / start.sum(), model.transitions, model.emission, model.end)


def offer(wire, model):
    wire.catalog.offers = {"room": Offer.of("room", model)}


def test_retraining_reaches_a_running_server_and_survives_its_restart(tmp_path):
    file, x = tmp_path / "room.json", readings(90)
    OLD.save(file)
    NEW.save(tmp_path / "new.txt")
    text = (tmp_path / "new.txt").read_bytes()
    with (
        Restartable(tmp_path, "--state-dir", tmp_path / "state") as server,
        sh.Client(server.address) as client,
        sh.Subscriber(server.address, ["follows"]) as subscriber,
    ):
        stays, follows, twin = (
            client.open("stays"),
            client.open("follows", follow=True),
            sh.Decoder(OLD),
        )
        before = twin.push(x[:30])
        for stream in (stays, follows):
            assert_same(stream.push(x[:30]), before)
        file.write_bytes(text[: len(text) // 2])
        wait_until(lambda: client.status()[server.address].reload_failures)
        assert (
            f"still serving version {version(OLD)} of room.json" in server.process.stderr.readline()
        )
        assert client.open("meanwhile").push(x).version == version(OLD)
        file.write_bytes(text)
        wait_until(lambda: client.describe().version == version(NEW))
        assert_same(client.open("new").push(x), sh.Decoder(NEW).push(x))
        moved = [follows.push(x[30:60])]
        server.restart()
        moved.append(follows.push(x[60:]))
        kept = stays.push(x[30:])
        assert_same(kept, twin.push(x[30:]))
        assert [u.version for u in (kept, *moved)] == list(map(version, [OLD, NEW, NEW]))
        assert [subscriber.receive(10).version for _ in range(3)] == list(
            map(version, [OLD, NEW, NEW])
        )
    expected = carried_over(before.filtered[-1]).filter(x[30:])
    np.testing.assert_allclose(np.concatenate([u.filtered for u in moved]), expected, rtol=1e-10)


@pytest.mark.parametrize(
    "text", [b"", b"{", b"[]", b"\xff\xfe", b"[" * 100_000, b'{"format": 1}'], ids=range(6)
)
def test_a_broken_file_changes_nothing_and_is_logged_once(tmp_path, caplog, text):
    OLD.save(tmp_path / "room.json")
    models = Catalog.read(tmp_path)
    for name in ("room.json", "other.json"):
        (tmp_path / name).write_bytes(text)
    models.refresh()
    models.refresh()
    assert {name: info.version for name, info in models.descriptions().items()} == {
        "room": version(OLD)
    }
    assert len(caplog.messages) == models.failures == 2


def test_files_come_and_go(tmp_path, monkeypatch):
    OLD.save(tmp_path / "room.json")
    wire = Wire(catalog=Catalog.read(tmp_path))
    stream = wire.open(follow=True)
    (tmp_path / "room.json").rename(tmp_path / "hall.JSON")
    wire.catalog.refresh()
    assert set(wire.catalog.offers) == {"room", "hall"}  # it may be about to be replaced
    monkeypatch.setattr(catalog, "REMOVAL_SECONDS", 0)
    wire.catalog.refresh()
    assert set(wire.catalog.offers) == {"hall"}
    assert_same(wire.run(stream.push(readings(5))), sh.Decoder(OLD).push(readings(5)))


def lagged_path(models, x, lag):
    """Fixed-lag Viterbi in logs, where frame t is reached and scored under models[t]."""
    pointers, bests = [], []
    for t, (model, frame) in enumerate(zip(models, x, strict=True)):
        means, variances = model.emission.means, model.emission.covariances
        scores = -0.5 * ((frame - means) ** 2 / variances + np.log(variances)).sum(axis=1)
        steps = bests[-1][:, None] + np.log(model.transitions) if t else np.log([model.start])
        pointers.append(steps.argmax(axis=0))
        bests.append(steps.max(axis=0) + scores)
    path = []
    for t in range(len(x) - lag):
        state = bests[t + lag].argmax()
        for back in range(t + lag, t, -1):
            state = pointers[back][state]
        path.append(state)
    return path


@pytest.mark.parametrize("cut", [1, 3, 40, 700])
@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)))
def test_a_switch_keeps_the_belief_and_the_waiting_paths(flags, cut):
    x, decoder = readings(cut + 60), sh.Decoder(OLD, 5, *flags)
    before = decoder.push(x[:cut])
    after = switched(decoder, NEW, before.filtered[-1]).push(x[cut:])
    expected = sh.Decoder(carried_over(before.filtered[-1]), 5, *flags).push(x[cut:])
    np.testing.assert_allclose(after.filtered, expected.filtered, rtol=1e-10)
    np.testing.assert_allclose(after.surprise, expected.surprise, rtol=1e-10)
    assert after.log_likelihood == pytest.approx(before.log_likelihood + expected.log_likelihood)
    path = lagged_path([OLD] * cut + [NEW] * 60, x, 5)
    assert [*before.path, *after.path][: len(path)] == path
    if decoder.smooth:
        np.testing.assert_allclose(after.smoothed[-55:], expected.smoothed, rtol=1e-9)
        np.testing.assert_allclose(after.smoothed.sum(axis=1), 1)


LEFT_RIGHT = np.array([[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]])
SHAPES = {
    "dense": NEW,
    "ending": retrained(transitions=0.9 * ARCS, end=[0.1] * 3),
    "left-right": retrained(start=[1, 0, 0], transitions=LEFT_RIGHT),
}


@pytest.mark.parametrize("frames_after", [0, 30])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_switch_to_an_equal_model_changes_nothing(shape, frames_after):
    model, x = SHAPES[shape], readings(30)
    decoder = sh.Decoder(model, 8, smooth=True, legal=True)
    moved = switched(decoder, model, decoder.push(x).filtered[-1])
    for step in (lambda each: each.push(x[:frames_after]), sh.Decoder.finish):
        got, wanted = step(moved), step(decoder)
        assert got.path.tolist() == wanted.path.tolist()
        for name in ("filtered", "smoothed", "log_likelihood"):
            np.testing.assert_allclose(getattr(got, name), getattr(wanted, name), rtol=1e-9)


def test_a_state_that_is_far_behind_can_still_win_after_a_switch():
    model = sh.HMM([0.5, 0.5], np.eye(2), sh.Gaussian([[0], [10]], [[1], [1]]))
    decoder, x = sh.Decoder(model), np.repeat([0.0, 10.0], [40, 41])
    moved = switched(decoder, model, decoder.push(x[:40]).filtered[-1])
    np.testing.assert_allclose(
        moved.push(x[40:]).filtered, model.filter(x)[40:], rtol=1e-6, atol=1e-300
    )


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (retrained(states=["a", "b", "c"]), {}, "states differ"),
        (retrained(features=["co2", "light"]), {}, "features or symbols differ"),
        (MODELS["weather"], {}, "states differ"),
        (SHAPES["left-right"], {"legal": True}, "other transitions"),
    ],
)
def test_a_stream_does_not_follow_a_model_that_does_not_match(wire, caplog, model, options, reason):
    stream, twin = wire.open(follow=True, **options), sh.Decoder(OLD, **options)
    for chunk in np.split(readings(30), 3):
        update = wire.run(stream.push(chunk))
        assert_same(update, twin.push(chunk))
        assert update.version == version(OLD)
        if not update.offset:
            offer(wire, model)
    assert len(caplog.messages) == 1 and reason in caplog.text
    offer(wire, NEW)
    assert wire.run(stream.push(readings(1))).version == version(NEW)


def test_push_many_follows_too(wire):
    streams = [wire.open("follows", follow=True), wire.open("stays")]
    offer(wire, NEW)
    updates = wire.run(many.push_many(streams, [readings(5)] * 2))
    for update, model in zip(updates.values(), [NEW, OLD], strict=True):
        assert update.version == version(model)
        assert_same(update, sh.Decoder(model).push(readings(5)))


def test_frames_replayed_after_a_crash_keep_the_version_that_first_decoded_them(durable_wire):
    unbroken, x, results = Wire(), readings(40), []
    for wire in (unbroken, durable_wire):
        stream = wire.open(follow=True)
        wire.run(stream.push_all([x[:10], x[10:20]]))
        offer(wire, NEW)
        for chunk in (x[20:30], x[30:]):
            if wire is durable_wire:
                wire.restart()
            results.append(wire.run(stream.push(chunk)))
            offer(wire, OLD)
    for got, wanted in zip(results[2:], results[:2], strict=True):
        assert_same(got, wanted)
    assert [update.version for update in results] == [version(NEW), version(OLD)] * 2
