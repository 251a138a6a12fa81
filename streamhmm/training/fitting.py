"""`fit`, the one entry point to training."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

from streamhmm.checks import names, whole_number
from streamhmm.errors import Error
from streamhmm.model import HMM
from streamhmm.training.corpus import Corpus
from streamhmm.training.maximisation import checked
from streamhmm.training.recordings import as_sources
from streamhmm.training.result import FitResult, Interrupted, Progress
from streamhmm.training.settings import Settings, one_of
from streamhmm.training.trainer import Trainer


def fit(
    data: Any,
    n_states: int | Iterable[int] | None = None,
    *,
    init: HMM | None = None,
    labels: Any = None,
    emission: str | Sequence[str] = "gaussian",
    components: int = 2,
    covariance: str | None = None,
    method: Literal["baum-welch", "viterbi"] = "baum-welch",
    topology: str = "full",
    end: bool = False,
    restarts: int | None = None,
    fixed: Collection[str] = (),
    max_iter: int = 500,
    tol: float | None = 1e-6,
    pseudocount: float = 1e-3,
    seed: int | None = 0,
    features: Sequence[str] | None = None,
    symbols: Iterable[Any] | None = None,
    criterion: str = "bic",
    threads: int | None = None,
    executor: Any = None,
    progress: bool | Callable[[Progress], None] = False,
) -> FitResult:
    """Train a model on one sequence or a list of them.

    Give `n_states` (one number, or several to choose among), `labels`, or a model as `init`.
    Training stops when an iteration gains less than `tol` a frame, or after `max_iter`.
    docs/training.md describes every option.
    """
    groups = frozenset([fixed] if isinstance(fixed, str) else fixed or ())
    settings = Settings(
        emission=emission,
        components=components,
        covariance=covariance,
        method=method,
        topology=topology,
        end=end,
        restarts=restarts,
        fixed=groups,
        max_iter=max_iter,
        tol=tol,
        pseudocount=pseudocount,
        seed=seed if seed is None else whole_number("seed", seed, 0, 2**128),
        symbols=symbols,
    )
    one_of("criterion", criterion, ("aic", "bic"))
    if threads is not None:
        whole_number("threads", threads, 1)
    if init is not None and not isinstance(init, HMM):
        raise Error(f"init must be an HMM, not {type(init).__name__}")
    if init is not None and n_states not in (None, init.n_states):
        raise Error(f"init has {init.n_states} states, but n_states is {n_states}")
    columns = None if features is None else names("features", features, len(features))
    width = init.n_features if init else len(columns) if columns else None
    if width is None and emission == "categorical":
        width = 1
    sources = as_sources(data, labels, width)

    with Corpus(sources, threads, executor) as corpus, _reporter(progress) as show:
        trainer = Trainer(corpus, settings, show)
        try:
            if init is not None:
                return trainer.from_model(init, columns)
            return trainer.from_scratch(n_states, columns, criterion)
        except KeyboardInterrupt:
            raise Interrupted(trainer.best and checked(trainer.best)) from None


def _reporter(
    progress: bool | Callable[[Progress], None],
) -> AbstractContextManager[Callable[[Progress], None]]:
    if callable(progress):
        return nullcontext(progress)
    if not progress:
        return nullcontext(lambda _: None)
    from streamhmm.training.progress import reporter

    return reporter()
