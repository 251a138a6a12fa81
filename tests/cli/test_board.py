"""The live view, drawn into a string."""

import io
import re

import numpy as np
from rich.console import Console

from streamhmm.cli.board import MOST_ENDED, Board

NAMES = ("off", "on")


class Update:
    model, previous_state, offset, path_offset, final, expired = "m", -1, 0, 0, False, False

    def __init__(self, stream, path, belief=(0.25, 0.75), **fields):
        self.stream, self.path = stream, np.array(path, int)
        self.filtered, self.surprise = np.tile(belief, (len(path), 1)), np.arange(len(path))
        vars(self).update(fields)


def drawn(board, width=100, height=24):
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(board)
    return console.file.getvalue()


def test_a_row_tells_the_state_how_long_it_has_lasted_and_the_posterior():
    board = Board()
    board.add(Update("pump", [0, 1, 0, 1, 1]), NAMES)
    board.add(Update("pump", [1, 1, 1], offset=5, path_offset=5, previous_state=1), NAMES)
    assert re.search(r"pump +8 +on +5 +2\.0 +█{10}  on 75%  off 25%", drawn(board))


def test_thousands_of_streams_fit_and_the_latest_to_change_is_among_them():
    board = Board()
    for n in range(5000):
        board.add(Update(f"s{n}", [0]), NAMES)
    board.add(Update("s2500", [1], previous_state=0), NAMES)
    for n in range(2000):
        board.add(Update(f"s{n}", [0], previous_state=0), NAMES)
    text = drawn(board, width=60)
    assert len(text.splitlines()) < 24 and max(map(len, text.splitlines())) <= 60
    assert "5,000 streams open" in text and "4,981 more" in text and "s2500 " in text
    assert "off: 4,999  on: 1" in drawn(board)


def test_ended_streams_are_counted_but_not_kept():
    board = Board()
    for n in range(1000):
        board.add(Update(f"s{n}", [0], final=True), NAMES)
    text = drawn(board, height=2000)
    assert "0 streams open, 1,000 ended" in text and text.count("finished") == MOST_ENDED


def test_the_likeliest_of_many_states_are_named():
    belief = np.zeros(50_000)
    belief[[7, 40_000]] = 0.1, 0.9
    board = Board()
    board.add(Update("s", [7], belief), [f"q{n}" for n in range(50_000)])
    assert drawn(board).endswith("q40000 90%  q7 10%\n")


def test_names_are_neither_markup_nor_escapes():
    board = Board()
    board.add(Update("[/b]:smile:", [1]), ("a", "[red]\x1b[2J"))
    board.note("lost \x07[/]")
    text = drawn(board)
    assert "[/b]:smile:" in text and r"[red]\x1b[2J 75%" in text and r"\x07[/]" in text
    assert "\x1b" not in text


def test_a_new_version_with_fewer_states_replaces_the_old_state():
    board = Board()
    board.add(Update("s", [2], (0, 0, 1)), ("a", "b", "c"))
    board.add(Update("s", []), NAMES)
    assert re.search(r"^s +0 +- ", drawn(board), re.MULTILINE)
