"""The commands on CSV files, and `decode` against a pandas and hmmlearn script."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import Finding, Study
from benchmarks.servers import serving
from benchmarks.workloads import workload

ROWS = 1_000_000
TURNS = 3
TARGET = 5
HEADING = (
    f"The sensor model on a CSV file of {ROWS:,} rows, one core, start-up included.\n"
    "hmmlearn has no streaming, so the script writes what `decode --offline` does. "
    f"Each time is the best of {TURNS} turns.\n"
)
SIZES = (1_000, 100_000, 1_000_000)
SIZES_HEADING = (
    f"Seconds for {' / '.join(f'{rows:,}' for rows in SIZES)} rows of the sensor model, "
    "one core, start-up included.\n"
)
COMMANDS = {
    "decode": "decode {model} {data}",
    "send": "send {data} --server {server}",
    "score": "score {model} {data}",
    "train": "train {data} --states 8 -o {data}.json",
    "plot": "plot {model} {data} -o {data}.png",
}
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
        subprocess.run(
            [sys.executable, *arguments], stdout=file, stderr=subprocess.PIPE, check=True
        )
        return time.perf_counter() - begin


def _require_same(ours: Path, theirs: Path) -> None:
    mine, other = csv.read_csv(ours), csv.read_csv(theirs)
    if mine.column_names != other.column_names or not len(mine) == len(other) == ROWS:
        raise AssertionError("the two files differ in their columns or their length")
    for name in mine.column_names:
        if not np.allclose(mine[name], other[name], rtol=0, atol=1e-8):
            raise AssertionError(f"the two files differ in column {name}")


def _write_inputs(folder: Path, rows: int) -> tuple[Path, Path]:
    work, model, data = workload("sensor", ROWS), folder / "model.json", folder / "data.csv"
    names = [f"x{index}" for index in range(work.x.shape[1])]
    work.model().replace(features=names).save(model)
    csv.write_csv(pa.table(list(work.x[:rows].round(4).T), names), data)
    return model, data


def _at_each_size(command: str, _: int) -> Finding:
    seconds = []
    for rows in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            model, data = _write_inputs(Path(folder), rows)
            with serving(model) as server:
                words = [w.format(model=model, data=data, server=server) for w in command.split()]
                output = Path(folder, "output")
                seconds.append(min(_seconds(["-m", "streamhmm", *words], output) for _ in range(2)))
    return Finding(" / ".join(f"{time:.2f}" for time in seconds))


def _decode(peer_fits: int) -> Finding:
    work = workload("sensor", ROWS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (model, data), arrays = _write_inputs(folder, ROWS), folder / "model.npz"
        np.savez(arrays, start=work.start, transitions=work.transitions, **work.parameters)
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
    for name, command in COMMANDS.items():
        yield Study(f"commands/{name}", SIZES_HEADING, partial(_at_each_size, command))
