"""A training job from start to end: read, fit, judge, then publish or keep what there is."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import streamhmm as sh
from streamhmm.cli.cluster import connected
from streamhmm.cli.holdout import Holdout
from streamhmm.cli.report import Report
from streamhmm.cli.terminal import say
from streamhmm.io.files import expand, is_pipe
from streamhmm.io.loader import Loader
from streamhmm.io.options import ReadOptions
from streamhmm.io.sequences import Mapper, table_loaders

KEPT_STATUS = 3
UNFINISHED_SUFFIX = ".interrupted"  # not .json, which a server would serve


class Signals:
    """Turns the first SIGINT or SIGTERM into a KeyboardInterrupt, and ignores the rest."""

    def __init__(self) -> None:
        self.received: int = signal.SIGINT
        self.armed = True
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupt)

    def _interrupt(self, number: int, _: object) -> None:
        if self.armed:
            self.received, self.armed = number, False
            raise KeyboardInterrupt


@dataclass
class Job:
    files: list[str]
    held_out: list[str]
    output: Path
    init: Path | None
    options: ReadOptions
    columns: str | None
    labels: str | None
    families: list[str]
    counts: list[int]
    scheduler: str | None
    settings: dict[str, Any]  # further arguments of `fit`
    report: Report
    _best: "sh.HMM | None" = field(default=None, init=False)
    _reading: dict[str, Any] = field(default_factory=dict, init=False)  # what the model stores

    def run(self) -> int:
        """Return the exit status."""
        self._check_files()
        signals = Signals()
        try:
            model = self._train()
            signals.armed = False  # from here the job ends as it reports, whatever arrives
        except KeyboardInterrupt as interruption:
            self._keep_unfinished(getattr(interruption, "model", self._best))
            return 128 + signals.received
        if model is None:
            self.report.status = "kept"
            say(f"Kept the old model: {self.output} was not written.")
            return KEPT_STATUS
        self._save(model, self.output)
        self.report.status, self.report.model = "published", str(self.output)
        say(f"Wrote {self.output}.")
        return 0

    def _train(self) -> "sh.HMM | None":
        """The new model, or None if the held-out files speak against it."""
        old = sh.load(self.init) if self.init else None
        with connected(self.scheduler) as (executor, mapper):
            loaders = table_loaders(
                self.files,
                self.options,
                columns=self.columns,
                labels=self.labels,
                families=self.families,
                n_states=min(self.counts, default=None),
                model=old,
                mapper=mapper,
            )
            plan = loaders[0].plan
            self._reading = (
                {"audio": plan.audio} if plan.audio else {"missing": plan.options.missing}
            )
            holdout = Holdout(self.held_out, plan, mapper)
            with _naming_the_line(loaders, mapper):
                result = sh.fit(
                    loaders,
                    self.counts if len(self.counts) > 1 else min(self.counts, default=None),
                    init=old,
                    emission=self.families if len(self.families) > 1 else self.families[0],
                    executor=executor,
                    progress=True,
                    **self.settings,
                )
            self._best = result.model
            self.report.add_fit(result, self.settings.get("criterion", "bic"))
            if old is None or not self.held_out:
                return result.model
            frames, before, after = holdout.compare(old, result.model)
            self.report.add_holdout(self.held_out, frames, before, after)
            return result.model if after >= before and after > -math.inf else None

    def _save(self, model: "sh.HMM", path: Path) -> None:
        model.replace(**self._reading).save(path)

    def _keep_unfinished(self, model: "sh.HMM | None") -> None:
        if model is None:
            say("Interrupted before there was a model to keep.")
        else:
            path = self.output.with_name(self.output.name + UNFINISHED_SUFFIX)
            self._save(model, path)
            self.report.model = str(path)
            say(f"Interrupted. The best model so far is in {path}; continue from it with --init.")
        self.report.status = "interrupted"

    def _check_files(self) -> None:
        """Fail before training, and never replace data: `-o *.csv` is an easy slip."""
        output, files = self.output, expand(self.files + self.held_out, quiet=True)
        if self.scheduler is not None and any(map(is_pipe, files)):
            raise sh.Error("with --scheduler the workers read the files, so none can be a pipe")
        if not output.parent.is_dir():
            raise sh.Error(f"cannot write {output}: there is no folder {output.parent}")
        if output.is_dir():
            raise sh.Error(f"{output} is a folder; give -o the name of a file")
        if not output.is_file():
            return
        with output.open("rb") as existing:
            holds_other_data = existing.read(64).lstrip()[:1] not in (b"", b"{")
        if holds_other_data or any(Path(f).exists() and output.samefile(f) for f in files):
            raise sh.Error(f"{output} exists and is not a model; give -o another name")


@contextmanager
def _naming_the_line(loaders: list[Loader], mapper: Mapper) -> Iterator[None]:
    """`fit` knows an impossible frame only by its file and number."""
    try:
        yield
    except sh.ImpossibleObservation as error:
        for loader in loaders:
            if not loader.plan.audio and str(error).startswith(loader.source.name):
                locate = partial(Loader.locate, message=str(error), frame=error.frame)
                for fault in filter(None, mapper(locate, [loader])):
                    raise fault from None
        raise
