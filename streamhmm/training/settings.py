"""The options of `fit`, checked."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from streamhmm.checks import numbers, whole_number
from streamhmm.emissions import FAMILIES
from streamhmm.errors import Error
from streamhmm.training.statistics import Mode

COLUMN_FAMILIES = [name for name in FAMILIES if name not in ("product", "scores")]
COVARIANCES = ("diag", "full", "tied", "spherical")
GROUPS = ("start", "transitions", "emission")
MAX_CONNECTED_STATES = 4096
MAX_STATES = 1_000_000


@dataclass(frozen=True)
class Settings:
    emission: str | Sequence[str]
    components: int
    covariance: str | None
    method: Mode
    topology: str
    end: bool
    restarts: int | None
    fixed: frozenset[str]
    max_iter: int
    tol: float | None
    pseudocount: float
    seed: Any
    symbols: Iterable[Any] | None

    def __post_init__(self) -> None:
        if isinstance(self.emission, str) or not isinstance(self.emission, Sequence):
            one_of("emission", self.emission, [*COLUMN_FAMILIES, "scores"])
        else:
            for family in self.emission:
                one_of("the emission of a column", family, COLUMN_FAMILIES)
        if self.covariance is not None:
            one_of("covariance", self.covariance, COVARIANCES)
        one_of("method", self.method, ("baum-welch", "viterbi"))
        one_of("topology", self.topology, ("full", "left-right"))
        whole_number("components", self.components, 1, 4096)
        whole_number("max_iter", self.max_iter, 0)
        if self.restarts is not None:
            whole_number("restarts", self.restarts, 1, 100_000)
        for name, value in (("tol", self.tol or 0), ("pseudocount", self.pseudocount)):
            if numbers(name, value, ()) < 0:
                raise Error(f"{name} must not be negative, but is {value}")

    def families(self, width: int) -> list[str]:
        """The family of each column."""
        if self.emission == "categorical" and width > 1:
            raise Error(
                f"a categorical emission takes one column, not {width}; "
                "for several, list a family for each column"
            )
        if isinstance(self.emission, str):
            return [self.emission] * width
        if len(self.emission) != width:
            raise Error(f"emission lists {len(self.emission)} families for {width} columns")
        return list(self.emission)

    def state_counts(self, n_states: Any) -> list[int]:
        most = MAX_CONNECTED_STATES if self.topology == "full" else MAX_STATES
        several = n_states if isinstance(n_states, Iterable) else [n_states]
        counts = [whole_number("n_states", count, 1, most) for count in several]
        if not counts:
            raise Error("n_states lists no number")
        return list(dict.fromkeys(counts))


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{name} must be one of {', '.join(map(repr, choices))}; not {value!r}")
