# What a push returns. A module of its own, so that every build of the kernels returns one type.

import numpy as np

cimport cython


@cython.no_gc
cdef class Update:
    """The answer to one chunk.

    `offset`, `filtered`: the index of the chunk's first frame, and P(state | frames so far).
    `surprise`: -log P(frame | earlier frames). `log_likelihood`: of the whole stream so far.
    `path_offset`, `path`: the first frame whose state this call released, and those states.
    `smoothed_offset`, `smoothed`: with `smooth=True`, P(state at t | frames to t + lag).
    `certain`: with `eager=True`, whether all surviving paths agreed on each released state.
    """

    def __init__(
        self, offset, filtered, surprise, log_likelihood, path_offset, path, smoothed_offset=None,
        smoothed=None, certain=None,
    ):
        self.offset, self.filtered, self.surprise = offset, filtered, surprise
        self.log_likelihood, self.path_offset, self.path = log_likelihood, path_offset, path
        self.smoothed_offset, self.smoothed, self.certain = smoothed_offset, smoothed, certain

    def __repr__(self):
        return (
            f"{type(self).__name__}(offset={self.offset}, filtered={np.shape(self.filtered)}, "
            f"log_likelihood={self.log_likelihood}, path_offset={self.path_offset}, "
            f"path={self.path})"
        )
