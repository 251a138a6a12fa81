"""What each feature column holds, which decides how its cells are read."""

from collections.abc import Sequence
from enum import StrEnum, auto

from streamhmm.emissions import Categorical, Product
from streamhmm.emissions.base import Emission


class Kind(StrEnum):
    NUMBER = auto()
    COUNT = auto()
    SCORE = auto()  # a log-likelihood, so -inf too
    WORD = auto()  # a symbol, before the symbols are known


Symbols = Sequence[int] | Sequence[str]
ColumnKind = Kind | Symbols

_OF_FAMILY = {"categorical": Kind.WORD, "poisson": Kind.COUNT, "scores": Kind.SCORE}


def kind_of_family(family: str) -> Kind:
    return _OF_FAMILY.get(family, Kind.NUMBER)


def kinds_of(emission: Emission, n_states: int) -> list[ColumnKind]:
    """One kind for each column that the emission takes."""
    if isinstance(emission, Product):
        return [kind for part in emission.parts for kind in kinds_of(part, n_states)]
    if isinstance(emission, Categorical):
        return [emission.symbols]
    return [kind_of_family(emission.family)] * emission.width(n_states)


def is_symbolic(kind: ColumnKind) -> bool:
    return kind is Kind.WORD or not isinstance(kind, Kind)
