"""Divide the genome of phage lambda into stretches of different base composition.

python examples/phage.py [DATA_FOLDER]
"""

import numpy as np
from data_folder import data_folder

import streamhmm as sh

lines = (data_folder("dna") / "lambda_virus.fa").read_text().splitlines()[1:]
bases = np.array(list("".join(lines)))

one, two = (sh.fit(bases, n_states, emission="categorical") for n_states in (1, 2))
print(f"log-likelihood a base: {two.log_likelihood / len(bases):.5f}")
print(f"BIC gain over one state: {one.bic - two.bic:.0f}")

path, _ = two.model.viterbi(bases)
starts = [0, *np.flatnonzero(np.diff(path)) + 1]
for start, stop in zip(starts, [*starts[1:], len(bases)], strict=True):
    share = np.isin(bases[start:stop], ["G", "C"]).mean()
    print(f"{start + 1:>5}-{stop:<5}  state {path[start]}  G+C {share:.1%}")
