import re
import socket
import subprocess
import sys

import pytest


@pytest.mark.parametrize("name", [[], ["train"], ["decode"], ["demo"]])
def test_help_has_examples(run, name):
    assert re.search(r"Examples?:\n +streamhmm ", run(*name, "--help").stdout)


def test_help_loads_no_heavy_library():
    code = "import sys, streamhmm.cli as cli; cli.build_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyarrow", "pandas", "scipy", "zmq", "rich"} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("decode {model} {log}.absent", "No such file"),
        ("decode {log} {log}", "log.csv"),
        ("decode {model} {log} --offline --lag 3", "--offline"),
        ("decode {model} {log} --encoding zip", "--encoding"),
        ("train {log} -o {model}", "--states"),
        ("train {log} --states 2 --emission banana -o {model}", "banana"),
        ("train {log} --states 2 --components 2 -o {model}", "mixture"),
        ("train {log} --init {model} --topology left-right -o {model}", "--topology"),
        ("train {log} --states 2 --holdout {model} -o {log}.json", "--init"),
        ("train {log} --states 2 -o {log}.d/m.json", "no folder"),
    ],
)
def test_a_users_error_is_one_line(run, model_file, log, arguments, cause):
    done = run(*(word.format(model=model_file, log=log) for word in arguments.split()), status=1)
    *notices, line = done.stderr.splitlines()
    assert line.startswith("streamhmm: ")
    assert cause in line
    assert all("leaving out" in notice for notice in notices)
    assert done.stdout == ""


def test_demo_decodes_a_stream_and_cleans_up(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    output = run("demo", "--pause", 0).stdout
    assert len(re.findall(r"^ +\d+ +\d\.\d\d [#.]+", output, re.MULTILINE)) == 20
    right, frames = map(int, re.search(r"(\d+) of (\d+) frames", output).groups())
    assert right > 0.9 * frames
    assert not list(tmp_path.iterdir())
    port = int(re.search(r"127\.0\.0\.1:(\d+)", output)[1])
    socket.create_server(("127.0.0.1", port)).close()  # free again, so the server is gone
