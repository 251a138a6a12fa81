"""Joined models, their segments, and what a model keeps of its audio settings and labels."""

import itertools
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from service.serving import run, served

import streamhmm as sh
from streamhmm.switching import obstacle

AUDIO = sh.AudioSettings(rate=8000, cepstra=1, deltas=0)


def word(*means, **changes):
    n = len(means)
    emission = sh.Gaussian(np.reshape(means, (n, 1)), np.ones((n, 1)))
    steps = 0.6 * np.eye(n) + 0.4 * np.eye(n, k=1)
    return sh.HMM(np.eye(n)[0], steps, emission, 0.4 * np.eye(n)[-1], audio=AUDIO).replace(
        **changes
    )


WORDS = {"up": word(0, 10), "down": word(40, 30, 20), "hush": word(-20)}
LOOP = sh.join(WORDS)
SPOKEN = np.array([0, 0, 10, 0, 10, 10, -20, -20, 40, 30, 30, 20.0])
HEARD = [("up", 0, 3), ("up", 3, 6), ("hush", 6, 8), ("down", 8, 12)]


@pytest.mark.parametrize("penalty", [0, 3, 500])
def test_the_loop_sums_over_every_string_of_words(penalty):
    x, another, strings = SPOKEN[1:8], np.exp(-penalty) / 2, []
    for cuts in itertools.product([False, True], repeat=len(x) - 1):
        pieces = np.split(x, np.flatnonzero(cuts) + 1)
        each = [logsumexp([w.log_likelihood(p) for w in WORDS.values()], b=1 / 3) for p in pieces]
        strings.append(sum(each) + sum(cuts) * np.log(another) + np.log1p(-another))
    assert sh.join(WORDS, penalty).log_likelihood(x) == pytest.approx(logsumexp(strings), 1e-12)


@given(st.lists(st.integers(0, len(SPOKEN))))
def test_a_word_said_twice_is_two_segments_under_any_chunking(cuts):
    segmenter = sh.Segmenter(LOOP)
    parts = np.split(LOOP.viterbi(SPOKEN)[0], sorted(cuts))
    segments = [segment for part in parts for segment in segmenter.push(part)] + segmenter.finish()
    assert segments == [(name, a, b, a / 100, b / 100) for name, a, b in HEARD]
    assert segmenter.finish() == []


def test_segments_of_a_model_that_is_no_loop():
    model = sh.HMM([1, 0, 0], np.full((3, 3), 1 / 3), sh.Scores(), states="abc")
    by_name, by_label = sh.Segmenter(model), sh.Segmenter(model.replace(labels="xxy"), offset=10)
    assert by_name.push([1, 1, 0, 2]) == [sh.Segment("b", 0, 2), sh.Segment("a", 2, 3)]
    assert by_label.push([1, 1, 0, 2]) == [sh.Segment("x", 10, 13)]
    with pytest.raises(sh.Error, match="frame 15: -1 is not one of 3 states"):
        by_label.push([0, -1])
    assert by_label.finish() == [sh.Segment("y", 13, 14)]


@pytest.mark.parametrize(
    "emission",
    [
        sh.Categorical([[0.9, 0.1], [0.3, 0.7]], symbols="ab"),
        sh.Product([sh.Poisson([[1], [5]]), sh.StudentT([[0], [1]], [[1], [2]], 4)]),
        sh.GaussianMixture([[1], [1]], [[[0, 0]], [[1, 2]]], np.tile(np.eye(2), (2, 1, 1, 1))),
    ],
)
def test_every_family_joins_and_a_large_loop_is_sparse(emission):
    one = word(0, 1, emission=emission, audio=None)
    loop = sh.join(dict.fromkeys(range(200), one), penalty=200)
    x, _ = one.sample(20, seed=0)
    assert loop.is_sparse
    assert loop.log_likelihood(x) == pytest.approx(one.log_likelihood(x))


