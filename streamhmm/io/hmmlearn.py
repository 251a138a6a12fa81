"""Converts models fitted with hmmlearn."""

from typing import Any

import numpy as np

from streamhmm.emissions import Categorical, Emission, Gaussian, GaussianMixture, Poisson
from streamhmm.errors import Error
from streamhmm.model import HMM


def from_hmmlearn(fitted: Any) -> HMM:
    """The same model as a fitted CategoricalHMM, GaussianHMM, GMMHMM or PoissonHMM."""
    try:
        return HMM(fitted.startprob_, fitted.transmat_, emission=_emission(fitted))
    except AttributeError as error:
        raise Error(
            f"this {type(fitted).__name__} is not a fitted hmmlearn model: {error}"
        ) from None


def _emission(fitted: Any) -> Emission:
    classes = {kind.__name__ for kind in type(fitted).__mro__}
    if "CategoricalHMM" in classes:
        return Categorical(fitted.emissionprob_)
    if "PoissonHMM" in classes:
        return Poisson(fitted.lambdas_)
    if not classes & {"GaussianHMM", "GMMHMM"}:
        raise Error(
            f"cannot convert a {type(fitted).__name__}: only hmmlearn's CategoricalHMM, "
            "GaussianHMM, GMMHMM and PoissonHMM"
        )
    means = np.asarray(fitted.means_)
    mixture = "GMMHMM" in classes
    # GaussianHMM's public `covars_` needs `n_features`, which a model set up by hand lacks.
    covariances = np.asarray(fitted.covars_ if mixture else fitted._covars_)
    if fitted.covariance_type == "spherical":
        covariances = np.broadcast_to(covariances.reshape(*means.shape[:-1], -1), means.shape)
    elif fitted.covariance_type == "tied":
        shared = covariances[:, None] if mixture else covariances
        covariances = np.broadcast_to(shared, (*means.shape, means.shape[-1]))
    if mixture:
        return GaussianMixture(fitted.weights_, means, covariances)
    return Gaussian(means, covariances)
