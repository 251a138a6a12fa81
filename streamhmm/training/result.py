"""What `fit` returns."""

from dataclasses import dataclass

from streamhmm.model import HMM


@dataclass(frozen=True)
class FitResult:
    model: HMM
    log_likelihood: float  # of `model` on the data
    history: list[float]  # of the model entering each iteration
    converged: bool
