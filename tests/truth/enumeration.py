"""Answers with no recursion at all: list every path, and add up."""

import itertools

import numpy as np
from scipy.special import logsumexp, softmax

from truth.scores import log, scores
from truth.twin import dense


class Enumeration:
    """All N**T paths of a tiny model. `finished` says whether the last state pays `end`."""

    def __init__(self, model, x, finished=True):
        table = scores(model.emission, x)
        frames, n = table.shape
        self.paths = paths = np.array(list(itertools.product(range(n), repeat=frames)))
        self.joint = (
            log(model.start)[paths[:, 0]]
            + log(dense(model.transitions))[paths[:, :-1], paths[:, 1:]].sum(axis=1)
            + table[np.arange(frames), paths].sum(axis=1)
        )
        if finished and model.end is not None:
            self.joint += log(model.end)[paths[:, -1]]
        self.log_likelihood = logsumexp(self.joint)
        weights, visits = softmax(self.joint), np.eye(n)[paths]
        self.posteriors = np.einsum("p,pti->ti", weights, visits)
        self.pairs = np.einsum("p,pti,ptj->tij", weights, visits[:, :-1], visits[:, 1:])
        self.merits = np.where(visits > 0, self.joint[:, None, None], -np.inf).max(axis=0)
