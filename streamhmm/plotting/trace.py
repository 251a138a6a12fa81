"""What a picture needs of a decode: a state and a surprise a frame, and posteriors by column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.blocks import push_in_blocks
from streamhmm.checks import Floats, Integers
from streamhmm.decoder import Decoder, Update
from streamhmm.errors import ImpossibleObservation
from streamhmm.model import HMM

COLUMNS = 1200
MOST_NAMED_GROUPS = 20
MOST_GROUPS = 120


class ImpossibleSequence(ImpossibleObservation):
    """Also says which of the sequences it is."""

    def __init__(self, sequence: int, cause: ImpossibleObservation) -> None:
        super().__init__(f"sequence {sequence}: {cause}", cause.frame)
        self.sequence = sequence


@dataclass(frozen=True)
class Groups:
    """The states that share a colour: one each, those of a label, or neighbours among many."""

    of_state: Integers
    count: int
    names: Sequence[str] | None  # None where there are too many for a legend

    @classmethod
    def of(cls, model: HMM) -> "Groups":
        n = model.n_states
        for names in (model.labels, model.state_names):
            places = {name: k for k, name in enumerate(dict.fromkeys(names or ()))}
            if names and len(places) <= MOST_NAMED_GROUPS:
                return cls(np.array([places[name] for name in names]), len(places), list(places))
        count = min(n, MOST_GROUPS)
        return cls(np.arange(n) * count // n, count, None)


class Trace:
    """Frames `span` of the sequences laid end to end, each decoded from its own beginning.

    Memory is O(frames + columns x groups), however many states there are, unless `offline`.
    """

    def __init__(
        self, model: HMM, sequences: Sequence[NDArray[Any]], span: range, lag: int, offline: bool
    ) -> None:
        self.span, self.groups = span, Groups.of(model)
        count = min(len(span), COLUMNS)
        self.column = np.arange(len(span)) * count // len(span)  # of each frame
        self.firsts = self.column.searchsorted(np.arange(count))  # of each column
        self.sizes = np.bincount(self.column)
        self.path = np.empty(len(span), np.int64)  # as groups
        self.surprise = np.empty(len(span))
        self.posteriors = np.zeros((count, self.groups.count))
        self.starts = np.cumsum([0, *map(len, sequences)])[:-1]
        for number, (start, frames) in enumerate(zip(self.starts.tolist(), sequences, strict=True)):
            if len(frames) and start < span.stop and start + len(frames) > span.start:
                try:
                    self._decode(model, frames, start, lag, offline)
                except ImpossibleObservation as error:
                    raise ImpossibleSequence(number, error) from None
        self.posteriors /= self.sizes[:, None]

    def _decode(self, model: HMM, x: NDArray[Any], start: int, lag: int, offline: bool) -> None:
        # In a loop of words, a revised decision would leave fragments of them.
        decoder = Decoder(model, lag, legal=bool(model.last_states) and not offline)
        for update in _updates(decoder, x, self.span.stop - start + lag):
            self._put(self.surprise, start + update.offset, update.surprise)
            if not offline:
                self._put(self.path, start + update.path_offset, self.groups.of_state[update.path])
                self._add_posteriors(start + update.offset, update.filtered)
        if offline:
            self._put(self.path, start, self.groups.of_state[model.viterbi(x)[0]])
            self._add_posteriors(start, model.smooth(x))

    def _in_span(self, offset: int, rows: NDArray[Any]) -> tuple[slice, NDArray[Any]]:
        rows = rows[max(0, self.span.start - offset) : max(0, self.span.stop - offset)]
        first = max(0, offset - self.span.start)
        return slice(first, first + len(rows)), rows

    def _put(self, target: NDArray[Any], offset: int, values: NDArray[Any]) -> None:
        where, values = self._in_span(offset, values)
        target[where] = values

    def _add_posteriors(self, offset: int, posteriors: Floats) -> None:
        where, posteriors = self._in_span(offset, posteriors)
        if len(posteriors):
            columns, firsts = np.unique(self.column[where], return_index=True)
            sums = np.add.reduceat(posteriors, firsts)
            for column, row in zip(columns, sums, strict=True):
                self.posteriors[column] += np.bincount(self.groups.of_state, row)


def _updates(decoder: Decoder, frames: NDArray[Any], needed: int) -> Iterator[Update]:
    yield from push_in_blocks(decoder, frames[:needed])
    yield decoder.finish(ended=needed >= len(frames))
