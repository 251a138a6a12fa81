"""The model that a fit without `init` starts its final run from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from streamhmm.checks import Integers
from streamhmm.emissions import Emission, GaussianMixture
from streamhmm.emissions.base import Rules
from streamhmm.errors import Error
from streamhmm.model import HMM
from streamhmm.training.corpus import Corpus
from streamhmm.training.em import Run, Stepper
from streamhmm.training.maximisation import maximise
from streamhmm.training.preparation import (
    FLOOR_SHARE,
    one_state,
    read_as,
    sketch_data,
    variance_floors,
)
from streamhmm.training.search import DEFAULT_RESTARTS, MAX_REGROUPED_STATES, Search, fewest_frames
from streamhmm.training.settings import Settings
from streamhmm.training.shard import Shard
from streamhmm.training.starts import connected, flat_emission, left_to_right, repeated, with_end
from streamhmm.training.statistics import Job
from streamhmm.training.survey import Outline

SEARCH_FRAMES = 60_000
FRAMES_A_STATE = 1000  # at least, when the search runs on a sample
GROWTH_ITERATIONS = 4
FIRST_END = 0.01
SPREADS = frozenset({"covariances", "scales", "degrees"})


class Starter:
    def __init__(
        self, corpus: Corpus, settings: Settings, outline: Outline, most_states: int
    ) -> None:
        self._corpus, self._settings, self._outline = corpus, settings, outline
        self._families, symbols = read_as(corpus, settings, outline)
        self._sketch = sketch_data(corpus, most_states)
        lowest = variance_floors(corpus, most_states)
        self.rules = Rules(lowest, settings.pseudocount, settings.covariance, settings.fixed)
        means, variances = self._sketch.moments()
        for column in np.flatnonzero(np.isnan(self._sketch.centres).all(axis=0)):
            variances[column] = 1.0
        # While searching, a state gains nothing by fitting one repeated value more tightly than
        # the data's resolution, and no count is zero for good.
        resolution = lowest / FLOOR_SHARE**2 / 12
        floors = np.maximum(lowest, np.minimum(resolution, 1e-3 * variances))
        self._loose = Rules(floors, max(settings.pseudocount, 1e-3), settings.covariance)
        flat = flat_emission(
            self._families, symbols, means, np.maximum(variances, floors), settings.covariance
        )
        self._flat = self._stepper(1).stepped(one_state(flat, outline)).emission

    def _stepper(self, n: int) -> Stepper:
        """For the search, which needs no more frames than its states can use."""
        fraction = max(SEARCH_FRAMES, FRAMES_A_STATE * n) / self._outline.frames
        return Stepper(self._corpus, self._loose, "baum-welch", min(fraction, 1.0))

    def start(self, n: int, report: Callable[[Run], None]) -> HMM:
        settings, labelled = self._settings, self._outline.labels != {None}
        if settings.emission == "scores" and n != self._outline.width:
            raise Error(f"scores for {self._outline.width} states cannot train {n}")
        if not labelled:
            self._require_distinct_frames(n)
        generator = np.random.default_rng(settings.seed)
        search = Search(self._stepper(n), self._flat, self._sketch, n, generator, report)
        stepper = Stepper(self._corpus, self._loose, "baum-welch")
        end = FIRST_END if settings.end else None
        if settings.topology == "left-right":
            model = left_to_right(repeated(self._flat, n), n, settings.end)
            if not labelled:
                model = self._evenly_divided(model)
        elif labelled:
            model = connected(search.start(0.0).emission, n, 0.0, end)
        else:
            return with_end(self._searched(search), end).replace(features=self._outline.features)
        if labelled:
            rules = replace(self.rules, fixed=frozenset())
            if None in self._outline.labels:
                # A few labels place the states, but show neither their spread nor all their steps.
                rules = replace(rules, pseudocount=1.0, fixed=SPREADS)
            model = Stepper(self._corpus, rules, "count").stepped(model)
        return self._grown(model.replace(features=self._outline.features), stepper, generator)

    def _searched(self, search: Search) -> HMM:
        restarts, components = (
            self._settings.restarts or DEFAULT_RESTARTS,
            self._settings.components,
        )
        is_plain = 1 in (restarts, search.n)
        model = search.start(0.9) if is_plain else search.best(restarts).model
        model = self._grown(model, search.stepper, search.generator)
        if (
            not is_plain
            and isinstance(self._flat, GaussianMixture)
            and search.n < search.n * components <= MAX_REGROUPED_STATES
        ):
            return search.best_mixture(model, components, restarts)
        return model

    def fewest_frames(self, n: int) -> float:
        return fewest_frames(self._flat, n, self._outline.frames)

    def _require_distinct_frames(self, n: int) -> None:
        # States may share symbols and differ in their transitions alone.
        distinct = self._outline.frames
        if not {"categorical", "scores"} & set(self._families):
            distinct = len(frozenset().union(*self._corpus.each(Shard.distinct, n)))
        if not distinct:
            raise Error(f"{self._corpus.description}: every value is missing")
        if distinct < n:
            raise Error(
                f"{self._corpus.description}: {distinct} distinct "
                f"frame{'s are' if distinct != 1 else ' is'} too few for {n} states"
            )

    def _evenly_divided(self, model: HMM) -> HMM:
        statistics = reduce(add, self._corpus.each(Shard.divide_evenly, Job(model, "count")))
        return maximise(model, statistics, model.emission, replace(self._loose, pseudocount=0.1))

    def _grown(self, model: HMM, stepper: Stepper, generator: np.random.Generator) -> HMM:
        """Mixtures start with one component, and double with a few iterations in between."""
        wanted = self._settings.components if "mixture" in self._families else 1
        for _ in range((wanted - 1).bit_length()):
            model = stepper.stepped(model, GROWTH_ITERATIONS)
            model = model.replace(
                emission=model.emission.transformed(partial(_doubled, wanted, generator))
            )
        return model


def _doubled(components: int, generator: np.random.Generator, emission: Emission) -> Emission:
    if isinstance(emission, GaussianMixture):
        return emission.grown(components, generator)
    return emission


def in_canonical_order(model: HMM, rules: Rules) -> tuple[HMM, Integers]:
    """States by ascending mean, column by column, with their former numbers."""
    locations = model.emission.locations()
    if not locations:
        return model, np.arange(model.n_states)
    # Means that differ by rounding alone leave the decision to the next column.
    units = 1e-3 * np.sqrt(rules.variance_floors)
    keys = [
        ((mean - mean.min()) / unit).round() for mean, unit in zip(locations, units, strict=True)
    ]
    order = np.lexsort(keys[::-1])
    ordered = model.replace(
        start=model.start[order],
        transitions=model.transitions[order][:, order],
        emission=model.emission.take(order),
        end=None if model.end is None else model.end[order],
    )
    return ordered, order
