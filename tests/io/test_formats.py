import gzip
import io
import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import streamhmm as sh
from streamhmm.io import fasta, jsonl, stored, tables
from streamhmm.io.inputs import Needs, read_sequences
from streamhmm.io.kinds import Kind
from streamhmm.io.options import ReadOptions
from streamhmm.io.sequences import table_loaders

AB = Needs([Kind.NUMBER] * 2, ["a", "b"])
DNA = Needs([tuple("ACGT")])
VALUES = np.random.default_rng(0).normal(size=(9, 2))
TIMES = [f"{i}.50" for i in range(9)]
ROWS = list(zip(TIMES, *VALUES.T.tolist(), strict=True))
CSV = "time,B,a\n" + "".join(f"{t},{b!r},{a!r}\n" for t, a, b in ROWS)
JSONL = "".join(
    f'{{"time": {t}, "B": {b!r}, "note": "x\\": 1, {{", "a":{a!r}}}\n' for t, a, b in ROWS
)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), buffer := io.BytesIO(), row_group_size=4)
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for module in (tables, stored, fasta):
        monkeypatch.setattr(module, "MAX_BATCH_ROWS", 7)
    monkeypatch.setattr(stored, "BLOCK_BYTES", 80)
    monkeypatch.setattr(jsonl, "LINES_AT_ONCE", 4)


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return name

    return save


def read(file, needs=AB, **options):
    return [(s.keys, s.whole()) for s in read_sequences([file], needs, ReadOptions(**options))]


def train_on(file, families=("gaussian",), labels=None, **options):
    loaders = table_loaders([file], ReadOptions(**options), families=families, labels=labels)
    return [recording for loader in pickle.loads(pickle.dumps(loaders)) for recording in loader()]


TIMED = {
    "x.csv.gz": CSV,
    "x.jsonl": JSONL,
    "x.log": JSONL,
    "X.NDJSON.gz": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "x.parquet": as_parquet(time=TIMES, B=VALUES[:, 1], a=VALUES[:, 0], rest=[[1]] * 9),
    "named.npy": npy(np.array(ROWS, [("time", "U4"), ("a", ">f8"), ("B", "f8")])),
}
UNTIMED = {"c.npy": npy(VALUES), "c.npy.gz": npy(VALUES), "f.npy": npy(np.asfortranarray(VALUES))}


@pytest.mark.parametrize("name", TIMED | UNTIMED)
def test_every_format_gives_the_same_bits_and_the_times_as_typed(save, name):
    ((keys, batch),) = read(save(name, (TIMED | UNTIMED)[name]))
    assert keys == {}
    assert_array_equal(batch.observations, VALUES)
    assert [column.to_pylist() for column in batch.times] == [TIMES] * (name in TIMED)
    (recording,) = train_on(name)
    assert_array_equal(np.sort(recording.observations), np.sort(VALUES))


def test_stored_times_and_row_numbers_are_no_features(save):
    odd = np.array([5, 1, 9, 2, 7, 3, 8, 4, 6])
    columns = {"at": odd.astype("M8[s]"), "took": odd.astype("m8[s]"), "__index_level_0__": odd}
    (recording,) = train_on(save("x.parquet", as_parquet(a=VALUES[:, 0], **columns)))
    assert recording.features == ("a",)


def test_nulls_absent_keys_and_sentinels_are_missing(save):
    expected = [[1, np.nan], [np.nan, 2], [np.nan, np.nan]]
    save("x.jsonl", '{"a": 1, "b": null}\n{"b": "2"}\n{"a": -99.9, "b": NaN}\n')
    save("x.parquet", as_parquet(a=pa.array([1, None, -99.9], pa.float32()), b=[None, 2, None]))
    for name in ("x.jsonl", "x.parquet"):
        assert_array_equal(read(name, missing=["-99.9"])[0][1].observations, expected)


def test_nested_keys_are_joined_with_dots(save):
    save("x.jsonl", '{"at": "2024-01-01T10:00:00Z", "imu": {"x": 1.5, "y": 2}}\n')
    ((_, batch),) = read("x.jsonl", Needs([Kind.NUMBER] * 2, ["imu.y", "imu.x"]))
    assert batch.observations.tolist() == [[2, 1.5]]
    assert batch.times[0].to_pylist() == ["2024-01-01T10:00:00Z"]


GOOD = '{"a": 1, "b": 2}\n'
FAULTS = [
    ("x.jsonl", GOOD * 5 + '\n{"a": "ERR", "b": 2}\n', "line 7, column 'a': 'ERR' .*--missing"),
    ("x.jsonl", GOOD * 5 + '{"a": 1, "b: 2}\n' + GOOD, "x.jsonl, line 6: "),
    ("x.jsonl", GOOD + '{"a": 1}{"b": 2}\n', "line 2: this is not one JSON"),
    ("x.jsonl", GOOD + '{"a": [1]}\n', "line 2: "),
    ("x.jsonl", GOOD * 4 + '{"A": 1, "b": 2}\n', "line 5: the key 'A'"),
    ("x.jsonl", '{"a":' + "[" * 50_000 + "]" * 50_000 + "}", "line 1: more than 200"),
    ("x.jsonl", "[1, 2]\n", "line 1: this is not one whole JSON object"),
    ("x.parquet", as_parquet(a=[1.0, 2], b=["3", "x"]), "row 2, column 'b': 'x' .*--missing"),
    ("x.parquet", as_parquet(a=[1.0], b=[[1]]), "column 'b' holds list.*--columns"),
    ("x.parquet", CSV, "cannot be read as Parquet.*--format"),
    ("x.parquet.gz", as_parquet(a=[1.0], b=[1]), "pipe or gzip"),
    ("x.npy", npy(np.array([[1, 2], [3, np.inf]])), "row 2, column 2: 'inf' .*--missing"),
    ("x.npy", npy(VALUES)[:-1], "ends before the 9 rows"),
    ("x.npy", npy(VALUES) * 2, "goes on after"),
    ("x.npy", npy(np.array([{}])), "holds object"),
    ("x.npy", npy(VALUES + 1j), "holds complex"),
    ("x.npy", CSV, "cannot be read as .npy"),
    ("x.csv", "a,b\n1,2\n3,-200.0\n", "line 3, column 'b'.*--missing -200 .*--literal -200"),
    ("x.wav", b"RIFF", "not trained on audio"),
]


