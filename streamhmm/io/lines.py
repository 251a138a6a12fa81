"""A byte stream as blocks of whole lines, each block handed on as soon as it has arrived."""

import codecs
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamhmm.errors import Error

BLOCK_BYTES = 1 << 20
MAX_ROW_CHARACTERS = 1 << 20


class BadLine(Error):
    """A fault at one line or row of a table. The rows above it are sound."""

    def __init__(
        self, source: str, line: int, problem: str, column: str | None = None, unit: str = "line"
    ) -> None:
        where = f"{source}, {unit} {line}" + (f", column {column}" if column else "")
        super().__init__(f"{where}: {problem}")
        self.line = line
        self._arguments = (source, line, problem, column, unit)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments  # it travels from a cluster's workers


class Block(NamedTuple):
    first_line: int
    text: str  # every line ends in "\n"


def read_blocks(stream: io.BufferedIOBase, source: str, encoding: str) -> Iterator[Block]:
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    line, unfinished = 1, ""
    while True:
        data = stream.read1(BLOCK_BYTES)
        try:
            text = unfinished + decoder.decode(data, final=not data)
        except UnicodeError as error:
            line += data.count(b"\n", 0, getattr(error, "start", 0))
            problem = f"this is not {encoding} text; name its --encoding, such as cp1252 or utf-16"
            raise BadLine(source, line, problem) from None
        text = text.replace("\ufeff", "")  # files joined end to end have one mark each
        if text and not data and not text.endswith("\n"):
            text += "\n"
        end = text.rfind("\n") + 1
        if (text.find("\n") if end else len(text)) > MAX_ROW_CHARACTERS:
            raise BadLine(source, line, f"longer than {MAX_ROW_CHARACTERS:,} characters")
        unfinished = text[end:]
        if end:
            yield Block(line, text[:end])
            line += text.count("\n")
        if not data:
            return
