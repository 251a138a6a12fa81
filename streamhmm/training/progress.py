"""Showing how training goes: a bar on a terminal, plain log lines otherwise."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from streamhmm.training import Progress

SECONDS_BETWEEN_LINES = 5.0

Reporter = Callable[["Progress"], None]


@contextmanager
def reporter() -> Iterator[Reporter]:
    """Yield a callable for `fit(progress=...)` that reports on standard error."""
    if sys.stderr.isatty():
        with _bar() as show:
            yield show
    else:
        yield LogLines(sys.stderr)


class LogLines:
    """Writes the first report, then at most one line every few seconds."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream = stream
        self._clock = clock
        self._due = -math.inf

    def __call__(self, progress: "Progress") -> None:
        now = self._clock()
        if now >= self._due:
            self._due = now + SECONDS_BETWEEN_LINES
            step = f"step {progress.step} of at most {progress.steps}"
            score = f"log-likelihood {progress.log_likelihood:.6g} a frame"
            print(f"{progress.stage}: {step}, {score}", file=self._stream, flush=True)


@contextmanager
def _bar() -> Iterator[Reporter]:
    from rich import progress as bars
    from rich.console import Console

    # No time remaining is shown, since training usually converges long before the last step.
    with bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(bar_width=20),
        bars.TextColumn("{task.fields[status]}"),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("loading", total=None, status="")

        def show(progress: "Progress") -> None:
            bar.update(
                task,
                description=progress.stage,
                completed=progress.step,
                total=progress.steps,
                status=f"{progress.step}/{progress.steps}  {progress.log_likelihood:.6g} a frame",
            )

        yield show
