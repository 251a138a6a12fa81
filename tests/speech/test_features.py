"""MFCCs and deltas against their definition, under any chunking and any form of the samples."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dct

import streamhmm as sh

AUDIO = sh.AudioSettings(rate=8000)
NOISE = np.random.default_rng(0).integers(-8000, 8000, (9000, 2)).astype(np.int16)


def extract(samples, rate=None, cuts=(), settings=AUDIO):
    features = sh.AudioFeatures(settings, rate)
    parts = [features.push(part) for part in np.split(samples, sorted(cuts))]
    return np.concatenate([*parts, features.finish()])


def textbook(samples, settings):
    size, step, rate = settings.window_samples, settings.step_samples, settings.rate
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), size)[::step]
    frames = frames - frames.mean(axis=1, keepdims=True)
    emphasised = frames - 0.97 * np.hstack([frames[:, :1], frames[:, :-1]])
    padded = 1 << (size - 1).bit_length()
    power = np.abs(np.fft.rfft(emphasised * np.hanning(size) ** 0.85, padded)) ** 2
    mels = np.log1p(np.fft.rfftfreq(padded, 1 / rate) / 700)
    edges = np.linspace(np.log1p(20 / 700), np.log1p(0.46 * rate / 700), settings.bands + 2)
    bands = [np.interp(mels, edges[k : k + 3], [0, 1, 0]) for k in range(settings.bands)]
    cepstra = dct(np.log(power @ np.transpose(bands)), norm="ortho")[:, : settings.cepstra]
    cepstra *= 1 + 11 * np.sin(np.pi * np.arange(settings.cepstra) / 22)
    cepstra[:, 0] = np.log((frames**2).sum(axis=1))
    blocks = [cepstra]
    for _ in range(settings.deltas):
        x = np.pad(blocks[-1], ((2, 2), (0, 0)), mode="edge")
        blocks.append(
            np.array([np.polyfit(range(5), x[t : t + 5], 1)[0] for t in range(len(frames))])
        )
    return np.hstack(blocks)


@pytest.mark.parametrize("length", [600, 700, 1200, 9000])
@pytest.mark.parametrize(
    "settings",
    [AUDIO, sh.AudioSettings(22050, deltas=3), sh.AudioSettings(16000, 32, 16, 40, 20, 0)],
)
def test_features_follow_their_definition(settings, length):
    samples = NOISE[:length, 0]
    got = extract(samples, settings=settings)
    np.testing.assert_allclose(got, textbook(samples, settings), atol=5e-3)
    assert got.shape[1] == settings.n_features == len(settings.features)


@given(st.lists(st.integers(0, len(NOISE))), st.sampled_from([8000, 4000, 16000, 44100]))
def test_chunking_changes_no_bit(cuts, rate):
    assert extract(NOISE, rate, cuts).tobytes() == extract(NOISE, rate).tobytes()


def test_one_sample_at_a_time():
    assert extract(NOISE[:900], cuts=range(900)).tobytes() == extract(NOISE[:900]).tobytes()


@pytest.mark.parametrize("rate", [11025, 16000, 44100, 48000])
def test_another_rate_gives_nearly_the_same_features(rate):
    generator = np.random.default_rng(1)
    pitches, phases = generator.uniform(50, 3900, 200), generator.uniform(0, 7, 200)

    def sound(rate):
        return np.sin(2 * np.pi * np.outer(np.arange(rate) / rate, pitches) + phases).mean(axis=1)

    got, wanted = extract(sound(rate), rate), extract(sound(8000))
    assert got.shape == wanted.shape
    assert np.abs(got - wanted)[5:-5].mean() < 0.02 * wanted[:, :13].std(axis=0).mean()


def test_types_and_channels_are_converted():
    mono = NOISE[:, 0] & ~255
    wide, narrow = mono.astype(np.int32) << 16, (mono // 256 + 128).astype(np.uint8)
    for form in (mono / 32768, wide, narrow, np.column_stack([2 * mono, 0 * mono])):
        assert np.array_equal(extract(form), extract(mono))


def test_silence_is_finite_and_less_than_a_window_is_no_frame():
    assert np.isfinite(extract(np.zeros(800))).all()
    assert extract(np.zeros(199)).shape == (0, 39)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([0.0, np.nan], "sample 501 is nan"),
        ([20000.0], "full scale"),
        ([1, 2], "not int64"),
        (np.zeros((2, 800)), "shape"),
    ],
)
def test_bad_samples_are_refused_and_change_nothing(samples, message):
    features = sh.AudioFeatures(AUDIO)
    first = features.push(NOISE[:500])
    with pytest.raises(sh.Error, match=message):
        features.push(samples)
    rest = [features.push(NOISE[500:]), features.finish()]
    assert np.array_equal(np.concatenate([first, *rest]), extract(NOISE))
    with pytest.raises(sh.Error, match="finished"):
        features.push(NOISE)


def test_settings_at_the_limits_are_refused_or_work():
    worked = 0
    for rate, window, bands in itertools.product(
        [1000, 8000, 44100, 768000], [2, 8, 25, 500], [3, 23, 64, 128]
    ):
        try:
            settings = sh.AudioSettings(rate, window, window, bands, 3)
        except sh.Error:
            continue
        frames = extract(np.resize(NOISE, 2 * settings.window_samples), settings=settings)
        assert frames.shape == (2, 9)
        assert np.isfinite(frames).all()
        worked += 1
    assert 20 < worked < 64
