"""The windows that stand for the data, and the small steps that variance floors come from."""

import numpy as np
import pytest

from streamhmm.kernels.estimates import small_steps
from streamhmm.training.survey import Outline, spread_windows


@pytest.mark.parametrize("dtype", [float, np.float32])
def test_a_small_step_is_the_lowest_decile_of_those_between_usable_values(dtype):
    rng = np.random.default_rng(0)
    windows = [rng.normal(size=(length, 3)).round(1).astype(dtype) for length in range(1, 33)]
    for window in windows:
        window[rng.random(window.shape) < 0.1] = rng.choice([np.nan, np.inf, -np.inf])
    for window, found in zip(windows, small_steps(windows), strict=True):
        steps = np.abs(np.diff(np.where(np.isinf(window), np.nan, window.astype(float)), axis=0))
        columns = [sorted(column[column > 0]) or [np.nan] for column in steps.T]
        np.testing.assert_array_equal(found, [column[len(column) // 10] for column in columns])


@pytest.mark.parametrize("frames", [1, 100, 700, 10**6])
def test_the_windows_do_not_depend_on_where_the_data_is_cut(frames):
    x = np.arange(2000)[:, None]
    sequences = np.split(x, np.sort(np.random.default_rng(1).choice(1999, 40, replace=False)) + 1)
    whole = Outline(len(x), len(sequences))

    def starts(part):
        return [w[0, 0] for w in spread_windows(part, int(part[0][0, 0]), whole, frames, 16)]

    assert starts(sequences)
    for cut in range(1, len(sequences)):
        assert starts(sequences[:cut]) + starts(sequences[cut:]) == starts(sequences)
