"""Spoken digits: word models on isolated recordings, and their loop through a server."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import streamhmm as sh
from benchmarks import cores, datasets
from benchmarks.harness import Finding, Study
from benchmarks.servers import serving

AUDIO = sh.AudioSettings(rate=8000)
DIGITS = "0123456789"
FIRST_TRAINING_TAKE = 5
STATES = 8
CHUNK = AUDIO.rate // 10
SHUFFLES = 5
LEAST_ACCURACY, LEAST_SPEEDUP, MOST_WORD_ERROR = 0.993, 20, 0.02


class Recipe(NamedTuple):
    components: int
    iterations: int


LIKE_PEER = Recipe(components=4, iterations=15)
# These were chosen on training takes alone; docs/speech.md says how.
TUNED = Recipe(components=8, iterations=10)
PENALTY, LAG = 140, 50

ISOLATED = f"""\
Ten left-to-right word models of {STATES} states, trained on one core and tested on takes 0-4 of \
fsdd.
hmmlearn gets the same features, {LIKE_PEER.components} Gaussians a state and \
{LIKE_PEER.iterations} iterations.
We should get {LEAST_ACCURACY:.1%} right, and train {LEAST_SPEEDUP} times as fast.
"""
STRINGS = f"""\
The test takes in {SHUFFLES} random orders, cut into strings of 3-7 digits and sent to a server in \
100 ms chunks.
Word error should be at most {MOST_WORD_ERROR:.0%}. Delay is the audio sent between a word's end \
and its report,
for all but a string's last word. The real-time factor includes features and round trips.
"""


class Take(NamedTuple):
    digit: str
    samples: np.ndarray
    frames: np.ndarray


@cache
def _takes(test: bool) -> list[Take]:
    import soundfile

    return [
        Take(path.name[0], soundfile.read(path)[0], sh.read_audio(path, AUDIO))
        for path in sorted(Path(datasets.folder(), "fsdd").glob("*.wav"))
        if (int(path.stem.split("_")[2]) < FIRST_TRAINING_TAKE) == test
    ]


def _train_all(train: Callable[[list[np.ndarray]], Any]) -> tuple[dict[str, Any], float]:
    data = {d: [take.frames for take in _takes(False) if take.digit == d] for d in DIGITS}
    begin = time.perf_counter()
    models = {digit: train(sequences) for digit, sequences in data.items()}
    return models, time.perf_counter() - begin


def _fit(recipe: Recipe, sequences: list[np.ndarray]) -> sh.HMM:
    shape = {"emission": "mixture", "topology": "left-right", "end": True}
    size = {"components": recipe.components, "max_iter": recipe.iterations, "tol": None}
    return sh.fit(sequences, STATES, **shape, **size, threads=1).model.replace(audio=AUDIO)


def _fit_peer(sequences: list[np.ndarray]) -> Any:
    """From equal segments, as ours: the peer's own start ignores the order of the states."""
    from hmmlearn.hmm import GMMHMM

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    from sklearn.cluster import KMeans

    k, iterations = LIKE_PEER
    model = GMMHMM(STATES, k, n_iter=iterations, tol=-np.inf, init_params="", random_state=0)
    pieces = zip(*(np.array_split(x, STATES) for x in sequences), strict=True)
    shares = [np.concatenate(piece) for piece in pieces]
    model.startprob_ = np.eye(STATES)[0]
    steps = np.eye(STATES) + np.eye(STATES, k=1)
    model.transmat_ = steps / steps.sum(axis=1, keepdims=True)
    model.weights_ = np.full((STATES, k), 1 / k)
    model.means_ = np.array([KMeans(k, random_state=0).fit(x).cluster_centers_ for x in shares])
    model.covars_ = np.array([np.tile(x.var(axis=0), (k, 1)) for x in shares])
    return model.fit(np.concatenate(sequences), [len(x) for x in sequences])


@cache
def _words(recipe: Recipe) -> tuple[dict[str, sh.HMM], float]:
    return _train_all(partial(_fit, recipe))


@cache
def _peer() -> tuple[int, float]:
    models, seconds = _train_all(_fit_peer)
    return _right({digit: model.score for digit, model in models.items()}), seconds


def _right(scorers: dict[str, Callable[[np.ndarray], float]]) -> int:
    return sum(
        DIGITS[np.argmax([scorers[digit](take.frames) for digit in DIGITS])] == take.digit
        for take in _takes(True)
    )


