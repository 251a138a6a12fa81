"""Updates that the server holds on to: for subscribers that fall behind, and for repeats."""

from collections import OrderedDict, deque
from typing import Protocol

import msgspec

from streamhmm import Update
from streamhmm.service.messages import ModelInfo


class Entry(msgspec.Struct, gc=False):
    """An update and what its message needs. It is packed only if someone asks for it."""

    update: Update
    checksum: int  # of the frames that it answers
    size: int
    info: ModelInfo
    previous_state: int
    quiet_from: int  # no update from this frame up to this one changed the state
    changed: bool
    final: bool = False
    expired: bool = False

    @property
    def stop(self) -> int:
        return self.update.offset + len(self.update.surprise)


class History:
    """Bounds the histories of all streams together, by dropping the oldest updates."""

    def __init__(self, capacity: int) -> None:
        self.room = capacity
        self._owners: deque[deque[Entry]] = deque()

    def add(self, own: deque[Entry], entry: Entry) -> None:
        owners = self._owners
        own.append(entry)
        owners.append(own)
        room = self.room - entry.size
        while room < 0:
            room += owners.popleft().popleft().size
        self.room = room


class Forgetful(Protocol):
    kept_bytes: int

    def forget(self) -> None: ...


class Budget:
    """Bounds the replies that streams keep, by making the least recently used forget theirs."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.used = 0
        self._sizes: OrderedDict[Forgetful, int] = OrderedDict()

    def release(self, stream: Forgetful) -> None:
        self.used -= self._sizes.pop(stream, 0)

    def charge(self, stream: Forgetful) -> None:
        self.used += stream.kept_bytes
        while self._sizes and self.used > self._capacity:
            oldest, size = self._sizes.popitem(last=False)
            self.used -= size
            oldest.forget()
        self._sizes[stream] = stream.kept_bytes
