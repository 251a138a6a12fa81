"""The EM loop. Several runs step together, so that one trip to the data serves them all."""

from dataclasses import dataclass, field

from streamhmm.emissions.base import Emission, Rules
from streamhmm.model import HMM
from streamhmm.training.corpus import Corpus
from streamhmm.training.maximisation import log_prior, maximise
from streamhmm.training.statistics import Job, Mode, Statistics

# A mean that moves further than this, in variances, has its statistics taken again about it.
MAX_DRIFT = 1e6
# Each retake gains eight digits, so this many span the range of a double.
MAX_RETAKES = 40


@dataclass(eq=False)
class Run:
    model: HMM
    history: list[float] = field(default_factory=list)
    objective: list[float] = field(default_factory=list)
    # The model that entered the last iteration, and its statistics.
    previous: tuple[HMM, Statistics] | None = None

    def score(self) -> float:
        """The objective a frame, in the last iteration."""
        return self.objective[-1] / self.previous[1].frames if self.previous else float("-inf")

    def gain(self) -> float:
        """How much the objective rose, a frame, between the last two iterations."""
        if self.previous is None or len(self.objective) < 2:
            return float("inf")
        return (self.objective[-1] - self.objective[-2]) / self.previous[1].frames


@dataclass(frozen=True)
class Stepper:
    corpus: Corpus
    rules: Rules
    mode: Mode
    fraction: float = 1.0

    def step(self, runs: list[Run]) -> None:
        """One iteration of each run."""
        pending: dict[Run, Emission | None] = dict.fromkeys(runs)
        for retakes_left in range(MAX_RETAKES, -1, -1):
            jobs = [Job(run.model, self.mode, self.fraction, at) for run, at in pending.items()]
            results = zip(list(pending.items()), self.corpus.statistics(jobs), strict=True)
            for (run, moved_anchor), statistics in results:
                anchor = moved_anchor or run.model.emission
                improved = maximise(run.model, statistics, anchor, self.rules)
                if retakes_left and improved.emission.drift(anchor) > MAX_DRIFT:
                    pending[run] = improved.emission
                    continue
                run.history.append(statistics.log_likelihood)
                run.objective.append(statistics.objective + log_prior(run.model, self.rules))
                run.previous, run.model = (run.model, statistics), improved
                del pending[run]
            if not pending:
                return

    def stepped(self, model: HMM, iterations: int = 1) -> HMM:
        run = Run(model)
        for _ in range(iterations):
            self.step([run])
        return run.model
