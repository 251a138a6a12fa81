"""What training must know of the data before it starts. Like statistics, surveys add."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats
from streamhmm.errors import Error
from streamhmm.frames import is_missing
from streamhmm.kernels import LARGEST_VALUE

CLUSTERS_A_WINDOW = 4
SCAN_FRAMES = 1 << 16
MAX_SYMBOLS = 1 << 20


@dataclass(frozen=True)
class Outline:
    """The shape of the data, before any model says how to read it."""

    frames: int = 0
    sequences: int = 0
    width: int = 0
    features: tuple[str, ...] | None = None
    labels: frozenset[Any] = frozenset()  # None among them if any frame is unlabelled

    def __add__(self, other: "Outline") -> "Outline":
        first = self if self.width else other
        return Outline(
            self.frames + other.frames,
            self.sequences + other.sequences,
            first.width,
            first.features,
            self.labels | other.labels,
        )


def symbols_in(column: NDArray[Any]) -> frozenset[Any]:
    found: set[Any] = set()
    for start in range(0, len(column), SCAN_FRAMES):
        piece = column[start : start + SCAN_FRAMES]
        values = set((piece if piece.dtype.kind == "O" else np.unique(piece)).tolist())
        found.update(value for value in values if not is_missing(value))
        if len(found) > MAX_SYMBOLS:
            raise Error(f"a categorical column may hold {MAX_SYMBOLS:,} distinct symbols")
    return frozenset(found)


def distinct_frames(sequences: Sequence[NDArray[Any]], enough: int) -> frozenset[int]:
    """Digests of the distinct frames, until there are `enough`."""
    found: set[int] = set()
    for x in sequences:
        start, size = 0, 4 * enough
        while start < len(x) and len(found) < enough:
            piece = x[start : start + size].astype(float) + 0.0
            piece = np.where(np.isnan(piece), np.inf, piece)[~np.isnan(piece).all(axis=1)]
            found.update(crc32(row.tobytes()) for row in np.unique(piece, axis=0)[:enough])
            start, size = start + size, SCAN_FRAMES
    return frozenset(found)


@dataclass(frozen=True)
class Sketch:
    """Statistics of a sample of the encoded frames, by cluster."""

    sizes: Floats  # (clusters,) the sampled frames in each
    centres: Floats  # (clusters, D); NaN where a column is missing throughout
    variances: Floats  # (clusters, D), within each

    def __add__(self, other: "Sketch") -> "Sketch":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Sketch(*map(np.concatenate, pairs))

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and variance of each column."""
        weights = self.sizes[:, None] * ~np.isnan(self.centres)
        weights = weights / np.maximum(weights.sum(axis=0), 1e-300)
        # About one of the values, so that a constant column comes out exactly.
        origin = np.nan_to_num(self.centres[weights.argmax(axis=0), np.arange(weights.shape[1])])
        offsets = np.nan_to_num(self.centres - origin)
        shift = (weights * offsets).sum(axis=0)
        return origin + shift, (weights * (self.variances + (offsets - shift) ** 2)).sum(axis=0)


def sketch(windows: Sequence[NDArray[Any]]) -> Sketch:
    """One round of k-means in each window alone, so it does not matter which shard holds it."""
    lengths = np.array([len(window) for window in windows])
    exists = np.arange(lengths.max()) < lengths[:, None]
    sample = np.full((*exists.shape, windows[0].shape[1]), np.nan)
    sample[exists] = np.concatenate(windows)
    sample[np.abs(sample) >= LARGEST_VALUE] = np.nan  # the first E-step names such a value
    present = ~np.isnan(sample)
    origins = np.nan_to_num(np.take_along_axis(sample, present.argmax(axis=1)[:, None], axis=1))
    offsets = np.where(present, sample - origins, 0.0)
    scaled = offsets / np.abs(offsets).max(axis=1, keepdims=True).clip(1e-300)
    places = np.arange(CLUSTERS_A_WINDOW) * lengths[:, None] // CLUSTERS_A_WINDOW
    seeds = np.take_along_axis(scaled, places[:, :, None], axis=1)
    distances = (seeds**2).sum(axis=2, keepdims=True) - 2 * seeds @ scaled.swapaxes(1, 2)
    # Rounding decides nothing, so other units give the same clusters.
    nearest = (distances <= distances.min(axis=1, keepdims=True) + 1e-6).argmax(axis=1)
    members = ((nearest[:, None] == np.arange(CLUSTERS_A_WINDOW)[:, None]) & exists[:, None]) * 1.0
    counts = members @ present
    centres = members @ offsets / counts.clip(1)
    residuals = present * (offsets - np.take_along_axis(centres, nearest[:, :, None], axis=1))
    variances = members @ residuals**2 / counts.clip(1)
    sizes = members.sum(axis=2)
    used = sizes > 0
    centres = np.where(counts > 0, origins + centres, np.nan)
    return Sketch(sizes[used], centres[used], variances[used])


def spread_windows(
    sequences: Sequence[NDArray[Any]], first: int, whole: Outline, frames: float, length: int
) -> list[NDArray[Any]]:
    """This shard's part of about `frames` frames, in windows spread evenly over all the data.

    `first` is the number of frames in the shards before it.
    """
    if frames >= whole.frames:
        return [x[k : k + length] for x in sequences for k in range(0, len(x), length)]
    wanted = max(1, round(frames / min(length, whole.frames / whole.sequences)))
    bounds = list(accumulate(map(len, sequences), initial=first))
    # Each window holds one of `wanted` evenly spaced frames.
    total, chosen = whole.frames, {}
    low, high = ((2 * wanted * bound + total - 1) // total // 2 for bound in (first, bounds[-1]))
    for number in range(low, high):
        place = (2 * number + 1) * total // (2 * wanted)
        k = bisect_right(bounds, place) - 1
        start = (place - bounds[k]) // length * length
        chosen[k, start] = sequences[k][start : start + length]
    return list(chosen.values())
