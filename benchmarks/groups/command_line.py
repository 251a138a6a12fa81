"""`streamhmm decode` on a large CSV file, against a pandas and hmmlearn script."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import Finding, Study
from benchmarks.workloads import workload

ROWS = 1_000_000
TURNS = 3
TARGET = 5
HEADING = (
    f"The sensor model on a CSV file of {ROWS:,} rows, one core, start-up included.\n"
    "hmmlearn has no streaming, so the script writes what `decode --offline` does. "
    f"Each time is the best of {TURNS} turns.\n"
)
SCRIPT = """
import sys
import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM

given = np.load(sys.argv[1])
model = GaussianHMM(len(given["start"]), "diag", implementation="scaling")
model.startprob_, model.transmat_ = given["start"], given["transitions"]
model.means_, model.covars_ = given["means"], given["covariances"]
x = pd.read_csv(sys.argv[2]).to_numpy()
table = pd.DataFrame(model.predict_proba(x)).add_prefix("p_")
table.insert(0, "state", model.predict(x))
table.to_csv(sys.stdout, index_label="frame")
"""


def _seconds(arguments: list[str | Path], output: Path) -> float:
    with output.open("wb") as file:
        begin = time.perf_counter()
        subprocess.run([sys.executable, *arguments], stdout=file, check=True)
        return time.perf_counter() - begin


def _require_same(ours: Path, theirs: Path) -> None:
    mine, other = csv.read_csv(ours), csv.read_csv(theirs)
    if mine.column_names != other.column_names or not len(mine) == len(other) == ROWS:
        raise AssertionError("the two files differ in their columns or their length")
    for name in mine.column_names:
        if not np.allclose(mine[name], other[name], rtol=0, atol=1e-8):
            raise AssertionError(f"the two files differ in column {name}")


def _decode(peer_fits: int) -> Finding:
    work = workload("sensor", ROWS)
    names = [f"x{index}" for index in range(work.x.shape[1])]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, arrays, data = folder / "model.json", folder / "model.npz", folder / "data.csv"
        work.model().replace(features=names).save(model)
        np.savez(arrays, start=work.start, transitions=work.transitions, **work.parameters)
        csv.write_csv(pa.table(list(work.x.round(4).T), names), data)
        decode = ["-m", "streamhmm", "decode", model, data]
        commands = {"streaming": decode, "offline": [*decode, "--offline"]}
        if peer_fits:
            commands["script"] = ["-c", SCRIPT, arrays, data]
        turns = [[_seconds(c, folder / key) for key, c in commands.items()] for _ in range(TURNS)]
        streaming, offline, *script = np.min(turns, axis=0)
        figures = f"streaming {streaming:.2f} s, offline {offline:.2f} s"
        if not script:
            return Finding(figures)
        _require_same(folder / "offline", folder / "script")
    ratio = script[0] / offline
    figures += f", script {script[0]:.2f} s: {ratio:.1f}x (at least {TARGET}x)"
    return Finding(figures, ["time"] * int(ratio < TARGET))


def cells() -> Iterator[Study]:
    yield Study("command-line/decode", HEADING, _decode)
