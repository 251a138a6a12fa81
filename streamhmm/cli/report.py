"""How a training job ended, in words on stderr and as JSON."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from streamhmm.cli.terminal import counted, say
from streamhmm.io.text import listed

if TYPE_CHECKING:
    from streamhmm.training import FitResult


@dataclass
class Report:
    """The object that --json prints. What the job did not get to stays None."""

    status: Literal["published", "kept", "interrupted", "failed"] = "failed"
    model: str | None = None  # the file that was written
    error: str | None = None
    fit: dict[str, Any] | None = None
    candidates: list[dict[str, Any]] = field(default_factory=list)
    holdout: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)

    def add_fit(self, result: "FitResult", criterion: str) -> None:
        model = result.model
        self.candidates = [_figures(candidate) for candidate in result.candidates]
        names = {"states": model.state_names, "features": model.features}
        self.fit = _figures(result) | names | {"occupancy": result.occupancy.tolist()}
        for figures in self.candidates:
            chosen = " (chosen)" if figures["n_states"] == model.n_states else ""
            score = f"{criterion.upper()} {figures[criterion]:.1f}"
            say(f"{counted(figures['n_states'], 'state')}: {score}{chosen}")
        features = f" of {listed(model.features)}" if model.features else ""
        say(f"Trained {counted(model.n_states, 'state')} on {result.frames:,} frames{features}.")
        if (steps := len(result.history)) > 1 or not result.converged:
            outcome = "Converged" if result.converged else "Stopped (see --max-iter)"
            say(f"{outcome} after {steps} iteration{'s' * (steps != 1)}.")
        say(f"Log-likelihood {result.log_likelihood:.6g}.")
        for warning in result.warnings:
            self.warn(warning)

    def add_holdout(self, files: list[str], frames: int, old: float, new: float) -> None:
        self.holdout = {
            "files": files,
            "frames": frames,
            "old_log_likelihood": old,
            "new_log_likelihood": new,
        }
        say(
            f"Held out {frames:,} frames of {listed(files, 3)}: log-likelihood {new:.8g}, "
            f"against {old:.8g} for the old model."
        )
        if new == -math.inf:
            self.warn("no path through the new model explains the held-out data")

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        say(f"Warning: {message}")

    def print_json(self) -> None:
        print(json.dumps(_finite(asdict(self)), allow_nan=False), flush=True)


def _figures(result: "FitResult") -> dict[str, Any]:
    return {
        "n_states": result.model.n_states,
        "frames": int(result.frames),
        "log_likelihood": float(result.log_likelihood),
        "iterations": len(result.history),
        "converged": bool(result.converged),
        "n_parameters": int(result.n_parameters),
        "aic": float(result.aic),
        "bic": float(result.bic),
    }


def _finite(value: Any) -> Any:
    """JSON has no infinities, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
