"""The M-step, and the two sums over a model's parameters that depend on its rules."""

import numpy as np

from streamhmm.checks import Floats
from streamhmm.emissions.base import Emission, Rules, free_probabilities, sum_of_logs
from streamhmm.kernels.estimates import normalised
from streamhmm.model import HMM
from streamhmm.training.statistics import Statistics


def maximise(model: HMM, statistics: Statistics, anchor: Emission, rules: Rules) -> HMM:
    start, arcs, end, emission = model.start, model.arcs, model.end, model.emission
    if "start" not in rules.fixed:
        start = normalised(statistics.starts, start, rules.pseudocount)
    if "transitions" not in rules.fixed:
        probabilities, end = _exits(model, statistics, rules.pseudocount)
        arcs = arcs.reweighed(probabilities)
    if "emission" not in rules.fixed:
        emission = emission.reestimate(statistics.emission, anchor, rules)
    return model.trusted(start=start, arcs=arcs, emission=emission, end=end)


def _exits(model: HMM, statistics: Statistics, pseudocount: float) -> tuple[Floats, Floats | None]:
    """The probabilities of the arcs and of the ends."""
    sources, _, probabilities = model.arcs
    if model.end is None:
        return normalised(statistics.arcs, probabilities, pseudocount, sources), None
    # Ending is one more arc out of each state.
    rows = np.concatenate([sources, np.arange(model.n_states)])
    order = rows.argsort(kind="stable")
    counts = np.concatenate([statistics.arcs, statistics.ends])
    shares = np.concatenate([probabilities, model.end])
    shares[order] = normalised(counts[order], shares[order], pseudocount, rows[order])
    return shares[: len(sources)].copy(), shares[len(sources) :].copy()


def checked(model: HMM) -> HMM:
    """The model through its constructors, which M-steps pass by."""
    return model.replace(emission=model.emission.transformed(Emission.replace))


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
