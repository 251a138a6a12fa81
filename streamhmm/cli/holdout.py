"""Held-out files: keeping them out of the training set, and scoring models on them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from typer import BadParameter

from streamhmm.errors import Error
from streamhmm.io.files import expand
from streamhmm.io.text import notice

if TYPE_CHECKING:
    from streamhmm.io.loader import Loader, Plan
    from streamhmm.io.sequences import Mapper
    from streamhmm.model import HMM


def split_files(
    files: Sequence[str], holdout: Sequence[str], arguments: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The files to train on, and those held out.

    The parser gives --holdout one word, and would train on the rest of a shell glob. Here it
    takes every word of the command line up to the next option.
    """
    training, held_out = list(files), list(holdout)
    for place, argument in enumerate(arguments):
        if holdout and argument.partition("=")[0] == "--holdout":
            rest = arguments[place + (1 if "=" in argument else 2) :]
            for word in takewhile(lambda word: word == "-" or word[:1] != "-", rest):
                training.remove(word)
                held_out.append(word)
    if not training:
        raise BadParameter("every file after --holdout is held out; put those to train on first")
    identities = set(map(_identity, expand(training, quiet=True)))
    for file in expand(held_out, quiet=True):
        if _identity(file) in identities:
            raise BadParameter(f"{file!r} is both held out and among the files to train on")
    return training, held_out


def _identity(file: str) -> Hashable:
    path = Path(file)
    if file == "-" or not path.exists():  # it may exist only on a cluster's workers
        return path.resolve()
    status = path.stat()
    return status.st_dev, status.st_ino


class Holdout:
    """Files that are read as the training files are, and checked before training starts."""

    def __init__(self, files: Sequence[str], plan: "Plan", mapper: "Mapper") -> None:
        from streamhmm.io.loader import Loader, Source

        files = expand(files)
        unlabelled = replace(plan, labels=None)
        self._loaders = [Loader(Source.of(file), unlabelled) for file in files]
        self._mapper = mapper
        for file, survey in zip(files, mapper(Loader.survey, self._loaders), strict=True):
            for message in survey.notices:
                notice(message)
            if all(lowest != lowest for lowest in survey.lowest):
                raise Error(f"{file} has no values to judge a model by")

    def compare(self, old: "HMM", new: "HMM") -> tuple[int, float, float]:
        """The frames and each model's log-likelihood, from one reading: a log may be growing."""
        scores = self._mapper(partial(_score, old, new), self._loaders)
        frames, before, after = zip(*scores, strict=True)
        return sum(frames), sum(before), sum(after)


def _score(old: "HMM", new: "HMM", loader: "Loader") -> tuple[int, float, float]:
    frames, before, after = 0, 0.0, 0.0
    for recording in loader():
        try:
            before += old.log_likelihood(recording.observations)
            after += new.log_likelihood(recording.observations)
        except Error as error:
            raise Error(f"{recording.name}: {error}") from None
        frames += len(recording.observations)
    return frames, before, after
