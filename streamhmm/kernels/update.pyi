import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats, Integers

class Update:
    offset: int
    filtered: Floats
    surprise: Floats
    log_likelihood: float
    path_offset: int
    path: Integers
    smoothed_offset: int | None
    smoothed: Floats | None
    certain: NDArray[np.bool_] | None
    def __init__(
        self,
        offset: int,
        filtered: Floats,
        surprise: Floats,
        log_likelihood: float,
        path_offset: int,
        path: Integers,
        smoothed_offset: int | None = None,
        smoothed: Floats | None = None,
        certain: NDArray[np.bool_] | None = None,
    ) -> None: ...
    def changes_state(self, previous: int) -> bool: ...
    def packed(self) -> bytes: ...
    def unpack(
        self,
        data: bytes,
        at: int,
        states: int,
        frames: int,
        released: int,
        smoothed: int,
        certain: bool,
    ) -> int: ...
