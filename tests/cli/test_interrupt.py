import io
import json
import signal
import subprocess

import numpy as np
import pytest

import streamhmm as sh
from streamhmm.service.catalog import Catalog
from streamhmm.training import Progress
from streamhmm.training.progress import LogLines


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_job_keeps_its_best_model_aside(command, model_file, write, number):
    frames = np.random.default_rng(0).normal(size=(30_000, 2))
    before = model_file.read_bytes()
    flags = ["--states", "30", "--tol", "0", "--max-iter", "100000", "--json", "-o", model_file]
    arguments = [*command, "train", write("noise.csv", "a,b", frames), *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(arguments, text=True, **pipes) as process:
        try:
            assert "log-likelihood" in process.stderr.readline()
            process.send_signal(number)
            output, messages = process.communicate(timeout=60)
        finally:
            process.kill()
    report = json.loads(output)
    assert (process.returncode, report["status"]) == (128 + number, "interrupted")
    assert report["model"] in messages
    assert sh.load(report["model"]).features == ("a", "b")
    assert sh.load(report["model"]).n_states == 30
    assert model_file.read_bytes() == before
    assert list(Catalog.read(model_file.parent).offers) == ["model"]


def test_log_lines_are_rationed():
    stream = io.StringIO()
    show = LogLines(stream, clock=iter(range(12)).__next__)
    for step in range(12):
        show(Progress("training", step, 500, -1.5))
    assert stream.getvalue().splitlines() == [
        f"training: step {step} of at most 500, log-likelihood -1.5 a frame" for step in (0, 5, 10)
    ]
