"""What `fit` reports: on the way, at the end, and when it is interrupted."""

from dataclasses import dataclass
from math import log
from typing import NamedTuple

from streamhmm.checks import Floats
from streamhmm.model import HMM


class Progress(NamedTuple):
    stage: str
    step: int
    steps: int  # an upper bound
    log_likelihood: float  # a frame, of the best model so far


class Interrupted(KeyboardInterrupt):
    """Training was stopped. `model` is the best so far, if there is one yet."""

    def __init__(self, model: HMM | None) -> None:
        super().__init__(model)
        self.model = model


@dataclass(frozen=True, eq=False)
class FitResult:
    model: HMM
    log_likelihood: float  # of `model` on the data
    history: list[float]  # the log-likelihood of the model entering each iteration
    objective: list[float]  # what each iteration raises: with the pseudo-counts' log prior
    converged: bool
    n_parameters: int
    frames: int
    occupancy: Floats  # the expected number of frames in each state
    starved: tuple[int, ...]
    warnings: tuple[str, ...]
    candidates: tuple["FitResult", ...] = ()

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.n_parameters * log(self.frames) - 2 * self.log_likelihood

    def __repr__(self) -> str:
        return (
            f"FitResult({self.model}, log_likelihood={self.log_likelihood}, "
            f"iterations={len(self.history)}, converged={self.converged})"
        )
