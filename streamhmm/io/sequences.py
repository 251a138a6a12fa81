"""Tables as sequences to train on.

Which columns count, and whether words are numbers, depends on all the files together. So each is
first surveyed where it lies, and the surveys settle one plan by which `fit` then loads them.
"""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from streamhmm.errors import Error
from streamhmm.io.files import expand
from streamhmm.io.kinds import ColumnKind, Kind, Symbols, kind_of_family, kinds_of
from streamhmm.io.loader import Loader, Plan, Source, Survey
from streamhmm.io.options import ReadOptions
from streamhmm.io.sentinels import COMMON_SENTINELS, lowest_means
from streamhmm.io.sound import sound_format
from streamhmm.io.spelling import ambiguity_codes, is_missing, plain_number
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
    sources = [Source.of(path) for path in expand(paths)]
    hears = model is not None and model.audio is not None
    if any(sound_format(source.name, options, hears) for source in sources):
        return _audio_loaders(sources, options, labels, model, mapper)
    plan = Plan(options, tuple(map(kind_of_family, families)), columns, labels)
    if model:
        kinds = tuple(kinds_of(model.emission, model.n_states))
        plan = replace(
            plan,
            options=options.with_stored(model.missing),
            kinds=kinds,
            width=len(kinds),
            features=model.features,
            lowest_means=lowest_means(model.emission, model.n_states),
        )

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


def _audio_loaders(
    sources: list[Source],
    options: ReadOptions,
    labels: str | None,
    model: "HMM | None",
    mapper: Mapper,
) -> list[Loader]:
    from streamhmm import AudioSettings

    for source in sources:
        if not sound_format(source.name, options, model_hears=True):
            raise Error(f"{source.name} is not audio, as the other files are; see --format")
    if labels is not None:
        raise Error("audio has no --labels column; train a model for each word, and join them")
    if model and not model.audio:
        raise Error(f"{sources[0].name} is audio, but the --init model was not trained on audio")
    # The lowest rate, since no file holds anything above half of its own.
    settings = (model and model.audio) or AudioSettings(
        min(mapper(partial(_rate, options), sources))
    )
    kinds = (Kind.NUMBER,) * settings.n_features
    plan = Plan(options, kinds, width=len(kinds), features=tuple(settings.features), audio=settings)
    return [Loader(source, plan) for source in sources]


def _rate(options: ReadOptions, source: Source) -> int:
    from streamhmm.io.audio import sample_rate

    if sound_format(source.name, options, model_hears=True) == "audio":
        content = source.content
        file: Any = io.BytesIO(content) if isinstance(content, bytes) else content
        return sample_rate(file)
    if options.rate is None:
        raise Error(f"{source.name} is raw PCM, so give its --rate")
    return options.rate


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
            words = set().union(*(survey.words[index] for survey in surveys))
            if all(survey.letters for survey in surveys):
                if unsure := words & ambiguity_codes(words):
                    notice(f"reading the ambiguity codes {listed(sorted(unsure))} as missing")
                if not (words := words - unsure):
                    raise Error("the records hold nothing but ambiguity codes")
            yield _symbols(words)
        else:
            yield kind


def _marked(words: set[str], marks: Sequence[str]) -> set[str]:
    """The words that stand for no value. As among readings, -1 covers -1.0."""
    numbers = set(map(plain_number, marks))
    return {
        word
        for word in words
        if word in marks or (_WHOLE_NUMBER.fullmatch(word) and plain_number(word) in numbers)
    }


def _settle_labels(
    plan: Plan, words: set[str], n_states: int | None, model: "HMM | None", where: str
) -> Plan:
    """Decide what `fit` gets for each label: a state's name, its number, or None for unknown."""
    # A mark that was meant for the readings, such as 0, may be a state as well.
    if marked := _marked(words, plan.options.missing or ()):
        notice(f"reading the label(s) {listed(sorted(marked))} as unknown, because of --missing")
    if not (words := words - marked):
        raise Error(f"{where}: the --labels column {quoted(plan.labels or '')} is empty")
    meanings: dict[str | None, int | str | None] = dict.fromkeys([None, *marked])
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
        suspects = [names[index] for index in np.flatnonzero(lowest == sentinel)]
        if suspects and sentinel not in (plan.options.literal or ()):
            notice(
                f"{sentinel} is the lowest value of {listed(suspects, 3)}; if it stands for no "
                f"value, train with --missing {sentinel}"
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
