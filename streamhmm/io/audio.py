"""Audio files and raw PCM, read as blocks of feature frames in bounded memory."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamhmm.audio_settings import AudioSettings
from streamhmm.checks import Floats, whole_number
from streamhmm.errors import Error
from streamhmm.extras import require
from streamhmm.io.audio_features import MAX_CHANNELS, AudioFeatures

Source = str | os.PathLike[str] | BufferedIOBase

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf"}
)
PCM_FORMATS = {"s16le": "<i2", "s16be": ">i2", "s32le": "<i4", "f32le": "<f4", "u8": "u1"}
BLOCK_SAMPLES = 1 << 16
LIVE_BLOCKS_A_SECOND = 50
# Recorders that cannot seek back to the header leave a size this large, or larger, in it.
OPEN_ENDED_BYTES = 0x7F00_0000
SLOPPY_BYTES = 128  # some count the header in with the samples
# libsndfile reads what there is of a file, and tells of a wrong size only in its log.
_SIZES = re.compile(
    r"^ *(?:data|SSND|Data Size|Riff size|riff) *: (\d+)(?: \(should be (\d+))?", re.M
)


@dataclass(frozen=True)
class Pcm:
    """Samples with no header, channels interleaved. With no `rate`, it is that of the settings."""

    rate: int | None = None
    channels: int = 1
    format: str = "s16le"

    def __post_init__(self) -> None:
        whole_number("channels", self.channels, 1, MAX_CHANNELS)
        if self.format not in PCM_FORMATS:
            raise Error(f"the PCM format is one of {', '.join(PCM_FORMATS)}, not {self.format!r}")


def read_audio(source: Source, settings: AudioSettings, pcm: Pcm | None = None) -> Floats:
    """(T, n_features): all the frames of a file."""
    return np.concatenate(list(audio_blocks(source, settings, pcm)))


def audio_blocks(
    source: Source, settings: AudioSettings, pcm: Pcm | None = None
) -> Iterator[Floats]:
    """The frames of a path, a binary file or "-", each block as soon as its samples arrive."""
    with _opened(source) as file:
        if pcm is None:
            with _sound(file) as sound:
                yield from _frames(AudioFeatures(settings, sound.samplerate), _decoded(sound))
        else:
            yield from _frames(AudioFeatures(settings, pcm.rate), _raw(file, pcm))


def sample_rate(path: str | os.PathLike[str]) -> int:
    with _opened(path) as file, _sound(file) as sound:
        return int(sound.samplerate)


@contextmanager
def _opened(source: Source) -> Iterator[BufferedIOBase]:
    """Errors raised inside gain the source's name."""
    name = "standard input" if str(source) == "-" else source
    try:
        if not isinstance(source, str | os.PathLike):
            name = getattr(source, "name", "the audio")
            yield source
        elif str(source) == "-":
            yield cast(BufferedIOBase, sys.stdin.buffer)
        else:
            with Path(source).open("rb") as file:
                yield file
    except Error as error:
        raise Error(f"{name}: {error}") from None


@contextmanager
def _sound(file: BufferedIOBase) -> Iterator[Any]:
    soundfile = require("soundfile", "audio", "reading audio")
    # libsndfile reads a pipe only through a descriptor, which it closes even when it fails.
    try:
        with soundfile.SoundFile(file if file.seekable() else os.dup(file.fileno())) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise Error(f"cannot be read as audio: {error.error_string}") from None


def _decoded(sound: Any) -> Iterator[NDArray[Any]]:
    size = BLOCK_SAMPLES // sound.channels
    if not sound.seekable():  # a read waits until its block is full
        size = sound.samplerate // LIVE_BLOCKS_A_SECOND
        if sound.format in ("RF64", "CAF"):  # libsndfile would lose samples without a word
            raise Error(f"{sound.format} cannot be read from a pipe; name the file, or send WAV")
    count = 0
    while len(samples := sound.read(size, always_2d=True)):
        count += len(samples)
        yield samples
    _require_whole(sound, count)


def _require_whole(sound: Any, count: int) -> None:
    if not count:  # a recorder that crashes leaves such a header above its samples
        raise Error("it holds no samples, or its header was never completed")
    stops = f"after {count / sound.samplerate:,.2f} s"
    for text, present in _SIZES.findall(sound.extra_info):
        stated = int(text)
        if stated >= OPEN_ENDED_BYTES:
            if not sound.seekable() and count == sound.frames:
                raise Error(f"the header allows no more, {stops}; send endless audio as raw PCM")
        elif stated - int(present or stated * count // max(sound.frames, 1)) > SLOPPY_BYTES:
            raise Error(f"it is cut short: the audio stops {stops}, before its header says it ends")


def _raw(file: BufferedIOBase, pcm: Pcm) -> Iterator[NDArray[Any]]:
    dtype = np.dtype(PCM_FORMATS[pcm.format])
    width, held, first = dtype.itemsize * pcm.channels, b"", True
    while data := file.read1(BLOCK_SAMPLES):
        if first and data.startswith((b"RIFF", b"fLaC", b"OggS")):
            raise Error("this audio has a header, so it is not raw PCM")
        held, first = held + data, False
        whole = len(held) - len(held) % width
        yield np.frombuffer(held[:whole], dtype).reshape(-1, pcm.channels)
        held = held[whole:]
    if held:
        raise Error(
            f"the last sample has {len(held)} of its {width} bytes; "
            f"is this {pcm.format} with {pcm.channels} channel(s)?"
        )


def _frames(features: AudioFeatures, blocks: Iterator[NDArray[Any]]) -> Iterator[Floats]:
    try:
        for samples in blocks:
            if len(frames := features.push(samples)):
                yield frames
    except Error:
        yield features.finish()  # the frames that wait for their deltas are still good
        raise
    yield features.finish()
