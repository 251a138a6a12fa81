"""Split-and-merge: split every state in two, and merge the cheapest pairs until N remain.

EM cannot move a state from where two are wasted to where one is missing; this can.
"""

from dataclasses import replace

import numpy as np

from streamhmm.checks import Floats, Integers
from streamhmm.emissions.base import Emission, Rules
from streamhmm.model import HMM
from streamhmm.training.statistics import Statistics


def split(model: HMM, generator: np.random.Generator) -> HMM:
    twice = np.arange(model.n_states).repeat(2)
    transitions = model.transitions[twice][:, twice] / 2
    # Halves take turns about as slowly as their parent left, or at any quicker rate.
    switching = (1 - model.transitions.diagonal()).clip(1e-4, 0.5) ** generator.uniform(0.2, 1)
    switching = switching.clip(max=0.5)[twice]
    halves = np.arange(len(twice))
    staying = 2 * transitions.diagonal()
    transitions[halves, halves] = staying * (1 - switching)
    transitions[halves, halves ^ 1] = staying * switching
    return HMM(model.start[twice] / 2, transitions, model.emission.take(twice).parted(generator))


def merge(
    model: HMM, statistics: Statistics, anchor: Emission, rules: Rules, n: int, fewest: float
) -> HMM:
    """Merge down to `n` states, first those with under `fewest` frames.

    `anchor` has the same means in every state, so the rows of the emission statistics add.
    """
    size = model.n_states
    sums, starts = statistics.emission.copy(), statistics.starts.copy()
    frames = statistics.occupancy(model)
    steps = np.zeros((size, size))
    steps[model.arcs.sources, model.arcs.targets] = statistics.arcs
    apart = replace(rules, covariance=None) if rules.covariance == "tied" else rules

    def fitted(states: Integers, rows: Floats, rules: Rules = apart) -> Emission:
        return model.emission.take(states).reestimate(rows, anchor.take(states), rules)

    def joint_costs(first: Integers, second: Integers) -> Floats:
        entropies = fitted(first, sums[first] + sums[second]).entropies()
        return (frames[first] + frames[second]) * entropies

    # The cost of a state's frames alone, and of each pair's together, as expected code lengths.
    alive = np.arange(size)
    alone = frames * fitted(alive, sums).entropies()
    together = np.zeros((size, size))
    first, second = np.triu_indices(size, 1)
    together[first, second] = together[second, first] = joint_costs(first, second)
    while True:
        own = alone[alive]
        losses = (
            together[alive][:, alive] - own - own[:, None] + _chain_losses(steps[alive][:, alive])
        )
        np.fill_diagonal(losses, np.inf)
        if frames[alive].min() < fewest:
            losses[frames[alive] >= fewest] = np.inf
        # Rounding decides nothing, so other units give the same merges.
        place = (losses <= losses.min() + 1e-9 * frames.sum()).argmax()
        gone, kept = alive[place // len(alive)], alive[place % len(alive)]
        for table in (sums, starts, frames, steps, steps.T):
            table[kept] += table[gone]
        alone[kept] = together[kept, gone]
        alive = alive[alive != gone]
        if len(alive) == n:
            break
        together[kept, alive] = together[alive, kept] = joint_costs(
            alive, np.full_like(alive, kept)
        )

    # A count of one half for every step lets EM find the arcs that a new state needs.
    steps, starts = steps[alive][:, alive] + 0.5 / n, starts[alive] + 0.5 / n
    transitions = steps / steps.sum(axis=1, keepdims=True)
    return HMM(starts / starts.sum(), transitions, fitted(alive, sums[alive], rules))


def _chain_losses(steps: Floats) -> Floats:
    """For each pair of states, the log-likelihood of these counts that merging them loses."""

    def weigh(counts: Floats) -> Floats:
        return counts * np.log(counts + 1e-300)

    def pooling(first: Floats, second: Floats) -> Floats:
        return weigh(first + second) - weigh(first) - weigh(second)

    own, totals = steps.diagonal(), steps.sum(axis=1)
    gains = -pooling(totals[:, None], totals)
    for table in (steps, steps.T):
        # Pooling two rows, less the two columns that belong to the pair itself.
        corner = pooling(own[:, None], table.T)
        gains += pooling(table[:, None], table[None]).sum(axis=2) - corner - corner.T
    inside = weigh(own[:, None]) + weigh(own) + weigh(steps) + weigh(steps.T)
    losses: Floats = inside - gains - weigh(own[:, None] + own + steps + steps.T)
    return losses
