"""Every inference question, answered from its definition in the log domain."""

from functools import cached_property

import numpy as np
from scipy import sparse

from truth.scores import log, scores

log_sum = np.logaddexp.reduce


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def normalised(logs, axis=-1):
    weights = np.exp(logs - logs.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


class Twin:
    """The answers for one model and one sequence that the model can explain."""

    def __init__(self, model, x):
        self.log_start = log(model.start)
        self.log_transitions = log(dense(model.transitions))
        self.log_end = np.zeros(len(model.start)) if model.end is None else log(model.end)
        self.scores = scores(model.emission, x)
        self.frames = len(self.scores)

    def _ahead(self, combine):
        """Rows with their peak taken off, so that rounding does not pile up, and the peaks."""
        rows, peaks = [], []
        predicted = self.log_start
        for frame in self.scores:
            row = predicted + frame
            peaks.append(row.max())
            rows.append(row - peaks[-1])
            predicted = combine(rows[-1][:, None] + self.log_transitions, axis=0)
        return np.array(rows), np.array(peaks)

    def _back(self, combine):
        """As `_ahead`, for all that follows each frame, `end` included."""
        rows, peaks = [self.log_end], [0.0]
        for frame in self.scores[:0:-1]:
            row = combine(self.log_transitions + (frame + rows[-1]), axis=1)
            peaks.append(row.max())
            rows.append(row - peaks[-1])
        return np.array(rows[::-1]), np.cumsum(peaks)[::-1]

    def _look_ahead(self, combine, lag):
        """Row t weighs frames t+1..t+lag; where the stream stops sooner, the rest and `end`."""
        rows = self._back(combine)[0]
        count = self.frames - lag
        if count > 0:
            window = np.zeros_like(rows[:count])
            for step in range(lag, 0, -1):
                later = self.scores[step : step + count] + window
                window = combine(self.log_transitions + later[:, None], axis=2)
            rows[:count] = window
        return rows

    @cached_property
    def _sums(self):
        return self._ahead(log_sum)

    @cached_property
    def _maxima(self):
        return self._ahead(np.max)

    @cached_property
    def _future(self):
        return self._back(log_sum)

    @property
    def forward(self):
        rows, peaks = self._sums
        return rows + np.cumsum(peaks)[:, None]

    @property
    def backward(self):
        rows, offsets = self._future
        return rows + offsets[:, None]

    @property
    def log_likelihood(self):
        return log_sum(self.forward[-1] + self.log_end)

    @property
    def surprise(self):
        rows, peaks = self._sums
        return -(peaks + np.diff(log_sum(rows, axis=1), prepend=0.0))

    @property
    def filtered(self):
        return normalised(self._sums[0])

    @property
    def smoothed(self):
        return normalised(self._sums[0] + self._future[0])

    @property
    def transition_posteriors(self):
        later = (self.scores + self._future[0])[1:, None]
        return normalised(self._sums[0][:-1, :, None] + self.log_transitions + later, axis=(1, 2))

    @property
    def best_log_probability(self):
        rows, peaks = self._maxima
        return peaks.sum() + (rows[-1] + self.log_end).max()

    def joint(self, path):
        path = np.asarray(path)
        steps = self.log_transitions[path[:-1], path[1:]].sum()
        emitted = self.scores[np.arange(self.frames), path].sum()
        return self.log_start[path[0]] + steps + emitted + self.log_end[path[-1]]

    def fixed_lag_smoothed(self, lag):
        return normalised(self._sums[0] + self._look_ahead(log_sum, lag))

    def fixed_lag_merits(self, lag):
        """(T, N): the best path over frames 0..t+lag through each state at t, up to a constant.

        Paths that tie in exact arithmetic are parted by rounding, so tests ask that a released
        state has the top merit, and not that it is one particular argmax.
        """
        return self._maxima[0] + self._look_ahead(np.max, lag)

    def continuation_merits(self, lag, path):
        """(T-1, N): as `fixed_lag_merits` for frames 1.., among paths leaving `path[t-1]`."""
        return self.log_transitions[path[:-1]] + (self.scores + self._look_ahead(np.max, lag))[1:]

    def agreed_counts(self):
        """For each frame, how many leading frames all paths that survive it have in common."""
        rows = self._maxima[0]
        sources = (rows[:-1, :, None] + self.log_transitions).argmax(axis=1)
        counts = []
        for last in range(self.frames):
            frame, states = last, set(np.flatnonzero(np.isfinite(rows[last])))
            while len(states) > 1 and frame > 0:
                frame -= 1
                states = {sources[frame, state] for state in states}
            counts.append(frame + 1 if len(states) == 1 else 0)
        return np.array(counts)

    def forecast(self, steps):
        rows = [self._sums[0][-1]]
        for _ in range(steps):
            rows.append(log_sum(rows[-1][:, None] + self.log_transitions, axis=0))
        return normalised(np.array(rows[1:]))
