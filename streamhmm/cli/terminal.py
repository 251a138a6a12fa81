"""Messages and tables for the person at the terminal."""

import sys
from collections.abc import Iterator, Sequence

from streamhmm.io.text import printable


def say(message: str) -> None:
    """Print one line on stderr, whatever characters the user's text brought into it."""
    print(printable(message), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def aligned(columns: Sequence[Sequence[str]], width: int = sys.maxsize) -> Iterator[str]:
    """The lines of a table, given by column with the heading first.

    Columns that do not fit in `width` go to further blocks, each led by the first column again.
    """
    from rich.cells import cell_len

    padded, sizes = [], []
    for column in columns:
        cells = [(text, cell_len(text)) for text in map(printable, column)]
        sizes.append(max(size for _, size in cells) + 2)
        padded.append([text + " " * (sizes[-1] - size) for text, size in cells])
    blocks, used = [[padded[0]]], sizes[0]
    for column, size in zip(padded[1:], sizes[1:], strict=True):
        if used + size > width and len(blocks[-1]) > 1:
            blocks.append([padded[0]])
            used = sizes[0]
        blocks[-1].append(column)
        used += size
    for block in blocks:
        if block is not blocks[0]:
            yield ""
        yield from ("".join(row).rstrip() for row in zip(*block, strict=True))
