import csv
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import streamhmm as sh
from streamhmm.io.options import ReadOptions
from streamhmm.io.sequences import table_loaders

NOISE = [3.5, 1.25, 4.0, 1.5, 5.75, 9.0, 2.5, 6.0]


SYMBOLS = {"families": ["categorical"]}


def read_sequences(paths, options, **settings):
    loaders = pickle.loads(pickle.dumps(table_loaders(paths, options, **settings)))
    recordings = [recording for loader in loaders for recording in loader()]
    return SimpleNamespace(
        data=[recording.observations for recording in recordings],
        labels=[recording.labels for recording in recordings],
        features=list(recordings[0].features or ()),
    )


def model_with(states):
    emission = sh.Gaussian([[0], [1]], [[1], [1]])
    return sh.HMM([0.5, 0.5], np.full((2, 2), 0.5), emission, states=states)


@pytest.fixture
def read(tmp_path):
    def read(*texts, missing=None, **settings):
        paths = [tmp_path / f"{index}.csv" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, "utf-8")
        return read_sequences(paths, ReadOptions(missing=missing), **settings)

    return read


@pytest.mark.parametrize(
    ("name", "cells", "is_feature"),
    [
        ("when", [f"{day} Jan 2024" for day in range(1, 9)], False),
        ("when", [f"2024-01-31T10:0{minute}:00Z" for minute in range(8)], False),
        ("Date", [45000 + x for x in NOISE], False),
        ("Time (s)", np.cumsum(NOISE), False),
        ("t", np.cumsum(NOISE), False),
        ("logged", 1.7e9 + np.cumsum(NOISE), False),
        ("k", np.arange(8) / 100, False),
        ("k", range(140, 148), False),
        ("", range(0, 24, 3), False),
        ("place", ["north"] * 8, False),
        ("spare", [""] * 8, False),
        ("depth", [f"\N{MINUS SIGN}{x}" for x in NOISE], True),
        ("T", NOISE, True),
        ("response_time", NOISE, True),
        ("rainfall", np.cumsum(NOISE), True),
    ],
)
def test_default_features(read, name, cells, is_feature):
    text = f"{name},x\n" + "".join(f"{cell},{x}\n" for cell, x in zip(cells, NOISE, strict=True))
    sequences = read(text)
    assert sequences.features == ([name, "x"] if is_feature else ["x"])
    assert_array_equal(sequences.data[0][:, -1], NOISE)


def test_files_are_sequences_matched_by_name(read):
    sequences = read("a,b,s\n1,2,10\n3,4,9\n", "S;B;A\n9.0;6;5\n", labels="s")
    assert [frames.tolist() for frames in sequences.data] == [[[1, 2], [3, 4]], [[5, 6]]]
    assert [labels.tolist() for labels in sequences.labels] == [[10, 9], [9]]


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["on", "", "off"], {}, ["on", None, "off"]),
        (["10", "NA", "9.0"], {}, [10, None, 9]),
        (["-1", "", "1.0"], {}, ["-1", None, "1"]),
        (["0.0", "-1.0", "1.0"], {"missing": ["-1"]}, [0, None, 1]),
        (["0", "-1", "1"], {"missing": ["-1.0"]}, [0, None, 1]),
        (["007", "7", "tbd"], {"missing": ["7", "tbd"]}, ["007", None, None]),
        (["2", "", "0"], {"n_states": 3}, [2, None, 0]),
        (["2", "", "1"], {"n_states": 2}, ["2", None, "1"]),
        (["2.0", "", "1"], {"model": model_with([1, 2])}, ["2", None, "1"]),
        (["-1", "NA", "1"], {"model": model_with([-1, 1])}, ["-1", None, "1"]),
        (["on", "", "0"], {"model": model_with(["off", "on"])}, ["on", None, "off"]),
    ],
)
def test_labels(read, cells, settings, expected):
    text = "x,s\n" + "".join(f"{x},{cell}\n" for x, cell in zip(NOISE, cells, strict=False))
    assert read(text, labels="s", **settings).labels[0].tolist() == expected


