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


def from_a_pipe(data):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as source, ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: (os.write(writing, data), os.close(writing)))
        return sh.read_audio(source, AUDIO)


def from_a_file(data):
    return sh.read_audio(io.BytesIO(data), AUDIO)


def stating(size):
    data = wav()
    return data[:40] + size.to_bytes(4, "little") + data[44:]


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU"])
def test_a_file_that_is_cut_short_is_refused_after_its_frames(container):
    file, blocks = io.BytesIO(), []
    soundfile.write(file, SAMPLES, 8000, format=container)
    assert np.array_equal(from_a_file(file.getvalue()), expected(8000))
    with pytest.raises(sh.Error, match=r"cut short: the audio stops after 1\.50 s"):
        blocks.extend(sh.audio_blocks(io.BytesIO(file.getvalue()[:-16000]), AUDIO))
    assert np.array_equal(np.concatenate(blocks)[:140], expected(8000)[:140])
    assert np.array_equal(np.concatenate(blocks), from_a_file(stating(48000)))


@pytest.mark.parametrize("size", [SAMPLES.nbytes, 0xFFFFFFFF])
def test_a_pipe_may_name_its_encoder_before_the_samples(size):
    data, info = stating(size), b"LIST\x12\0\0\0INFOISFT\x06\0\0\0Lavf6\0"
    assert np.array_equal(from_a_pipe(data[:36] + info + data[36:]), expected(8000))


def test_a_pipe_that_is_cut_short_is_refused():
    with pytest.raises(sh.Error, match=r"cut short: the audio stops after 1\.50 s"):
        from_a_pipe(wav()[:-16000])


@pytest.mark.parametrize("read", [from_a_file, from_a_pipe])
@pytest.mark.parametrize("size", [SAMPLES.nbytes + 44, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_sizes_that_recorders_leave_in_a_whole_file(read, size):
    assert np.array_equal(read(stating(size)), expected(8000))


@pytest.mark.parametrize("read", [from_a_file, from_a_pipe])
def test_a_recording_that_was_never_closed_does_not_pass_for_silence(read):
    with pytest.raises(sh.Error, match="no samples, or its header was never completed"):
        read(stating(0)[:8000])


def test_a_pipe_that_outlasts_its_header_is_refused(monkeypatch):
    monkeypatch.setattr("streamhmm.io.audio.OPEN_ENDED_BYTES", 32000)
    with pytest.raises(sh.Error, match=r"allows no more, after 1\.00 s"):
        from_a_pipe(stating(32000))


@pytest.mark.parametrize("container", ["RF64", "CAF"])
def test_containers_that_a_pipe_would_garble(container):
    file = io.BytesIO()
    soundfile.write(file, SAMPLES[:4000], 8000, format=container)
    with pytest.raises(sh.Error, match=f"{container} cannot be read from a pipe"):
        from_a_pipe(file.getvalue())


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