def test_gaussians_and_mixtures_of_any_size_join():
    two = sh.GaussianMixture([[0.3, 0.7]], [[[5], [7]]], np.ones((1, 2, 1)))
    three = sh.GaussianMixture([[0.2, 0.3, 0.5]], [[[1], [2], [9]]], np.ones((1, 3, 1)))
    words = {"one": word(-3), "two": word(0, emission=two), "three": word(0, emission=three)}
    loop = sh.join(words)
    for x in (-3, 6, 900):
        each = [model.forward([x])[0, 0] - np.log(3) for model in words.values()]
        assert loop.forward([x])[0] == pytest.approx(each)
    assert np.isfinite(sh.fit(SPOKEN, init=loop, max_iter=3).objective).all()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (word(1, end=None, transitions=[[1]]), "never ends"),
        (word(1, audio=sh.AudioSettings(cepstra=1, deltas=0)), "differ in their audio settings"),
        (word(1, emission=sh.Poisson([[1]])), "differ in their emission"),
        (word(1, features=["x"]), "differ in their features"),
        (word(1, 2, transitions=[[0.6, 0.4], [0.3, 0.3]]), "as if it were said again"),
    ],
)
def test_words_that_do_not_fit_are_refused(other, message):
    with pytest.raises(sh.Error, match=f"'odd'.*{message}"):
        sh.join(WORDS | {"odd": other})


@pytest.mark.parametrize("penalty", [-1, np.nan, 1e9, "3"])
def test_bad_penalties_are_refused(penalty):
    with pytest.raises(sh.Error, match="penalty must be"):
        sh.join(WORDS, penalty)


def test_settings_and_labels_are_kept(tmp_path):
    LOOP.save(tmp_path / "loop.json")
    copies = [sh.load(tmp_path / "loop.json"), pickle.loads(pickle.dumps(LOOP))]
    assert [copy.fingerprint for copy in copies] == [LOOP.fingerprint] * 2
    for model in (*copies, sh.fit(SPOKEN, init=LOOP, max_iter=2).model):
        assert (model.audio, model.labels) == (AUDIO, ("up",) * 2 + ("down",) * 3 + ("hush",))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"audio": sh.AudioSettings(cepstra=1, deltas=0)}, "the audio settings differ"),
        ({"labels": "abcdef"}, "the labels differ"),
    ],
)
def test_a_stream_does_not_follow_other_settings(change, reason):
    other = LOOP.replace(**change)
    assert other.fingerprint != LOOP.fingerprint
    assert obstacle(sh.Decoder(LOOP), other) == reason
    assert obstacle(sh.Decoder(LOOP), sh.join(WORDS, 5)) is None


@pytest.mark.parametrize(
    "change",
    [
        {"rate": 10**12},
        {"rate": "8000"},
        {"window_ms": 1e9},
        {"step_ms": 0},
        {"step_ms": None},
        {"bands": 128},
        {"cepstra": 2},
        {"deltas": -1},
        {"dither": 1},
    ],
)
def test_absurd_settings_in_a_file_are_refused(tmp_path, change):
    file = tmp_path / "loop.json"
    LOOP.save(file)
    document = json.loads(file.read_text())
    file.write_text(json.dumps(document | {"audio": document["audio"] | change}))
    with pytest.raises(sh.Error, match=r"loop\.json: audio"):
        sh.load(file)


def test_the_command_joins_and_a_client_segments_what_it_serves(tmp_path):
    files = [tmp_path / f"{name}.json" for name in WORDS]
    for file in files:
        WORDS[file.stem].save(file)
    assert "both name the word 'up'" in run("join", *files, files[0], "-o", tmp_path / "x").stderr
    assert "both a word and the output" in run("join", *files, "-o", files[0]).stderr
    assert run("join", *files, "--penalty", 2, "-o", tmp_path / "loop.json").returncode == 0
    assert sh.load(tmp_path / "loop.json").fingerprint == sh.join(WORDS, 2).fingerprint

    with served(tmp_path / "loop.json") as server, sh.Client(server.address) as client:
        info, stream = client.models()["loop"], client.open("voice", lag=3, legal=True)
        path = np.concatenate([stream.push(SPOKEN).path, stream.finish().path])
    segmenter = sh.Segmenter(info)
    assert info.audio == AUDIO
    assert [segment[:3] for segment in segmenter.push(path) + segmenter.finish()] == HEARD


def test_the_example_meets_both_targets(data_folder):
    script = Path(__file__).parents[2] / "examples" / "spoken_digits.py"
    output = subprocess.check_output([sys.executable, script, data_folder], text=True, timeout=600)
    assert int(re.search(r"isolated: (\d+) of 300", output)[1]) / 300 >= 0.993
    assert int(re.search(r"(\d+) word errors in 300", output)[1]) / 300 <= 0.02
