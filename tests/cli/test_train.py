import csv

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamhmm as sh


def test_labels_give_each_states_mean(run, log, sample, tmp_path):
    done = run("train", log, "--labels", "mode", "--pseudocount", 0, "-o", tmp_path / "m.json")
    model = sh.load(tmp_path / "m.json")
    frames, states = sample
    assert (model.states, model.features, done.stdout) == (("off", "on"), ("b", "a"), "")
    assert_allclose(model.emission.means, [frames[states == s, ::-1].mean(0) for s in (0, 1)])


@pytest.mark.parametrize("from_model", [False, True])
def test_files_and_options_reach_fit(run, model, model_file, log, sample, tmp_path, from_model):
    if from_model:
        flags, settings = ["--init", model_file, "--tol", 2], {"init": model, "tol": 2}
    else:
        flags = ["--states", 3, "--columns", "a,b", "--covariance", "full", "--seed", 4]
        settings = {"n_states": 3, "covariance": "full", "seed": 4}
    run("train", log, log, *flags, "--max-iter", 5, "-o", tmp_path / "m.json")
    expected = sh.fit([sample[0]] * 2, max_iter=5, **settings).model
    trained = sh.load(tmp_path / "m.json")
    assert_array_equal(trained.transitions, expected.transitions)
    assert_array_equal(trained.emission.covariances, expected.emission.covariances)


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
