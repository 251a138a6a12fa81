"""One call of `fit`: from the data to a result for each number of states."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from streamhmm.emissions.base import Rules
from streamhmm.errors import Error
from streamhmm.model import HMM
from streamhmm.training.corpus import Corpus
from streamhmm.training.diagnosis import diagnose, starved_states
from streamhmm.training.em import Run, Stepper
from streamhmm.training.fresh import Starter, in_canonical_order
from streamhmm.training.labels import UNKNOWN, name_states, state_numbers, without_placeholder
from streamhmm.training.maximisation import checked, free_parameters
from streamhmm.training.preparation import outline_data, variance_floors
from streamhmm.training.result import FitResult, Progress
from streamhmm.training.search import MOST_STEPS
from streamhmm.training.settings import GROUPS, Settings, one_of
from streamhmm.training.starts import connected, left_to_right, with_covariance
from streamhmm.training.statistics import Job, Mode, Statistics


class Trainer:
    """`best` is, at any moment, the model to keep if the job is stopped."""

    def __init__(
        self, corpus: Corpus, settings: Settings, show: Callable[[Progress], None]
    ) -> None:
        self._corpus, self._settings, self._show = corpus, settings, show
        self.best: HMM | None = None
        self._has_result = False
        self._notes: list[str] = []

    def from_model(self, init: HMM, features: tuple[str, ...] | None) -> FitResult:
        corpus, settings = self._corpus, self._settings
        outline = outline_data(corpus, init.n_features, features or init.features)
        labels = without_placeholder(outline.labels, str(UNKNOWN) not in init.state_names)
        numbers = state_numbers(labels - {None}, init.state_names)
        corpus.reading = replace(corpus.reading, model=init, state_numbers=numbers)
        rules = Rules(
            variance_floors(corpus, 1), settings.pseudocount, settings.covariance, settings.fixed
        )
        if settings.covariance and not {"emission", "covariances"} & settings.fixed:
            change = partial(with_covariance, covariance=settings.covariance)
            init = init.replace(emission=init.emission.transformed(change))
        if outline.features != init.features:
            init = init.replace(features=outline.features)
        return self._finish(init, rules, free_parameters(init, rules), "", reorder=False)

    def from_scratch(
        self, n_states: Any, features: tuple[str, ...] | None, criterion: str
    ) -> FitResult:
        corpus, settings = self._corpus, self._settings
        outline = outline_data(corpus, None, features)
        meant = without_placeholder(outline.labels, n_states is not None)
        if n_states is None and UNKNOWN in outline.labels - meant:
            self._notes.append('the label -1 was taken for unknown; a real one is written "-1"')
        outline = replace(outline, labels=meant)
        labels, names = meant - {None}, None
        if n_states is None and not labels:
            raise Error("give n_states, init or labels, of which at least one must be known")
        counts = [] if n_states is None else settings.state_counts(n_states)
        if labels:
            if len(counts) > 1:
                raise Error("labels fix the states, so n_states cannot list several numbers")
            names = name_states(labels, counts[0] if counts else None)
            counts = settings.state_counts(len(names)) if names else counts
            numbers = state_numbers(labels, names or tuple(map(str, range(counts[0]))))
            corpus.reading = replace(corpus.reading, state_numbers=numbers)
        starter = Starter(corpus, settings, outline, max(counts))

        results: list[FitResult] = []
        for n in counts:
            suffix = f" {n} states" if len(counts) > 1 else ""
            report = partial(self._report, "searching" + suffix, count(1), MOST_STEPS)
            start = starter.start(n, report).replace(states=names)
            # Counting may have made zeros that are estimates, not structure.
            shape = (
                connected(start.emission, n, 0.5, 0.5 if settings.end else None)
                if settings.topology == "full"
                else left_to_right(start.emission, n, settings.end)
            )
            reorder = settings.topology == "full" and not labels
            size = free_parameters(shape, starter.rules)
            fewest = starter.fewest_frames(n) if reorder and settings.tol is not None else 0.0
            results.append(self._finish(start, starter.rules, size, suffix, reorder, fewest))
            chosen = min(results, key=lambda result: getattr(result, criterion))
            self.best, self._has_result = chosen.model, True
        return replace(chosen, candidates=tuple(results)) if len(results) > 1 else chosen

    def _report(self, stage: str, steps: "count[int]", most: int, run: Run) -> None:
        assert run.previous is not None
        if not self._has_result:
            features = self._corpus.reading.features
            named = run.model.features == features
            self.best = run.model if named else run.model.replace(features=features)
        self._show(Progress(stage, next(steps), most, run.history[-1] / run.previous[1].frames))

    def _pass(self, model: HMM, mode: Mode) -> Statistics:
        return self._corpus.statistics([Job(model, mode)])[0]

    def _finish(
        self, start: HMM, rules: Rules, size: int, suffix: str, reorder: bool, fewest: float = 0.0
    ) -> FitResult:
        """The final run. It stops short of a state shrinking below `fewest` frames."""
        settings = self._settings
        groups = [*GROUPS, *(name for part in start.emission.leaves() for name in part.parameters)]
        for group in settings.fixed:
            one_of("each name in fixed", group, [name for name in groups if name != "symbols"])
        stepper, run = Stepper(self._corpus, rules, settings.method), Run(start)
        steps, converged, collapsing = count(1), False, False
        while len(run.history) < settings.max_iter and not converged:
            before = run.previous
            stepper.step([run])
            if collapsing := fewest > 0 and _least(run.previous) < fewest <= _least(before):
                assert before is not None
                run = Run(before[0], run.history[:-2], run.objective[:-2])
                break
            converged = settings.tol is not None and abs(run.gain()) <= settings.tol
            self._report("training" + suffix, steps, settings.max_iter, run)
        model = checked(run.model)
        entered, statistics = run.previous or (model, self._pass(model, "baum-welch"))
        occupancy = statistics.occupancy(entered)
        if reorder:
            model, order = in_canonical_order(model, rules)
            occupancy = occupancy[order]
        score = self._pass(model, "score")
        warnings = self._notes + diagnose(model, occupancy, rules)
        if collapsing:
            warnings.append("stopped early, as a state was collapsing onto a few frames")
        elif settings.tol is not None and not converged:
            warnings.append(f"not converged after {settings.max_iter} iterations")
        return FitResult(
            model,
            score.log_likelihood,
            run.history,
            run.objective,
            converged,
            size,
            score.frames,
            occupancy,
            starved_states(occupancy),
            tuple(warnings),
        )


def _least(entered: tuple[HMM, Statistics] | None) -> float:
    """The frames in the smallest state."""
    return float(entered[1].occupancy(entered[0]).min()) if entered else 0.0
