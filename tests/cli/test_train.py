import csv
import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamhmm as sh
from streamhmm.extras import require


def test_labels_give_each_states_mean(run, log, sample, tmp_path):
    done = run("train", log, "--labels", "mode", "--pseudocount", 0, "-o", tmp_path / "m.json")
    model = sh.load(tmp_path / "m.json")
    frames, states = sample
    assert (model.states, model.features, done.stdout) == (("off", "on"), ("b", "a"), "")
    assert_allclose(model.emission.means, [frames[states == s, ::-1].mean(0) for s in (0, 1)])


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--states 3 --covariance full --seed 4", {"n_states": 3, "covariance": "full", "seed": 4}),
        (
            "--states 2 --emission mixture --components 3 --restarts 2 --threads 2",
            {"n_states": 2, "emission": "mixture", "components": 3, "restarts": 2},
        ),
        (
            "--states 3 --topology left-right --end --method viterbi",
            {"n_states": 3, "topology": "left-right", "end": True, "method": "viterbi"},
        ),
        (
            "--states 2 --emission student-t,gaussian",
            {"n_states": 2, "emission": ["student-t", "gaussian"]},
        ),
        ("--fixed means,start --tol 2", {"fixed": ["means", "start"], "tol": 2}),
    ],
)
def test_files_and_options_reach_fit(run, model, model_file, log, sample, flags, settings):
    flags, output = [*flags.split(), "--columns", "a,b"], log.with_name("m.json")
    if "n_states" not in settings:
        flags, settings = [*flags, "--init", model_file], settings | {"init": model}
    run("train", log, log, *flags, "--max-iter", 5, "-o", output)
    expected = sh.fit([lambda: sample[0]] * 2, max_iter=5, features=["a", "b"], **settings).model
    assert_array_equal(sh.load(output).transitions, expected.transitions)
    assert sh.load(output).fingerprint == expected.fingerprint


def test_the_best_state_count_is_chosen_and_reported(run, log, sample, tmp_path):
    path = tmp_path / "m.json"
    done = run("train", log, "--states", "1-2,4", "--criterion", "bic", "--json", "-o", path)
    report = json.loads(done.stdout)
    assert [candidate["n_states"] for candidate in report["candidates"]] == [1, 2, 4]
    assert (report["status"], report["model"]) == ("published", str(path))
    assert report["fit"]["n_states"] == sh.load(path).n_states == 2
    score = sh.load(path).log_likelihood(sample[0][:, ::-1])
    assert report["fit"]["log_likelihood"] == pytest.approx(score)
    assert "\x1b" not in done.stderr
    assert "log-likelihood" in done.stderr
    assert "1 state: BIC" in done.stderr


@pytest.mark.parametrize("states", ["0", "6-2", "two", "2,", "1-999999999"])
def test_a_mistyped_state_count_is_a_usage_error(run, log, tmp_path, states):
    done = run("train", log, "--states", states, "-o", tmp_path / "m.json", status=2)
    assert "--states" in done.stderr


def test_empty_labels_are_unknown_and_minus_one_is_a_label(run, write, tmp_path):
    truth = np.repeat([-1, 1, -1, 1], 25)
    x = 10 * truth + np.random.default_rng(0).normal(size=100)
    labels = [label if i % 10 == 0 else "" for i, label in enumerate(truth)]
    path = write("part.csv", "x,s", zip(x, labels, strict=True))
    run("train", path, "--labels", "s", "-o", tmp_path / "m.json")
    run("train", path, "--labels", "s", "--init", tmp_path / "m.json", "-o", tmp_path / "n.json")
    for name in ("m.json", "n.json"):
        model = sh.load(tmp_path / name)
        assert model.states == ("-1", "1")
        assert_allclose(model.emission.means[:, 0], [x[truth == s].mean() for s in (-1, 1)])


def test_warnings_are_reported(run, log, tmp_path):
    flags = ["--states", 3, "--max-iter", 2, "--json"]
    done = run("train", log, *flags, "-o", tmp_path / "m.json")
    report = json.loads(done.stdout)
    assert report["warnings"]
    assert not report["fit"]["converged"]
    assert all(f"Warning: {warning}" in done.stderr for warning in report["warnings"])


def test_an_error_names_file_and_line_in_json_too(run, log, write, tmp_path):
    bad = write("bad.csv", "a,b", [[1, 2], [3, "oops"]])
    done = run("train", log, bad, "--states", 2, "--json", "-o", tmp_path / "m.json", status=1)
    report = json.loads(done.stdout)
    assert (report["status"], report["model"]) == ("failed", None)
    assert f"{bad}, line 3" in report["error"]
    assert report["error"] in done.stderr


def test_an_empty_folder_is_reported_in_json_but_a_mistyped_command_is_not(run, log, tmp_path):
    (folder := tmp_path / "today").mkdir()
    flags = ["--states", 2, "--json", "-o", tmp_path / "m.json"]
    report = json.loads(run("train", folder, *flags, status=1).stdout)
    assert report["status"] == "failed" and "no data files" in report["error"]
    assert run("train", log, "--holdout", log, *flags, status=2).stdout == ""


def test_an_impossible_file_is_named(run, write, tmp_path):
    path = tmp_path / "m.json"
    sh.HMM([1, 0], np.eye(2), sh.Categorical(np.eye(2))).save(path)
    files = write("fine.csv", "x", [[0], [0]]), write("odd.csv", "x", [[0], [1]])
    done = run("train", *files, "--init", path, "-o", path, status=1)
    assert "odd.csv, line 3" in done.stderr


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sh.Error, match=r'--scheduler needs distributed.*pip install "\.\[dask\]"'):
        require("distributed", "dask", "--scheduler")


@pytest.mark.parametrize("symbols", [("rain", "sun"), (9, 10)])
def test_symbols_train_and_decode(run, tmp_path, symbols):
    text = "seen,s\n" + f"{symbols[0]},x\n,x\n{symbols[0]},x\n" * 2 + f"{symbols[1]},y\n" * 5
    path = tmp_path / "m.json"
    run("train", "-", "--emission", "categorical", "--labels", "s", "-o", path, stdin=text)
    assert sh.load(path).emission.symbols == symbols
    rows = list(csv.DictReader(run("decode", path, "-", stdin=text).stdout.splitlines()))
    assert "".join(row["state"] for row in rows) == "xxxxxxyyyyy"


def test_data_is_never_overwritten(run, log):
    before = log.read_bytes()
    assert "not a model" in run("train", log, "--states", 2, "-o", log, status=1).stderr
    assert log.read_bytes() == before


def test_office_occupancy(run, data_folder, tmp_path):
    training, test = (data_folder / "occupancy" / f"data{s}.txt" for s in ("training", "test"))
    path = tmp_path / "office.json"
    run("train", training, "--columns", "Light,CO2", "--labels", "Occupancy", "-o", path)
    rows = list(csv.DictReader(run("decode", path, test).stdout.splitlines()))
    truth = list(csv.reader(test.read_text().splitlines()[1:]))
    assert [row["date"] for row in rows] == [row[1] for row in truth]
    right = sum(row["state"] == true[-1] for row, true in zip(rows, truth, strict=True))
    assert right >= 0.975 * len(truth)
    assert "Converged" in run("train", training, "--states", 4, "-o", path).stderr


@pytest.mark.parametrize("option", ["--labels", "--sequence"])
def test_an_unknown_column_names_the_option_that_chose_it(run, log, tmp_path, option):
    done = run("train", log, "--states", 2, option, "none", "-o", tmp_path / "m.json", status=1)
    assert f"choose with {option}," in done.stderr
