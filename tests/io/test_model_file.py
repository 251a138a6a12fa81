"""Model files restore every bit, and a broken one is refused by name."""

import json
import pickle

import numpy as np
import pytest
from scipy import sparse
from truth.checks import assert_same_bits, parameters
from truth.kit import CASES, Case, over
from truth.small import SYMBOLS, sticky
from truth.twin import dense

import streamhmm as sh


@pytest.fixture
def path(tmp_path):
    return tmp_path / "office.json"


def reloaded(model, path):
    model.save(path)
    return sh.load(path)


def assert_same_model(loaded, model, x):
    assert type(loaded.emission) is type(model.emission)
    assert sparse.issparse(loaded.transitions) == sparse.issparse(model.transitions)
    assert_same_bits(loaded.start, model.start)
    assert_same_bits(dense(loaded.transitions), dense(model.transitions))
    if model.end is None:
        assert loaded.end is None
    else:
        assert_same_bits(loaded.end, model.end)
    restored = parameters(loaded.emission)
    for name, values in parameters(model.emission).items():
        assert_same_bits(restored[name], values, name)
    assert_same_bits(loaded.log_likelihood(x), model.log_likelihood(x))
    assert_same_bits(loaded.smooth(x), model.smooth(x))


@over(CASES[::2])
def test_every_parameter_and_score_comes_back_bit_for_bit(case, path):
    assert_same_model(reloaded(case.model, path), case.model, case.x)


def test_thirds_zeros_and_denormals_come_back_bit_for_bit(path):
    rows = [[1 / 3, 2 / 3], [0, 1]]
    model = sh.HMM([1, 5e-324], rows, sh.Categorical(rows))
    loaded = reloaded(model, path)
    assert_same_model(loaded, model, [0, 1, 1])
    assert_same_bits(loaded.transitions, rows)


@pytest.mark.parametrize("symbols", [["a", "é"], ["1", "2"], [7, -1], np.array([3, 4])])
def test_names_and_symbols_come_back(symbols, path):
    names = {"states": ('say "hi"\n', "空"), "features": ("CO₂, ppm",)}
    model = sh.HMM([0.5, 0.5], sticky().transitions, sh.Categorical(SYMBOLS, symbols), **names)
    loaded = reloaded(model, str(path))
    assert (loaded.states, loaded.features) == (names["states"], names["features"])
    assert list(loaded.emission.symbols) == list(symbols)
    assert_same_model(loaded, model, symbols)


def test_saving_a_loaded_model_writes_the_same_standard_json(path, tmp_path):
    reloaded(Case("product", "end", 3, 5).model, path).save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == path.read_bytes()
    assert json.loads(path.read_bytes(), parse_constant=pytest.fail)["version"] == 1


def test_a_snapshot_restores_on_the_reloaded_model(path):
    case = Case("mixture", "sparse", 9, 20)
    decoder = sh.Decoder(case.model, lag=3)
    decoder.push(case.x[:10])
    restored = sh.Decoder.restore(reloaded(case.model, path), decoder.snapshot())
    assert_same_bits(restored.push(case.x[10:]).filtered, decoder.push(case.x[10:]).filtered)


def test_a_file_reformatted_by_an_editor_still_loads(path):
    sticky().save(path)
    text = json.dumps(json.loads(path.read_bytes()), indent=4, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_same_model(sh.load(path), sticky(), [0, 1])


def test_a_save_that_fails_midway_leaves_the_old_file_and_no_other(path):
    resource = pytest.importorskip("resource")
    sticky().save(path)
    before, large = path.read_bytes(), Case("diagonal", "dense", 70, 5).model
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))  # as if the disk were full
    try:
        with pytest.raises((sh.Error, OSError)):
            large.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def assert_refused(path, cause=None):
    with pytest.raises(sh.Error, match=cause) as caught:
        sh.load(path)
    assert path.name in str(caught.value)


@pytest.mark.parametrize(
    "content",
    [b"", b"time,light\n1,2\n", b"[]", b"{}", b"null", b"\xff\x00\xfe", pickle.dumps({"a": 1})],
)
def test_a_file_that_is_no_model_is_refused(content, path):
    path.write_bytes(content)
    assert_refused(path)


def test_a_file_cut_short_anywhere_is_refused(path):
    sticky().save(path)
    content = path.read_bytes().rstrip()
    for length in range(1, len(content), 7):
        path.write_bytes(content[:length])
        assert_refused(path)


def test_a_missing_file_is_named(path):
    with pytest.raises((sh.Error, FileNotFoundError), match=path.name):
        sh.load(path)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("version", 999),
        ("start", [0.5, 0.6]),
        ("start", "even"),
        ("transitions", [[0.9, 0.1], [0.3, 0.9]]),
        ("transitions", [[0.9, 0.1], [1.0]]),
        ("transitions", [[0.9, 0.1], [None, 1.0]]),
        ("emission", {}),
        ("emission", 3),
        ("states", ["only one"]),
    ],
)
def test_a_wrong_field_is_named(field, value, path):
    sticky().save(path)
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {field: value}))
    assert_refused(path, field.removesuffix("s"))


@pytest.mark.parametrize("field", ["version", "start", "transitions", "emission"])
def test_a_missing_field_is_named(field, path):
    sticky().save(path)
    document = json.loads(path.read_bytes())
    del document[field]
    path.write_text(json.dumps(document))
    assert_refused(path, field)


def altered(node):
    """Copies of a JSON value, each with one value spoilt or one list cut short."""
    if isinstance(node, dict):
        for key, child in node.items():
            yield from (node | {key: variant} for variant in altered(child))
    elif isinstance(node, list) and node:
        if not isinstance(node[0], dict):  # a product less one part is still a model
            yield node[:-1]
        yield from ([variant, *node[1:]] for variant in altered(node[0]))
    elif isinstance(node, str):
        yield "unheard-of"
    elif node is not None:
        yield from ("text", [node], {})


@over([Case("product", "sparse", 3, 5), Case("full-mixture", "end", 2, 5)])
def test_damage_anywhere_in_the_document_is_refused(case, path):
    case.model.save(path)
    for document in altered(json.loads(path.read_bytes())):
        path.write_text(json.dumps(document))
        assert_refused(path)
