"""Long sequences a block at a time, so that memory does not grow with their length."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.chain import sample_states
from streamhmm.checks import Integers
from streamhmm.decoder import Decoder, Update
from streamhmm.model import HMM

BLOCK_CELLS = 1 << 18


def push_in_blocks(decoder: Decoder, frames: NDArray[Any]) -> Iterator[Update]:
    step = max(1, BLOCK_CELLS // decoder.model.n_states)
    for first in range(0, len(frames), step):
        yield decoder.push(frames[first : first + step])


def sample_in_blocks(
    model: HMM, frames: int, generator: np.random.Generator
) -> Iterator[tuple[NDArray[Any], Integers]]:
    """The observations and states of one sequence. The first block is `model.sample`'s."""
    step = max(1, BLOCK_CELLS // model.n_features)
    start, known = model.start, 0
    while frames > 0:
        count = min(step, frames)
        states = sample_states(start, model.arcs, model.end, known + count, generator)[known:]
        if len(states):
            yield model.emission.sample(states, generator), states
        if len(states) < count:
            return
        # The next walk begins in the last state, and leaves that frame out.
        start, known = np.eye(1, model.n_states, states[-1])[0], 1
        frames -= count
