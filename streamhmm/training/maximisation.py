"""The M-step, and the two sums over a model's parameters that depend on its rules."""

import numpy as np

from streamhmm.emissions.base import (
    STARVED,
    Emission,
    Rules,
    free_probabilities,
    normalised,
    ratio,
    sum_of_logs,
)
from streamhmm.model import HMM
from streamhmm.training.statistics import Statistics


def maximise(model: HMM, statistics: Statistics, anchor: Emission, rules: Rules) -> HMM:
    n, start, end, emission = model.n_states, model.start, model.end, model.emission
    sources, _, probabilities = model.arcs
    if "start" not in rules.fixed:
        start = normalised(statistics.starts, start, rules.pseudocount)
    if "transitions" not in rules.fixed:
        may_end = np.zeros(n) if end is None else end > 0
        evidence = np.bincount(sources, statistics.arcs, n) + statistics.ends * may_end
        options = np.bincount(sources, minlength=n) + may_end
        totals = (evidence + rules.pseudocount * options) * (evidence > STARVED)
        probabilities = ratio(statistics.arcs + rules.pseudocount, totals[sources], probabilities)
        if end is not None:
            end = ratio((statistics.ends + rules.pseudocount) * may_end, totals, end)
    if "emission" not in rules.fixed:
        emission = emission.reestimate(statistics.emission, anchor, rules)
    return model.reestimated(start, model.arcs.reweighed(probabilities), emission, end)


def log_prior(model: HMM, rules: Rules) -> float:
    """What the pseudo-counts add to the objective."""
    if not rules.pseudocount:
        return 0.0
    tables = [model.start, model.arcs.probabilities] + ([] if model.end is None else [model.end])
    return rules.pseudocount * (sum_of_logs(np.concatenate(tables)) + model.emission.log_prior())


def free_parameters(model: HMM, rules: Rules) -> int:
    """For AIC and BIC. Zeros in `model` are taken as structural, so pass the starting model."""
    endings = 0 if model.end is None else int(np.count_nonzero(model.end))
    return model.emission.unfixed(
        rules,
        start=free_probabilities(model.start),
        transitions=len(model.arcs.sources) + endings - model.n_states,
        emission=model.emission.free_parameters(rules),
    )
