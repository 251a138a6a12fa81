"""The Markov chain of a model, held as its arcs so that nothing needs an N x N array."""

from typing import Any, NamedTuple

import numpy as np

from streamhmm.checks import Floats, Integers, numbers, read_only, require, require_unit_sums
from streamhmm.errors import Error
from streamhmm.kernels import kernels_for


class Arcs(NamedTuple):
    """The transitions of non-zero probability, sorted by source and then by target."""

    sources: Integers
    targets: Integers
    probabilities: Floats

    def reversed(self) -> "Arcs":
        order = np.argsort(self.targets, kind="stable")
        return Arcs(self.targets[order], self.sources[order], self.probabilities[order])

    def find(self, sources: Integers, targets: Integers) -> Integers:
        """The index of the arc for each step, or -1 where there is none."""
        keys, wanted = self.sources << 32 | self.targets, sources << 32 | targets
        places = keys.searchsorted(wanted)
        return np.where(np.append(keys, -1)[places] == wanted, places, -1)

    def reweighed(self, probabilities: Floats) -> "Arcs":
        arcs = Arcs(self.sources, self.targets, read_only(probabilities))
        if np.count_nonzero(probabilities) == len(probabilities):
            return arcs
        kept = np.flatnonzero(probabilities)
        return Arcs(*(read_only(column[kept]) for column in arcs))

    def matrix(self, n: int, sparse: bool) -> Any:
        if sparse:
            from scipy.sparse import csr_array

            return csr_array((self.probabilities, (self.sources, self.targets)), shape=(n, n))
        result = np.zeros((n, n))
        result[self.sources, self.targets] = self.probabilities
        return result


def is_sparse(transitions: Any) -> bool:
    return hasattr(transitions, "tocsr")


def checked_arcs(transitions: Any, n: int, end: Floats | None) -> Arcs:
    """The arcs of a dense or `scipy.sparse` matrix."""
    if is_sparse(transitions):
        from scipy.sparse import csr_array

        if transitions.shape != (n, n):
            raise Error(f"transitions must have shape {(n, n)}, not {transitions.shape}")
        matrix = csr_array(transitions, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        sources = np.repeat(np.arange(n), np.diff(matrix.indptr))
        arcs = Arcs(sources, matrix.indices.astype(np.int64), matrix.data)
    else:
        matrix = numbers("transitions", transitions, (n, n))
        sources, targets = np.divmod(np.flatnonzero(matrix), n)
        arcs = Arcs(sources, targets, matrix[sources, targets])
    wrong = np.flatnonzero(~(arcs.probabilities >= 0))
    if wrong.size:
        source, target, value = (column[wrong[0]] for column in arcs)
        raise Error(
            f"transitions[{source}, {target}] (state {source}) is {value}, "
            "but must be a probability, not negative"
        )
    sums = np.bincount(arcs.sources, arcs.probabilities, n).astype(np.float64)
    if end is None:
        require_unit_sums("transitions", sums)
    else:
        require("end", end, end >= 0, "a probability, not negative")
        require_unit_sums("with end, transitions", sums + end)
        if not end.any():
            raise Error("end is zero for every state, so no sequence could finish")
    return Arcs(*map(read_only, arcs))


def sample_states(
    start: Floats, arcs: Arcs, end: Floats | None, frames: int, generator: np.random.Generator
) -> Integers:
    """A walk of `frames` states, or fewer if it ends."""
    n = len(start)
    # The start is an extra row, and the end a target of -1.
    ends = np.zeros(n) if end is None else end
    sources = np.concatenate([arcs.sources, np.arange(n), np.full(n, n)])
    targets = np.concatenate([arcs.targets, np.full(n, -1), np.arange(n)])
    weights = np.concatenate([arcs.probabilities, ends, start])
    order = np.argsort(sources, kind="stable")
    order = order[weights[order] > 0]
    row_starts = np.searchsorted(sources[order], np.arange(n + 2)).astype(np.int64)
    running = np.append(0.0, weights[order].cumsum())
    cumulative = running[1:] - running[row_starts[sources[order]]]
    return kernels_for(n).walk(row_starts, targets[order], cumulative, generator.random(frames), n)
