"""Training: the EM loop, starting points, statistics and executors."""

from streamhmm.training.fitting import fit
from streamhmm.training.recordings import Recording
from streamhmm.training.result import FitResult, Interrupted, Progress

__all__ = ["FitResult", "Interrupted", "Progress", "Recording", "fit"]
