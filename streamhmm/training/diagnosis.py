"""What an unattended job should be told about the model it made."""

import numpy as np

from streamhmm.checks import Floats
from streamhmm.emissions import GaussianMixture
from streamhmm.emissions.base import Rules
from streamhmm.model import HMM

FEWEST_FRAMES = 0.5
MOST_LISTED = 8


def starved_states(occupancy: Floats) -> tuple[int, ...]:
    return tuple(np.flatnonzero(occupancy < FEWEST_FRAMES).tolist())


def diagnose(model: HMM, occupancy: Floats, rules: Rules) -> list[str]:
    names = [repr(name) for name in model.states] if model.states else model.state_names
    features = (
        [repr(name) for name in model.features] if model.features else range(model.n_features)
    )
    starved = starved_states(occupancy)
    components = [
        f"{component} of state {names[state]}"
        for part in model.emission.leaves()
        if isinstance(part, GaussianMixture)
        for state, component in np.argwhere(part.weights * occupancy[:, None] < FEWEST_FRAMES)
        if state not in starved
    ]
    at_floor = model.emission.spreads(model.n_states) <= 2 * rules.variance_floors
    findings = {
        "starved states, which almost no frame belongs to": [names[state] for state in starved],
        "starved mixture components": components,
        "variances at their floor, where a feature is constant or follows from others": [
            f"feature {features[column]} in state {names[state]}"
            for state, column in np.argwhere(at_floor)
        ],
    }
    return [f"{what}: {_listed(items)}" for what, items in findings.items() if items]


def _listed(items: list[str]) -> str:
    more = f", and {len(items) - MOST_LISTED} more" if len(items) > MOST_LISTED else ""
    return ", ".join(items[:MOST_LISTED]) + more
