"""The live view of `watch`. An update costs a few assignments; only what fits is ever drawn."""

import heapq
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from streamhmm.checks import Floats
from streamhmm.cli.terminal import counted
from streamhmm.io.text import printable
from streamhmm.service.messages import StreamState
from streamhmm.service.update import StreamUpdate

COLOURS = ("cyan", "yellow", "green", "magenta", "blue", "red")
LIKELIEST = 3
BAR_WIDTH = 10
MOST_ENDED = 200
MOST_OPEN = 100_000  # streams of a server that lost its state never end
RATE_SECONDS = 2.0
CHOICE_SECONDS = 2.0  # rows that changed with every picture could not be read
FIXED_LINES = 5


@dataclass(slots=True)
class _Row:
    stream: str
    model: str = ""
    names: Sequence[str] = ()
    frames: int = 0
    state: int | None = None  # the last that the path released
    entered: int | None = None  # the frame at which the path entered it
    released: int = 0
    belief: Sequence[tuple[int, float]] = ()  # the likeliest states of the last frame
    surprise: float | None = None
    ending: str = ""
    changed: int = 0  # the board's count of changes, at this row's last

    def believe(self, posterior: Floats) -> None:
        places = np.arange(len(posterior))
        if len(posterior) > LIKELIEST:
            places = posterior.argpartition(-LIKELIEST)[-LIKELIEST:]
        self.belief = list(zip(places.tolist(), posterior[places].tolist(), strict=True))


class Board:
    def __init__(self, awaited: Iterable[str] = ()) -> None:
        self._open = OrderedDict((name, _Row(name)) for name in awaited)
        self._ended: OrderedDict[str, _Row] = OrderedDict()
        self._frames = self._changes = self._endings = 0
        self._counts: deque[tuple[float, int]] = deque([(time.monotonic(), 0)])
        self._chosen: list[str] = []
        self._choice_due = 0.0
        self._notice = ""

    def note(self, message: str) -> None:
        self._notice = f"{time.strftime('%H:%M:%S')} {message}"

    def resume(self, now: StreamState) -> None:
        """Show a stream that began before the view did."""
        row = self._row(now.stream)
        row.model, row.names, row.frames, row.state = now.model, now.states, now.offset, now.state
        row.believe(np.array(now.filtered))
        if now.final:
            self.end(now.stream, "finished")

    def add(self, update: StreamUpdate, names: Sequence[str]) -> None:
        row = self._row(update.stream)
        if names is not row.names and names != row.names:  # numbers mean other states now
            row.state, row.entered, row.belief = None, None, ()
        row.model, row.names = update.model, names
        row.frames = update.offset + len(update.filtered)
        if len(update.filtered):
            self._frames += len(update.filtered)
            row.believe(update.filtered[-1])
            row.surprise = float(update.surprise.max())
        if len(path := update.path):
            row.state, row.released = int(path[-1]), update.path_offset + len(path)
            (others,) = (path != row.state).nonzero()
            if len(others) or row.state != update.previous_state:
                row.entered = update.path_offset + (int(others[-1]) + 1 if len(others) else 0)
                row.changed = self._changes = self._changes + 1
        if update.final:
            self.end(update.stream, "expired" if update.expired else "finished")

    def end(self, stream: str, how: str) -> None:
        row = self._ended[stream] = self._row(stream)
        row.ending = how
        del self._open[stream]
        self._endings += 1
        if len(self._ended) > MOST_ENDED:
            self._ended.popitem(last=False)

    def _row(self, stream: str) -> _Row:
        if stream not in self._open:
            self._ended.pop(stream, None)
            self._open[stream] = _Row(stream)
            if len(self._open) > MOST_OPEN:
                self._open.popitem(last=False)
        self._open.move_to_end(stream)
        return self._open[stream]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows = self._visible(max(1, console.height - FIXED_LINES))
        lines = [self._totals(), *_table(rows, options.max_width, options.ascii_only)]
        if hidden := len(self._open) + len(self._ended) - len(rows):
            lines.append(Text(f"{hidden:,} more; these changed state most recently", "dim"))
        if self._notice:
            lines.append(Text(printable(self._notice), "yellow"))
        for line in lines:
            line.no_wrap, line.overflow = True, "crop"
            yield line

    def _visible(self, room: int) -> list[_Row]:
        now, total = time.monotonic(), len(self._open) + len(self._ended)
        if now >= self._choice_due or total <= room or len(self._chosen) != room:
            rows = heapq.nlargest(room, self._open.values(), attrgetter("changed"))
            names = [*(row.stream for row in rows), *reversed(self._ended)][:room]
            self._chosen, self._choice_due = sorted(names), now + CHOICE_SECONDS
        found = (self._open.get(name) or self._ended.get(name) for name in self._chosen)
        return [row for row in found if row]

    def _totals(self) -> Text:
        now, counts = time.monotonic(), self._counts
        while len(counts) > 1 and now - counts[1][0] >= RATE_SECONDS:
            counts.popleft()
        rate = (self._frames - counts[0][1]) / max(now - counts[0][0], 1e-3)
        counts.append((now, self._frames))
        live = [row for row in self._open.values() if row.names]
        facts = f"{counted(len(live), 'stream')} open, {self._endings:,} ended"
        line = Text.assemble((f"{facts}, {rate:,.0f} frames/s", "bold"))
        states = Counter(row.names[row.state] for row in live if row.state is not None)
        for name, count in states.most_common(5):
            line.append(f"  {printable(name)}: {count:,}")
        return line


def _table(rows: list[_Row], width: int, ascii_only: bool) -> list[Text]:
    """Laid out here, since Rich's tables take several times as long to draw."""
    headings = ("stream", "model", "frames", "state", "for", "surprise", "posterior")
    table = [[Text(heading, "underline") for heading in headings]]
    table += [_cells(row, "#" if ascii_only else "█") for row in rows]
    if len({row.model for row in rows} - {""}) < 2:
        table = [[cells[0], *cells[2:]] for cells in table]
    for column in list(zip(*table, strict=True))[:-1]:
        size = min(max(cell_len(cell.plain) for cell in column), max(width // 4, 13))
        is_number = column[0].plain in ("frames", "for", "surprise")
        for cell in column:
            cell.truncate(size, overflow="crop" if ascii_only else "ellipsis")
            cell.align("right" if is_number else "left", size)
    return [Text("  ").join(cells) for cells in table]


def _cells(row: _Row, block: str) -> list[Text]:
    state = Text("-" if row.names else "waiting", "dim")
    if row.state is not None:
        state = Text(printable(row.names[row.state]), _colour(row.state))
    posterior = Text(row.ending, "dim")
    if row.belief and not row.ending:
        belief = sorted(row.belief, key=lambda pair: -pair[1])
        posterior = Text.assemble(*((block * round(BAR_WIDTH * p), _colour(s)) for s, p in belief))
        posterior.truncate(BAR_WIDTH, overflow="crop", pad=True)
        for place, (number, probability) in enumerate(belief):
            if not place or probability >= 0.005:
                name = printable(row.names[number])
                posterior.append(f"  {name} {probability:.0%}", _colour(number))
    return [
        Text(printable(row.stream)),
        Text(printable(row.model)),
        Text(f"{row.frames:,}"),
        state,
        Text("" if row.entered is None else f"{row.released - row.entered:,}"),
        Text("" if row.surprise is None else f"{row.surprise:.1f}"),
        posterior,
    ]


def _colour(state: int) -> str:
    return COLOURS[state % len(COLOURS)]