@pytest.mark.parametrize(("name", "content", "message"), FAULTS, ids=range(len(FAULTS)))
def test_a_fault_is_named(save, name, content, message):
    with pytest.raises(sh.Error, match=message):
        read(save(name, content))


def test_a_cut_gzip_file_is_refused(tmp_path):
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(CSV.encode())[:-12])
    with pytest.raises(sh.Error, match="not a whole gzip file"):
        read("x.csv.gz")


def test_a_sentinel_is_a_reading_where_the_model_the_data_or_the_user_says_so(save):
    save("jump.csv", "a,b\n1,2\n3,-200\n")
    save("ramp.csv", "a,b\n1,-130\n" + "1,2\n" * 20 + "3,-200\n")
    cold = sh.HMM([1], [[1]], sh.Gaussian([[0, -190]], [[1, 99]]), features=["a", "b"])
    for found in (
        read("ramp.csv"),
        read("jump.csv", literal=[-200]),
        read("jump.csv", Needs.of(cold)),
    ):
        assert found[0][1].observations[-1].tolist() == [3, -200]


def test_a_column_splits_a_table(save):
    keys = ["007"] * 8 + ["7"] * 9 + ["x"]
    save(
        "x.jsonl",
        "".join(json.dumps({"who": k, "a": i % 3, "b": 0}) + "\n" for i, k in enumerate(keys)),
    )
    found = [(keys, len(batch.lines)) for keys, batch in read("x.jsonl", sequence="WHO")]
    assert found == [({"who": "007"}, 8), ({"who": "7"}, 9), ({"who": "x"}, 1)]
    recordings = train_on("x.jsonl", sequence="who")
    assert [r.observations.shape for r in recordings] == [(8, 2), (9, 2), (1, 2)]


@pytest.mark.parametrize(("last", "message"), [("1", "comes back"), ("", "names no sequence")])
def test_a_key_that_returns_or_is_empty_is_refused(save, last, message):
    with pytest.raises(sh.Error, match=f"line 4, column 'who': .*{message}"):
        read(save("x.csv", f"who,a,b\n1,1,2\n2,1,2\n{last},1,2\n"), sequence="who")


def test_three_axes_are_several_sequences(save):
    save("x.npy", npy(VALUES.reshape(3, 3, 2)))
    assert_array_equal([batch.observations for _, batch in read("x.npy")], VALUES.reshape(3, 3, 2))
    assert_array_equal([r.observations for r in train_on("x.npy")], VALUES.reshape(3, 3, 2))


def test_a_folder_is_its_data_files_in_natural_order(save, caplog):
    save("d/10.csv", "date,time,a,b\n2024-01-02,10:00,1,2\n")
    save("d/2.csv.gz", "Time,Date,a,b\n09:00,2024-01-01,3,4\n")
    save("d/notes.txt", "two days")
    found = [(k["file"], [c[0].as_py() for c in batch.times]) for k, batch in read("d")]
    assert found == [("d/2.csv.gz", ["09:00", "2024-01-01"]), ("d/10.csv", ["10:00", "2024-01-02"])]
    assert "passing over 'notes.txt'" in caplog.text


GENOMES = ">one first of two\r\nacgtNAC\r\n\r\nGTry\r\n;note\r\n>two\r\n" + "TTGA" * 5


def test_fasta_records_are_sequences_and_ambiguity_codes_are_missing(save):
    expected = [[*"ACGT", None, *"ACGT", None, None], [*"TTGA" * 5]]
    found = read(save("x.fa.gz", GENOMES), DNA)
    assert [keys for keys, _ in found] == [{"record": "one"}, {"record": "two"}]
    assert [batch.observations.tolist() for _, batch in found] == expected
    assert [r.observations.tolist() for r in train_on("x.fa.gz", ["categorical"])] == expected
    assert read("x.fa.gz", Needs([tuple("acgtn")]))[0][1].observations[:5].tolist() == [*"acgtn"]


def test_in_a_protein_n_is_an_amino_acid(save):
    (recording,) = train_on(save("x.faa", ">p\nMNLXE\n"), ["categorical"])
    assert recording.observations.tolist() == [*"MNL", None, "E"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">a\nACGT\nACGTACGTAE\n", "line 3, column 10: 'E' is not among"),
        (">a\nAC-T\n", "line 2, column 3: '-' .*--missing"),
        (">a\nAC\n>a\nGT\n", "line 3: a second record"),
        ("ACGT\n", "line 1: a FASTA record begins"),
    ],
)
def test_a_fault_in_fasta_is_named(save, text, message):
    with pytest.raises(sh.Error, match=message):
        read(save("x.fasta", text), DNA)


def test_a_clock_that_starts_again_with_each_sequence_is_no_feature(save):
    lines = [f"{i // 3},{i % 3 / 2},{i % 3},{a}\n" for i, a in enumerate(VALUES[:, 0])]
    recordings = train_on(save("x.csv", "trial,t,step,a\n" + "".join(lines)), sequence="trial")
    assert [recording.features for recording in recordings] == [("a",)] * 3
