import io
import json

import numpy as np
import pandas as pd
import pytest

import streamhmm as sh
from streamhmm import blocks

EMISSIONS = {
    "gaussian": sh.Gaussian([[0, 1e9], [3, 1e-9]], np.ones((2, 2))),
    "numbered symbols": sh.Categorical([[0.8, 0.2], [0.1, 0.9]], [-1, 5]),
    "strands": sh.Categorical([[0.8, 0.2], [0.1, 0.9]], ["+", "-"]),
    "words": sh.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], ["a,b", 'say "x"', "NA"]),
    "product": sh.Product([sh.Poisson([[1], [9]]), sh.Categorical(np.eye(2), ["dry", "wet"])]),
}


@pytest.mark.parametrize("family", EMISSIONS)
def test_what_is_read_back_is_what_the_model_draws(run, model, tmp_path, family):
    model = model.replace(emission=EMISSIONS[family], features=None)
    model.save(path := tmp_path / "m.json")
    text = run("sample", path, "-n", 200, "--seed", 5).stdout
    report = json.loads(run("score", path, "-", "--json", stdin=text).stdout)
    expected = model.log_likelihood(model.sample(200, seed=5)[0])
    assert (report["frames"], report["log_likelihood"]) == (200, pytest.approx(expected, 1e-12))


def test_training_on_a_labelled_sample_recovers_the_model(run, model, model_file, tmp_path):
    text = run("sample", model_file, "-n", 20_000, "--seed", 1, "--labels", "mode").stdout
    run("train", "-", "--labels", "mode", "-o", tmp_path / "copy.json", stdin=text)
    copy = sh.load(tmp_path / "copy.json")
    assert (copy.states, copy.features) == (model.states, model.features)
    np.testing.assert_allclose(copy.transitions, model.transitions, atol=0.02)
    np.testing.assert_allclose(copy.emission.means, model.emission.means, atol=0.05)


def test_sequences_that_end_are_numbered_and_names_are_no_formulas(run, tmp_path):
    model = sh.HMM([1, 0], [[0, 1], [0, 0]], sh.Poisson([[0], [0]]), [0, 1], ["=1+1", "b"])
    model.save(tmp_path / "m.json")
    text = run("sample", tmp_path / "m.json", "--sequences", 2, "--labels", "state").stdout
    rows = pd.read_csv(io.StringIO(text)).to_numpy().tolist()
    assert rows == [[0, 0, "'=1+1"], [0, 0, "b"], [0, 1, "'=1+1"], [0, 1, "b"]]


@pytest.mark.parametrize("cells", [1, 3, 5, 10])
def test_a_walk_continues_from_block_to_block_until_it_ends(monkeypatch, cells):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", cells)
    model = sh.HMM(np.eye(10)[0], np.eye(10, k=1), sh.Poisson(np.ones((10, 1))), np.eye(10)[-1])
    for frames in (7, 50):
        drawn = [s for _, s in blocks.sample_in_blocks(model, frames, np.random.default_rng(0))]
        assert np.concatenate(drawn).tolist() == list(range(min(frames, 10)))
        assert max(map(len, drawn)) <= cells


def test_features_named_like_formulas_stay_text_and_are_found_again(run, model, tmp_path):
    model.replace(features=["=a", "-5V"]).save(path := tmp_path / "model.json")
    text = run("sample", path, "-n", 3, "--seed", 0).stdout
    assert text.replace('"', "").startswith("'=a,'-5V\n")
    assert run("decode", path, "-", stdin=text).stdout.count("\n") == 4
