"""The E-step, whose statistics add across sequences, and the M-step that consumes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.chain import Arcs
from streamhmm.checks import Floats, Integers
from streamhmm.emissions.base import Emission, Rules, normalised, ratio
from streamhmm.errors import Error
from streamhmm.model import HMM


@dataclass(frozen=True)
class Statistics:
    log_likelihood: float
    starts: Floats
    arcs: Floats
    ends: Floats
    emission: Floats


def expect(
    model: HMM,
    anchor: Emission,
    sequences: list[NDArray[Any]],
    paths: list[Integers] | None = None,
    likelihood_only: bool = False,
) -> Statistics:
    """Expected counts under `model`, or exact ones along `paths`."""
    engine = model.engine
    if anchor is not model.emission:
        scorer = model.emission.scorer(model.n_states, anchor)
        engine = model.engine_with(engine.transitions, scorer)
    sums = model.kernels.Expectation(engine)
    labels = [None] * len(sequences) if paths is None else [p.astype(np.int32) for p in paths]
    try:
        sums.add(sequences, labels, likelihood_only)
    except Error as error:
        error.args = (f"sequence {sums.failed}: {error}", *error.args[1:])
        raise
    return Statistics(sums.log_likelihood, *sums.totals())


def maximise(model: HMM, statistics: Statistics, anchor: Emission, rules: Rules) -> HMM:
    n, (sources, targets, previous) = model.n_states, model.arcs
    counts = statistics.arcs + rules.pseudocount
    totals = np.bincount(sources, counts, n)
    end = model.end
    if end is not None:
        endings = statistics.ends + rules.pseudocount * (end > 0)
        totals = totals + endings
        end = ratio(endings, totals, end)
    arcs = Arcs(sources, targets, ratio(counts, totals[sources], previous))
    return HMM(
        normalised(statistics.starts, model.start, rules.pseudocount),
        arcs.matrix(n, model.is_sparse),
        model.emission.reestimate(statistics.emission, anchor, rules),
        end,
        model.states,
        model.features,
    )
