"""The panels of a picture. None draws more marks than it has room for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamhmm.checks import Floats
from streamhmm.io.text import printable
from streamhmm.plotting.trace import Trace

MOST_JOINED_FRAMES = 6000  # beyond this, lines would hide one another
LEVELS = 100
MOST_SYMBOL_ROWS = 24
SYMBOL_COLUMNS = 300


def shown(text: object, most: int = 28) -> str:
    text = printable(str(text))
    return text if len(text) <= most else text[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


def draw_values(axes: Any, trace: Trace, values: Floats, colours: Floats) -> None:
    """A line coloured by state, or for many frames a dot wherever any of them falls."""
    from matplotlib.collections import LineCollection

    present = np.isfinite(values)
    if not present.any():
        axes.text(0.5, 0.5, "no values", ha="center", transform=axes.transAxes, color="grey")
        axes.set_yticks([])
        return
    values = np.where(present, values, np.nan)
    dots = np.flatnonzero(present)
    if len(values) <= MOST_JOINED_FRAMES:
        points = np.column_stack([np.array(trace.span), values])
        joined = present[:-1] & present[1:] & ~np.isin(trace.span[1:], trace.starts)
        ends = np.flatnonzero(joined) + 1
        segments: Any = np.stack([points[ends - 1], points[ends]], axis=1)
        axes.add_collection(LineCollection(segments, colors=colours[trace.path[ends]], lw=1))
        size = 14 if len(values) <= 300 else 4
        if len(values) > 300:
            dots = np.setdiff1d(dots, np.concatenate([ends - 1, ends]))
    else:
        heights = values[dots] - values[dots].min()
        levels = (heights / (heights.max() or 1) * (LEVELS - 1)).astype(np.int64)
        dots, size = _one_in_each(trace.column[dots] * LEVELS + levels, dots), 3
    x = trace.span.start + dots
    axes.scatter(x, values[dots], size, colours[trace.path[dots]], lw=0, rasterized=len(x) > 5000)


def draw_symbols(
    axes: Any, trace: Trace, places: Floats, symbols: Sequence[Any], colours: Floats
) -> None:
    """A row of bars for each symbol, as tall as its share of the frames there."""
    from matplotlib.collections import PolyCollection

    rows, frames = len(symbols), np.flatnonzero(~np.isnan(places))
    if rows > MOST_SYMBOL_ROWS or not len(frames):
        draw_values(axes, trace, places, colours)
        ticks = np.unique(np.linspace(0, rows - 1, 5).astype(int))
        axes.set_yticks(ticks, [shown(symbols[tick], 12) for tick in ticks])
        return
    count = min(len(places), SYMBOL_COLUMNS)
    column = np.arange(len(places)) * count // len(places)
    cells = column[frames] * rows + places[frames].astype(np.int64)
    occupied, totals = np.unique(cells, return_counts=True)
    columns, row = np.divmod(occupied, rows)
    shares = totals / np.bincount(column)[columns]
    edges = column.searchsorted(np.arange(count + 1)) + trace.span.start - 0.5
    left, right, bottom = edges[columns], edges[columns + 1], row - 0.45
    top = bottom + 0.9 * shares / shares.max()
    bars: Any = np.array([[left, bottom], [left, top], [right, top], [right, bottom]])
    faces = colours[trace.path[_one_in_each(cells, frames)]]
    axes.add_collection(PolyCollection(bars.transpose(2, 0, 1), facecolors=faces, lw=0, aa=False))
    axes.set_yticks(range(rows), [shown(s, 12) for s in symbols], size=min(9, 80 / rows))
    axes.set_ylim(-0.6, rows - 0.4)


def draw_path(axes: Any, trace: Trace, colours: Floats) -> None:
    """A strip of colour. Where a column has several states, it is split between them."""
    height, count = 16, trace.groups.count
    counts = np.bincount(trace.column * count + trace.path, minlength=len(trace.sizes) * count)
    running = counts.reshape(-1, count).cumsum(axis=1) / trace.sizes[:, None]
    levels = (np.arange(height) + 0.5) / height
    _image(axes, trace, colours[(running < levels[:, None, None]).sum(axis=2)], 0, 1)
    axes.set_yticks([])


def draw_posteriors(axes: Any, trace: Trace, colours: Floats, n_states: int) -> None:
    """Stacked probabilities or, for many states, a row of shades for each."""
    if trace.groups.names is None:
        _image(axes, trace, trace.posteriors.T**0.5, -0.5, n_states - 0.5, cmap="Greys", vmin=0)
        return
    layers = np.vstack([trace.posteriors, trace.posteriors[-1:]]).T
    axes.stackplot(_edges(trace), layers, colors=colours, step="post", lw=0)
    axes.set_ylim(0, 1)


def draw_surprise(axes: Any, trace: Trace) -> None:
    """The mean of each column, and its whole range, so that no single spike is lost."""
    low, high, total = (
        np.pad(combine.reduceat(trace.surprise, trace.firsts), (0, 1), "edge")
        for combine in (np.minimum, np.maximum, np.add)
    )
    mean = total / np.pad(trace.sizes, (0, 1), "edge")
    axes.fill_between(_edges(trace), low, high, step="post", color="0.6", lw=0.6)
    axes.step(_edges(trace), mean, where="post", color="0.15", lw=0.7)


def _edges(trace: Trace) -> Floats:
    edges: Floats = np.append(trace.firsts, len(trace.span)) + trace.span.start - 0.5
    return edges


def _image(axes: Any, trace: Trace, pixels: Any, bottom: float, top: float, **style: Any) -> None:
    heights = np.linspace(bottom, top, len(pixels) + 1)
    axes.pcolormesh(_edges(trace), heights, pixels, rasterized=True, **style)


def _one_in_each(cells: Any, frames: Any) -> Any:
    """One of the frames in each cell that has any, in the order of the cells."""
    chosen = np.full(cells.max() + 1, -1)
    chosen[cells] = frames
    return chosen[chosen >= 0]
