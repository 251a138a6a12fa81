"""Worked examples from the literature."""

import json

import numpy as np
import pytest
from truth.checks import assert_close, stream

import streamhmm as sh


def textbook_em(x, model, steps):
    return sh.fit(x, init=model, max_iter=steps, tol=None, pseudocount=0)


def test_the_umbrella_world_of_russell_and_norvig():
    emission = sh.Categorical([[0.9, 0.1], [0.2, 0.8]], symbols=["yes", "no"])
    model = sh.HMM([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], emission, states=["rain", "dry"])
    days = ["yes", "yes", "no", "yes", "yes"]
    assert model.filter(days)[:, 0].round(4).tolist() == [0.8182, 0.8834, 0.1907, 0.7308, 0.8673]
    assert model.smooth(days)[:, 0].round(4).tolist() == [0.8673, 0.8204, 0.3075, 0.8204, 0.8673]


def test_the_dishonest_casino_of_durbin_and_others(data_folder):
    lines = (data_folder / "textbook/casino.txt").read_text().split()
    rolls = [int(roll) for roll in "".join(lines[::2])]
    emission = sh.Categorical([[1 / 6] * 6, [0.1] * 5 + [0.5]], symbols=[1, 2, 3, 4, 5, 6])
    model = sh.HMM([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], emission)
    loaded = np.zeros(300, dtype=int)
    for first, last in [(49, 66), (79, 112), (180, 192), (271, 289)]:
        loaded[first - 1 : last] = 1
    assert model.viterbi(rolls)[0].tolist() == loaded.tolist()
    record = stream(model, rolls, range(7, 300, 7), lag=100, eager=True)
    assert record["certain"].all()
    assert record["path"].tolist() == loaded.tolist()


@pytest.mark.parametrize("steps", range(11))
def test_each_iteration_of_eisners_ice_cream_spreadsheet(data_folder, steps):
    sheet = json.loads((data_folder / "textbook/icecream.json").read_text())
    x, first, expected = sheet["observations"], sheet["iterations"][0], sheet["iterations"][steps]
    emission = sh.Categorical(first["emission"], symbols=sheet["symbols"])
    model = sh.HMM(first["start"], first["transition"], emission, end=first["stop"])
    if steps:
        model = textbook_em(np.array(x), model, steps).model
    assert_close(model.start, expected["start"])
    assert_close(model.transitions, expected["transition"])
    assert_close(model.end, expected["stop"])
    assert_close(model.emission.probabilities, expected["emission"])
    assert_close(np.exp(model.log_likelihood(x)) / expected["p_observations"], 1.0)
    assert_close(model.smooth(x)[:, 1], expected["p_hot_smoothed"])


@pytest.mark.parametrize(
    ("rates", "stay", "early_costs", "final_cost", "final_rates"),
    [
        ([10, 30], 0.9, [413.27542, 343.76023, 343.13618], 341.87870, [15.421, 26.018]),
        ([10, 20, 30], 0.8, [342.90781, 332.12143], 328.52748, [13.134, 19.713, 29.710]),
    ],
)
def test_the_earthquakes_of_zucchini_and_macdonald(
    data_folder, rates, stay, early_costs, final_cost, final_rates
):
    counts, n = np.loadtxt(data_folder / "textbook/earthquakes.txt"), len(rates)
    transitions = np.where(np.eye(n), stay, (1 - stay) / (n - 1))
    model = sh.HMM(np.full(n, 1 / n), transitions, sh.Poisson(np.array(rates)[:, None]))
    result = textbook_em(counts, model, 100)
    assert [round(-score, 5) for score in result.history[: len(early_costs)]] == early_costs
    assert round(-result.log_likelihood, 5) == final_cost
    assert result.model.emission.rates[:, 0].round(3).tolist() == final_rates
