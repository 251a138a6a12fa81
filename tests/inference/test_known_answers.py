"""Small inputs that trip HMM libraries, with answers to six places."""

import numpy as np
import pytest
from truth.checks import assert_close, stream
from truth.small import frozen, one_way, sticky

import streamhmm as sh


def assert_rounds_to(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=5.1e-7)


def test_the_posterior_carries_over_from_one_chunk_to_the_next():
    assert_rounds_to(stream(sticky(), [0, 0, 0, 1], [3])["filtered"][-1, 0], 0.610508)


def test_filtering_lagged_smoothing_and_smoothing_are_three_things():
    model, x = sticky(), [0, 1, 1, 1]
    assert_rounds_to(model.filter(x)[:, 0], [0.8, 0.415730, 0.160083, 0.068782])
    assert_rounds_to(model.smooth(x)[:, 0], [0.389492, 0.122954, 0.062763, 0.068782])
    lagged = stream(model, x, lag=1, smooth=True)
    assert_rounds_to(lagged["smoothed"][:, 0], [0.584270, 0.2, 0.062763, 0.068782])


def test_paths_that_tie_on_paper_go_to_the_lower_state_whatever_the_rounding():
    # Paths 0, 0 and 1, 1 both explain 0, 1 with probability 0.072.
    assert stream(sticky(), [0, 1, 1, 1], lag=1)["path"].tolist() == [0, 1, 1, 1]
    assert sticky().viterbi([0, 1])[0].tolist() == [0, 0]


def test_a_stream_shorter_than_the_lag_is_released_by_finish():
    decoder = sh.Decoder(sticky(), lag=5)
    assert decoder.push([0, 1, 1, 1]).path.tolist() == []
    assert decoder.finish().path.tolist() == [1, 1, 1, 1]


def test_an_outlier_far_from_every_state_does_not_underflow():
    model, x = sticky(0, 3), [0, 50, 0]
    assert_rounds_to(model.log_likelihood(x), -1112.364547)
    assert_rounds_to(model.smooth(x)[:, 0], [0.909107, 0, 0.909107])


def test_a_well_fitting_state_that_cannot_be_reached_does_not_drown_the_rest():
    model = one_way(0, 100)
    assert_close(model.filter([100]), [[1, 0]])
    assert_rounds_to(model.log_likelihood([100]), -5000.918939)
    assert_rounds_to(stream(model, [100])["log_likelihood"], -5000.918939)


def test_a_state_far_behind_comes_back_to_win():
    model, x = one_way(0, 50), [0, 50, 0, 0]
    record = stream(model, x, [1, 2, 3], smooth=True)
    assert_rounds_to([model.log_likelihood(x), record["log_likelihood"]], -1255.755196)
    assert_close([model.filter(x)[:, 0], record["filtered"][:, 0]], [[1, 0, 1 / 3, 1]] * 2)
    assert_close([model.smooth(x)[:, 0], record["smoothed"][:, 0]], np.ones((2, 4)))
    assert model.viterbi(x)[0].tolist() == record["path"].tolist() == [0, 0, 0, 0]


def test_a_missing_frame_takes_a_time_step():
    model, x = sticky(), [0, np.nan, 0]
    assert_rounds_to(model.filter(x)[:, 0], [0.8, 0.74, 0.899870])
    assert_rounds_to(model.log_likelihood(x), -1.178955)


def test_a_decoder_carries_on_after_an_impossible_frame():
    decoder = sh.Decoder(frozen())
    with pytest.raises(sh.ImpossibleObservation, match="frame 1") as caught:
        decoder.push([0, 1])
    assert caught.value.frame == 1
    update = decoder.push([0, 0])
    assert update.offset == 0
    assert_close(update.filtered, [[1, 0], [1, 0]])


@pytest.mark.parametrize(("means", "value"), [((), 2), ((), -1), ((), 0.5), ((0, 3), np.inf)])
def test_a_value_that_cannot_be_scored_is_named_with_its_frame(means, value):
    model = sticky(*means)
    for call in (model.log_likelihood, model.filter, model.viterbi, sh.Decoder(model).push):
        for frame in (0, 3):
            with pytest.raises(sh.Error, match=rf"frame {frame}\b") as caught:
                call([0] * frame + [value])
            assert str(value) in str(caught.value)
            assert not isinstance(caught.value, sh.ImpossibleObservation)


def test_the_default_recovers_from_a_forced_mistake_and_a_legal_path_keeps_to_it():
    model, x = one_way(), [0, 1, 0, 0, 0]
    assert model.viterbi(x)[0].tolist() == [0, 0, 0, 0, 0]
    assert stream(model, x, lag=1, legal=True)["path"].tolist() == [0, 1, 1, 1, 1]
    # Frame 2 is a tie: 0, 0, 0, 0 and 0, 1, 1, 1 both have probability 0.0128.
    assert stream(model, x, lag=1)["path"].tolist() == [0, 1, 0, 0, 0]


def test_a_forecast_is_the_posterior_moved_on_a_step():
    decoder = sh.Decoder(sticky())
    decoder.push([0])
    assert_close(decoder.forecast(1), [[0.74, 0.26]])
