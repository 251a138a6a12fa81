"""A picture of a decode: the data coloured by state, the posteriors and the surprise."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamhmm.checks import Floats
from streamhmm.errors import Error
from streamhmm.extras import require
from streamhmm.frames import as_frames
from streamhmm.io.kinds import Kind, kinds_of
from streamhmm.io.text import listed, quoted
from streamhmm.model import HMM
from streamhmm.plotting import panels
from streamhmm.plotting.panels import shown
from streamhmm.plotting.trace import Groups, ImpossibleSequence, Trace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["ImpossibleSequence", "plot"]

DEFAULT_FEATURES = 6
MOST_FEATURES = 40
MOST_DIVIDERS = 100
_STYLE = {
    # Users' names are neither mathematics nor TeX.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-5, 10),
    "font.size": 9,
}


def plot(
    model: HMM,
    *sequences: Any,
    lag: int = 32,
    offline: bool = False,
    show: Sequence[str] | None = None,
    frames: slice = slice(None),
    times: Sequence[Any] | None = None,
    time_name: str = "time",
    title: str | None = None,
) -> "Figure":
    """Decode one sequence, or several laid end to end, and return a Matplotlib figure.

    The path is a `Decoder`'s at `lag` and the posteriors are filtered; `offline` draws the Viterbi
    path and smoothed posteriors. `show` names the features to draw, by default the first six.
    `frames` is the part to draw. `times`, one for each frame, label the horizontal axis.
    """
    matplotlib = require("matplotlib", "plot", "plotting")
    from matplotlib.figure import Figure

    arrays = [as_frames(x, model.n_features, model.features) for x in sequences]
    total = sum(map(len, arrays))
    span = range(total)[frames]
    if not span or span.step != 1:
        raise Error(f"there are {total:,} frames, and no stretch of them to draw")
    if times is not None and len(times) != total:
        raise Error(f"there are {total:,} frames, but {len(times):,} times")
    features = _chosen_features(model, show)
    trace = Trace(model, arrays, span, lag, offline)
    parts = (
        model.encode(x[max(0, span.start - start) : max(0, span.stop - start)])[:, list(features)]
        for start, x in zip(trace.starts, arrays, strict=True)
    )
    values = np.concatenate(list(parts), dtype=float)
    heights = [1.15] * len(features) + [0.25, 1.15, 0.9]
    with matplotlib.rc_context(_STYLE):
        figure = Figure((11, sum(heights) + 0.9), dpi=130, layout="constrained")
        axes = list(figure.subplots(len(heights), sharex=True, height_ratios=heights))
        colours = _colours(trace.groups)
        _draw_features(axes, model, trace, features, values, colours)
        panels.draw_path(axes[-3], trace, colours)
        panels.draw_posteriors(axes[-2], trace, colours, model.n_states)
        panels.draw_surprise(axes[-1], trace)
        posterior = "smoothed\nposterior" if offline else "filtered\nposterior"
        names = [*features.values(), "state", posterior, "surprise"]
        for panel, name in zip(axes, names, strict=True):
            panel.set_ylabel(name, rotation=0, ha="right", va="center")
            panel.spines[["top", "right"]].set_visible(False)
            if len(inside := [s for s in trace.starts if s in span[1:]]) <= MOST_DIVIDERS:
                across = panel.get_xaxis_transform()
                panel.vlines(np.subtract(inside, 0.5), 0, 1, "k", ":", lw=0.7, transform=across)
        _label_frames(axes[-1], span, times, time_name)
        _add_key(figure, axes, model, trace.groups, colours)
        notes = [shown(title, 90)] if title else []
        if show is None and len(features) < model.n_features:
            notes.append(f"the first {len(features)} of {model.n_features:,} features")
        axes[0].set_title(": ".join(notes), loc="left")
        figure.align_ylabels()
    return figure


def _chosen_features(model: HMM, show: Sequence[str] | None) -> dict[int, str]:
    """The label of each column to draw."""
    names = model.features or [str(n) for n in range(1, model.n_features + 1)]
    keys = [name.casefold() for name in names]
    columns = [] if show else list(range(len(names))[:DEFAULT_FEATURES])
    for name in [show] if isinstance(show, str) else show or ():
        if name.casefold() not in keys:
            raise Error(f"the model has no feature {quoted(name)}, only {listed(names)}")
        columns.append(names.index(name) if name in names else keys.index(name.casefold()))
    if len(columns) > MOST_FEATURES:
        raise Error(f"a picture has room for {MOST_FEATURES} features, not {len(columns)}")
    return {k: shown(names[k]) if model.features else f"feature {k + 1}" for k in columns}


def _draw_features(
    axes: list[Any],
    model: HMM,
    trace: Trace,
    features: dict[int, str],
    values: Floats,
    colours: Floats,
) -> None:
    kinds = kinds_of(model.emission, model.n_states)
    parts = [p for p in model.emission.leaves() for _ in range(p.width(model.n_states))]
    for panel, feature, column in zip(axes, features, values.T, strict=False):
        if isinstance(kind := kinds[feature], Kind):
            panels.draw_values(panel, trace, column, colours)
        else:
            # Consecutive numbers are encoded as themselves, and other symbols as their places.
            places = column - int(kind[0]) if parts[feature].takes_numbers else column
            panels.draw_symbols(panel, trace, places, kind, colours)


def _colours(groups: Groups) -> Floats:
    from matplotlib import colormaps

    if groups.names is None:
        return colormaps["turbo"](np.linspace(0, 1, groups.count))
    strong_then_pale = np.arange(20).reshape(10, 2).T.ravel()
    return colormaps["tab20"](strong_then_pale[: groups.count])


def _label_frames(axes: Any, span: range, times: Sequence[Any] | None, time_name: str) -> None:
    """Frames are evenly spaced, as the model sees them, so times only label the ticks."""
    from matplotlib.ticker import MaxNLocator

    names = None if times is None else np.asarray(times) if hasattr(times, "iloc") else times
    wide = names is not None and len(str(names[span.start])) > 12
    candidates = MaxNLocator(6 if wide else 9, integer=True).tick_values(span[0], span.stop)
    ticks = [int(tick) for tick in candidates if int(tick) in span]
    axes.set_xticks(ticks, [f"{t:,}" if names is None else shown(names[t]) for t in ticks])
    axes.set_xlabel("frame" if times is None else shown(time_name))
    axes.set_xlim(span.start - 0.5, span.stop - 0.5)


def _add_key(figure: Any, axes: list[Any], model: HMM, groups: Groups, colours: Floats) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize
    from matplotlib.patches import Patch

    if groups.names is not None:
        patches = [Patch(color=colour) for colour in colours]
        legend = figure.legend(
            patches, ["-"] * len(patches), loc="outside right upper", frameon=False
        )
        # Set afterwards, because a legend leaves out labels that begin with an underscore.
        for text, name in zip(legend.get_texts(), groups.names, strict=True):
            text.set_text(shown(name))
        return
    ticks = np.linspace(0, model.n_states - 1, 5).astype(int)
    names = [shown(model.state_names[tick], 16) for tick in ticks]
    scale = ScalarMappable(Normalize(-0.5, model.n_states - 0.5), ListedColormap(colours))
    figure.colorbar(scale, ax=axes, aspect=40, pad=0.01, label="state").set_ticks(
        ticks, labels=names
    )
    axes[-2].set_yticks(ticks, names)
