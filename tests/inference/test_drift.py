"""States that drift far apart over many frames, and come back: exact, however they are cut."""

import numpy as np
import pytest
from truth.checks import assert_close, assert_same_stream, joined, stream
from truth.twin import Twin

import streamhmm as sh

FRAMES = 600


def drifting(n, nats, chain):
    """The scores favour each state in turn by about `nats` a frame, and then the first again."""
    rng = np.random.default_rng(n)
    transitions = np.eye(n) + rng.choice([1e-2, 1e-9, 1e-320], n) * np.eye(n, k=1)
    if chain == "separate":
        transitions = np.eye(n)
    elif chain == "entered once" and n > 2:
        transitions[0, :3] = [0, 1, 1]
    transitions /= transitions.sum(axis=1, keepdims=True)
    end = rng.choice([0.01, 1e-200], n) if chain == "ending" else np.zeros(n)
    model = sh.HMM(
        np.full(n, 1 / n), transitions * (1 - end[:, None]), sh.Scores(), end if end.any() else None
    )
    favoured = np.r_[np.arange(200) * n // 200, np.full(FRAMES - 200, chain == "entered once")]
    x = -nats * rng.exponential(size=(FRAMES, n)) * (np.arange(n) != favoured[:, None])
    x[rng.integers(FRAMES, size=4), rng.integers(n, size=4)] = [-800, -300, 300, 800]
    return model, x


@pytest.mark.parametrize("chain", ["onward", "separate", "entered once", "ending"])
@pytest.mark.parametrize("nats", [3, 15, 50])
@pytest.mark.parametrize("n", [2, 3, 7, 8, 13])
def test_slow_drift_is_exact_and_ignores_chunks_and_snapshots(n, nats, chain):
    model, x = drifting(n, nats, chain)
    twin = Twin(model, x)
    np.testing.assert_allclose(model.filter(x), twin.filtered, rtol=1e-9, atol=1e-95)
    np.testing.assert_allclose(model.smooth(x), twin.smoothed, rtol=1e-8, atol=1e-90)
    assert_close(model.log_likelihood(x), twin.log_likelihood, 1e-13)

    decoder, updates = sh.Decoder(model, lag=5, smooth=True), []
    for chunk in np.split(x, [*range(1, 50), *range(50, FRAMES, 37)]):
        updates.append(decoder.push(chunk))
        decoder = sh.Decoder.restore(model, decoder.snapshot())
    assert_same_stream(joined([*updates, decoder.finish()]), stream(model, x, lag=5, smooth=True))
