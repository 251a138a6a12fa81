"""The library, and the twin that judges it elsewhere, against every path of tiny models."""

import itertools

import numpy as np
from truth.builders import FAMILIES, REGIMES, STRUCTURES
from truth.checks import assert_close, assert_top_merit, stream
from truth.enumeration import Enumeration
from truth.kit import Case, over

TINY = [
    Case(family, structure, 2 + index % 2, (5, 4, 1, 5, 2)[index % 5], REGIMES[index // 7 % 3], 2)
    for index, (family, structure) in enumerate(itertools.product(FAMILIES, STRUCTURES))
]


@over(TINY)
def test_offline_calls_match_enumeration(case):
    model, x, paths = case.model, case.x, Enumeration(case.model, case.x)
    assert_close(model.log_likelihood(x), paths.log_likelihood)
    assert_close(model.smooth(x), paths.posteriors)
    assert_close(model.transition_posteriors(x), paths.pairs)
    path, log_probability = model.viterbi(x)
    assert_close(log_probability, paths.joint.max())
    assert_top_merit(path, paths.merits)
    for index in range(0, len(paths.paths), 11):
        assert_close(model.joint_log_probability(x, paths.paths[index]), paths.joint[index])


@over(TINY)
def test_streaming_and_the_twin_match_enumeration(case):
    model, x, twin = case.model, case.x, case.twin
    whole = Enumeration(model, x)
    assert_close(twin.log_likelihood, whole.log_likelihood)
    assert_close(twin.smoothed, whole.posteriors)
    assert_close(twin.transition_posteriors, whole.pairs)
    assert_close(twin.best_log_probability, whole.joint.max())
    prefixes = [Enumeration(model, x[: t + 1], finished=False) for t in range(len(x))]
    filtered = [prefix.posteriors[-1] for prefix in prefixes]
    assert_close(twin.filtered, filtered)
    assert_close(-np.cumsum(twin.surprise), [prefix.log_likelihood for prefix in prefixes])
    for lag in (0, 1, 3):
        views = [prefixes[t + lag] if t + lag < len(x) else whole for t in range(len(x))]
        smoothed = [view.posteriors[t] for t, view in enumerate(views)]
        merits = np.array([view.merits[t] for t, view in enumerate(views)])
        assert_close(twin.fixed_lag_smoothed(lag), smoothed)
        assert_top_merit(twin.fixed_lag_merits(lag).argmax(axis=1), merits)
        record = stream(model, x, lag=lag, smooth=True)
        assert_close(record["filtered"], filtered)
        assert_close(record["smoothed"], smoothed)
        assert_top_merit(record["path"], merits)
