import json

import numpy as np
import pytest

import streamhmm as sh


@pytest.fixture
def drifted(model, write):
    """Three files from a source whose means have moved, and their frames."""
    frames = [model.sample(200, seed=seed)[0] + 1.5 for seed in (1, 2, 3)]
    return [write(f"{i}.csv", "a,b", rows) for i, rows in enumerate(frames)], frames


@pytest.mark.parametrize("spelling", ["--holdout 1.csv 2.csv", "--holdout=1.csv 2.csv"])
def test_a_better_model_is_published(run, model, model_file, drifted, tmp_path, spelling):
    flags = [*spelling.split(), "--init", model_file, "-o", model_file, "--json"]
    report = json.loads(run("train", "0.csv", *flags, cwd=tmp_path).stdout)
    new, held_out = sh.load(model_file), drifted[1][1:]
    assert (report["status"], report["fit"]["frames"]) == ("published", 200)
    assert report["holdout"] == {
        "files": ["1.csv", "2.csv"],
        "frames": 400,
        "old_log_likelihood": pytest.approx(sum(map(model.log_likelihood, held_out))),
        "new_log_likelihood": pytest.approx(sum(map(new.log_likelihood, held_out))),
    }
    assert new.states == model.states


def test_a_worse_model_is_not(run, model_file, drifted, log):
    before = model_file.read_bytes()
    flags = ["--init", model_file, "--holdout", log, "-o", model_file, "--json"]
    report = json.loads(run("train", *drifted[0], *flags, status=3).stdout)
    assert (report["status"], report["model"]) == ("kept", None)
    assert model_file.read_bytes() == before


def test_an_equal_model_is_published(run, model_file, drifted, log):
    flags = ["--init", model_file, "--fixed", "start,transitions,emission", "--holdout", log]
    run("train", drifted[0][0], *flags, "-o", model_file)


def test_minus_infinity_is_null(run, write, tmp_path):
    path = tmp_path / "m.json"
    sh.HMM([1], [[1]], sh.Categorical([[0.5, 0.5]])).save(path)
    zeros, ones = (write(f"{symbol}.csv", "x", [[symbol]] * 5) for symbol in (0, 1))
    flags = ["--init", path, "--pseudocount", 0, "--holdout", ones, "--json", "-o", path]
    report = json.loads(run("train", zeros, *flags, status=3).stdout, parse_constant=pytest.fail)
    assert report["holdout"]["new_log_likelihood"] is None
    assert report["holdout"]["old_log_likelihood"] == pytest.approx(5 * np.log(0.5))


@pytest.mark.parametrize(
    ("files", "cause"),
    [("--holdout 1.csv 2.csv", "train on first"), ("0.csv 1.csv --holdout ./1.csv", "both")],
)
def test_held_out_files_are_never_trained_on(run, model_file, drifted, tmp_path, files, cause):
    flags = ["--init", model_file, "-o", model_file]
    assert cause in run("train", *files.split(), *flags, status=2, cwd=tmp_path).stderr
