"""Finding where EM should start: short restarts, from which the best go on to split and merge."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamhmm.checks import Floats
from streamhmm.emissions import Emission
from streamhmm.model import HMM
from streamhmm.training.em import Run, Stepper
from streamhmm.training.regroup import merge, split
from streamhmm.training.starts import connected, k_means, repeated
from streamhmm.training.statistics import Job
from streamhmm.training.survey import Sketch

DEFAULT_RESTARTS = 8
STAYING = (0.9, 0.99, 0.5, 0.999, 0.0)
RESTART_ITERATIONS = 4
SPLIT_ITERATIONS = 6
MERGED_ITERATIONS = 8
SURVIVORS = 2
# Rounds of split-and-merge: more states have more optima, and more frames tell more of them apart.
ROUNDS_A_STATE = 2
FRAMES_A_ROUND = 2500
FEWEST_ROUNDS, MAX_ROUNDS = 3, 20
# Merging weighs every pair of 2N states.
MAX_REGROUPED_STATES = 48
MOST_STEPS = 2 * RESTART_ITERATIONS + MAX_ROUNDS * MERGED_ITERATIONS


@dataclass(frozen=True)
class Search:
    stepper: Stepper
    flat: Emission  # one state for all the data
    sketch: Sketch
    n: int
    generator: np.random.Generator
    report: Callable[[Run], None]

    def start(self, stay: float) -> HMM:
        means, variances = self.sketch.moments()
        scales = np.sqrt(variances).clip(1e-300)
        points = np.nan_to_num((self.sketch.centres - means) / scales)
        centres = means + scales * k_means(points, self.sketch.sizes, self.n, self.generator)
        return connected(repeated(self.flat, self.n).placed(centres, self.generator), self.n, stay)

    def best(self, restarts: int) -> HMM:
        runs = [Run(self.start(STAYING[k % len(STAYING)])) for k in range(restarts)]
        for keep in (max(restarts // 2, SURVIVORS), SURVIVORS):
            runs = self._ranked(self._advanced(runs, RESTART_ITERATIONS))[:keep]
        if self.n <= MAX_REGROUPED_STATES and self.flat.n_states is not None:
            for _ in range(self._rounds()):
                offspring = self._advanced(self._regrouped(runs), MERGED_ITERATIONS, runs)
                runs = [self._ranked(list(pair))[0] for pair in zip(runs, offspring, strict=True)]
        return self._ranked(runs)[0].model

    def _rounds(self) -> int:
        wanted = min(ROUNDS_A_STATE * self.n, round(self.sketch.sizes.sum() / FRAMES_A_ROUND))
        return int(np.clip(wanted, FEWEST_ROUNDS, MAX_ROUNDS))

    def _advanced(
        self, runs: list[Run], iterations: int, others: list[Run] | None = None
    ) -> list[Run]:
        for _ in range(iterations):
            self.stepper.step(runs)
            self.report(max(runs + (others or []), key=lambda run: run.objective[-1]))
        return runs

    def _regrouped(self, parents: list[Run]) -> list[Run]:
        stepper = self.stepper
        halves = [Run(split(parent.model, self.generator)) for parent in parents]
        for _ in range(SPLIT_ITERATIONS):
            stepper.step(halves)
        anchor = repeated(self.flat, 2 * self.n)
        jobs = [Job(run.model, stepper.mode, stepper.fraction, anchor) for run in halves]
        return [
            Run(merge(job.model, sums, anchor, stepper.rules, self.n, self._fewest(sums.frames)))
            for job, sums in zip(jobs, stepper.corpus.statistics(jobs), strict=True)
        ]

    def _fewest(self, frames: int) -> float:
        """A state with fewer frames than this has collapsed: its variances mean nothing."""
        estimated = np.isfinite(self.flat.spreads(self.flat.n_states or self.n)).any(axis=0).sum()
        return min(max(10, 2 * estimated + 2), frames / (4 * self.n)) if estimated else 0.0

    def _ranked(self, runs: list[Run]) -> list[Run]:
        def merit(run: Run) -> tuple[int, float]:
            assert run.previous is not None
            model, statistics = run.previous
            occupancy: Floats = statistics.occupancy(model)
            collapsed = int((occupancy < self._fewest(statistics.frames)).sum())
            return collapsed, -run.objective[-1] / statistics.frames

        # Differences within rounding decide nothing, so other units give the same order.
        merits = [merit(run) for run in runs]
        best = min(score for _, score in merits)
        keys = [(collapsed, round((score - best) * 1e7)) for collapsed, score in merits]
        return [runs[k] for k in sorted(range(len(runs)), key=keys.__getitem__)]
