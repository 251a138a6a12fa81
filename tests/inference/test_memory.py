"""Memory follows the lag and the arcs: not the length of the stream, nor the states squared."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from truth.checks import assert_close, assert_top_merit, stream
from truth.kit import Case
from truth.small import sticky
from truth.twin import Twin

import streamhmm as sh

STATM = Path("/proc/self/statm")
needs_proc = pytest.mark.skipif(not STATM.exists(), reason="reads resident memory from /proc")
MEGABYTE = 2**20


def resident_bytes():
    return int(STATM.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@needs_proc
@pytest.mark.skipif(
    os.environ.get("STREAMHMM_KERNELS", "portable") != "portable",
    reason="slow, and the same in every kernel build",
)
def test_ten_million_frames_are_each_released_once_in_flat_memory():
    frames, decoder = 10_000_003, sh.Decoder(sticky())
    chunk = np.array([0, 0, 0, 1, 1, 1, 1])
    released = len(decoder.push(chunk[: frames % 7]).path)
    before = resident_bytes()
    for _ in range(frames // 7):
        update = decoder.push(chunk)
        assert update.path_offset == released
        released += len(update.path)
    assert resident_bytes() - before < 4 * MEGABYTE
    tail = decoder.finish()
    assert (tail.path_offset, released + len(tail.path), tail.offset) == (released, frames, frames)
    # The stream is periodic, so a short one tells what its last frames and its total must be.
    short = Twin(sticky(), np.concatenate([chunk[: frames % 7], np.tile(chunk, 30)]))
    assert_close(update.filtered, short.filtered[-7:])
    rest = (frames // 7 - 30) * short.surprise[-7:].sum()
    assert_close(tail.log_likelihood, short.log_likelihood - rest)


@needs_proc
@pytest.mark.parametrize("structure", ["dense", "left-right"])
def test_smoothing_eager_and_legal_streams_stay_flat_too(structure):
    case = Case("diagonal", structure, 5, 100, "harsh")
    decoder = sh.Decoder(case.model, lag=8, smooth=True, eager=True, legal=True)
    decoder.push(case.x)
    snapshot_size, before = len(decoder.snapshot()), resident_bytes()  # it loads modules
    for _ in range(2000):
        update = decoder.push(case.x)
    assert resident_bytes() - before < MEGABYTE
    assert len(decoder.snapshot()) < 2 * snapshot_size
    assert_close(update.smoothed.sum(axis=1), np.ones(len(update.smoothed)))


def chain(n):
    stay = np.append(np.full(n - 1, 0.5), 1.0)
    transitions = sparse.diags_array([stay, 1 - stay[:-1]], offsets=[0, 1], format="csr")
    emission = sh.Gaussian(np.sin(np.arange(n))[:, None], np.full((n, 1), 0.1))
    return sh.HMM(np.eye(1, n)[0], transitions, emission)


def test_a_chain_of_fifty_thousand_states_builds_saves_loads_and_streams(tmp_path):
    x = np.sin(np.arange(20) * 0.6)
    tracemalloc.start()
    try:
        chain(50_000).save(tmp_path / "chain.json")
        model = sh.load(tmp_path / "chain.json")
        record = stream(model, x, [1, 9], lag=4, smooth=True)
        log_probability = model.viterbi(x)[1]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300 * MEGABYTE  # a square of single bytes would take 2,384
    assert sparse.issparse(model.transitions)
    twin = Twin(chain(30), x)  # twenty frames reach no further
    assert_close(record["filtered"][:, :30], twin.filtered)
    assert_close(record["smoothed"][:, :30], twin.fixed_lag_smoothed(4))
    assert_top_merit(record["path"], twin.fixed_lag_merits(4))
    assert_close(log_probability, twin.best_log_probability)
