"""How a model's chain spends its time."""

import numpy as np

from streamhmm.checks import Floats
from streamhmm.model import HMM

MAX_SOLVED_STATES = 1000  # the solution takes N³ steps


def dwell_times(model: HMM) -> Floats:
    """(N,): the mean number of frames in one visit to each state; inf if it is never left."""
    sources, targets, probabilities = model.arcs
    # Summed, because 1 - P(stay) loses the digits of a state that is rarely left.
    leaving = np.bincount(sources, probabilities * (sources != targets), model.n_states)
    with np.errstate(divide="ignore", over="ignore"):
        times: Floats = 1 / (leaving + (0.0 if model.end is None else model.end))
    return times


def long_run_shares(model: HMM) -> Floats | None:
    """(N,): the share of an endless stream spent in each state.

    None if the chain ends, is large, or has a state that cannot be reached from every other.
    """
    n = model.n_states
    if model.end is not None or n > MAX_SOLVED_STATES:
        return None
    # Grassmann, Taksar and Heyman's state reduction, which stays exact by never subtracting.
    chain = model.arcs.matrix(n, sparse=False)
    shares = np.ones(n)
    with np.errstate(all="ignore"):
        for last in range(n - 1, 0, -1):
            chain[:last, last] /= chain[last, :last].sum()
            chain[:last, :last] += np.outer(chain[:last, last], chain[last, :last])
        for state in range(1, n):
            shares[state] = shares[:state] @ chain[:state, state]
        shares /= shares.sum()
    return shares if (shares > 0).all() else None
