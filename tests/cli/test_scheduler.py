import json
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

import streamhmm as sh

# The command, in a process that fails if it opens a table itself.
WITHOUT_TABLES = """
import sys
from streamhmm.cli import main

def refuse(event, arguments):
    assert not (event == "open" and str(arguments[0]).endswith(".csv")), "the driver read data"

sys.addaudithook(refuse)
main()
"""


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address


def test_workers_read_the_files_and_match_a_local_run(run, scheduler, model, model_file, write):
    for seed in range(4):
        write(f"{seed}.csv", "a,b", model.sample(200, seed=seed)[0] + 1)
    folder = model_file.parent
    job = ["train", "0.csv", "1.csv", "2.csv", "--init", "model.json", "--holdout", "3.csv"]
    local = json.loads(run(*job, "--json", "-o", "local.json", cwd=folder).stdout)
    command = [sys.executable, "-c", WITHOUT_TABLES, *job, "--json", "-o", "remote.json"]
    settings = {"cwd": folder, "capture_output": True, "text": True, "timeout": 120}
    assert "the driver read data" in subprocess.run(command, **settings).stderr
    done = subprocess.run([*command, "--scheduler", scheduler], **settings)
    assert done.returncode == 0, done.stderr
    for score in ("old_log_likelihood", "new_log_likelihood"):
        assert_allclose(json.loads(done.stdout)["holdout"][score], local["holdout"][score], 1e-9)
    here, there = (sh.load(folder / name) for name in ("local.json", "remote.json"))
    assert_allclose(there.transitions, here.transitions, rtol=1e-9)
    assert_allclose(there.emission.means, here.emission.means, rtol=1e-9)


def test_a_workers_error_names_the_file_and_line(run, scheduler, write, tmp_path):
    bad = write("bad.csv", "a,b", [[1, 2], [3, "oops"]])
    flags = ["--states", 2, "--scheduler", scheduler, "-o", tmp_path / "m.json"]
    assert f"streamhmm: {bad}, line 3" in run("train", bad, *flags, status=1).stderr
    assert "absent.csv: No such file" in run("train", "absent.csv", *flags, status=1).stderr
    assert "pipe" in run("train", "-", *flags, status=1).stderr
