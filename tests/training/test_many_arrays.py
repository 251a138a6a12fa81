"""Arrays that are alike are surveyed together. That changes no result and no message."""

import numpy as np
import pytest

import streamhmm as sh
from streamhmm.training import Recording


def arrays(dtype=float):
    """Enough frames for several shards."""
    rng = np.random.default_rng(0)
    return [rng.poisson(1 + 5 * (k % 2), (90 + k % 21, 2)).astype(dtype) for k in range(1000)]


@pytest.mark.parametrize(
    ("dtype", "emission"),
    [(float, "gaussian"), (np.int16, "poisson"), (object, "gaussian"), (int, ["categorical"] * 2)],
)
def test_they_train_the_model_that_recordings_of_them_do(dtype, emission):
    data, options = arrays(dtype), {"emission": emission, "restarts": 1, "max_iter": 2}
    together = sh.fit(data, 2, **options)
    apart = sh.fit(list(map(Recording, data)), 2, **options)
    assert together.model.fingerprint == apart.model.fingerprint
    assert together.frames == sum(map(len, data))


@pytest.mark.parametrize(
    ("odd_one", "cause"),
    [
        (np.full((5, 2), np.inf), "frame 0, feature 0: inf"),
        (np.ones((5, 3)), r"shape \(5, 3\)"),
        (np.ones((0, 2)), "it is empty"),
        (np.ones((5, 2), complex), "not complex128"),
    ],
)
def test_the_one_at_fault_is_named(odd_one, cause):
    data = arrays()
    data[877] = odd_one
    with pytest.raises(sh.Error, match=f"sequence 877: .*{cause}"):
        sh.fit(data, 2, restarts=1, max_iter=1)
