"""The blocking subscriber: the updates of some or all streams."""

import math
from typing import Self

from streamhmm.service import session
from streamhmm.service.blocking import Runner
from streamhmm.service.messages import ModelInfo, StreamState
from streamhmm.service.subscription import Subscription
from streamhmm.service.update import StreamUpdate


class Subscriber(Subscription):
    """Receives, once and in order, every update published after it is entered.

    Reading raises `MissedFrames` where updates are lost for good, and `ServerTimeout` when a
    server has been silent for `timeout` seconds. After either, it may go on.

    Offsets go back in one case: a crash lost frames, and a new producer sent others in their place.
    """

    def __enter__(self) -> Self:
        self._runner = Runner(self._open_links())
        try:
            self._runner.run(self._subscribe())
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> StreamUpdate:
        update = self.receive()
        assert update is not None
        return update

    def receive(self, timeout: float = math.inf) -> StreamUpdate | None:
        """The next update, or None if there is none within `timeout` seconds."""
        for turn in self._turns(timeout):
            if update := self._runner.run(turn):
                return update
        return None

    def close(self) -> None:
        """From another thread, this ends a `receive` with an error."""
        if self._links is not None:
            self._runner.close()
        super().close()

    def current(self, name: str) -> StreamState:
        """Where a stream stands now, for a subscriber that joins late."""
        exchange = session.current(self._entered_links(), name)
        return self._runner.run(exchange)

    def refresh_models(self) -> dict[str, ModelInfo]:
        """Ask for `models` again."""
        self._entered_links()
        return self._runner.run(self._refresh_models())
