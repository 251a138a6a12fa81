"""The update that clients and subscribers get."""

from typing import TYPE_CHECKING

import cython
import numpy as np

from streamhmm.kernels.update import Update


@cython.no_gc
@cython.cclass
class StreamUpdate(Update):
    """An `Update` that names its stream, and the model and version that decoded it."""

    if TYPE_CHECKING:
        stream: str
        model: str
        version: str
        previous_state: int  # the one released before `path`, or -1
        final: bool  # the stream has ended
        expired: bool  # because it was idle, and not by `finish`

    @property
    def changes(self) -> list[tuple[int, int]]:
        """(frame, state) for each state in `path` that differs from the one before it."""
        places = np.flatnonzero(np.diff(self.path, prepend=self.previous_state))
        return [(self.path_offset + k, int(self.path[k])) for k in places.tolist()]
