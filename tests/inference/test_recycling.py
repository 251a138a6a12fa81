"""A dropped update's arrays serve a later one, which no user may be able to tell."""

import itertools
import tracemalloc
import warnings
import weakref

import numpy as np
import pytest

import streamhmm as sh

FIELDS = ("filtered", "surprise", "path", "smoothed", "certain")
MODEL = sh.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], sh.Gaussian([[0.0], [3.0]], [[1.0], [1.0]]))
CHUNKS = np.random.default_rng(0).normal(1.5, 2.0, (40, 8, 1))
OPTIONS = {"lag": 3, "smooth": True}


def pushes(**options):
    return map(sh.Decoder(MODEL, **OPTIONS, **options).push, CHUNKS)


def require_same(update, expected):
    for field in FIELDS:
        array, truth = getattr(update, field), getattr(expected, field)
        np.testing.assert_array_equal(array, truth, strict=True)
        if truth is not None:
            assert type(array) is np.ndarray
            assert array.flags.writeable
            assert array.flags.c_contiguous


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("hold", [lambda array: array, lambda array: array[::-1], memoryview])
def test_what_a_user_keeps_never_changes(hold, eager):
    fields = FIELDS if eager else FIELDS[:-1]
    kept = [
        (hold(getattr(update, field)), np.array(hold(getattr(update, field))))
        for update in pushes(eager=eager)
        for field in fields
    ]
    for held, original in kept:
        np.testing.assert_array_equal(held, original)


def test_a_weak_reference_dies_with_its_update():
    references = [weakref.ref(update.filtered) for update in pushes()]
    assert not any(reference() is not None for reference in references)


def freeze(array):
    array.flags.writeable = False
    return array


def retype(array):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        array.dtype = array.dtype.newbyteorder()
    return array


def flatten(array):
    array.resize(array.size, refcheck=False)
    return array


@pytest.mark.parametrize(
    "change",
    [
        freeze,
        retype,
        flatten,
        np.asfortranarray,
        np.ma.array,
        np.ndarray.tolist,
        lambda array: array.astype(np.float32),
        lambda array: None,
    ],
)
def test_what_a_user_does_to_one_update_does_not_reach_the_next(change):
    for update, expected in zip(pushes(), list(pushes()), strict=True):
        require_same(update, expected)
        for field in FIELDS[:-1]:
            setattr(update, field, change(getattr(update, field)))


def test_a_view_of_a_users_array_is_not_written_to():
    own = np.zeros((8, 2))
    for update in pushes():
        update.filtered = own[:]
    assert not own.any()


def test_updates_of_any_shapes_may_follow_each_other():
    def updates():
        decoder, bank = sh.Decoder(MODEL, **OPTIONS), sh.DecoderBank(MODEL, 2, **OPTIONS)
        for chunk, size in zip(CHUNKS, itertools.cycle([2, 2, 0, 4, 1, 1, 2])):
            yield decoder.push(chunk[:size])
            yield bank.push(chunk.reshape(2, 4, 1)[:, :size])

    for update, expected in zip(updates(), list(updates()), strict=True):
        require_same(update, expected)


@pytest.mark.parametrize(("frames", "count"), [(1, 20_000), (1000, 200), (200_000, 2)])
def test_dropped_updates_leave_at_most_a_mebibyte(frames, count):
    decoder, chunk = sh.Decoder(MODEL), np.zeros((frames, 1))
    tracemalloc.start()
    try:
        updates = [decoder.push(chunk) for _ in range(count)]
        assert tracemalloc.get_traced_memory()[0] > 4 << 20
        del updates, decoder
        assert tracemalloc.get_traced_memory()[0] < (1 << 20) + 100_000
    finally:
        tracemalloc.stop()
