"""Split-and-merge: split every state in two, and merge the cheapest pairs until N remain.

EM cannot move a state from where two are wasted to where one is missing; this can.
"""

from dataclasses import replace

import numpy as np

from streamhmm.checks import Floats, Integers
from streamhmm.emissions import GaussianMixture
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
    # Halves may also differ only in where they come from and go to.
    transitions *= np.exp(generator.uniform(-1, 1, transitions.shape))
    transitions /= transitions.sum(axis=1, keepdims=True)
    return HMM(model.start[twice] / 2, transitions, model.emission.take(twice).parted(generator))


def merge(
    model: HMM,
    statistics: Statistics,
    anchor: Emission,
    rules: Rules,
    n: int,
    fewest: float,
    divided: int | None,
) -> HMM:
    """Merge down to `n` states, first those with under `fewest` frames.

    The halves of state `divided` stay apart, which forces a move that may only pay off later.
    `anchor` has the same means in every state, so the rows of the emission statistics add.
    """
    size = model.n_states
    sums, starts = statistics.emission.copy(), statistics.starts.copy()
    frames = statistics.occupancy(model)
    steps = _step_counts(model, statistics)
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
    sides = np.zeros(size)
    if divided is not None:
        sides[2 * divided : 2 * divided + 2] = -1, 1
    while True:
        own = alone[alive]
        losses = (
            together[alive][:, alive] - own - own[:, None] + _chain_losses(steps[alive][:, alive])
        )
        np.fill_diagonal(losses, np.inf)
        losses[sides[alive, None] * sides[alive] < 0] = np.inf
        if frames[alive].min() < fewest:
            losses[frames[alive] >= fewest] = np.inf
        place = _cheapest(losses, statistics.frames)
        gone, kept = alive[place // len(alive)], alive[place % len(alive)]
        for table in (sums, starts, frames, sides, steps, steps.T):
            table[kept] += table[gone]
        alone[kept] = together[kept, gone]
        alive = alive[alive != gone]
        if len(alive) == n:
            break
        together[kept, alive] = together[alive, kept] = joint_costs(
            alive, np.full_like(alive, kept)
        )

    return _from_counts(starts[alive], steps[alive][:, alive], fitted(alive, sums[alive], rules))


def as_components(
    model: HMM, statistics: Statistics, n: int, components: int, generator: np.random.Generator
) -> HMM:
    """Turn states of one Gaussian each into the components of `n` states.

    States belong together when the chain treats them alike, wherever their means lie.
    """
    mixture = model.emission
    assert isinstance(mixture, GaussianMixture)
    steps, frames = _step_counts(model, statistics), statistics.occupancy(model) + 1e-3
    members = np.eye(model.n_states)  # (groups, states)
    while len(members) > n:
        sizes = members @ frames
        choosing = _pooling(sizes[:, None], sizes)  # the cost of naming the component
        losses = _chain_losses(members @ steps @ members.T) + choosing
        np.fill_diagonal(losses, np.inf)
        kept, gone = divmod(_cheapest(losses, frames.sum()), len(members))
        members[kept] += members[gone]
        members = np.delete(members, gone, axis=0)
    # A group's heaviest states, repeated and nudged apart if it has too few.
    heaviest = np.argsort(-members * frames, axis=1, kind="stable")
    turns = np.arange(components) % members.sum(axis=1, keepdims=True).astype(int)
    chosen = np.take_along_axis(heaviest, turns, axis=1)
    means = mixture.means[chosen, 0]
    means += (
        0.1 * np.sqrt(mixture.spreads(model.n_states))[chosen] * generator.normal(size=means.shape)
    )
    weights = frames[chosen] / frames[chosen].sum(axis=1, keepdims=True)
    emission = GaussianMixture(weights, means, mixture.covariances[chosen, 0])
    return _from_counts(members @ statistics.starts, members @ steps @ members.T, emission)


def _step_counts(model: HMM, statistics: Statistics) -> Floats:
    steps: Floats = model.arcs._replace(probabilities=statistics.arcs).matrix(model.n_states, False)
    return steps


def _cheapest(losses: Floats, frames: float) -> int:
    """Rounding decides nothing, so other units give the same merges."""
    return int((losses <= losses.min() + 1e-9 * frames).argmax())


def _from_counts(starts: Floats, steps: Floats, emission: Emission) -> HMM:
    # Half a count in every row lets EM find the arcs that a new state needs.
    steps, starts = steps + 0.5 / len(starts), starts + 0.5 / len(starts)
    return HMM(starts / starts.sum(), steps / steps.sum(axis=1, keepdims=True), emission)


def _weigh(counts: Floats) -> Floats:
    return counts * np.log(counts + 1e-300)


def _pooling(first: Floats, second: Floats) -> Floats:
    return _weigh(first + second) - _weigh(first) - _weigh(second)


def _chain_losses(steps: Floats) -> Floats:
    """For each pair of states, the log-likelihood of these counts that merging them loses."""
    own, totals = steps.diagonal(), steps.sum(axis=1)
    gains = -_pooling(totals[:, None], totals)
    for table in (steps, steps.T):
        # Pooling two rows, less the two columns that belong to the pair itself.
        corner = _pooling(own[:, None], table.T)
        gains += _pooling(table[:, None], table[None]).sum(axis=2) - corner - corner.T
    inside = _weigh(own[:, None]) + _weigh(own) + _weigh(steps) + _weigh(steps.T)
    losses: Floats = inside - gains - _weigh(own[:, None] + own + steps + steps.T)
    return losses
