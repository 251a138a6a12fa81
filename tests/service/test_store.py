"""The state folder's file: old, new and damaged."""

import contextlib
import shutil
import sqlite3
import stat
from pathlib import Path

import numpy as np
import pytest
from service.serving import MODELS, readings
from service.wire import Wire

import streamhmm as sh
from streamhmm.service import limits, messages
from streamhmm.service.arrays import unpack_update
from streamhmm.service.catalog import Catalog
from streamhmm.service.store import FILE_NAME, Store
from streamhmm.service.streams import Streams

# Written by format version 1, and never to be written again. It holds the streams "open"
# (FRAMES[:20] in two pushes, with OPTIONS), "text" (DAYS) and "done" (FRAMES[:20], finished).
VERSION_1 = Path(__file__).with_name("state-v1")
FRAMES = np.arange(60.0).reshape(30, 2) % 7 / 2
OPTIONS = {"lag": 4, "smooth": True, "eager": True, "legal": True}
DAYS = ["umbrella", "umbrella", "none"]


def assert_close(update, expected):
    """Another processor may have rounded the saved numbers differently."""
    assert (update.offset, update.path_offset) == (expected.offset, expected.path_offset)
    assert update.path.tolist() == expected.path.tolist()
    for name in ("filtered", "log_likelihood", "smoothed"):
        if getattr(expected, name) is not None:
            np.testing.assert_allclose(getattr(update, name), getattr(expected, name), rtol=1e-10)


def test_a_version_1_state_folder_opens(tmp_path):
    shutil.copytree(VERSION_1, tmp_path / "state")
    # The models come from the folder too.
    with contextlib.closing(Wire(tmp_path / "state", Catalog({"other": MODELS["stuck"]}))) as wire:
        decoder, held = sh.Decoder(MODELS["room"], **OPTIONS), wire.streams.latest["open"]
        decoder.push(FRAMES[:10])
        assert_close(
            unpack_update(*wire.push(held, 10, FRAMES[10:20])), decoder.push(FRAMES[10:20])
        )
        stream = wire.open("open", **OPTIONS)
        assert_close(wire.run(stream.push(FRAMES[20:])), decoder.push(FRAMES[20:]))
        assert_close(wire.run(stream.finish()), decoder.finish())
        decoder = sh.Decoder(MODELS["weather"])
        decoder.push(DAYS)
        assert_close(wire.run(wire.open("text", "weather").push(DAYS)), decoder.push(DAYS))
        done, _ = wire.ask(messages.Current(1, "done"))
        assert (done.offset, done.final) == (20, True)
        epoch = wire.streams.latest["done"].epoch
        assert len(wire.ask(messages.Replay(1, "done", epoch, 0))[0].sizes) == 2


@pytest.fixture
def file(durable_wire):
    stream = durable_wire.open()
    durable_wire.run(stream.push(readings(50)))
    durable_wire.run(stream.checkpoint())
    durable_wire.close()
    return durable_wire.state / FILE_NAME


def load(file):
    with contextlib.closing(Store(file.parent)) as store:
        return Streams(Catalog({}), limits.Limits(), store)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 2", "format version 2; this release reads 1"),
        ("UPDATE streams SET record = substr(record, 1, 100)", "damaged stream"),
        ("UPDATE streams SET record = 5", "damaged stream"),
        ("DELETE FROM models", "damaged stream"),
    ],
)
def test_a_newer_or_damaged_database_is_refused_and_left_alone(file, statement, cause):
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        database.execute(statement)
    with contextlib.closing(sqlite3.connect(file)) as database:
        before = list(database.iterdump())
    with pytest.raises(sh.Error, match=cause) as caught:
        load(file)
    assert str(file) in str(caught.value)
    with contextlib.closing(sqlite3.connect(file, timeout=0)) as database:
        assert list(database.iterdump()) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"\xa6offset\x32", b"\xa6offset\x31"),
    ],
    ids=["another file", "cut short", "one wrong number"],
)
def test_a_damaged_file_is_named(file, damage):
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(sh.Error, match=FILE_NAME):
        load(file)


def test_a_state_folder_that_is_a_file_is_named(file):
    with pytest.raises(sh.Error, match=FILE_NAME):
        Store(file)


def test_only_its_owner_can_read_the_state(file):
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]


def test_forgotten_streams_and_unused_models_leave_the_file(durable_wire, monkeypatch):
    monkeypatch.setattr(limits, "FINISHED_STREAMS_KEPT", 2)
    wire = durable_wire
    for name in "abcde":
        wire.run(wire.open(name).finish())
    wire.open("kept", "weather")
    wire.checkpoint()
    wire.streams.chores(wire.streams.now + 60)
    wire.restart()
    assert list(wire.streams.latest) == ["d", "e", "kept"]
    wire.close()
    with contextlib.closing(sqlite3.connect(wire.state / FILE_NAME)) as database:
        versions = database.execute("SELECT version FROM models").fetchall()
    assert versions == [(wire.catalog.offers["weather"].info.version,)]
