"""Arranges a chain's arcs in slots: one arc for each lane of a vector of target states."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.int64]

# The ways for a slot's lanes to find their sources, numbered as in the kernels, and their costs.
ONE_SOURCE, BAND, SCATTERED = range(3)
SLOT_COSTS = np.array([[1.0], [1.0], [2.5]])
# Training builds thousands of chains with the same arcs.
CACHED_ARCS = 128 * 128


class Layout(NamedTuple):
    kinds: NDArray[np.int32]  # for each vector
    first_slot: Indexes  # for each vector, then the total
    sources: NDArray[np.int32]  # (slots, lanes)
    places: Indexes  # of each arc, in the flattened slots
    most_slots: int


def arrange_arcs(
    sources: Indexes, targets: Indexes, n: int, padded: int, lanes: int, mostly_full: bool
) -> Layout:
    """Give each vector the kind of slot that is cheapest for it. Arcs come sorted by source."""
    if len(sources) <= CACHED_ARCS:
        return _remembered(sources.tobytes(), targets.tobytes(), n, padded, lanes, mostly_full)
    return _arrange(sources, targets, n, padded, lanes, mostly_full)


@lru_cache(maxsize=16)
def _remembered(
    sources: bytes, targets: bytes, n: int, padded: int, lanes: int, full: bool
) -> Layout:
    ends = np.frombuffer(sources, np.int64), np.frombuffer(targets, np.int64)
    return _arrange(*ends, n, padded, lanes, full)


def _arrange(
    sources: Indexes, targets: Indexes, n: int, padded: int, lanes: int, mostly_full: bool
) -> Layout:
    vectors = padded // lanes
    vector, lane = np.divmod(targets, lanes)
    if mostly_full:
        kinds = np.full(vectors, ONE_SOURCE)
        slot_vector, slot_key = np.divmod(np.arange(vectors * n), n)
        slot = vector * n + sources
    else:
        # Arcs into one vector share a slot when they share a key; keys ascend with the source.
        band_start = sources - lane
        keys = np.stack([sources, band_start.clip(0), _rank_among_equals(targets)])
        slots = [np.bincount(np.unique(vector * n + key) // n, minlength=vectors) for key in keys]
        costs = SLOT_COSTS * np.array(slots)
        costs[BAND, vector[(band_start < 0) | (band_start + lanes > n)]] = np.inf
        kinds = costs.argmin(axis=0)
        key = keys[kinds[vector], np.arange(len(sources))]
        distinct, slot = np.unique(vector * n + key, return_inverse=True)
        slot_vector, slot_key = np.divmod(distinct, n)

    slot_sources = slot_key[:, None] + np.arange(lanes) * (kinds[slot_vector, None] == BAND)
    places = slot * lanes + lane
    slot_sources.reshape(-1)[places] = sources
    first_slot = np.searchsorted(slot_vector, np.arange(vectors + 1)).astype(np.int64)
    most_slots = int(np.diff(first_slot).max())
    return Layout(
        kinds.astype(np.int32), first_slot, slot_sources.astype(np.int32), places, most_slots
    )


def _rank_among_equals(values: Indexes) -> Indexes:
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    ranks = np.empty_like(values)
    ranks[order] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return ranks
