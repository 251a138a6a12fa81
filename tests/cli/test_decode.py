import csv
import signal
import subprocess
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import streamhmm as sh


def parse(output):
    header, *rows = csv.reader(output.splitlines())
    assert header == ["frame", "state", "p_off", "p_on", "clock"]
    assert [row[0] for row in rows] == [str(i) for i in range(len(rows))]
    assert [row[4] for row in rows] == [f"{i // 60:02}:{i % 60:02}" for i in range(len(rows))]
    path = [["off", "on"].index(row[1]) for row in rows]
    return path, [[float(cell) for cell in row[2:4]] for row in rows]


@contextmanager
def piped(*arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(arguments, bufsize=0, **pipes) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ([], {"lag": 32}),
        (["--lag", "1", "--legal"], {"lag": 1, "legal": True}),
        (["--lag", "5", "--smooth", "--eager"], {"lag": 5, "smooth": True, "eager": True}),
    ],
)
def test_streaming_gives_the_decoders_bits(run, model, model_file, log, sample, flags, settings):
    decoder = sh.Decoder(model, **settings)
    updates = [decoder.push(sample[0]), decoder.finish()]
    field = "smoothed" if "smooth" in settings else "filtered"
    path, posteriors = parse(run("decode", model_file, log, *flags).stdout)
    assert path == np.concatenate([update.path for update in updates]).tolist()
    assert posteriors == np.concatenate([getattr(update, field) for update in updates]).tolist()


def test_offline_gives_viterbi_and_smoothing(run, model, model_file, log, sample):
    path, posteriors = parse(
        run("decode", model_file, "-", "--offline", stdin=log.read_text()).stdout
    )
    assert path == model.viterbi(sample[0])[0].tolist()
    assert posteriors == model.smooth(sample[0]).tolist()


def test_a_pipe_is_answered_line_by_line_and_ctrl_c_is_quiet(command, run, model_file, log):
    expected = run("decode", model_file, log, "--lag", 0).stdout.encode().splitlines(keepends=True)
    lines = log.read_bytes().splitlines(keepends=True)
    with piped(*command, "decode", model_file, "-", "--lag", "0") as process:
        process.stdin.write(lines[0] + lines[1])
        assert [process.stdout.readline(), process.stdout.readline()] == expected[:2]
        for line, answer in zip(lines[2:20], expected[2:20], strict=True):
            process.stdin.write(line)
            assert process.stdout.readline() == answer
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"")


def test_a_closed_pipe_is_quiet(command, model_file, log):
    with piped(*command, "decode", model_file, "-") as process:
        process.stdout.close()
        process.stdin.write(log.read_bytes())
        process.stdin.close()
        assert (process.wait(), process.stderr.read()) == (1, b"")


def test_rows_above_a_bad_cell_are_answered(run, model_file, log):
    log.write_text(log.read_text() + "05:00,1,\x1b[2J,on\n")
    done = run("decode", model_file, log, status=1)
    assert len(parse(done.stdout)[0]) == 300
    assert done.stderr.count("\n") == 1
    assert f"{log}, line 302, column 'a'" in done.stderr
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize(("flags", "rows"), [([], 2), (["--offline"], 0)])
def test_an_impossible_row_is_named_by_its_line(run, tmp_path, flags, rows):
    emission = sh.Categorical([[1, 0], [0, 1]], symbols=["dry", "wet"])
    sh.HMM([1, 0], [[0.5, 0.5], [0, 1]], emission).save(tmp_path / "m.json")
    done = run("decode", tmp_path / "m.json", "-", *flags, stdin="sky\ndry\n\nwet\ndry\n", status=1)
    assert "line 5: no path" in done.stderr
    assert len(done.stdout.splitlines()) == 1 + rows
