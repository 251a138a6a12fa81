"""The text that `inspect` prints: tables with a row for each state."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamhmm.checks import Floats
from streamhmm.cli.terminal import aligned, counted
from streamhmm.emissions import Categorical, Gaussian, GaussianMixture, Poisson, StudentT
from streamhmm.emissions.base import Emission
from streamhmm.io.text import listed, printable
from streamhmm.model import HMM
from streamhmm.occupancy import dwell_times, long_run_shares

MOST_COLUMNS = 10  # of probabilities; a longer row is shown by its largest
LIKELIEST = 5

Column = list[str]


class Summary:
    def __init__(self, model: HMM, states: Sequence[int], most_features: int, width: int) -> None:
        self._model, self._states, self._width = model, list(states), width
        self._most_features = most_features
        self._names = ["state", *(model.state_names[state] for state in states)]

    def lines(self) -> Iterator[str]:
        model = self._model
        sizes = {"state": model.n_states, "transition": len(model.arcs.sources)}
        facts = [counted(n, noun) for noun, n in (sizes | {"feature": model.n_features}).items()]
        yield f"{', '.join(facts)}; fingerprint {model.fingerprint[:12]}"
        if model.labels:
            labels = list(dict.fromkeys(model.labels))
            yield f"{counted(len(labels), 'label')}: {listed(labels)}"
        if model.missing:
            yield f"Read as missing: {listed(model.missing)}"
        if audio := model.audio:
            yield (
                f"Audio at {audio.rate:,} Hz: a frame every {audio.step_ms:g} ms, from a window of "
                f"{audio.window_ms:g} ms; {audio.cepstra} cepstra of {audio.bands} bands, with "
                f"{counted(audio.deltas, 'order')} of deltas"
            )
        yield from self._section("States (dwell: mean frames in a visit)", self._state_columns())
        yield from self._section("Transitions, from each row's state", self._transition_columns())
        features = model.features or [f"feature {n}" for n in range(1, model.n_features + 1)]
        first = 0
        for part in model.emission.leaves():
            last = first + part.width(model.n_states)
            if names := features[first : min(last, self._most_features)]:
                yield from self._section(*self._emission(part, names))
            first = last
        hidden = {
            "more state": model.n_states - len(set(self._states)),
            "more feature": model.n_features - self._most_features,
        }
        if rest := [counted(count, noun) for noun, count in hidden.items() if count > 0]:
            yield ""
            yield f"Not shown: {' and '.join(rest)}. See --state and --all."

    def _section(self, title: str, columns: list[Column]) -> Iterator[str]:
        yield ""
        yield printable(title)
        if columns:
            yield from (f"  {line}".rstrip() for line in aligned(columns, self._width))

    def _state_columns(self) -> list[Column]:
        model, states = self._model, self._states
        columns = [self._names]
        if model.labels:
            columns.append(["label", *(model.labels[state] for state in states)])
        for heading, values in {"start": model.start, "end": model.end}.items():
            if values is not None:
                columns.append([heading, *map(_probability, values[states])])
        dwells = dwell_times(model)[states]
        columns.append(["dwell", *("for ever" if d == np.inf else _number(d) for d in dwells)])
        if model.audio:
            columns.append(["in ms", *map(_number, dwells * model.audio.step_ms)])
        if (shares := long_run_shares(model)) is not None:
            columns.append(["long-run share", *map(_probability, shares[states])])
        return columns

    def _transition_columns(self) -> list[Column]:
        model, (sources, targets, probabilities) = self._model, self._model.arcs
        if model.n_states <= MOST_COLUMNS:
            matrix = model.arcs.matrix(model.n_states, sparse=False)
            return self._probability_columns(matrix, model.state_names)
        bounds = sources.searchsorted(np.arange(model.n_states + 1))
        rows = (slice(bounds[state], bounds[state + 1]) for state in self._states)
        cells = (_likeliest(probabilities[row], targets[row], model.state_names) for row in rows)
        return [self._names, ["likeliest next states", *cells]]

    def _probability_columns(self, table: Floats, names: Sequence[Any]) -> list[Column]:
        pairs = zip(names, table[self._states].T, strict=True)
        return [self._names, *([str(name), *map(_probability, column)] for name, column in pairs)]

    def _emission(self, part: Emission, features: Sequence[str]) -> tuple[str, list[Column]]:
        states, names = self._states, self._names
        if isinstance(part, Categorical):
            title = f"Emissions: categorical, {counted(len(part.symbols), 'symbol')}"
            title += f" of {features[0]}" if self._model.features else ""
            if len(part.symbols) <= MOST_COLUMNS:
                return title, self._probability_columns(part.probabilities, part.symbols)
            places = np.arange(len(part.symbols))
            cells = (_likeliest(part.probabilities[s], places, part.symbols) for s in states)
            return title, [names, ["likeliest symbols", *cells]]
        if isinstance(part, Gaussian):
            columns = _gaussian_columns(part.take(np.array(states)), features)
            return "Emissions: Gaussian, mean ± standard deviation", [names, *columns]
        if isinstance(part, GaussianMixture):
            count = part.weights.shape[1]
            means, covariances = (np.concatenate(a[states]) for a in (part.means, part.covariances))
            return f"Emissions: mixtures of {count} Gaussians, mean ± standard deviation", [
                ["state", *(cell for name in names[1:] for cell in [name, *[""] * (count - 1)])],
                ["weight", *map(_probability, part.weights[states].ravel())],
                *_gaussian_columns(Gaussian(means, covariances), features),
            ]
        if isinstance(part, StudentT):
            tables = part.means[states], part.scales[states], part.degrees[states]
            columns = _by_feature(features, lambda m, s, d: f"{_spread(m, s)} ({d:.3g})", *tables)
            return "Emissions: Student's t, centre ± scale (degrees of freedom)", [names, *columns]
        if isinstance(part, Poisson):
            columns = _by_feature(features, _number, part.rates[states])
            return "Emissions: Poisson, mean count", [names, *columns]
        return "Emissions: scores; each frame brings a log-likelihood for each state", []


def _by_feature(features: Sequence[str], show: Any, *tables: Floats) -> list[Column]:
    return [[name, *map(show, *(t[:, k] for t in tables))] for k, name in enumerate(features)]


def _gaussian_columns(part: Gaussian, features: Sequence[str]) -> list[Column]:
    deviations = np.sqrt(part.variances)
    columns = _by_feature(features, _spread, part.means, deviations)
    if part.covariances.ndim == 3 and len(features) > 1:
        a, b = np.triu_indices(len(features), 1)
        rows = part.covariances[:, a, b] / deviations[:, a] / deviations[:, b]
        pairs = zip(rows, np.abs(rows).argmax(axis=1), strict=True)
        cells = (f"{row[k]:+.2f} {features[a[k]]} ~ {features[b[k]]}" for row, k in pairs)
        columns.append(["strongest correlation", *cells])
    return columns


def _likeliest(probabilities: Floats, places: Any, names: Sequence[Any]) -> str:
    order = np.argsort(-probabilities, kind="stable")[: np.count_nonzero(probabilities)]
    cells = [f"{names[places[k]]} ({_probability(probabilities[k])})" for k in order[:LIKELIEST]]
    if len(rest := order[LIKELIEST:]):
        cells.append(f"{len(rest):,} more ({_probability(probabilities[rest].sum())})")
    return ", ".join(cells) or "none"


def _probability(value: float) -> str:
    """Only what is impossible reads 0, and only what is certain reads 1."""
    digits = 3 if value >= 1 else max(3, 2 + int(-np.log10(1 - value)))
    return f"{value:.{min(digits, 12)}g}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else f"{value:.4g}"


def _spread(centre: float, spread: float) -> str:
    """The centre keeps the digits that its spread makes matter, as in 1000000002.5 ± 1."""
    digits = 3 + max(0, int(np.ceil(np.log10(abs(centre) or spread) - np.log10(spread))))
    return f"{centre:.{min(digits, 17)}g} ± {_number(float(f'{spread:.3g}'))}"
