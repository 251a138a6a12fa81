"""How good a model one default `fit` finds, against several fits by hmmlearn."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import streamhmm as sh
from benchmarks import datasets, peers
from benchmarks.datasets import Dataset, Sequences
from benchmarks.harness import Finding, Study

PEER_ITERATIONS = 200
TIE = 1e-5  # a frame: two runs that stop on the same optimum differ by less
FEWEST_FRAMES = 10  # a state that holds fewer has collapsed

HEADING = f"""\
One default fit against hmmlearn (up to {PEER_ITERATIONS} iterations, seeds from 0, scaling), \
on one core.
Scores are log-likelihoods a frame; "smallest" is the least used state's share of the frames.
We should reach the target and hmmlearn's best, in less than its median time for one fit.
Of the held-out rows, only the symbols one has led to a change in the search.

{"":26}{"us":>10}{"seconds":>9}{"smallest":>10}{"target":>10}\
{"median":>11}{"best":>10}{"seconds":>9}  fits"""


def _peer(dataset: Dataset, sequences: Sequences, fits: int) -> tuple[list[float], list[float]]:
    """The total score and the seconds of each fit that ends in a valid model."""
    peer = peers.load("hmmlearn")
    scores, seconds = [], []
    for seed in range(fits):
        try:
            begin = time.perf_counter()
            model = peer.fit(dataset, sequences, seed, PEER_ITERATIONS)
            spent = time.perf_counter() - begin
            scores.append(model.score(*peer.joined(sequences)))
        except ValueError:  # an empty row, a singular covariance or an underflow
            continue
        seconds.append(spent)
    return scores, seconds


def _compare(dataset: Dataset, peer_fits: int) -> Finding:
    if not dataset.generated and datasets.folder() is None:
        return Finding("skipped: STREAMHMM_DATA does not name the data folder")
    sequences = dataset.load()
    sh.fit(sequences[0][:100], **dataset.options, max_iter=1, restarts=1)  # loads what is lazy
    begin = time.perf_counter()
    result = sh.fit(sequences, **dataset.options, threads=1)
    spent = time.perf_counter() - begin

    frames = sum(map(len, sequences))
    score = sum(result.model.log_likelihood(x) for x in sequences) / frames
    smallest = sum(result.model.smooth(x).sum(axis=0) for x in sequences).min()
    target = "" if dataset.target is None else f"{dataset.target:.{dataset.decimals}f}"
    figures = f"{score:>10.5f}{spent:>9.2f}{smallest / frames:>10.2%}{target:>10}"
    missed = {
        "target": dataset.target is not None and round(score, dataset.decimals) < dataset.target,
        "collapsed state": smallest < FEWEST_FRAMES,
    }
    if peer_fits:
        scores, seconds = _peer(dataset, sequences, peer_fits)
        if scores:
            median, best, typical = np.median(scores), max(scores), np.median(seconds)
            figures += f"{median / frames:>11.5f}{best / frames:>10.5f}{typical:>9.2f}"
            missed |= {"score": score < best / frames - TIE, "time": spent >= typical}
        figures += f"  {len(scores)} valid of {peer_fits}"
    return Finding(figures, [name for name, short in missed.items() if short])


def cells() -> Iterator[Study]:
    for group, members in (("training", datasets.TARGETS), ("held-out", datasets.HELD_OUT)):
        for dataset in members:
            yield Study(f"{group}/{dataset.name}", HEADING, partial(_compare, dataset))
