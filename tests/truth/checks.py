"""Comparisons, and a stream's updates joined into one record."""

import numpy as np

import streamhmm as sh

TOLERANCE = 1e-9
PARAMETERS = ("probabilities", "weights", "means", "covariances", "scales", "degrees", "rates")


def assert_close(actual, expected, tolerance=TOLERANCE):
    """Same shape and no NaN; absolute for small values, relative for large ones."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, equal_nan=False)


def assert_same_bits(actual, expected, name=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    np.testing.assert_array_equal(actual, expected, err_msg=name, strict=True)
    assert actual.tobytes() == expected.tobytes(), name


def assert_top_merit(path, merits):
    """Each state of `path` is the best of its row, or ties with it."""
    assert path.dtype == np.int64
    assert path.shape == (len(merits),)
    assert_close(merits[np.arange(len(path)), path], merits.max(axis=1))


def parameters(emission):
    """Name to array, for every parameter of an emission of any family."""
    if isinstance(emission, sh.Product):
        return {
            f"{index}.{name}": values
            for index, part in enumerate(emission.parts)
            for name, values in parameters(part).items()
        }
    return {name: getattr(emission, name) for name in PARAMETERS if hasattr(emission, name)}


def joined(updates):
    """Concatenate the updates of a whole stream, checking that the offsets leave no gap."""
    record = {"log_likelihood": updates[-1].log_likelihood}
    offsets = {"filtered": "offset", "surprise": "offset", "path": "path_offset"}
    offsets |= {"certain": "path_offset", "smoothed": "smoothed_offset"}
    for field, offset in offsets.items():
        pieces = [getattr(update, field) for update in updates]
        if pieces[0] is not None:
            lengths = [len(piece) for piece in pieces]
            assert [getattr(u, offset) for u in updates] == [0, *np.cumsum(lengths[:-1])], field
            record[field] = np.concatenate(pieces)
    return record


def push_all(decoder, chunks):
    return [*(decoder.push(chunk) for chunk in chunks), decoder.finish()]


def stream(model, x, cuts=(), **options):
    """Decode `x`, cut before each frame in `cuts`, to the end."""
    return joined(push_all(sh.Decoder(model, **options), np.split(np.asarray(x), list(cuts))))


def assert_same_stream(actual, expected):
    assert actual.keys() == expected.keys()
    for field in expected:
        assert_same_bits(actual[field], expected[field], field)
