"""Updates that the server holds on to: for subscribers that fall behind, and for repeats."""

from collections import OrderedDict, deque
from typing import TYPE_CHECKING, Protocol

import cython

from streamhmm.service.messages import ModelInfo


@cython.no_gc
@cython.cclass
class Entry:
    """An update as its message needs it. Packed, it is one object to keep and free, not eight."""

    if TYPE_CHECKING:
        body: bytes
        offset: int
        stop: int
        path_offset: int
        path_frames: int
        smoothed_offset: int | None
        smoothed_frames: int
        certain: bool
        checksum: int  # of the frames that it answers
        size: int
        info: ModelInfo
        previous_state: int
        quiet_from: int  # no update from this frame up to this one changed the state
        changed: bool
        final: bool
        expired: bool


class History:
    """Bounds the histories of all streams together, by dropping the oldest updates."""

    def __init__(self, capacity: int) -> None:
        self.room, self._reserve = capacity, capacity // 32
        self._owners: deque[deque[Entry]] = deque()
        self._append, self._popleft = deque.append, deque.popleft  # found once, not for each call

    def add(self, own: deque[Entry], entry: Entry) -> None:
        self._append(own, entry)
        self._append(self._owners, own)
        self.room -= entry.size
        self._make_room(0)

    def tidy(self) -> None:
        """While nobody waits, make room for what comes next: old updates are slow to reach."""
        self._make_room(self._reserve)

    def _make_room(self, wanted: int) -> None:
        while self.room < wanted:
            oldest = self._popleft(self._popleft(self._owners))
            self.room += oldest.size


class Forgetful(Protocol):
    def forget(self) -> None: ...


class Budget:
    """Bounds the replies that streams keep, by making the least recently used forget theirs."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.used = 0
        self._sizes: OrderedDict[Forgetful, int] = OrderedDict()

    def release(self, stream: Forgetful) -> None:
        if self.used:
            self.used -= self._sizes.pop(stream, 0)

    def charge(self, stream: Forgetful, size: int) -> None:
        self.used += size
        while self.used > self._capacity and self._sizes:
            oldest, freed = self._sizes.popitem(last=False)
            self.used -= freed
            oldest.forget()
        self._sizes[stream] = size
