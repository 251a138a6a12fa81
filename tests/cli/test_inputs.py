import csv
import io
import json
import subprocess
import wave
from itertools import groupby

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from service.serving import served

import streamhmm as sh


def rows(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


@pytest.fixture
def send(run, tmp_path):
    def send(model_file, *arguments):
        with served(model_file) as server:
            return run("send", *arguments, "--server", server.address)

    return send


@pytest.fixture
def people(write, sample):
    lines = [(f"=p{i // 100}", f"{i}.50", *x) for i, x in enumerate(sample[0].tolist())]
    return write("people.csv", "who,time,a,b", lines)


def test_each_sequence_gets_a_fresh_decoder(run, send, model, model_file, sample, people, tmp_path):
    other = tmp_path / "other.csv"
    other.write_bytes(people.read_bytes())
    done = run("decode", model_file, people, other, "--sequence", "who")
    found = rows(done)
    filtered = np.concatenate([model.filter(x) for x in np.split(sample[0], 3)] * 2)
    assert_array_equal([float(row["p_on"]) for row in found], filtered[:, 1])
    assert [row["frame"] for row in found] == [str(i % 100) for i in range(600)]
    assert [(row["file"], row["who"]) for row in found[::100]] == [
        (str(file), f"'=p{i}") for file in (people, other) for i in range(3)
    ]
    assert send(model_file, people, other, "--sequence", "who").stdout == done.stdout


def test_segments_are_the_runs_of_the_frames(run, send, model_file, people):
    options = (people, "--sequence", "who", "--lag", 5)
    frames = rows(run("decode", model_file, *options))
    runs = [list(same) for _, same in groupby(frames, lambda row: (row["who"], row["state"]))]
    expected = [
        [a["state"], a["frame"], str(int(z["frame"]) + 1), a["time"], z["time"], a["who"]]
        for a, z in ((same[0], same[-1]) for same in runs)
    ]
    done = run("decode", model_file, *options, "--segments")
    assert done.stdout.startswith("label,start,end,start_time,end_time,who\n")
    assert [list(row.values()) for row in rows(done)] == expected
    assert send(model_file, *options, "--segments").stdout == done.stdout


def test_json_lines_on_a_pipe_close_a_segment_at_once(command, model_file):
    arguments = [*command, "decode", model_file, "-", "--lag", "0", "--segments"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        answers = []
        for time, a in enumerate([-5, 9, -5]):
            process.stdin.write(json.dumps({"time": time, "a": a, "b": 0}).encode() + b"\n")
            process.stdin.flush()
            answers.append(process.stdout.readline())
    assert answers[1:] == [b"off,0,1,0,0\n", b"on,1,2,1,1\n"]


def test_fasta_is_trained_on_as_symbols(run, tmp_path):
    (tmp_path / "x.fa").write_text(">a\n" + "gcGCn" * 20 + "\n>b\n" + "ATta" * 20 + "\n")
    run("train", "x.fa", "--states", 2, "-o", "m.json", cwd=tmp_path)
    assert list(sh.load(tmp_path / "m.json").emission.symbols) == [*"ACGT"]
    found = rows(run("decode", "m.json", "x.fa", "--segments", "--offline", cwd=tmp_path))
    assert [(row["end"], row["record"]) for row in found] == [("100", "a"), ("80", "b")]


def two_tones(rate):
    t = np.arange(rate) / rate
    noise = np.random.default_rng(0).normal(0, 300, rate)
    return (8000 * np.sin(2 * np.pi * np.where(t < 0.5, 400, 1700) * t) + noise).astype("<i2")


def test_audio_from_files_and_raw_pipes(run, send, command, tmp_path):
    pytest.importorskip("soundfile")
    (folder := tmp_path / "tones").mkdir()
    for rate in (16000, 8000):
        with wave.open(str(folder / f"{rate}.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(two_tones(rate).tobytes())
    model_file, sound = tmp_path / "m.json", folder / "16000.wav"
    run("train", folder, "--states", 2, "--topology", "left-right", "-o", model_file)
    assert sh.load(model_file).audio == sh.AudioSettings(8000)

    first, second = rows(run("decode", model_file, sound, "--segments"))
    assert float(first["end_seconds"]) == pytest.approx(0.5, abs=0.07)
    assert float(second["end_seconds"]) == pytest.approx(1, abs=0.03)

    done = run("decode", model_file, sound)
    assert [row["time"] for row in rows(done)[:3]] == ["0.0", "0.01", "0.02"]
    assert send(model_file, sound).stdout == done.stdout
    for options, data in (
        (["--rate", "16000"], two_tones(16000).tobytes()),
        ([], sound.read_bytes()),
    ):
        arguments = [*command, "decode", model_file, "-", *options]
        assert subprocess.check_output(arguments, input=data).decode() == done.stdout


def test_rows_are_answered_though_the_model_cannot_end_there(run, tmp_path):
    emission = sh.Categorical([[1, 0], [0, 1]], ["x", "y"])
    sh.HMM([1, 0], [[0.5, 0.5], [0, 0.5]], emission, end=[0, 0.5]).save(tmp_path / "m.json")
    done = run("decode", tmp_path / "m.json", "-", stdin=">cut\nxx\n", status=1)
    assert [row["state"] for row in rows(done)] == ["0", "0"]
    assert "standard input, record cut: " in done.stderr