def test_labels_that_a_stored_mark_hides_are_reported(read, caplog):
    model = model_with([0, 1]).replace(missing=[0])
    assert read("x,s\n3.5,0\n1.5,1\n", labels="s", model=model).labels[0].tolist() == [None, "1"]
    assert "'0' as unknown" in caplog.text


def test_all_files_together_settle_types_and_columns(read):
    sequences = read("x,y,z,s\n1,,,1\n", "x,y,z,s\n2,3,,on\n", labels="s")
    assert [labels.tolist() for labels in sequences.labels] == [["1"], ["on"]]
    assert sequences.features == ["x", "y"]
    mixed = read("w,x\n1,2\n", "w,x\nb,3\n", families=["categorical", "gaussian"])
    assert [frames.tolist() for frames in mixed.data] == [[["1", 2]], [["b", 3]]]


def test_a_loader_holds_no_data_and_works_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("x\n" + "1.5\n2.5\n" * 5000)
    monkeypatch.chdir(tmp_path)
    (loader,) = table_loaders(["a.csv"], ReadOptions())
    monkeypatch.chdir(tmp_path.parent)
    assert len(pickle.dumps(loader)) < 2000
    assert (loader()[0].name, loader()[0].observations.sum()) == ("a.csv", 20000)


def test_words_are_not_retyped(read):
    assert read("s\n007\n7\nNA\n", **SYMBOLS).data[0].tolist() == ["007", "7", "NA"]
    assert_array_equal(read("s\n10\n7\nNA\n", **SYMBOLS).data[0], [10, 7, np.nan])


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("x,s\n1,\n2,\n", {"labels": "s"}, "0.csv: the --labels column 's' is empty"),
        ("x,s\n1,1\n2,0\n", {"labels": "s", "model": model_with([1, 2])}, "line 3.*states"),
        ("x\n1\n2.5\n", {"families": ["poisson"]}, "line 3.*not a count"),
        ("x\n1\n-200\n", {"families": ["poisson"]}, "line 3.*not a count.*--missing"),
        ("x\n1\n-inf\n", {}, "line 3.*not a number"),
        ("x,y,z\n1,2,3\n", {"families": ["poisson"] * 2}, "2 kinds.*3 feature"),
        ("x,s\n1,0\n", {"labels": "s", "columns": "x,s"}, "cannot be a feature"),
        ("x,y\n1,2\n", SYMBOLS, "one column"),
        ("x,y\n1,\n", {"columns": "x,y"}, "'y' has no values"),
        ("rain\nsun\nrain\n", SYMBOLS, "--header-line"),
        ("x,y\n1,2.5 kg\n", {}, "line 2, column 'y'"),
        ("x,y\n", {}, "no rows of data"),
        ("sky\nrain\nsun\n", {}, "--emission categorical"),
    ],
)
def test_a_fault_is_named(read, text, settings, message):
    with pytest.raises(sh.Error, match=message):
        read(text, **settings)


@pytest.mark.parametrize(
    ("pattern", "separator", "head", "columns"),
    [
        ("occupancy/data*.txt", ",", 1, range(2, 8)),
        ("tug/*.csv", ",", 1, range(6)),
        ("nab/*.csv", ",", 1, [1]),
        ("logs/airquality_nodate.csv", ";", 1, range(1, 14)),
        ("logs/household_power.txt", ";", 1, range(2, 9)),
        ("logs/hobo_creek.csv", ",", 2, range(1, 6)),
        ("logs/campbell_toa5.txt", ",", 4, [*range(2, 37), *range(38, 50)]),
    ],
)
def test_real_logs_equal_a_reading_made_for_each(data_folder, pattern, separator, head, columns):
    paths = sorted(data_folder.glob(pattern))
    assert paths
    for path in paths:
        rows = list(csv.reader(path.read_text("utf-8").splitlines()[head:], delimiter=separator))
        cells = [[row[i].replace(",", ".").strip("?") or "nan" for i in columns] for row in rows]
        expected = np.array([[float(cell) for cell in row] for row in cells])
        expected[expected == -200] = np.nan
        (frames,) = read_sequences([path], ReadOptions(missing=["-200"])).data
        assert_array_equal(frames, expected[:, ~np.isnan(expected).all(axis=0)])
