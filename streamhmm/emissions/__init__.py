"""Emission families, one a file: scores, statistics, update and sampling."""

from streamhmm.emissions.base import Emission
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.mixture import GaussianMixture
from streamhmm.emissions.poisson import Poisson
from streamhmm.emissions.product import Product
from streamhmm.emissions.scores import Scores
from streamhmm.emissions.student_t import StudentT

FAMILIES: dict[str, type[Emission]] = {
    kind.family: kind
    for kind in (Categorical, Gaussian, GaussianMixture, Poisson, Product, Scores, StudentT)
}

__all__ = [
    "FAMILIES",
    "Categorical",
    "Emission",
    "Gaussian",
    "GaussianMixture",
    "Poisson",
    "Product",
    "Scores",
    "StudentT",
]