def _isolated(recipe: Recipe, peer_fits: int) -> Finding:
    models, seconds = _words(recipe)
    right = _right({digit: model.log_likelihood for digit, model in models.items()})
    total = len(_takes(True))
    figures = f"{recipe.iterations} iterations: {right} of {total} in {seconds:.2f} s"
    missed = {"accuracy": right / total < LEAST_ACCURACY}
    if peer_fits:
        peer_right, peer_seconds = _peer()
        figures += f"; hmmlearn {peer_right} in {peer_seconds:.0f} s, {peer_seconds / seconds:.0f}x"
        missed["time"] = peer_seconds < LEAST_SPEEDUP * seconds
    return Finding(figures, [name for name, short in missed.items() if short])


def _strings(takes: Sequence[Take]) -> Iterator[list[Take]]:
    """Each shuffle uses every take once."""
    for seed in range(SHUFFLES):
        generator = np.random.default_rng(seed)
        left = [takes[place] for place in generator.permutation(len(takes))]
        while left:
            size = len(left) if len(left) <= 7 else generator.integers(3, min(8, len(left) - 2))
            yield left[:size]
            left = left[size:]


def _edits(said: Sequence[str], heard: Sequence[str]) -> int:
    """The fewest substitutions, insertions and deletions between them."""
    table = np.add.outer(np.arange(len(said) + 1), np.arange(len(heard) + 1))
    for i, j in np.ndindex(len(said), len(heard)):
        changed = table[i, j] + (said[i] != heard[j])
        table[i + 1, j + 1] = min(changed, table[i, j + 1] + 1, table[i + 1, j] + 1)
    return int(table[-1, -1])


def _recognise(client: sh.Client, name: str, samples: np.ndarray) -> list[tuple[str, float]]:
    """Each word, and its delay in seconds."""
    info = client.models()["digits"]
    stream = client.open(name, lag=LAG, eager=True, legal=True)
    features, segmenter, heard = sh.AudioFeatures(info.audio), sh.Segmenter(info), []

    def note(segments: list[sh.Segment], sent: int) -> None:
        now = min(sent, len(samples)) / AUDIO.rate
        heard.extend((segment.label, now - segment.end_seconds) for segment in segments)

    for at in range(0, len(samples), CHUNK):
        note(segmenter.push(stream.push(features.push(samples[at : at + CHUNK])).path), at + CHUNK)
    tail = np.concatenate([stream.push(features.finish()).path, stream.finish().path])
    note(segmenter.push(tail) + segmenter.finish(), len(samples))
    return heard


def _streamed(recipe: Recipe, _peer_fits: int) -> Finding:
    strings = list(_strings(_takes(True)))
    sounds = [np.concatenate([take.samples for take in string]) for string in strings]
    with tempfile.TemporaryDirectory() as folder:
        sh.join(_words(recipe)[0], PENALTY).save(Path(folder, "digits.json"))
        cores.pin(2)
        with serving(folder) as address, sh.Client(address) as client:
            begin = time.perf_counter()
            heard = [_recognise(client, f"s{k}", sound) for k, sound in enumerate(sounds)]
            seconds = time.perf_counter() - begin
        cores.pin(1)
    errors = sum(
        _edits([take.digit for take in string], [label for label, _ in words])
        for string, words in zip(strings, heard, strict=True)
    )
    total = sum(map(len, strings))
    median, worst = np.quantile([delay for words in heard for _, delay in words[:-1]], [0.5, 1])
    return Finding(
        f"word error {errors / total:.2%} ({errors} in {total} words, {len(strings)} strings); "
        f"delay {median:.2f} s, at most {worst:.2f}; "
        f"real-time factor {seconds * AUDIO.rate / sum(map(len, sounds)):.4f}",
        ["word error"] * (errors / total > MOST_WORD_ERROR),
    )


def _with_data(study: Callable[[Recipe, int], Finding], recipe: Recipe, peer_fits: int) -> Finding:
    if datasets.folder() is None:
        return Finding("skipped: STREAMHMM_DATA does not name the data folder")
    return study(recipe, peer_fits)


def cells() -> Iterator[Study]:
    for name, heading, study in (
        ("isolated", ISOLATED, _isolated),
        ("strings", STRINGS, _streamed),
    ):
        for recipe in (LIKE_PEER, TUNED):
            run = partial(_with_data, study, recipe)
            yield Study(f"digits/{name}-{STATES}x{recipe.components}", heading, run)
