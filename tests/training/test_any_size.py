"""Where the data lives, and how it is cut up, changes nothing. Long jobs can be watched."""

import logging
import os
from functools import partial

import numpy as np
import pytest
from training.support import Loader, assert_same_fit, every_method, regimes, saved, steps
from truth.builders import FAMILIES, REGIMES, random_problem
from truth.checks import assert_close
from truth.small import sticky

import streamhmm as sh
from streamhmm.training import Interrupted, Recording

DATA = np.split(regimes(600)[0], [100, 350])
fit = partial(sh.fit, n_states=3, restarts=2, max_iter=8)


@pytest.mark.parametrize(
    "source",
    [partial(np.load, mmap_mode="r"), str, lambda path: path, Loader],
    ids=["mapped", "text path", "path", "callable"],
)
def test_files_give_the_same_fit_as_arrays(tmp_path, source):
    assert_same_fit(fit([source(path) for path in saved(tmp_path, DATA)]), fit(DATA))


def test_a_callable_may_return_several_recordings():
    assert_same_fit(fit([lambda: [Recording(x) for x in DATA[:2]], DATA[2]]), fit(DATA))


def test_each_file_is_loaded_once_even_for_several_state_counts(tmp_path):
    loaders = [Loader(path) for path in saved(tmp_path, DATA)]
    fit(loaders, n_states=[2, 3], threads=2)
    assert [loader.readers() for loader in loaders] == [[os.getpid()]] * 3


@pytest.mark.parametrize(
    "stored",
    [np.float32, np.int16, np.asfortranarray, lambda x: x.astype(">f8")],
    ids=["float32", "int16", "by column", "big-endian"],
)
def test_the_layout_of_a_file_does_not_matter(tmp_path, stored):
    data = [(10 * x).round() for x in DATA]
    assert_same_fit(fit(saved(tmp_path, [stored(x) for x in data])), fit(data))


@every_method
@pytest.mark.parametrize("regime", REGIMES)
@pytest.mark.parametrize("family", FAMILIES)
def test_checkpointed_segments_give_the_same_fit(monkeypatch, family, regime, method):
    structure = {"plain": "end", "harsh": "left-right", "gaps": "sparse"}[regime]
    model, x = random_problem(family, structure, 5, 403, regime)
    whole = steps(x, model, 2, method=method)
    monkeypatch.setattr(model.kernels, "SEGMENT_VALUES", 5 * 37)
    assert_same_fit(steps(x, model, 2, method=method), whole)


def test_checkpointed_segments_keep_labels_on_their_frames(monkeypatch):
    model, x = random_problem("diagonal", "dense", 3, 403)
    labels = np.random.default_rng(0).choice([-1, -1, -1, 0, 1, 2], len(x))
    whole = steps(x, model, 2, labels=labels)
    monkeypatch.setattr(model.kernels, "SEGMENT_VALUES", 1)
    assert_same_fit(steps(x, model, 2, labels=labels), whole)


def test_progress_is_told_of_every_iteration():
    reports = []
    result = steps(DATA[0][:, 0], sticky(0, 1), 6, progress=reports.append)
    assert [(report.stage, report.steps) for report in reports] == [("training", 6)] * 6
    assert np.diff([report.step for report in reports]).tolist() == [1] * 5
    assert_close(reports[-1].log_likelihood, result.log_likelihood / result.frames, 0.01)


def test_progress_names_the_stage_and_the_state_count():
    reports = []
    fit(DATA, n_states=[2, 3], progress=reports.append)
    stages = {f"{stage} {n} states" for stage in ("searching", "training") for n in (2, 3)}
    assert {report.stage for report in reports} == stages
    assert all(report.step <= report.steps for report in reports)


def test_progress_is_plain_lines_off_a_terminal_and_silent_by_default(capfd, caplog):
    caplog.set_level(logging.WARNING)
    quiet = fit(DATA)
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
    assert_same_fit(fit(DATA, progress=True), quiet)
    out, err = capfd.readouterr()
    assert out == ""
    assert err.strip()
    assert not {"\x1b", "\r"} & set(err)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("stage", ["searching", "training"])
def test_an_interrupted_fit_hands_over_its_best_model(stage, threads):
    reports = []

    def interrupt(report):
        reports.append(report)
        if len(reports) > 1 and report.stage == stage:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as caught:
        fit(DATA, tol=None, progress=interrupt, threads=threads, features=["a", "b"])
    assert isinstance(caught.value, KeyboardInterrupt)
    model = caught.value.model
    assert model.features == ("a", "b")
    score = sum(model.log_likelihood(x) for x in DATA) / 600
    assert score >= max(report.log_likelihood for report in reports) - 1e-6


def test_an_interruption_before_any_model_hands_over_none():
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(Interrupted) as caught:
        fit([interrupt])
    assert caught.value.model is None
