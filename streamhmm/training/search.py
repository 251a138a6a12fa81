"""Finding where EM should start: short restarts, from which the best go on to split and merge."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamhmm.checks import Floats
from streamhmm.emissions import Categorical, Emission
from streamhmm.model import HMM
from streamhmm.training.em import Run, Stepper
from streamhmm.training.regroup import as_components, merge, split
from streamhmm.training.starts import connected, k_means, repeated
from streamhmm.training.statistics import Job
from streamhmm.training.survey import Sketch

DEFAULT_RESTARTS = 8
STAYING = (0.9, 0.99, 0.0, 0.999, 0.5, 0.0)
RESTART_ITERATIONS = 3
SPLIT_ITERATIONS = 4  # at least; a search with more rounds affords more
MERGED_ITERATIONS = 8
SYMBOL_SLOWNESS = 4
SURVIVORS = 2
PROGRESS = 1e-3  # a gain a frame that shows a new optimum
STALLED = 1e-5  # a gain a frame
# Rounds of split-and-merge: more states have more optima, and more frames tell more of them apart.
ROUNDS_A_STATE = 2
FRAMES_A_ROUND = 2500
FEWEST_ROUNDS, MAX_ROUNDS = 3, 20
# Merging weighs every pair of 2N states.
MAX_REGROUPED_STATES = 48
MOST_STEPS = SYMBOL_SLOWNESS * (2 * RESTART_ITERATIONS + (MAX_ROUNDS + 1) * MERGED_ITERATIONS)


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
        model = connected(repeated(self.flat, self.n).placed(centres, self.generator), self.n, stay)
        if stay:
            return model
        # States that hardly last are told apart by their order, which uniform rows cannot start.
        rows = self.generator.dirichlet(np.full(self.n, 0.5), self.n)
        return model.replace(transitions=0.9 * rows + 0.1 / self.n)

    def best(self, restarts: int) -> Run:
        runs = [Run(self.start(STAYING[k % len(STAYING)])) for k in range(restarts)]
        for keep in (max(restarts // 2, SURVIVORS), SURVIVORS):
            runs = self._ranked(self._advanced(runs, RESTART_ITERATIONS))[:keep]
        if self.n <= MAX_REGROUPED_STATES and self.flat.n_states is not None:
            fruitless = 0
            for turn in range(self._rounds()):
                # One offspring must divide each state in turn. While the search gains, another
                # takes whichever merges are best.
                parents: dict[int | None, Run] = {turn % self.n: runs[0]}
                if not fruitless:
                    parents[None] = runs[turn % 2]
                offspring = self._advanced(self._regrouped(parents), MERGED_ITERATIONS, runs[0])
                before, runs = runs[0], self._ranked(runs + offspring)[:SURVIVORS]
                fruitless = 0 if runs[0].score() > before.score() + PROGRESS else fruitless + 1
                if fruitless >= max(self.n, FEWEST_ROUNDS, self._rounds() - self.n // 2):
                    break
        return runs[0]

    def best_mixture(self, grown: HMM, components: int, restarts: int) -> HMM:
        """The better of `grown`, and a search among components that are then grouped into states.

        Growing misses states whose components lie between another state's.
        """
        finer = replace(self, n=self.n * components, report=lambda _: None).best(restarts).previous
        assert finer is not None
        runs = [Run(grown), Run(as_components(*finer, self.n, components, self.generator))]
        return self._ranked(self._advanced(runs, MERGED_ITERATIONS))[0].model

    def _slowness(self) -> int:
        """A symbol says little about its state, so a start takes longer to show its worth."""
        is_symbolic = all(isinstance(part, Categorical) for part in self.flat.leaves())
        return SYMBOL_SLOWNESS if is_symbolic else 1

    def _rounds(self) -> int:
        wanted = min(
            ROUNDS_A_STATE * self.n, self.stepper.corpus.reading.whole.frames // FRAMES_A_ROUND
        )
        return int(np.clip(wanted, FEWEST_ROUNDS, MAX_ROUNDS))

    def _advanced(self, runs: list[Run], iterations: int, rival: Run | None = None) -> list[Run]:
        """A run rests once it has stalled, or could not catch `rival` even at its present pace."""
        active, iterations = runs, iterations * self._slowness()
        for left in range(iterations - 1, -1, -1):
            self.stepper.step(active)
            self.report(max([*runs, rival] if rival else runs, key=Run.score))
            if rival:
                active = [
                    run
                    for run in active
                    if run.gain() > STALLED and run.score() + left * run.gain() > rival.score()
                ]
            if not active:
                break
        return runs

    def _regrouped(self, parents: dict[int | None, Run]) -> list[Run]:
        stepper = self.stepper
        halves = [Run(split(parent.model, self.generator)) for parent in parents.values()]
        for _ in range(max(SPLIT_ITERATIONS, self._rounds() // 2) * self._slowness()):
            stepper.step(halves)
        anchor = repeated(self.flat, 2 * self.n)
        jobs = [Job(run.model, stepper.mode, stepper.fraction, anchor) for run in halves]
        results = stepper.corpus.statistics(jobs)
        fewest = self._fewest(results[0].frames)
        return [
            Run(merge(job.model, sums, anchor, stepper.rules, self.n, fewest, divided))
            for job, sums, divided in zip(jobs, results, parents, strict=True)
        ]

    def _fewest(self, frames: int) -> float:
        return fewest_frames(self.flat, self.n, frames)

    def _ranked(self, runs: list[Run]) -> list[Run]:
        def merit(run: Run) -> tuple[int, float]:
            assert run.previous is not None
            model, statistics = run.previous
            occupancy: Floats = statistics.occupancy(model)
            collapsed = int((occupancy < self._fewest(statistics.frames)).sum())
            return collapsed, -run.score()

        # Differences within rounding decide nothing, so other units give the same order.
        merits = [merit(run) for run in runs]
        best = min(score for _, score in merits)
        keys = [(collapsed, round((score - best) * 1e7)) for collapsed, score in merits]
        return [runs[k] for k in sorted(range(len(runs)), key=keys.__getitem__)]


def fewest_frames(flat: Emission, n: int, frames: int) -> float:
    """A state with fewer frames than this has collapsed: its variances mean nothing."""
    estimated = int(np.isfinite(flat.spreads(flat.n_states or n)).any(axis=0).sum())
    return min(max(10, 2 * estimated + 2), frames / (4 * n)) if estimated else 0.0
