"""When streams are written to the state folder."""

import contextlib
import logging
from itertools import islice, takewhile

from streamhmm.service.errors import ServiceError
from streamhmm.service.store import Store
from streamhmm.service.stream import ServedStream

log = logging.getLogger(__name__)

# Streams in one transaction, which is how long requests wait for a checkpoint.
BATCH = 128
RETRY_SECONDS = 1.0


class Checkpoints:
    def __init__(self, store: Store, seconds: float) -> None:
        self.store = store
        self.problem: str | None = None
        self.waiting: dict[ServedStream, float] = {}  # since when, oldest first
        self.removed: list[int] = []
        self._seconds = seconds
        self._retry_due = 0.0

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
        if self.problem and now < self._retry_due:
            return
        due = takewhile(lambda item: now - item[1] >= self._seconds, self.waiting.items())
        streams = list(islice((s for s, _ in due if not s.uncommitted), BATCH))
        if streams or self.problem:  # even a write of nothing shows that a problem is over
            self._retry_due = now + RETRY_SECONDS
            with contextlib.suppress(ServiceError):
                self.sync(streams)

    def keep_models(self, in_use: set[str]) -> None:
        """A stream whose end is not saved yet would need its model after a crash."""
        if not self.problem:
            with contextlib.suppress(ServiceError):
                self.store.keep_models(in_use | {stream.info.version for stream in self.waiting})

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
