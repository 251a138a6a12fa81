"""The state folder: one SQLite database of streams and of the model versions that they are on.

Names are values in it, never paths. A write is atomic and outlives the process at once; it
outlives a power cut once a later write has been synced.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from zlib import crc32

import msgspec
import numpy as np

from streamhmm import HMM, Decoder, Error
from streamhmm.io.model_file import from_bytes, to_bytes
from streamhmm.service import limits, protocol
from streamhmm.service.errors import ServiceError
from streamhmm.service.history import Entry
from streamhmm.service.messages import Decoded, ModelInfo
from streamhmm.service.stream import ServedStream

VERSION = 1
FILE_NAME = "streams.sqlite"
SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS models (version TEXT PRIMARY KEY, file BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS streams (
        epoch INTEGER PRIMARY KEY, record BLOB NOT NULL, checksum INTEGER NOT NULL
    );
    PRAGMA user_version = {VERSION};
"""
# What an entry and the header of its message both hold.
_IN_HEADER = [name for name in Decoded.__struct_fields__ if hasattr(Entry, name)]


class _SavedEntry(msgspec.Struct, array_like=True):
    message: bytes
    checksum: int
    size: int
    changed: bool
    is_reply: bool


class _Record(msgspec.Struct):
    name: str
    follows: int
    info: ModelInfo
    follow: bool
    first: int
    offset: int
    lease: str
    quiet_from: int
    last_state: int
    released: int
    posterior: list[list[float]]
    expired: bool
    message_frames: int
    snapshot: bytes | None
    entries: list[_SavedEntry]


class Store:
    def __init__(self, folder: Path) -> None:
        self._file = folder / FILE_NAME
        with self._explained(), ExitStack() as on_failure:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.touch(mode=0o600)  # it holds posteriors and leases
            self._db = sqlite3.connect(self._file, timeout=2, check_same_thread=False)
            on_failure.callback(self._db.close)
            # Held until the process ends, which keeps a second server out.
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._db.execute("PRAGMA journal_mode = WAL")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version not in (0, VERSION):
                raise Error(
                    f"{self._file} has format version {version}; this release reads {VERSION}"
                )
            self._db.executescript(SCHEMA)
            self._versions = {row[0] for row in self._db.execute("SELECT version FROM models")}
            on_failure.pop_all()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            cause = "another server is using it" if busy else error
            raise ServiceError(f"cannot use {self._file}: {cause}", "storage") from None

    def save(self, streams: list[ServedStream], removed: Iterable[int], sync: bool) -> None:
        """Write streams that have no uncommitted parts, and delete the `removed` epochs."""
        models = {
            stream.info.version: stream.decoder.model
            for stream in streams
            if stream.decoder and stream.info.version not in self._versions
        }
        rows = map(_row, streams)
        with self._explained():
            self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            with self._db:
                files = [(version, to_bytes(model)) for version, model in models.items()]
                self._db.executemany("REPLACE INTO models VALUES (?, ?)", files)
                self._db.executemany("REPLACE INTO streams VALUES (?, ?, ?)", rows)
                self._db.executemany("DELETE FROM streams WHERE epoch = ?", zip(removed))
                if sync:
                    # A transaction that changes no page would sync nothing.
                    self._db.execute(f"PRAGMA user_version = {VERSION}")
        self._versions.update(models)

    def keep_models(self, versions: set[str]) -> None:
        if unused := self._versions - versions:
            with self._explained(), self._db:
                self._db.executemany("DELETE FROM models WHERE version = ?", zip(unused))
            self._versions -= unused

    def load(self, known: dict[str, HMM]) -> Iterator[ServedStream]:
        """Every stream, oldest first. `known` has models by version, which need not be read."""
        with self._explained():
            rows = self._db.execute("SELECT epoch, record, checksum FROM streams ORDER BY epoch")
            for epoch, data, checksum in rows:
                try:
                    # SQLite checks its own structure, but not the values in it.
                    if not isinstance(data, bytes) or crc32(data) != checksum:
                        raise Error("its checksum does not match")
                    record = msgspec.msgpack.decode(data, type=_Record)
                    stream = _stream(epoch, record)
                    if record.snapshot is not None:
                        model = self._model(record.info.version, known)
                        stream.attach(Decoder.restore(model, record.snapshot))
                except (msgspec.DecodeError, Error) as error:
                    raise Error(f"{self._file} holds a damaged stream: {error}") from None
                yield stream

    def _model(self, version: str, known: dict[str, HMM]) -> HMM:
        if version not in known:
            row = self._db.execute(
                "SELECT file FROM models WHERE version = ?", [version]
            ).fetchone()
            known[version] = from_bytes(row[0] if row else b"")
        return known[version]

    def close(self) -> None:
        self._db.close()


def _row(stream: ServedStream) -> tuple[int, bytes, int]:
    data = msgspec.msgpack.encode(_record(stream))
    return stream.epoch, data, crc32(data)


def _record(stream: ServedStream) -> _Record:
    chosen, room = {id(entry): entry for entry in stream.replies}, limits.SAVED_HISTORY_BYTES
    replies = set(chosen)
    for entry in reversed(stream.history):
        if (room := room - entry.size) < 0:
            break
        chosen[id(entry)] = entry
    entries = [
        _SavedEntry(stream.message(e), e.checksum, e.size, e.changed, id(e) in replies)
        for e in sorted(chosen.values(), key=lambda e: (e.offset, e.stop, e.final))
    ]
    return _Record(
        stream.name,
        stream.follows,
        stream.info,
        stream.follow,
        stream.first,
        stream.offset,
        stream.lease,
        stream.quiet_from,
        stream.last_state,
        stream.released,
        [stream.posterior.tolist()] if stream.last_row else [],
        stream.expired,
        stream.message_frames,
        stream.decoder.snapshot() if stream.decoder else None,
        entries,
    )


def _stream(epoch: int, record: _Record) -> ServedStream:
    stream = ServedStream(
        record.name, epoch, record.follows, record.info, record.follow, record.first
    )
    stream.offset = stream.durable = record.offset
    stream.lease, stream.quiet_from, stream.expired = (
        record.lease,
        record.quiet_from,
        record.expired,
    )
    stream.last_state, stream.released = record.last_state, record.released
    stream.message_frames = record.message_frames  # the producer was told of it
    stream.last_row = np.array(record.posterior, "<f8").tobytes()
    for saved in record.entries:
        message, body = protocol.unpack(protocol.REPLIES, saved.message)
        header, info = protocol.expect(Decoded, message), record.info
        if header.version != info.version:
            info = msgspec.structs.replace(info, version=header.version)
        entry = Entry()
        entry.body, entry.info, entry.stop = body, info, header.offset + header.frames
        entry.checksum, entry.size, entry.changed = saved.checksum, saved.size, saved.changed
        for name in _IN_HEADER:
            setattr(entry, name, getattr(header, name))
        if header.frames or header.final:
            stream.history.append(entry)
        if saved.is_reply:
            stream.keep(entry, 0)
    return stream
