"""How far a subscriber has come in one stream, and which of the frames that arrive are new.

A server that restarts from a checkpoint publishes the frames after it again. They are repeats if
the producer replays them, and new if another producer has taken over; their surprises tell which.
"""

import numpy as np

from streamhmm.service.update import StreamUpdate

_UNSEEN = np.float64("nan").tobytes()  # a frame that a subscriber to changes was not sent


class Place:
    def __init__(self, epoch: int, offset: int) -> None:
        self.epoch, self.final = epoch, False
        self.offset = offset  # the next frame wanted from the server
        self.reached = offset  # the first that is neither handed on nor reported lost
        self._path_offset = self._smoothed_offset = 0
        self._settled = offset  # frames before it are saved, or cannot be compared
        self._surprises = bytearray()  # of the frames from `_settled` on

    def skip_to(self, stop: int) -> None:
        self.offset, self.reached = max(self.offset, stop), max(self.reached, stop)

    def lose(self, stop: int) -> None:
        if stop > self.reached:
            self._settle(stop)
        self.skip_to(stop)

    def rewind(self) -> None:
        """After a restart, ask again for the frames that may have been replaced."""
        self.offset = min(self.offset, self._settled)

    def take(self, update: StreamUpdate, durable: int | None) -> bool:
        """Cut the update down to what is new; False if nothing is."""
        stop = update.offset + len(update.surprise)
        if update.offset < self.reached:
            if self._is_replacement(update, stop):
                self._settled = min(self._settled, update.offset)
                del self._surprises[8 * (update.offset - self._settled) :]
                self.offset = self.reached = stop
            elif stop <= self.reached and not update.final:
                self.skip_to(stop)
                return False
            else:
                self._trim(update)
        self.skip_to(stop)
        self._path_offset = update.path_offset + len(update.path)
        if update.smoothed is not None and update.smoothed_offset is not None:
            self._smoothed_offset = update.smoothed_offset + len(update.smoothed)
        if durable is None:
            self._settled = stop
        else:
            self._settle(min(durable, update.offset))
            unseen = update.offset - self._settled - len(self._surprises) // 8
            self._surprises += _UNSEEN * unseen + update.surprise.tobytes()
        return True

    def _settle(self, frame: int) -> None:
        if frame > self._settled:
            del self._surprises[: 8 * (frame - self._settled)]
            self._settled = frame

    def _is_replacement(self, update: StreamUpdate, stop: int) -> bool:
        start, end = max(update.offset, self._settled), min(stop, self.reached)
        if start >= end:
            return False
        known = np.frombuffer(
            self._surprises[8 * (start - self._settled) : 8 * (end - self._settled)]
        )
        again = update.surprise[start - update.offset :][: len(known)]
        seen = ~np.isnan(known)
        if seen.any():
            # Not bit for bit, since the server may have come back on another processor.
            return not np.allclose(known[seen], again[seen], rtol=1e-9, atol=1e-12)
        # The state did not change at any of these frames the first time.
        return (start, end) == (update.offset, stop) and bool(update.changes)

    def _trim(self, update: StreamUpdate) -> None:
        """Drop what was handed on before, when the frames came in other chunks."""
        frames = min(self.reached - update.offset, len(update.surprise))
        update.offset += frames
        update.filtered, update.surprise = update.filtered[frames:], update.surprise[frames:]
        if (states := min(self._path_offset - update.path_offset, len(update.path))) > 0:
            update.previous_state = int(update.path[states - 1])
            update.path_offset += states
            update.path = update.path[states:]
            update.certain = None if update.certain is None else update.certain[states:]
        if update.smoothed is not None and update.smoothed_offset is not None:
            rows = min(max(self._smoothed_offset - update.smoothed_offset, 0), len(update.smoothed))
            update.smoothed_offset += rows
            update.smoothed = update.smoothed[rows:]
