"""Models taken from hmmlearn give hmmlearn's answers."""

import numpy as np
import pytest
from hmmlearn import hmm
from truth.checks import assert_close

import streamhmm as sh

N, D, K = 5, 3, 2
COVARIANCES = ("diag", "full", "tied", "spherical")
KINDS = [
    ("categorical", None),
    ("poisson", None),
    *((family, kind) for family in ("gaussian", "mixture") for kind in COVARIANCES),
]


def covariances(rng, kind, shape):
    if kind in ("diag", "spherical"):
        return rng.uniform(0.5, 2, (*shape, D) if kind == "diag" else shape)
    factors = rng.normal(size=(*(shape if kind == "full" else shape[:-1]), D, D))
    return factors @ factors.mT + np.eye(D)


def peer_model(family, kind):
    rng = np.random.default_rng(5)
    if family == "categorical":
        peer = hmm.CategoricalHMM(N)
        peer.emissionprob_ = rng.dirichlet(np.ones(20), N)
    elif family == "poisson":
        peer = hmm.PoissonHMM(N)
        peer.lambdas_ = rng.uniform(1, 9, (N, D))
    else:
        shape = (N, K) if family == "mixture" else (N,)
        if family == "mixture":
            peer = hmm.GMMHMM(N, K, covariance_type=kind)
            peer.weights_ = rng.dirichlet(np.ones(K), N)
        else:
            peer = hmm.GaussianHMM(N, covariance_type=kind)
        peer.n_features = D
        peer.means_, peer.covars_ = rng.normal(0, 2, (*shape, D)), covariances(rng, kind, shape)
    peer.startprob_, peer.transmat_ = rng.dirichlet(np.ones(N)), rng.dirichlet(np.ones(N), N)
    return peer


def assert_same_answers(peer, x):
    model = sh.from_hmmlearn(peer)
    assert_close(model.log_likelihood(x), peer.score(x))
    assert_close(model.smooth(x), peer.predict_proba(x))
    path, log_probability = model.viterbi(x)
    peer_log_probability, peer_path = peer.decode(x)
    assert_close(log_probability, peer_log_probability)
    assert path.tolist() == peer_path.tolist()


@pytest.mark.parametrize(("family", "kind"), KINDS)
def test_a_converted_model_gives_the_same_answers(family, kind):
    peer = peer_model(family, kind)
    assert_same_answers(peer, peer.sample(150, random_state=1)[0])


@pytest.mark.parametrize("kind", COVARIANCES)
def test_a_model_that_hmmlearn_fitted_converts_too(kind):
    """Fitting leaves spherical covariances in another shape than assigning them does."""
    peer = peer_model("gaussian", kind)
    x = peer.sample(200, random_state=1)[0]
    assert_same_answers(peer.set_params(init_params="", n_iter=2).fit(x), x)


@pytest.mark.parametrize(
    ("family", "kind"),
    [("categorical", None), ("poisson", None), ("gaussian", "diag"), ("gaussian", "full")],
)
def test_baum_welch_takes_the_same_steps(family, kind):
    peer = peer_model(family, kind)
    x = peer.sample(600, random_state=2)[0]
    model = sh.from_hmmlearn(peer)
    result = sh.fit([x[:250], x[250:]], init=model, max_iter=4, tol=None, pseudocount=0)
    no_prior = {"covars_prior": 0.0, "covars_weight": 0.0} if kind else {}
    peer.set_params(init_params="", n_iter=4, tol=-np.inf, **no_prior).fit(x, [250, 350])
    assert_close(list(result.history), list(peer.monitor_.history))
    assert_close(result.log_likelihood, peer.score(x, [250, 350]))
    assert_close(result.model.transitions, peer.transmat_)


@pytest.mark.parametrize("thing", [hmm.GaussianHMM(2), "a model"], ids=["unfitted", "text"])
def test_anything_but_a_fitted_model_is_refused(thing):
    with pytest.raises(sh.Error):
        sh.from_hmmlearn(thing)
