"""A `DecoderBank` is so many `Decoder`s."""

import numpy as np
import pytest
from truth.checks import assert_close, assert_same_bits, push_all
from truth.kit import CASES, over
from truth.small import frozen, sticky

import streamhmm as sh


def assert_bank_matches_decoders(model, lag, pushes, bank_updates):
    for index in range(len(pushes[0])):
        updates = push_all(sh.Decoder(model, lag=lag), [chunks[index] for chunks in pushes])
        for together, alone in zip(bank_updates, updates, strict=True):
            assert (together.offset, together.path_offset) == (alone.offset, alone.path_offset)
            assert_same_bits(together.path[index], alone.path)
            for field in ("filtered", "surprise", "log_likelihood"):
                assert_close(getattr(together, field)[index], getattr(alone, field))


@over(CASES[::4])
def test_each_stream_gets_what_its_own_decoder_would_give(case):
    count = 9 if case.n in (2, 8) else 3
    streams = np.stack([case.x.astype(float)] * count)
    for index in range(1, count):
        streams[index, index :: index + 1] = np.nan  # differs, yet is surely still possible
    pushes = np.split(streams, [1, 1, case.frames // 2], axis=1)
    updates = push_all(sh.DecoderBank(case.model, count, lag=case.lag), pushes)
    assert type(updates[-1].offset) is type(updates[-1].path_offset) is int
    assert updates[-1].log_likelihood.shape == (count,)
    assert_bank_matches_decoders(case.model, case.lag, pushes, updates)


@pytest.mark.parametrize(("symbol", "error"), [(1, sh.ImpossibleObservation), (7, sh.Error)])
def test_a_fault_in_one_stream_is_named_and_moves_no_stream(symbol, error):
    bank, good = sh.DecoderBank(frozen(), 3, lag=1), np.zeros((3, 4))
    first, bad = bank.push(good), good.copy()
    bad[2, 1] = symbol
    with pytest.raises(error, match="stream 2"):
        bank.push(bad)
    assert_bank_matches_decoders(frozen(), 1, [good, good], [first, *push_all(bank, [good])])


def test_the_wrong_number_of_streams_is_refused():
    with pytest.raises(sh.Error, match="stream"):
        sh.DecoderBank(sticky(0, 3), 3).push(np.zeros((2, 5, 1)))
