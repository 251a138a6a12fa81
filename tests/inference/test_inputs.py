"""The forms that a sequence may take, and the errors for those it may not."""

import numpy as np
import pandas as pd
import pytest
from truth.checks import (
    assert_close,
    assert_same_bits,
    assert_same_stream,
    joined,
    push_all,
    stream,
)
from truth.kit import Case, every_family
from truth.small import SYMBOLS, frozen, sticky

import streamhmm as sh

CHAIN = ([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
POSTERIOR_CALLS = ("filter", "smooth", "viterbi", "posterior_path", "transition_posteriors")


def office():
    emission = sh.Gaussian([[0, 4], [3, 1]], [[1, 2], [2, 1]])
    return sh.HMM(*CHAIN, emission, states=["empty", "busy"], features=["light", "co2"])


def assert_read_as(model, given, plain):
    assert_same_bits(model.filter(given), model.filter(plain))
    assert_same_bits(model.viterbi(given)[0], model.viterbi(plain)[0])
    assert_same_stream(joined(push_all(sh.Decoder(model), [given])), stream(model, plain))


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@every_family
def test_layout_changes_nothing(case):
    x = case.x
    for given in (
        x.tolist(),
        np.asfortranarray(x),
        np.repeat(x, 2, axis=0)[::2],
        np.repeat(x, 2, axis=-1)[..., ::2],
        x[::-1].copy()[::-1],
        x.astype(x.dtype.newbyteorder()),
        unaligned(x),
    ):
        assert_read_as(case.model, given, x)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "i4", "u8", "f2", "f4", "longdouble"])
def test_any_numeric_type_is_accepted(dtype):
    x = np.array([0.0, 1, 1, 0, 1])
    for model in (sticky(), sticky(0, 1), sh.HMM(*CHAIN, sh.Poisson([[0.5], [2.0]]))):
        assert_read_as(model, x.astype(dtype), x)


@pytest.mark.parametrize("value", [2**31 - 1, 2**31, 2**32 + 1, -(2**31), -(2**31) - 1, -(2**63)])
def test_an_integer_of_any_size_is_read_whole(value):
    model = sh.HMM(*CHAIN, sh.Gaussian([[0], [value]], [[1], [1]]))
    x = np.arange(300) % 2 * value * (np.arange(300) > 270)
    assert_read_as(model, x, x.astype(float))


def test_a_flat_array_is_many_frames_of_one_feature_or_one_frame_of_many():
    assert_read_as(sticky(0, 3), np.array([0.0, 1, 3]), np.array([[0.0], [1], [3]]))
    assert_read_as(sticky(), np.array([[0], [1], [1]]), np.array([0, 1, 1]))
    assert_read_as(office(), np.array([1.0, 2]), np.array([[1.0, 2]]))


def test_data_frames_are_matched_by_name():
    table = pd.DataFrame({"co2": [4, 1, None], "note": ["a", "b", "c"], "light": [0, 3, 2]})
    plain = np.array([[0, 4], [3, 1], [2, np.nan]])
    assert_read_as(office(), table, plain)
    assert_read_as(office(), table.convert_dtypes(), plain)
    assert_read_as(sticky(0, 3), table["light"], plain[:, 0])
    with pytest.raises(sh.Error, match="co2"):
        office().filter(table.drop(columns="co2"))


def test_masked_values_are_not_read_as_data():
    masked = np.ma.masked_equal([0.0, -200.0, 3.0], -200.0)
    assert_read_as(sticky(0, 3), masked, np.array([0, np.nan, 3]))


@pytest.mark.parametrize("symbols", [("a", "b"), (1, 0), (10, -3), ("1", "0")])
def test_declared_symbols_stand_for_their_columns(symbols):
    model = sh.HMM(*CHAIN, sh.Categorical(SYMBOLS, symbols=symbols))
    x = [symbols[index] for index in (0, 1, 1)]
    for given in (x, np.array(x)):
        assert_same_bits(model.filter(given), sticky().filter([0, 1, 1]))
        assert_close(sh.Decoder(model).push(given).filtered, sticky().filter([0, 1, 1]))
    assert_same_bits(model.filter([x[0], np.nan, x[1]]), sticky().filter([0, np.nan, 1]))
    with pytest.raises(sh.Error, match=r"frame 2\b") as caught:
        model.filter([*x[:2], type(x[0])(77)])
    assert "77" in str(caught.value)


@every_family
def test_a_sequence_may_be_empty(case):
    model, nothing = case.model, case.x[:0]
    assert model.log_likelihood(nothing) == 0
    for call in (model.filter, model.smooth, model.forward, model.backward):
        assert call(nothing).shape == (0, case.n)
    assert model.viterbi(nothing)[0].shape == (0,)
    assert sh.Decoder(model).push([]).filtered.shape == (0, case.n)


