"""Tables as sequences to train on.

Which columns count, and whether words are numbers, depends on all the files together. So each is
first surveyed where it lies, and the surveys settle one plan by which `fit` then loads them.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from streamhmm.errors import Error
from streamhmm.io.kinds import ColumnKind, Kind, Symbols, kind_of_family, kinds_of
from streamhmm.io.loader import Loader, Plan, Source, Survey
from streamhmm.io.options import ReadOptions
from streamhmm.io.sentinels import COMMON_SENTINELS
from streamhmm.io.spelling import is_missing
from streamhmm.io.text import listed, notice, quoted

if TYPE_CHECKING:
    from streamhmm.model import HMM

# "007" and "+7" are left as words, since as numbers they would become one and the same.
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,14})(?:[.,]00?)?")

# Like `map`, but it may run the calls on a cluster's workers.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


def table_loaders(
    paths: Sequence[str | Path],
    options: ReadOptions,
    *,
    columns: str | None = None,
    labels: str | None = None,
    families: Sequence[str] = ("gaussian",),
    n_states: int | None = None,
    model: "HMM | None" = None,
    mapper: Mapper = map,
) -> list[Loader]:
    """One loader a file. The model, or else the first file, sets the features."""
    sources = [Source.of(path) for path in paths]
    plan = Plan(options, tuple(map(kind_of_family, families)), columns, labels)
    if model:
        kinds = tuple(kinds_of(model.emission, model.n_states))
        plan = replace(plan, kinds=kinds, width=len(kinds), features=model.features)

    surveys = _survey(sources[:1], plan, mapper)
    width = len(surveys[0].lowest)
    kinds = plan.kinds * (width // len(plan.kinds))
    plan = replace(plan, kinds=kinds, width=width, features=plan.features or surveys[0].features)
    surveys += _survey(sources[1:], plan, mapper)
    if plan.features is None and (named := [s.features for s in surveys if s.features]):
        plan = replace(plan, features=named[0])
        surveys[1:] = _survey(sources[1:], plan, mapper)
    for survey in surveys:
        for message in survey.notices:
            notice(message)

    where = sources[0].name + (" and the other files" if sources[1:] else "")
    plan = replace(plan, kinds=tuple(_settled_kinds(plan, surveys)))
    may_drop = columns is None and model is None and len(families) == 1
    plan = _check_values(plan, surveys, may_drop, where)
    if labels is not None:
        words = set().union(*(survey.labels for survey in surveys))
        plan = _settle_labels(plan, words, n_states, model, where)
    return [Loader(source, plan) for source in sources]


def _survey(sources: Sequence[Source], plan: Plan, mapper: Mapper) -> list[Survey]:
    return list(mapper(Loader.survey, [Loader(source, plan) for source in sources]))


def _whole_numbers(words: set[str]) -> dict[str, int | None] | None:
    """Each word as a number, or None for "NA" and the like, if no word is anything else."""
    matches = {word: _WHOLE_NUMBER.fullmatch(word) for word in words}
    if any(matches.values()) and all(match or is_missing(w) for w, match in matches.items()):
        return {word: int(match[1]) if match else None for word, match in matches.items()}
    return None


def _symbols(words: set[str]) -> Symbols:
    if numbers := _whole_numbers(words):
        return tuple(sorted({number for number in numbers.values() if number is not None}))
    return tuple(sorted(words))


def _settled_kinds(plan: Plan, surveys: list[Survey]) -> Iterable[ColumnKind]:
    for index, kind in enumerate(plan.kinds):
        if kind is Kind.WORD:
            yield _symbols(set().union(*(survey.words[index] for survey in surveys)))
        else:
            yield kind


def _settle_labels(
    plan: Plan, words: set[str], n_states: int | None, model: "HMM | None", where: str
) -> Plan:
    """Decide what `fit` gets for each label: a state's name, its number, or None for unknown."""
    if not words:
        raise Error(f"{where}: the --labels column {quoted(plan.labels or '')} is empty")
    meanings: dict[str | None, int | str | None] = {None: None}
    numbers = _whole_numbers(words)
    if model:
        states = {name: name for name in model.state_names}
        if not any(map(_WHOLE_NUMBER.fullmatch, states)):  # so a number can only be a position
            states |= {str(state): name for state, name in enumerate(model.state_names)}
        for word in words:
            match = _WHOLE_NUMBER.fullmatch(word)
            name = match[1] if match and word not in states else word
            if name in states or is_missing(word):
                meanings[word] = states.get(name)
        problem = f"is not among the model's states ({listed(model.state_names)})"
        return replace(plan, label_meanings=meanings, label_problem=problem)
    if numbers is None:
        for word in sorted(filter(is_missing, words)):
            notice(f"{quoted(word)} names a state; if it means unknown, give --missing {word}")
        return replace(plan, label_meanings=meanings | {word: word for word in words})
    # To `fit` the number -1 is unknown, and numbers beside a count of states are positions.
    known = {number for number in numbers.values() if number is not None}
    as_text = -1 in known or (n_states is not None and not 0 <= min(known) <= max(known) < n_states)
    for word, number in numbers.items():
        meanings[word] = str(number) if as_text and number is not None else number
    return replace(plan, label_meanings=meanings)


def _check_values(plan: Plan, surveys: list[Survey], may_drop: bool, where: str) -> Plan:
    lowest = np.fmin.reduce([survey.lowest for survey in surveys])
    names = plan.features or [f"feature {i + 1}" for i in range(len(lowest))]
    for sentinel in COMMON_SENTINELS:
        if suspects := [names[index] for index in np.flatnonzero(lowest == sentinel)]:
            notice(
                f"{sentinel} is the lowest value of {listed(suspects, 3)}; if it stands for no "
                f"value, train and decode with --missing {sentinel}"
            )
    empty = np.isnan(lowest)
    if not empty.any():
        return plan
    if empty.all() or not may_drop or not all(survey.features for survey in surveys):
        name = quoted(names[empty.argmax()])
        raise Error(f"{where}: {name} has no values; choose with --columns")
    notice(f"leaving out {listed([names[i] for i in np.flatnonzero(empty)])} (no values)")
    kept = tuple(names[index] for index in np.flatnonzero(~empty))
    return replace(plan, features=kept, width=len(kept), kinds=plan.kinds[: len(kept)])
