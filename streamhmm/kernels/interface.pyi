# What every build of the kernels contains. No module of this name exists at run time.

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streamhmm.checks import Floats, Integers
from streamhmm.errors import Error
from streamhmm.kernels.update import Update

class Scorer:
    statistics_rows: int

class CategoricalScorer(Scorer):
    def __init__(self, probabilities: Floats, first: float) -> None: ...

class DiagonalGaussianScorer(Scorer):
    def __init__(self, means: Floats, variances: Floats, centres: Floats, padded: int) -> None: ...

class FullGaussianScorer(Scorer):
    def __init__(
        self, means: Floats, covariances: Floats, centres: Floats, padded: int
    ) -> None: ...

class MixtureScorer(Scorer):
    def __init__(self, weights: Floats, gaussians: Scorer) -> None: ...

class StudentTScorer(Scorer):
    def __init__(
        self, means: Floats, scales: Floats, degrees: Floats, normalisers: Floats, centres: Floats
    ) -> None: ...

class PoissonScorer(Scorer):
    def __init__(self, rates: Floats) -> None: ...

class ProductScorer(Scorer):
    def __init__(self, first: Scorer, rest: Scorer) -> None: ...

class GivenScorer(Scorer):
    def __init__(self, n: int) -> None: ...

class Transitions:
    def __init__(
        self,
        start: Floats,
        sources: Integers,
        targets: Integers,
        probabilities: Floats,
        end: Floats | None,
    ) -> None: ...

class Engine:
    transitions: Transitions
    scorer: Scorer
    def __init__(
        self, transitions: Transitions, scorer: Scorer, explain: Callable[[int, list[float]], Error]
    ) -> None: ...

class Sequence:
    def __init__(self, engine: Engine, array: NDArray[Any]) -> None: ...
    def log_likelihood(self) -> float: ...
    def filter(self, after: Streams | None = None) -> Floats: ...
    def smooth(self) -> Floats: ...
    def arc_posteriors(self) -> Floats: ...
    def viterbi(self, labels: NDArray[np.int32] | None = None) -> tuple[Integers, float]: ...
    def path_score(self, path: Integers) -> float: ...
    def log_table(self, before_scores: bool) -> Floats: ...

class Expectation:
    log_likelihood: float
    failed: int
    def __init__(self, engine: Engine) -> None: ...
    def add(
        self, sequences: list[NDArray[Any]], labels: list[Any], likelihood_only: bool = False
    ) -> None: ...
    def add_path(self, sequence: NDArray[Any], path: NDArray[np.int32]) -> None: ...
    def totals(self) -> tuple[Floats, Floats, Floats, Floats]: ...

class Streams:
    @property
    def offset(self) -> int: ...
    @property
    def finished(self) -> bool: ...
    def __init__(
        self,
        engine: Engine,
        encode: Callable[[Any, int], NDArray[Any]],
        takes_arrays: bool,
        count: int,
        banked: bool,
        lag: int,
        smooth: bool,
        eager: bool,
        legal: bool,
    ) -> None: ...
    def push(self, chunk: Any) -> Update: ...
    def push_rows(self, rows: NDArray[Any], start: int, stop: int) -> Update: ...
    def finish(self, ended: bool) -> Update: ...
    def export_state(self) -> dict[str, Any]: ...
    def import_state(self, state: dict[str, Any]) -> None: ...

class Kernels(Protocol):
    CategoricalScorer: type[CategoricalScorer]
    DiagonalGaussianScorer: type[DiagonalGaussianScorer]
    FullGaussianScorer: type[FullGaussianScorer]
    MixtureScorer: type[MixtureScorer]
    StudentTScorer: type[StudentTScorer]
    PoissonScorer: type[PoissonScorer]
    ProductScorer: type[ProductScorer]
    GivenScorer: type[GivenScorer]
    Transitions: type[Transitions]
    Engine: type[Engine]
    Sequence: type[Sequence]
    Expectation: type[Expectation]
    Streams: type[Streams]
    def padded_size(self, n: int) -> int: ...
    def walk(
        self,
        row_starts: Integers,
        targets: Integers,
        cumulative: Floats,
        uniforms: Floats,
        state: int,
    ) -> Integers: ...
