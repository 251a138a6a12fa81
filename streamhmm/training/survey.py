"""What training must know of the data before it starts. Like statistics, surveys add."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats
from streamhmm.errors import Error
from streamhmm.frames import is_missing

SCAN_FRAMES = 1 << 16
MAX_SYMBOLS = 1 << 20


@dataclass(frozen=True)
class Outline:
    """The shape of the data, before any model says how to read it."""

    frames: int = 0
    width: int = 0
    features: tuple[str, ...] | None = None
    labels: frozenset[Any] = frozenset()  # None among them if any frame is unlabelled
    symbols: dict[int, frozenset[Any]] = field(default_factory=dict)  # by column

    def __add__(self, other: "Outline") -> "Outline":
        first = self if self.width else other
        symbols = {c: self.symbols.get(c, s) | s for c, s in other.symbols.items()}
        return Outline(
            self.frames + other.frames,
            first.width,
            first.features,
            self.labels | other.labels,
            self.symbols | symbols,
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
    """Statistics of a sample of the encoded frames, one row for each shard or cluster."""

    steps: Floats  # a small step between successive values of each column; NaN if none differ
    sizes: Floats  # (clusters,) the frames that each stands for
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

    def small_steps(self) -> Floats:
        """Each column's scale of noise or resolution, which outliers and offsets do not move."""
        spread = np.sqrt(self.moments()[1])
        steps = np.where(np.isnan(self.steps).all(axis=0), spread, self.steps)
        typical: Floats = np.nanmedian(steps, axis=0)
        return np.where(typical > 0, typical, 1.0).clip(1e-140)


def sketch(sequences: Sequence[NDArray[Any]], clusters: int, size: int) -> Sketch:
    frames = sum(map(len, sequences))
    sample = np.concatenate(spread_windows(sequences, size / frames, 16), dtype=float)
    sample[~(np.abs(sample) < 1e150)] = np.nan  # the first E-step names such a value
    steps = np.sort(np.abs(np.diff(sample, axis=0, append=np.nan)), axis=0)  # NaN sorts last
    zeros, known = (steps == 0).sum(axis=0), (steps >= 0).sum(axis=0)
    small = steps[zeros + (known - zeros) // 10, np.arange(sample.shape[1])]

    # One round of k-means from evenly spaced frames, or a single cluster.
    present = ~np.isnan(sample)
    origin = np.nan_to_num(sample[present.argmax(axis=0), np.arange(sample.shape[1])])
    offsets = np.where(present, sample - origin, 0.0)
    means = offsets.sum(axis=0) / present.sum(axis=0).clip(1)
    scaled = np.where(present, offsets - means, 0.0)
    scaled /= scaled.std(axis=0).clip(1e-300)
    seeds = scaled[:: -(-len(scaled) // clusters)]
    distances = (seeds**2).sum(axis=1) - 2 * scaled @ seeds.T
    # Rounding decides nothing, so other units give the same clusters.
    nearest = (distances <= distances.min(axis=1, keepdims=True) + 1e-6).argmax(axis=1)
    nearest = np.unique(nearest, return_inverse=True)[1]

    def totals(values: NDArray[Any]) -> Floats:
        return np.array([np.bincount(nearest, column) for column in values.T], float).T

    counts = totals(present)
    centres = totals(offsets) / counts.clip(1)
    variances = totals(present * (offsets - centres[nearest]) ** 2) / counts.clip(1)
    sizes = np.bincount(nearest).astype(float) * (frames / len(sample))
    return Sketch(small[None], sizes, np.where(counts > 0, origin + centres, np.nan), variances)


def spread_windows(
    sequences: Sequence[NDArray[Any]], fraction: float, length: int
) -> list[NDArray[Any]]:
    """About `fraction` of the frames, as evenly spread windows of up to `length`."""
    if fraction >= 1:
        return list(sequences)
    counts = np.cumsum([0, *(-(-len(x) // length) for x in sequences)])
    wanted = max(1, round(counts[-1] * fraction))
    chosen = ((np.arange(wanted) + 0.5) * counts[-1] / wanted).astype(int)
    owners = counts.searchsorted(chosen, side="right") - 1
    starts = (chosen - counts[owners]) * length
    return [sequences[k][start : start + length] for k, start in zip(owners, starts, strict=True)]
