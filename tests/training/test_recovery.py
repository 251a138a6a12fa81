"""A default fit finds the model that drew the data."""

import numpy as np
import pytest
from truth.checks import parameters

import streamhmm as sh

STICKY = [[0.95, 0.03, 0.02], [0.05, 0.9, 0.05], [0.02, 0.08, 0.9]]
RESTLESS = [[0.02, 0.9, 0.08], [0.1, 0.05, 0.85], [0.8, 0.15, 0.05]]
MEANS = [[-3, 1], [0, -2], [3, 2]]
TILTED = [[[1, 0.6], [0.6, 1]], [[0.5, -0.3], [-0.3, 1.5]], [[1.5, 0], [0, 0.5]]]
SYMBOLS = sh.Categorical([[0.7, 0.2, 0.05, 0.05], [0.05, 0.25, 0.65, 0.05], [0.05, 0.05, 0.1, 0.8]])
RATES = sh.Poisson([[1], [6], [15]])
# name: the emission, the arguments that ask for it, and the error allowed in its parameters
TRUTHS = {
    "categorical": (SYMBOLS, {"emission": "categorical"}, 0.05),
    "diag": (sh.Gaussian(MEANS, [[1, 0.5], [0.7, 1.5], [1.2, 1]]), {}, 0.12),
    "full": (sh.Gaussian(MEANS, TILTED), {"covariance": "full"}, 0.12),
    "tied": (sh.Gaussian(MEANS, TILTED[:1] * 3), {"covariance": "tied"}, 0.12),
    "spherical": (
        sh.Gaussian(MEANS, [[0.5, 0.5], [1, 1], [2, 2]]),
        {"covariance": "spherical"},
        0.12,
    ),
    "student-t": (sh.StudentT(MEANS, np.full((3, 2), 0.7), 3), {"emission": "student-t"}, 0.2),
    "poisson": (RATES, {"emission": "poisson"}, 0.06),
    "product": (sh.Product([RATES, SYMBOLS]), {"emission": ["poisson", "categorical"]}, 0.06),
}


def recovered(transitions, emission, /, **options):
    truth = sh.HMM(np.full(3, 1 / 3), transitions, emission)
    x = truth.sample(6000, seed=1)[0]
    result = sh.fit(x, 3, **options)
    assert result.log_likelihood > truth.log_likelihood(x)
    np.testing.assert_allclose(result.model.transitions, transitions, atol=0.05)
    return result.model.emission


@pytest.mark.parametrize("name", TRUTHS)
@pytest.mark.parametrize("transitions", [STICKY, RESTLESS], ids=["sticky", "restless"])
def test_each_family_is_recovered(name, transitions):
    emission, options, error = TRUTHS[name]
    found = parameters(recovered(transitions, emission, **options))
    for parameter, values in parameters(emission).items():
        np.testing.assert_allclose(found[parameter], values, error, error, err_msg=parameter)


def test_a_mixture_is_recovered_up_to_the_order_of_its_components():
    means = np.array([[-9.0, -3], [-6, 3], [0, 7]])[..., None]
    truth = sh.GaussianMixture(
        [[0.3, 0.7], [0.5, 0.5], [0.6, 0.4]], means, np.full_like(means, 0.5)
    )
    found = recovered(STICKY, truth, emission="mixture", components=2)
    order = np.arange(3)[:, None], found.means[..., 0].argsort(axis=1)
    for parameter, values in parameters(truth).items():
        np.testing.assert_allclose(getattr(found, parameter)[order], values, atol=0.1)


def test_the_chain_is_recovered_from_scores_whose_columns_keep_their_order():
    x = sh.HMM(np.full(3, 1 / 3), RESTLESS, sh.Gaussian(MEANS, np.ones((3, 2)))).sample(6000, 1)[0]
    scores = -0.5 * ((x[:, None] - MEANS) ** 2).sum(axis=2)
    model = sh.fit(scores, 3, emission="scores").model
    np.testing.assert_allclose(model.transitions, RESTLESS, atol=0.03)


def test_a_full_covariance_is_recovered_with_a_third_of_the_values_missing():
    truth = sh.HMM(np.full(3, 1 / 3), STICKY, sh.Gaussian(MEANS, TILTED))
    x = truth.sample(9000, seed=1)[0]
    x[np.random.default_rng(0).random(x.shape) < 1 / 3] = np.nan
    result = sh.fit(x, 3, covariance="full")
    assert result.log_likelihood > truth.log_likelihood(x)
    np.testing.assert_allclose(result.model.emission.covariances, TILTED, atol=0.15)
