"""When streams are written to the state folder."""

import logging
import time
from itertools import islice

from streamhmm.service.errors import ServiceError
from streamhmm.service.store import Store
from streamhmm.service.stream import ServedStream

log = logging.getLogger(__name__)

# Streams in one transaction, which is how long requests wait for a checkpoint.
BATCH = 128


class Checkpoints:
    def __init__(self, store: Store, seconds: float) -> None:
        self.store = store
        self.problem: str | None = None
        self.waiting: dict[ServedStream, float] = {}  # since when, oldest first
        self.removed: list[int] = []
        self._seconds = seconds

    def write(self, stream: ServedStream, now: float) -> None:
        """For what a producer's replay could not bring back: an open, an end, a new model."""
        self._save([stream], sync=False)
        self.waiting.setdefault(stream, now)

    def sync(self, streams: list[ServedStream]) -> None:
        self._save(streams, sync=True)
        for stream in streams:
            stream.durable = stream.offset
            self.waiting.pop(stream, None)

    def sync_due(self, now: float) -> None:
        due = (s for s, since in self.waiting.items() if now - since >= self._seconds)
        if streams := list(islice((s for s in due if not s.uncommitted), BATCH)):
            try:
                self.sync(streams)
            except ServiceError:
                for stream in streams:  # try again in a while
                    del self.waiting[stream]
                    self.waiting[stream] = time.monotonic()

    def close(self) -> None:
        try:
            for stream in self.waiting:
                stream.roll_back()
            self.sync(list(self.waiting))
        finally:
            self.store.close()

    def _save(self, streams: list[ServedStream], sync: bool) -> None:
        try:
            self.store.save(streams, self.removed, sync)
        except ServiceError as error:
            if self.problem is None:
                log.error("%s", error)
            self.problem = str(error)
            raise
        self.problem, self.removed = None, []