@every_family
def test_a_wholly_missing_sequence_follows_the_chain(case):
    model, x = case.model, np.full(case.x[:3].shape, np.nan)
    expected = [model.start @ np.linalg.matrix_power(model.transitions, t) for t in range(3)]
    assert_close(model.smooth(x), expected)
    assert_close(model.log_likelihood(x), 0.0)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.zeros((4, 3)), r"2.*3|3.*2"),
        (np.zeros(5), r"2.*5|5.*2"),
        (np.zeros((4, 2, 2)), "shape|dimension"),
        ([[1, 2], [3]], "."),
        ([["dark", "low"]], "number|numeric"),
        (np.ones((2, 2), dtype=complex), "complex|real"),
        (None, "."),
        ([[0, 0], [0, -np.inf]], r"frame 1\b.*co2|co2.*frame 1\b"),
    ],
)
def test_a_malformed_sequence_is_refused_with_its_cause(x, cause):
    for call in (office().filter, office().viterbi, sh.Decoder(office()).push):
        with pytest.raises(sh.Error, match=cause):
            call(x)


@pytest.mark.parametrize(
    ("family", "column", "value"),
    [
        ("poisson", 1, -1),
        ("poisson", 1, 2.5),
        ("poisson", 1, 5e-324),
        ("scores", 1, np.inf),
        ("scores", 1, np.nan),
        ("student-t", 0, np.inf),
        ("full", 2, -np.inf),
        ("mixture", 2, np.inf),
        ("product", 2, 99),
        ("product", 3, -1),
    ],
)
def test_each_family_names_the_frame_it_cannot_score(family, column, value):
    case = Case(family, "dense", 3, 700)
    x = case.x.astype(float)
    x[613, column] = value
    for call in (case.model.log_likelihood, case.model.viterbi, sh.Decoder(case.model).push):
        with pytest.raises(sh.Error, match=r"frame 613\b"):
            call(x)


@pytest.mark.parametrize("n", [1, 3, 8, 20])
@pytest.mark.parametrize(
    ("mean", "variance"), [(0.0, 1.0), (0.0, 1e200), (0.0, 1e300), (4.9e149, 1e200), (9e149, 1.0)]
)
@pytest.mark.parametrize("value", [1e150, -np.inf])
def test_a_value_past_the_limit_is_named_wherever_it_is_and_however_it_scores(
    n, mean, variance, value
):
    emission = sh.Gaussian(np.full((n, 2), mean), np.full((n, 2), variance))
    model = sh.HMM(np.full(n, 1 / n), np.full((n, n), 1 / n), emission)
    for frame in range(139):
        x = np.full((139, 2), mean)
        x[frame, frame % 2] = value
        with pytest.raises(sh.Error, match=rf"frame {frame}, feature {frame % 2}\b"):
            model.filter(x)


def test_a_stream_counts_a_bad_frame_from_its_own_beginning():
    decoder = sh.Decoder(sticky())
    decoder.push([0] * 10)
    with pytest.raises(sh.Error, match=r"frame 11\b"):
        decoder.push([0, 5])


@pytest.mark.parametrize("call", POSTERIOR_CALLS)
@pytest.mark.parametrize("frame", [0, 1, 5000])
def test_impossible_data_has_no_posterior_and_no_path(call, frame):
    x = [0] * frame + [1, 0]
    assert frozen().log_likelihood(x) == -np.inf
    with pytest.raises(sh.ImpossibleObservation) as caught:
        getattr(frozen(), call)(x)
    assert caught.value.frame == frame


def test_a_sequence_that_cannot_end_can_be_filtered_and_nothing_more():
    model = sh.HMM([1, 0], [[0.5, 0.5], [0, 0.5]], frozen().emission, end=[0, 0.5])
    assert model.log_likelihood([0, 0]) == -np.inf
    assert_close(model.filter([0, 0]), [[1, 0], [1, 0]])
    for call in POSTERIOR_CALLS[1:]:
        with pytest.raises(sh.ImpossibleObservation):
            getattr(model, call)([0, 0])


@pytest.mark.parametrize("path", [[0], [0, 2], [0, -1], [0, 0.5], [[0, 1]]])
def test_a_path_must_name_a_state_for_each_frame(path):
    with pytest.raises(sh.Error, match=r"path|state .*frame 1"):
        sticky().joint_log_probability([0, 1], path)


@pytest.mark.parametrize("g", [[1, 2, 3], {2}, {-1}])
def test_an_expectation_must_be_over_the_states(g):
    with pytest.raises(sh.Error, match=r"state|shape \(2,\)"):
        sticky().expectation([0, 1], g)


@pytest.mark.parametrize("lag", [-1, 1.5, "long"])
def test_a_senseless_lag_is_refused(lag):
    with pytest.raises(sh.Error, match="lag"):
        sh.Decoder(sticky(), lag=lag)
