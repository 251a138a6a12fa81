"""A first look at the data: its shape, how to read it, and its scales."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import accumulate, repeat
from operator import add
from typing import Any, TypeVar

import numpy as np

from streamhmm.checks import Floats
from streamhmm.emissions import Emission
from streamhmm.errors import Error
from streamhmm.kernels.estimates import small_steps
from streamhmm.model import HMM
from streamhmm.training.corpus import Corpus
from streamhmm.training.settings import Settings
from streamhmm.training.shard import Reading, Shard
from streamhmm.training.starts import connected, flat_emission
from streamhmm.training.survey import Outline, Sketch, sketch

T = TypeVar("T")

# Variances stop at the square of this share of a column's small steps.
FLOOR_SHARE = 0.01
SKETCH_WINDOWS = 128


def outline_data(corpus: Corpus, width: int | None, features: tuple[str, ...] | None) -> Outline:
    """Also fixes the columns that every sequence must have."""
    corpus.reading = Reading(width or (len(features) if features else None), features)
    each = corpus.each(Shard.outline)
    outline = reduce(add, each)
    if not outline.frames:
        raise Error(f"{corpus.description}: there are no frames to train on")
    firsts = tuple(accumulate((part.frames for part in each), initial=0))
    corpus.reading = Reading(outline.width, outline.features, outline, firsts)
    return outline


def _sampled(corpus: Corpus, summarise: Callable[[Any], T], most_states: int) -> list[T]:
    length = min(max(corpus.reading.whole.frames // 64, 8), 32)
    frames = length * max(SKETCH_WINDOWS, min(most_states, 1024))
    each = corpus.each(Shard.sampled, summarise, frames, length)
    return [part for parts in each for part in parts]


def sketch_data(corpus: Corpus, most_states: int) -> Sketch:
    return reduce(add, _sampled(corpus, sketch, most_states))


def variance_floors(corpus: Corpus, most_states: int) -> Floats:
    """From each column's scale of noise or resolution, which outliers and offsets do not move."""
    steps = np.concatenate(_sampled(corpus, small_steps, most_states))
    known = np.count_nonzero(~np.isnan(steps), axis=0)
    typical = np.sort(steps, axis=0)[(known - 1) // 2, np.arange(steps.shape[1])]  # a median
    if not known.all():
        typical = np.where(known, typical, np.sqrt(sketch_data(corpus, most_states).moments()[1]))
    floors: Floats = (FLOOR_SHARE * np.where(typical > 0, typical, 1.0).clip(1e-140)) ** 2
    return floors


def read_as(
    corpus: Corpus, settings: Settings, outline: Outline
) -> tuple[list[str], dict[int, Any]]:
    """Each column's family and symbols. Shards can encode their data from here on."""
    families = settings.families(outline.width)
    columns = [column for column, family in enumerate(families) if family == "categorical"]
    if settings.symbols is None:
        symbols = {column: _sorted_symbols(corpus, column) for column in columns}
    elif columns:
        symbols = dict(zip(columns, repeat(list(settings.symbols))))
    else:
        raise Error("symbols are for a categorical emission")
    if not all(symbols.values()):
        raise Error("a categorical column has no symbols")
    ones = np.ones(outline.width)
    model = one_state(flat_emission(families, symbols, ones, ones, None), outline)
    corpus.reading = replace(corpus.reading, model=model)
    return families, symbols


def one_state(emission: Emission, outline: Outline) -> HMM:
    """Given scores have a state for each column, all alike in this model."""
    n = emission.n_states or outline.width
    return connected(emission, n, 0.0).replace(features=outline.features)


def _sorted_symbols(corpus: Corpus, column: int) -> list[Any]:
    seen = frozenset[Any]().union(*corpus.each(Shard.symbols, column))
    if len({isinstance(symbol, str) for symbol in seen}) > 1:
        raise Error(f"column {column} mixes text and numbers as symbols")
    return sorted(seen)
