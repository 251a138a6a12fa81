"""Files written in each released format still open. Never regenerate those in `stored`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import streamhmm as sh
from streamhmm.kernels import AVAILABLE

STORED = Path(__file__).parent / "stored"
FRAMES = json.loads((STORED / "frames.json").read_text())


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_a_version_1_model_and_snapshot_open_whole(form):
    model = sh.load(STORED / f"model-1-{form}.json")
    assert (model.states, model.end.tolist()) == (("low", "mid", "high"), [0, 0.25, 0.25])
    # The snapshot holds the model's fingerprint, so this also checks every parameter's bits.
    restored = sh.Decoder.restore(model, (STORED / "snapshot-1.bin").read_bytes())
    unbroken = sh.Decoder(model, lag=4, smooth=True, eager=True, legal=True)
    unbroken.push(FRAMES[:7])
    for step in (lambda d: d.push(FRAMES[7:]), sh.Decoder.finish):
        got, wanted = step(restored), step(unbroken)
        assert got.path.tolist() == wanted.path.tolist()
        assert got.log_likelihood == pytest.approx(wanted.log_likelihood, rel=1e-12)
        np.testing.assert_allclose(got.smoothed, wanted.smoothed, rtol=1e-12)


def test_a_version_2_snapshot_of_states_far_apart_opens_whole():
    model = sh.HMM([0.5, 0.5], np.eye(2), sh.Gaussian([[0], [3]], [[1], [1]]))
    restored = sh.Decoder.restore(model, (STORED / "snapshot-2.bin").read_bytes())
    # It has seen 150 zeros, each 4.5 nats against the second state.
    update = restored.push([3.0] * 150)
    np.testing.assert_allclose(update.filtered[-1], [0.5, 0.5], rtol=1e-11)
    assert update.log_likelihood == pytest.approx(-150 * np.log(2 * np.pi) - 675, rel=1e-13)


def test_a_snapshot_from_a_later_release_is_refused():
    data = (STORED / "snapshot-1.bin").read_bytes()
    with pytest.raises(sh.Error, match="format version 3; this release reads 1 to 2"):
        sh.Decoder.restore(sh.load(STORED / "model-1-dense.json"), data[:16] + b"\3" + data[17:])


def test_the_environment_chooses_the_build():
    program = "from streamhmm.kernels import kernels_for; print(kernels_for(2).__name__)"

    def run(build):
        variables = os.environ | {"STREAMHMM_KERNELS": build}
        command = [sys.executable, "-c", program]
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    assert run("portable").stdout == "streamhmm.kernels.portable\n"
    assert ", ".join(AVAILABLE) in run("abacus").stderr
