"""Marks for no value, from training to decoding."""

import numpy as np
import pytest

import streamhmm as sh


@pytest.fixture
def logs(model, write):
    """The same readings with gaps, written as each mark."""
    x = model.sample(300, seed=0)[0].astype(object)
    gaps = np.arange(300)[:, None] % 7 == [2, 3]
    return {m: write(f"log{m}.csv", "a,b", np.where(gaps, m, x)) for m in ("", "9999", "-200")}


def test_a_model_remembers_its_marks_through_retraining(run, logs, tmp_path):
    marked, blank = tmp_path / "marked.json", tmp_path / "blank.json"
    run("train", logs["9999"], "--states", 2, "--missing", 9999, "-o", marked)
    run("train", logs[""], "--states", 2, "-o", blank)
    run("train", logs["9999"], "--init", marked, "-o", marked)
    run("train", logs[""], "--init", blank, "-o", blank)
    assert (sh.load(marked).missing, sh.load(blank).missing) == (("9999",), None)
    assert sh.load(marked).fingerprint == sh.load(blank).fingerprint
    expected = run("decode", blank, logs[""]).stdout
    assert run("decode", marked, logs["9999"]).stdout == expected
    assert run("decode", marked, logs["-200"], "--missing", -200).stdout == expected
    as_readings = run("decode", marked, logs["9999"], "--literal", 9999).stdout
    assert as_readings == run("decode", blank, logs["9999"]).stdout != expected
    assert "Read as missing: '9999'" in run("inspect", marked).stdout


def test_training_stops_at_a_common_mark_that_nobody_named(run, logs, tmp_path):
    output = tmp_path / "model.json"
    refused = run("train", logs["-200"], "--states", 2, "-o", output, status=1)
    assert "line 4, column 'a'" in refused.stderr and "--missing -200" in refused.stderr
    assert not output.exists()
    run("train", logs["-200"], "--states", 3, "--literal", -200, "-o", output)
    assert sh.load(output).emission.means.min() == pytest.approx(-200)


def test_marks_are_a_list(model):
    assert model.replace(missing=[-200, "ERR", "-200"]).missing == ("-200", "ERR")
    with pytest.raises(sh.Error, match="missing must be a list"):
        model.replace(missing="-200")
