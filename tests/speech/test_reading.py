"""Audio files and pipes."""

import io
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

import streamhmm as sh

AUDIO = sh.AudioSettings(rate=8000)
SAMPLES = np.random.default_rng(0).integers(-8000, 8000, (16000, 2)).astype(np.int16)


def expected(rate):
    features = sh.AudioFeatures(AUDIO, rate)
    return np.concatenate([features.push(SAMPLES), features.finish()])


def wav(rate=8000):
    file = io.BytesIO()
    soundfile.write(file, SAMPLES, rate, format="WAV")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        ("a.wav", "PCM_16"),
        ("é b.WAV", "PCM_24"),
        ("a.wav", "FLOAT"),
        ("a.flac", None),
        ("a.aiff", None),
    ],
)
def test_every_container_gives_the_same_frames(tmp_path, name, subtype):
    samples = SAMPLES / 32768 if subtype == "FLOAT" else SAMPLES
    soundfile.write(tmp_path / name, samples, 44100, subtype)
    assert np.array_equal(sh.read_audio(tmp_path / name, AUDIO), expected(44100))


@pytest.mark.parametrize(
    ("name", "samples"),
    [
        ("s16le", SAMPLES.astype("<i2")),
        ("s16be", SAMPLES.astype(">i2")),
        ("s32le", SAMPLES.astype("<i4") << 16),
        ("f32le", (SAMPLES / 32768).astype("<f4")),
    ],
)
def test_raw_formats(name, samples):
    got = sh.read_audio(io.BytesIO(samples.tobytes()), AUDIO, sh.Pcm(16000, 2, name))
    assert np.array_equal(got, expected(16000))


@pytest.mark.parametrize(
    ("data", "pcm"), [(SAMPLES.tobytes(), sh.Pcm(channels=2)), (wav(), None)], ids=["raw", "wav"]
)
def test_a_pipe_is_answered_before_it_closes(data, pcm):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as source, ThreadPoolExecutor(1) as pool:
        blocks = sh.audio_blocks(source, AUDIO, pcm)
        with os.fdopen(writing, "wb", buffering=0) as sink:
            sink.write(data[:3203])  # 100 ms, ending within a sample
            first = pool.submit(next, blocks).result(timeout=20)
            rest = pool.submit(list, blocks)
            sink.write(data[3203:])
        assert np.array_equal(np.concatenate([first, *rest.result(timeout=20)]), expected(8000))


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(repeats):
        soundfile.write(tmp_path / "long.wav", np.tile(SAMPLES, (repeats, 1)), 48000)
        tracemalloc.start()
        frames = sum(map(len, sh.audio_blocks(tmp_path / "long.wav", AUDIO)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert frames == repeats * 100 // 3 - 2
        return most

    assert peak(9) * 1.2 > peak(90)


@pytest.mark.parametrize(
    ("data", "pcm", "message"),
    [
        (b"", None, "cannot be read as audio"),
        (b"time,value\n" * 9, None, "cannot be read as audio"),
        (wav()[:20], None, "cannot be read as audio"),
        (wav(rate=10), None, "sample rate must be at least"),
        (wav(), sh.Pcm(), "has a header"),
        (bytes(1001), sh.Pcm(), "1 of its 2 bytes"),
    ],
    ids=range(6),
)
def test_errors_name_the_file_and_the_cause(tmp_path, data, pcm, message):
    (tmp_path / "bad.wav").write_bytes(data)
    with pytest.raises(sh.Error, match=f"bad.wav: .*{message}"):
        sh.read_audio(tmp_path / "bad.wav", AUDIO, pcm)
