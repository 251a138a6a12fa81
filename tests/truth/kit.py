"""The cases that every inference call is put through."""

import itertools
import zlib
from dataclasses import dataclass
from functools import cached_property

import pytest

from truth.builders import FAMILIES, REGIMES, STRUCTURES, random_problem
from truth.twin import Twin

# Either side of every vector width, and of the sizes for which a kernel might be unrolled.
STATE_COUNTS = (1, 2, 3, 5, 8, 9, 17, 33, 70)


@dataclass(frozen=True)
class Case:
    """Built on first use. `Case(...)` with the fields of a test's id reproduces its input."""

    family: str
    structure: str
    n: int
    frames: int
    regime: str = "plain"
    features: int = 3
    lag: int = 4

    def __str__(self):
        sizes = f"N{self.n}-T{self.frames}-D{self.features}-lag{self.lag}"
        return f"{self.family}-{self.structure}-{self.regime}-{sizes}"

    @cached_property
    def _problem(self):
        seed = zlib.crc32(str(self).encode())
        model, x = random_problem(
            self.family, self.structure, self.n, self.frames, self.regime, self.features, seed
        )
        x.flags.writeable = False  # shared between tests
        return model, x

    @property
    def model(self):
        return self._problem[0]

    @property
    def x(self):
        return self._problem[1]

    @cached_property
    def twin(self):
        return Twin(self.model, self.x)


def _crossed():
    """Every family, structure and regime together; each of them meets every state count."""
    axes = (enumerate(axis) for axis in (FAMILIES, STRUCTURES, REGIMES))
    for index, ((f, family), (s, structure), (r, regime)) in enumerate(itertools.product(*axes)):
        n = STATE_COUNTS[(f + s + 3 * r) % len(STATE_COUNTS)]
        features = (1, 2, 3, 5)[index % 4]
        lag = (0, 1, 2, 4, 7)[index % 5]
        yield Case(family, structure, n, 37 if n > 9 else 70, regime, features, lag)


# Long enough to cross any block of frames that a kernel works in, or as wide as speech.
LARGE = [
    Case("categorical", "dense", 2, 4500, lag=32),
    Case("diagonal", "dense", 8, 1100, features=6, lag=32),
    Case("diagonal", "dense", 4, 1100, "harsh", lag=9),
    Case("poisson", "dense", 6, 300, lag=9),  # the most that the steps for six states take
    Case("poisson", "dense", 7, 300, lag=9),
    Case("full", "zeros", 16, 300, features=12, lag=9),
    Case("diagonal", "left-right", 5, 1100, "harsh", lag=70),
    Case("diagonal", "left-right", 12, 150, "harsh", features=39),
    Case("mixture", "left-right", 64, 90, features=39),
    Case("full", "left-right", 5, 40, "gaps", features=39),
    Case("diagonal", "dense", 3, 700, lag=150),  # smoothed a span at a time
    Case("categorical", "zeros", 11, 420, lag=100),
    Case("scores", "tiny", 7, 600, "harsh", lag=16),
    Case("poisson", "sparse", 260, 12, lag=2),
    Case("categorical", "dense", 260, 12, lag=2),  # more states than a byte can name
    Case("diagonal", "dense", 330, 7, lag=2),
    # Steps share the reading of these matrices, across rescaling and last strips of every width.
    Case("categorical", "dense", 65, 240, lag=2),
    Case("diagonal", "dense", 77, 80, lag=2),
    Case("diagonal", "zeros", 84, 40, "harsh", lag=2),
    Case("scores", "dense", 89, 80, lag=2),
    Case("full", "dense", 9, 300, "gaps", features=12),
    Case("diagonal", "left-right", 8, 700, features=6, lag=32),  # in logs, but smoothed without
    Case("diagonal", "left-right", 11, 400, features=6),
    Case("diagonal", "left-right", 15, 400, features=6),
]
CASES = [*_crossed(), *LARGE]
# One for each family, for tests of plumbing that the transitions do not touch.
FAMILY_CASES = [Case(family, "dense", 3, 30) for family in FAMILIES]


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


every_case = over(CASES)
every_family = over(FAMILY_CASES)
