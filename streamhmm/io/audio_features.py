"""Samples in, MFCCs and deltas out, with the same bits however the samples are cut."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.audio_settings import (
    HIGHEST_RATE,
    HIGHEST_SHARE,
    LOWEST_HZ,
    LOWEST_RATE,
    AudioSettings,
)
from streamhmm.checks import Floats, whole_number
from streamhmm.errors import Error
from streamhmm.extras import require

MAX_CHANNELS = 64
# Floats may pass full scale a little. Far beyond it, they are integers that nobody scaled.
LOUDEST = 16.0
KALDI_FULL_SCALE = 32768
PIECE_SECONDS = 2


class AudioFeatures:
    """Turns a stream of samples at `rate` Hz, by default that of `settings`, into frames.

    Samples are (S,) or (S, channels): floats with a full scale of 1, or integers of 8 to 32 bits
    with that of their type. Channels are averaged.
    """

    def __init__(self, settings: AudioSettings, rate: int | None = None) -> None:
        if not isinstance(settings, AudioSettings):
            raise Error(f"audio features need an AudioSettings, not {settings!r:.40}")
        self.settings, self.finished = settings, False
        given = settings.rate if rate is None else rate
        self.rate = whole_number("the sample rate", given, LOWEST_RATE, HIGHEST_RATE)
        self._mfcc = _kaldi_mfcc(settings)
        self._resampler = None
        if self.rate != settings.rate:
            soxr = require("soxr", "audio", "converting a sample rate")
            self._resampler = soxr.ResampleStream(self.rate, settings.rate, 1, dtype="float32")
        self._slopes = [_Slopes(settings.cepstra, order + 1) for order in range(settings.deltas)]
        self._samples = self._frames = 0

    def push(self, samples: ArrayLike) -> Floats:
        """(T, n_features): the frames that these samples complete. An error changes nothing."""
        self._require_open()
        mono = _mono(samples, self._samples)
        self._samples += len(mono)
        size = PIECE_SECONDS * self.rate
        starts = range(0, max(len(mono), 1), size)
        return np.concatenate([self._advance(mono[at : at + size], False) for at in starts])

    def finish(self) -> Floats:
        """The frames that were waiting for later samples."""
        self._require_open()
        self.finished = True
        return self._advance(np.empty(0, np.float32), True)

    def _require_open(self) -> None:
        if self.finished:
            raise Error("the audio has finished")

    def _advance(self, mono: NDArray[np.float32], last: bool) -> Floats:
        if self._resampler is not None:
            mono = self._resampler.resample_chunk(mono, last=last)
        self._mfcc.accept_waveform(self.settings.rate, mono.tolist())
        ready = range(self._frames, self._mfcc.num_frames_ready)
        # The rows are views of the library's memory, so they are copied before it is freed.
        frames = np.array([self._mfcc.get_frame(frame) for frame in ready], np.float64)
        self._mfcc.pop(len(ready))
        self._frames = ready.stop
        frames = frames.reshape(-1, self.settings.cepstra)
        for slopes in self._slopes:
            frames = slopes.appended(frames, last)
        return frames


class _Slopes:
    """Appends the least-squares slope, over five frames, of the last `width` columns."""

    def __init__(self, width: int, blocks: int) -> None:
        self._width = width
        self._held = np.empty((0, width * blocks))

    def appended(self, frames: Floats, last: bool) -> Floats:
        # The first and last frames stand in for those beyond them.
        before = self._held if len(self._held) else frames[[0, 0] if len(frames) else []]
        rows = np.concatenate([before, frames])
        if last:
            rows = np.concatenate([rows, rows[-1:], rows[-1:]])
        self._held = rows[-4:]
        x, count = rows[:, -self._width :], max(len(rows) - 4, 0)
        near, far = x[3 : 3 + count] - x[1 : 1 + count], x[4:] - x[:count]
        return np.hstack([rows[2 : 2 + count], (near + 2 * far) / 10])


def _kaldi_mfcc(settings: AudioSettings) -> Any:
    kaldi = require("kaldi_native_fbank", "audio", "reading audio")
    options = kaldi.MfccOptions()
    framing, mel = options.frame_opts, options.mel_opts
    framing.samp_freq = settings.rate
    # The library rounds down in single precision; half a sample more keeps the count exact.
    framing.frame_length_ms = (settings.window_samples + 0.5) * 1000 / settings.rate
    framing.frame_shift_ms = (settings.step_samples + 0.5) * 1000 / settings.rate
    framing.dither = 0.0
    mel.num_bins, mel.low_freq = settings.bands, LOWEST_HZ
    mel.high_freq = HIGHEST_SHARE * settings.rate
    options.num_ceps = settings.cepstra
    options.energy_floor = 1.0  # digital silence is then as loud as the least step of 16 bits
    return kaldi.OnlineMfcc(options)


def _mono(samples: ArrayLike, offset: int) -> NDArray[np.float32]:
    try:
        given = np.asarray(samples)
    except ValueError as error:
        raise Error(f"samples must be a rectangular array: {error}") from None
    if given.ndim == 1:
        given = given[:, None]
    if given.ndim != 2 or not 1 <= given.shape[1] <= MAX_CHANNELS:
        raise Error(
            f"samples must have shape (samples,) or (samples, up to {MAX_CHANNELS} channels), "
            f"not {given.shape}"
        )
    if not (given.dtype.kind == "f" or (given.dtype.kind in "iu" and given.itemsize <= 4)):
        raise Error(f"samples must be floats or integers of 8 to 32 bits, not {given.dtype}")
    scaled = given.astype(np.float64, order="C")
    if given.dtype.kind != "f":
        scaled = scaled / 2.0 ** (8 * given.itemsize - 1) - (given.dtype.kind == "u")
    for place, channel in np.argwhere(~(np.abs(scaled) <= LOUDEST))[:1]:
        raise Error(
            f"sample {offset + place} is {scaled[place, channel]:g}, but full scale is -1 to 1"
        )
    mono: NDArray[np.float32] = (scaled.mean(axis=1) * KALDI_FULL_SCALE).astype(np.float32)
    return mono
