"""Tables for products and for scores, through `train`, `decode` and `send`."""

import csv
import re
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamhmm as sh

CHAIN = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
SKY = sh.Categorical([[0.9, 0.1], [0.2, 0.8]], symbols=["rain", "sun"])
PARTS = [SKY, sh.Gaussian([[0], [5]], [[1], [1]]), sh.Poisson([[1], [6]])]
MIXED = sh.HMM(*CHAIN, sh.Product(PARTS), features=["sky", "heat", "visits"])


def posteriors(done):
    return [[float(p) for p in row[2:]] for row in csv.reader(done.stdout.splitlines()[1:])]


@pytest.fixture
def check(run, command, tmp_path):
    """Both commands must give what the model gives for the frames themselves."""

    def check(model, table, frames):
        path, any_port = tmp_path / "m.json", "tcp://127.0.0.1:0"
        model.save(path)
        decoded = run("decode", path, table)
        assert_allclose(posteriors(decoded), model.filter(frames))
        assert_allclose(posteriors(run("decode", path, table, "--offline")), model.smooth(frames))
        serve = [*command, "serve", path, "--bind", any_port, "--publish", any_port]
        with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
            try:
                ready = next(line for line in server.stderr if line.startswith("ready"))
                address = re.search(r"tcp://[\d.]+:\d+", ready)[0]
                assert run("send", table, "--server", address).stdout == decoded.stdout
            finally:
                server.terminate()

    return check


def test_text_symbols_beside_numbers(check, write):
    rows = [[0, "rain", 0.5], [7, "", 4.5], ["", "sun", ""]]
    frames = [["rain", 0.5, 0], [None, 4.5, 7], ["sun", None, None]]
    check(MIXED, write("t.csv", "visits,sky,heat", rows), frames)


def test_scores_may_rule_a_state_out(check, write):
    frames = [[-1.5, -np.inf], [-2, -0.5], [np.nan, np.nan], [-np.inf, -3]]
    check(sh.HMM(*CHAIN, sh.Scores()), write("t.csv", "x,y", frames), frames)


def test_scores_are_found_by_the_names_of_states(check, write):
    model = sh.HMM(*CHAIN, sh.Scores(), states=["off", "on"])
    check(model, write("t.csv", "on,off", [[-1, -5]]), [[-5, -1]])


def test_text_symbols_that_look_like_numbers(check, write):
    codes = SKY.replace(symbols=["007", "x"])
    model = sh.HMM(*CHAIN, sh.Product([codes, PARTS[1]]), features=["code", "heat"])
    frames = [["007", 0.5], ["x", 4.5]]
    check(model, write("t.csv", "code,heat", frames), frames)


def test_one_family_for_each_column(run, write, tmp_path):
    table = write("t.csv", "sky,heat,visits", MIXED.sample(1000, seed=0)[0])
    flags = ["--states", 2, "--emission", "categorical,gaussian,poisson"]
    run("train", table, *flags, "-o", tmp_path / "m.json")
    sky, heat, visits = sh.load(tmp_path / "m.json").emission.parts
    assert sky.symbols == SKY.symbols
    assert_allclose(sky.probabilities, SKY.probabilities, atol=0.06)
    assert_allclose(heat.means, [[0], [5]], atol=0.2)
    assert_allclose(visits.rates, [[1], [6]], atol=0.4)


def test_scores_train_the_chain(run, write, tmp_path):
    rows = ([[0, -np.inf]] * 4 + [[-np.inf, 0]] * 2) * 20 + [[0, -np.inf]]
    flags = ["--states", 2, "--emission", "scores", "--pseudocount", 0]
    run("train", write("t.csv", "x,y", rows), *flags, "-o", tmp_path / "m.json")
    assert_allclose(sh.load(tmp_path / "m.json").transitions, [[0.75, 0.25], [0.5, 0.5]])
