"""Chunking, snapshots, failed pushes and other decoders change no bit of a stream's output."""

import copy
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from truth.checks import assert_same_bits, assert_same_stream, joined, push_all, stream
from truth.kit import CASES, FAMILY_CASES, LARGE, Case, every_family
from truth.small import frozen, one_way, sticky

import streamhmm as sh

EXTRAS = {"smooth": True, "eager": True, "legal": True}
OPTIONS = [
    dict(zip(EXTRAS, flags, strict=True)) for flags in itertools.product([False, True], repeat=3)
]
# Each case takes one setting of the three switches in turn; the large ones take the default too.
SETTINGS = [*zip(CASES, itertools.cycle(OPTIONS)), *((case, {}) for case in LARGE)]


def switches(options):
    return "+".join(name for name, on in options.items() if on) or "default"


every_setting = pytest.mark.parametrize(
    ("case", "options"), SETTINGS, ids=[f"{case}-{switches(o)}" for case, o in SETTINGS]
)
default_and_extras = pytest.mark.parametrize("options", [{}, EXTRAS], ids=switches)


@every_setting
def test_chunking_changes_no_bit(case, options):
    whole = stream(case.model, case.x, lag=case.lag, **options)
    uneven = np.sort(np.random.default_rng(case.n).integers(case.frames + 1, size=9))
    for cuts in (range(1, case.frames), [0, *uneven, uneven[-1]]):
        assert_same_stream(stream(case.model, case.x, cuts, lag=case.lag, **options), whole)


@given(
    st.sampled_from(CASES),
    st.lists(st.floats(0, 1), max_size=12),
    st.integers(0, 80),
    st.sampled_from(OPTIONS),
)
def test_any_cuts_at_any_lag_change_no_bit(case, places, lag, options):
    cuts = sorted(round(place * case.frames) for place in places)
    whole = stream(case.model, case.x, lag=lag, **options)
    assert_same_stream(stream(case.model, case.x, cuts, lag=lag, **options), whole)


@every_setting
def test_a_restored_decoder_continues_bit_for_bit(case, options):
    decoder, updates = sh.Decoder(case.model, lag=case.lag, **options), []
    for chunk in np.split(case.x, [0, 1, case.frames // 3, case.frames - 2]):
        updates.append(decoder.push(chunk))
        decoder = sh.Decoder.restore(case.model, decoder.snapshot())
    whole = stream(case.model, case.x, lag=case.lag, **options)
    assert_same_stream(joined([*updates, decoder.finish()]), whole)


def test_snapshots_and_forecasts_leave_the_decoder_alone():
    case = Case("diagonal", "zeros", 5, 40, "harsh")
    decoder, updates = sh.Decoder(case.model, lag=4, **EXTRAS), []
    for frame in case.x:
        updates.append(decoder.push(frame))
        assert isinstance(decoder.snapshot(), bytes)
        decoder.forecast(2).fill(7)
    whole = stream(case.model, case.x, lag=4, **EXTRAS)
    assert_same_stream(joined([*updates, decoder.finish()]), whole)


def test_a_snapshot_is_for_an_equal_model_and_no_other():
    decoder = sh.Decoder(sticky(0, 3), lag=2)
    decoder.push([0.0, 1.0, 3.0])
    data = decoder.snapshot()
    restored = sh.Decoder.restore(sticky(0, 3), data)
    assert_same_bits(restored.push([2.0]).filtered, decoder.push([2.0]).filtered)
    for other in (sticky(0, 3.0000001), one_way(0, 3), sticky()):
        with pytest.raises(sh.Error, match="model"):
            sh.Decoder.restore(other, data)


def test_a_cut_or_foreign_snapshot_is_refused():
    decoder = sh.Decoder(sticky(), lag=2)
    decoder.push([0, 1, 1])
    data = decoder.snapshot()
    for broken in (b"", b"{}", b"no snapshot at all", data[:-1], data[: len(data) // 2]):
        with pytest.raises(sh.Error, match="snapshot"):
            sh.Decoder.restore(sticky(), broken)


@every_family
@default_and_extras
def test_a_push_with_a_bad_value_leaves_the_decoder_as_it_was(case, options):
    decoder = sh.Decoder(case.model, lag=4, **options)
    first = decoder.push(case.x[:11])
    bad = np.concatenate([case.x] * 40).astype(float)
    bad[-1] = np.inf
    with pytest.raises(sh.Error):
        decoder.push(bad)
    record = joined([first, *push_all(decoder, [case.x[11:]])])
    assert_same_stream(record, stream(case.model, case.x, lag=4, **options))


@pytest.mark.parametrize("structure", ["dense", "left-right", "sparse"])
@pytest.mark.parametrize("good_frames", [0, 1, 3, 1200])
@default_and_extras
def test_an_impossible_push_leaves_the_decoder_as_it_was(structure, good_frames, options):
    case = Case("scores", structure, 9, 40, "harsh")
    decoder = sh.Decoder(case.model, lag=6, **options)
    first = decoder.push(case.x[:15])
    bad = np.random.default_rng(0).normal(0, 5, (good_frames + 3, 9))
    bad[good_frames] = -np.inf
    with pytest.raises(sh.ImpossibleObservation) as caught:
        decoder.push(bad)
    assert caught.value.frame == 15 + good_frames
    record = joined([first, *push_all(decoder, [case.x[15:]])])
    assert_same_stream(record, stream(case.model, case.x, lag=6, **options))


def test_a_finish_in_a_state_that_cannot_end_leaves_the_stream_open():
    model = sh.HMM([1, 0], [[0.5, 0.5], [0, 0.5]], frozen().emission, end=[0, 0.5])
    decoder = sh.Decoder(model, lag=3)
    first = decoder.push([0, 0])
    with pytest.raises(sh.ImpossibleObservation):
        decoder.finish()
    assert_same_stream(joined([first, *push_all(decoder, [[1]])]), stream(model, [0, 0, 1], lag=3))


@every_family
@pytest.mark.parametrize("size", [1, 10])
def test_chunks_and_returned_arrays_belong_to_the_caller(case, size):
    options = {"lag": 3, **EXTRAS}
    scribbled, kept = sh.Decoder(case.model, **options), sh.Decoder(case.model, **options)
    chunks = np.split(case.x, range(size, case.frames, size))
    for chunk, expected in zip(chunks, push_all(kept, chunks), strict=False):
        buffer = chunk.copy()
        update = scribbled.push(buffer)
        buffer.fill(1)
        for field in ("filtered", "surprise", "path", "smoothed", "certain"):
            assert_same_bits(getattr(update, field), getattr(expected, field), field)
            getattr(update, field).fill(1)


@every_family
def test_threads_can_share_a_model(case):
    def decode(shift):
        x = np.roll(np.concatenate([case.x] * 60), shift, axis=0)
        return stream(case.model, x, [500, 900], lag=5) | {"offline": case.model.smooth(x)}

    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(decode, range(8)))
    for shift, record in enumerate(records):
        assert_same_stream(record, decode(shift))


def test_a_copied_decoder_goes_its_own_way():
    case = FAMILY_CASES[0]
    decoder = sh.Decoder(case.model, lag=3)
    decoder.push(case.x[:10])
    twin = copy.deepcopy(decoder)
    ahead = decoder.push(case.x[10:])
    assert twin.offset == 10
    assert twin.push(case.x[10:]).filtered.tobytes() == ahead.filtered.tobytes()
