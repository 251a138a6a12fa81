"""The examples, run as a user runs them, and the page for people coming from hmmlearn."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hmmlearn import hmm

ROOT = Path(__file__).parents[1]


def run(name, *arguments, **environment):
    command = [sys.executable, ROOT / "examples" / f"{name}.py", *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | environment
    )


def printed(name, *arguments, **environment):
    done = run(name, *arguments, **environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def percentages(text):
    return {name: float(value) for name, value in re.findall(r"^(.*): ([\d.]+)%", text, re.M)}


def test_occupancy(data_folder):
    text = printed("occupancy", data_folder)
    right = percentages(text)
    assert "trained on 8143 minutes, tested on 2665" in text
    assert right["always empty"] == 63.5
    assert min(right["at once"], right["10 minutes late"]) >= 97.6


def test_activity(data_folder):
    right = percentages(printed("activity", STREAMHMM_DATA=str(data_folder)))
    assert right["always the commonest phase"] == 42.2
    assert right["all 39552 rows"] >= 74.3
    assert min(right[f"s0{subject} held out"] for subject in range(1, 5)) >= 70


def test_anomalies(data_folder):
    text = printed("anomalies", data_folder)
    assert int(re.search(r"windows with an alarm: (\d) of 4", text)[1]) >= 2
    assert int(re.search(r"false alarms: (\d+) in 72 days", text)[1]) <= 1
    inside, outside = map(int, re.search(r"(\d+) in windows, (\d+) outside", text).groups())
    assert inside > 10 * outside


def test_phage_segments_are_those_that_hmmlearn_finds(data_folder):
    text = printed("phage", data_folder)
    starts = [int(start) - 1 for start in re.findall(r"^ *(\d+)-\d+ +state", text, re.M)]

    lines = (data_folder / "dna" / "lambda_virus.fa").read_text().splitlines()[1:]
    bases = np.array([["ACGT".index(base)] for base in "".join(lines)])
    peer = hmm.CategoricalHMM(2, init_params="", n_iter=100, implementation="scaling")
    peer.startprob_ = [0.5, 0.5]
    peer.transmat_ = [[0.999, 0.001], [0.001, 0.999]]
    peer.emissionprob_ = [[0.2, 0.3, 0.3, 0.2], [0.3, 0.2, 0.2, 0.3]]
    path = peer.fit(bases).predict(bases)

    assert starts == [0, *np.flatnonzero(np.diff(path)) + 1]
    ours = float(re.search(r"a base: (\S+)", text)[1])
    assert ours == pytest.approx(peer.score(bases) / len(bases), abs=1e-5)


def test_retraining_repairs_an_open_stream():
    text = printed("retrain")
    right = percentages(text)
    assert min(right["fresh"], right["retrained"]) > 95
    assert right["drifted"] < 60
    assert re.findall(r"from frame (\d+)", text) == ["0", "5000", "10000"]
    fresh, drifted, retrained = re.findall(r"version (\w+)", text)
    assert fresh == drifted != retrained


def test_missing_data_is_explained(tmp_path):
    done = run("phage", tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("give the folder that holds dna/")


def test_the_hmmlearn_page_is_true():
    page = (ROOT / "docs" / "from-hmmlearn.md").read_text(encoding="utf-8")
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    rows = re.findall(r"^\| `(old\..*)` \| `(.*)` \|$", page, re.M)
    assert len(rows) == 12
    for theirs, ours in rows:
        np.testing.assert_allclose(eval(ours, names), eval(theirs, names), 0, 1e-6, err_msg=ours)
