"""What a `Decoder` releases, and when, against the log-domain twin."""

import numpy as np
import pytest
from truth.builders import STRUCTURES
from truth.checks import assert_close, assert_same_bits, assert_top_merit, joined, push_all, stream
from truth.kit import CASES, Case, every_case, over
from truth.small import sticky

import streamhmm as sh

# Continuous scores and no missing frames: no two paths tie, so the survivors are well defined.
UNTIED = [
    Case("diagonal", structure, n, 60, regime, 1, lag)
    for structure in STRUCTURES
    for n, regime, lag in [(1, "plain", 3), (3, "plain", 2), (9, "harsh", 5), (33, "plain", 12)]
] + [Case("diagonal", "dense", n, 60, "harsh", 1, 3) for n in (64, 65)]
WITH_ZEROS = [case for case in CASES if case.structure in ("zeros", "left-right", "sparse")]


@every_case
def test_filtering_and_fixed_lag_viterbi(case):
    decoder, twin = sh.Decoder(case.model, lag=case.lag), case.twin
    update = decoder.push(case.x)
    assert len(update.path) == case.frames - case.lag
    assert_close(update.log_likelihood, -twin.surprise.sum())
    assert_close(decoder.forecast(3), twin.forecast(3))
    record = joined([update, decoder.finish()])
    assert_close(record["filtered"], twin.filtered)
    assert_close(record["surprise"], twin.surprise)
    assert_close(record["log_likelihood"], twin.log_likelihood)
    assert_top_merit(record["path"], twin.fixed_lag_merits(case.lag))


@every_case
def test_fixed_lag_smoothing(case):
    record = stream(case.model, case.x, lag=case.lag, smooth=True)
    assert_close(record["smoothed"], case.twin.fixed_lag_smoothed(case.lag))


@every_case
def test_a_lag_as_long_as_the_stream_gives_the_offline_answers(case):
    record = stream(case.model, case.x, lag=case.frames, smooth=True)
    assert_same_bits(record["path"], case.model.viterbi(case.x)[0])
    assert_close(record["smoothed"], case.twin.smoothed)


@every_case
def test_eager_release_changes_no_state_and_certain_states_are_final(case):
    record = stream(case.model, case.x, lag=case.lag, eager=True)
    assert_same_bits(record["path"], stream(case.model, case.x, lag=case.lag)["path"])
    certain = record["certain"]
    assert certain.dtype == bool
    assert_same_bits(record["path"][certain], case.model.viterbi(case.x)[0][certain])


@over(UNTIED)
def test_eager_release_comes_when_survivors_merge_or_at_the_deadline(case):
    updates = push_all(sh.Decoder(case.model, lag=case.lag, eager=True), case.x[:, None])
    agreed, frames = case.twin.agreed_counts(), np.arange(case.frames)
    released = np.cumsum([len(update.path) for update in updates[:-1]])
    assert released.tolist() == np.maximum(agreed, frames + 1 - case.lag).tolist()
    merged_in_time = agreed[case.lag :] > frames[: -case.lag]
    assert joined(updates)["certain"].tolist() == [*merged_in_time, *[True] * case.lag]


@over(WITH_ZEROS)
def test_legal_paths_leave_the_default_only_to_avoid_an_impossible_step(case):
    twin, lag = case.twin, min(case.lag, 2)
    default = stream(case.model, case.x, lag=lag)["path"]
    path = stream(case.model, case.x, lag=lag, legal=True)["path"]
    assert path[0] == default[0]
    assert np.isfinite(twin.log_transitions[path[:-1], path[1:]]).all()
    possible = np.isfinite(twin.log_transitions[path[:-1], default[1:]])
    assert_same_bits(path[1:][possible], default[1:][possible])
    assert_top_merit(path[1:][~possible], twin.continuation_merits(lag, path)[~possible])


@pytest.mark.parametrize("lag", [0, 1, 5])
def test_a_frame_is_released_when_its_deadline_arrives(lag):
    decoder = sh.Decoder(sticky(), lag=lag, smooth=True)
    for frame in range(9):
        update = decoder.push([frame % 2])
        assert update.offset == frame
        assert update.path_offset == update.smoothed_offset == max(0, frame - lag)
        assert len(update.path) == len(update.smoothed) == (frame >= lag)
    tail = decoder.finish()
    assert (tail.offset, tail.filtered.shape, tail.surprise.shape) == (9, (0, 2), (0,))
    assert (tail.path_offset, len(tail.path), len(tail.smoothed)) == (9 - lag, lag, lag)


def test_the_defaults_are_lag_32_with_the_extras_off():
    decoder = sh.Decoder(sticky())
    for update, released in [(decoder.push([0] * 40), 8), (decoder.finish(), 32)]:
        assert len(update.path) == released
        assert (update.smoothed, update.smoothed_offset, update.certain) == (None, None, None)


@pytest.mark.parametrize("lag", [10**15, 2**63 - 1, 10**30])
def test_a_vast_lag_costs_nothing_until_frames_arrive_or_is_refused(lag):
    try:
        decoder = sh.Decoder(sticky(), lag=lag, smooth=True)
    except sh.Error as error:
        assert "lag" in str(error)
    else:
        record = joined(push_all(decoder, [[0, 1], [1, 1]]))
        assert record["path"].tolist() == [1, 1, 1, 1]
        assert_close(record["smoothed"], sticky().smooth([0, 1, 1, 1]))


def test_a_stream_with_no_frames_finishes_empty():
    record = joined(push_all(sh.Decoder(sticky(), smooth=True, eager=True), [[]]))
    assert record["filtered"].shape == record["smoothed"].shape == (0, 2)
    assert record["path"].shape == record["certain"].shape == (0,)
    assert record["log_likelihood"] == 0


def test_the_forecast_before_any_frame_begins_at_the_start_probabilities():
    model = sh.HMM([1, 0], [[0.9, 0.1], [0.1, 0.9]], sh.Scores())
    assert_close(sh.Decoder(model).forecast(3), [[1, 0], [0.9, 0.1], [0.82, 0.18]])


def test_a_finished_decoder_takes_no_more_frames():
    decoder = sh.Decoder(sticky())
    push_all(decoder, [[0, 1]])
    with pytest.raises(sh.Error, match="finish"):
        decoder.push([0])
