import json

import numpy as np
import pytest

import streamhmm as sh


def test_each_sequence_each_file_and_the_total(run, model, model_file, sample, write):
    parts = np.split(sample[0], [50, 120])
    first = write(
        "1.csv", "who,a,b", [(w, *r) for w, x in zip("pq", parts[:2], strict=True) for r in x]
    )
    second = write("2.csv", "who,a,b", [("r", *row) for row in parts[2]])
    command = ("score", model_file, first, second, "--sequence", "who")
    report = json.loads(run(*command, "--json").stdout)
    p, q, r = map(model.log_likelihood, parts)
    assert [s["log_likelihood"] for s in report["sequences"]] == pytest.approx([p, q, r], 1e-12)
    assert [s["keys"]["who"] for s in report["sequences"]] == ["p", "q", "r"]
    assert [f["log_likelihood"] for f in report["files"]] == pytest.approx([p + q, r], 1e-12)
    assert (report["frames"], report["per_frame"]) == (300, pytest.approx((p + q + r) / 300))
    lines = run(*command).stdout.splitlines()
    figures = [float(line.split()[-2]) for line in lines[1:]]
    assert figures == pytest.approx([p, q, p + q, r, p + q + r])


def test_what_no_path_explains_scores_minus_infinity_and_the_rest_still_counts(
    run, write, tmp_path
):
    model = sh.HMM([1, 0], [[0.5, 0.5], [0, 0.75]], sh.Categorical(np.eye(2)), end=[0, 0.25])
    model.save(tmp_path / "m.json")
    rows = {"fine.csv": [0, 1], "backwards.csv": [0, 1, 0, 1], "unfinished.csv": [0, 0]}
    files = [write(name, "symbol", zip(symbols)) for name, symbols in rows.items()]
    done = run("score", tmp_path / "m.json", *files, "--json")
    report = json.loads(done.stdout)
    scores = [(file["frames"], file["log_likelihood"]) for file in report["files"]]
    assert scores == [(2, pytest.approx(np.log(0.125))), (4, None), (2, None)]
    assert report["log_likelihood"] is None
    assert "backwards.csv, line 4" in done.stderr and "unfinished.csv" in done.stderr
