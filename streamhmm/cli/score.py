"""`streamhmm score`: how well a model explains each input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from typer import Argument, Option

import streamhmm as sh
from streamhmm.cli.options import Files, reads_input
from streamhmm.cli.terminal import aligned, say
from streamhmm.io.options import ReadOptions


@dataclass
class _Score:
    name: str
    frames: int
    log_likelihood: float

    @classmethod
    def total(cls, name: str, scores: Sequence[Self]) -> Self:
        return cls(name, sum(s.frames for s in scores), math.fsum(s.log_likelihood for s in scores))

    @property
    def per_frame(self) -> float:
        return self.log_likelihood / self.frames if self.frames else math.nan

    def figures(self) -> dict[str, float]:
        return {key: getattr(self, key) for key in ("frames", "log_likelihood", "per_frame")}


@reads_input
def score(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A model file.")],
    files: Files,
    as_json: Annotated[bool, Option("--json", help="Report as one JSON object.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Print the log-likelihood of each sequence, and of all.

    \b
    Examples:
      streamhmm score office.json monday.csv tuesday.csv
      streamhmm score walk.json study.csv --sequence subject --json
    """
    import msgspec

    from streamhmm.io.inputs import Needs, read_sequences

    model = sh.load(model_file)
    scores: list[_Score] = []
    by_file: dict[str, list[_Score]] = {}
    records = []
    for sequence in read_sequences(files, Needs.of(model), reading):
        scores.append(result := _score(model, sequence))
        by_file.setdefault(sequence.source, []).append(result)
        records.append({"file": sequence.source, "keys": sequence.keys} | result.figures())
    total = _Score.total("total", scores)
    if as_json:
        totals = [{"file": f} | _Score.total(f, own).figures() for f, own in by_file.items()]
        report = total.figures() | {"files": totals, "sequences": records}
        print(msgspec.json.encode(report).decode())  # which writes -inf and NaN as null
        return
    rows = []
    for file, own in by_file.items():
        rows += own + [_Score.total(file, own)] * (len(own) > 1 and len(by_file) > 1)
    rows.append(total)
    figures = [
        ["frames", *(f"{row.frames}" for row in rows)],
        ["log-likelihood", *(f"{row.log_likelihood:.6f}" for row in rows)],
        ["per frame", *(f"{row.per_frame:.6f}" if row.frames else "-" for row in rows)],
    ]
    columns = [["input", *(row.name for row in rows)]]
    for column in figures:
        width = max(map(len, column))
        columns.append([cell.rjust(width) for cell in column])
    print(*aligned(columns), sep="\n")


def _score(model: "sh.HMM", sequence: Any) -> _Score:
    from streamhmm.blocks import push_in_blocks
    from streamhmm.cli.decode import impossible

    decoder, frames = sh.Decoder(model, lag=0), 0
    batches = iter(sequence.batches)
    for batch in batches:
        first, frames = frames, frames + len(batch.observations)
        try:
            for _ in push_in_blocks(decoder, batch.observations):
                pass
        except sh.ImpossibleObservation as error:
            say(str(impossible(sequence, batch, error.frame - first, error.frame)))
            frames += sum(len(later.observations) for later in batches)
            return _Score(sequence.name, frames, -math.inf)
    try:
        return _Score(sequence.name, frames, decoder.finish().log_likelihood)
    except sh.ImpossibleObservation:
        say(f"{sequence.name}: no path through the model can end where this sequence does")
        return _Score(sequence.name, frames, -math.inf)
