"""Two-state models whose answers can be worked out on paper."""

import streamhmm as sh

SYMBOLS = [[0.8, 0.2], [0.2, 0.8]]


def _emission(means):
    if not means:
        return sh.Categorical(SYMBOLS)
    return sh.Gaussian([[mean] for mean in means], [[1.0], [1.0]])


def sticky(*means, **names):
    """Stays with probability 0.9. Emits symbols or, given two means, unit Gaussians."""
    return sh.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], _emission(means), **names)


def one_way(*means):
    """Starts in state 0 and never comes back to it."""
    return sh.HMM([1, 0], [[0.5, 0.5], [0, 1]], _emission(means))


def frozen():
    """Explains zeros and nothing else."""
    return sh.HMM([1, 0], [[1, 0], [0, 1]], sh.Categorical([[1, 0], [0, 1]]))
