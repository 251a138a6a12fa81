"""Training: the EM loop, starting points and statistics."""

from streamhmm.training.fitting import fit
from streamhmm.training.result import FitResult

__all__ = ["FitResult", "fit"]
