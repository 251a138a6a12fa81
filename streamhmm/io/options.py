"""What a user can say about the input. Light, so that --help need not load the parser."""

import copy
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from streamhmm.errors import Error
from streamhmm.io.spelling import is_number, plain_number

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
FORMATS = ("csv", "jsonl", "parquet", "npy", "fasta", "audio", "pcm")


@dataclass
class ReadOptions:
    """Whatever is left as None is worked out from the first lines of the table."""

    missing: Sequence[str] | None = None
    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None  # counted from 1; 0 says that there is no header
    encoding: str = "utf-8"
    columns: str | None = None  # the features, with commas between
    sequence: str | None = None  # the column whose value changes where a new sequence begins
    literal: Sequence[float] | None = None  # real readings, though they look like sentinels
    format: str | None = None
    rate: int | None = None  # this and the next two describe raw PCM
    channels: int | None = None
    sample_format: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = _NAMED_SEPARATORS.get(self.separator, self.separator)
            if (
                not self.separator.isascii()
                or len(self.separator) != 1
                or self.separator in '"\r\n'
            ):
                raise Error(f"--separator is a character, 'tab' or 'space', not {self.separator!r}")
        if self.missing:  # "-200,-999" is two values, but "-99,9" is one
            self.missing = [
                piece.strip()
                for value in self.missing
                for piece in ([value] if is_number(value) else value.split(","))
            ]
        if self.format is not None:
            self.format = self.format.lower().replace("tsv", "csv")
            if self.format not in FORMATS:
                raise Error(f"--format is one of {', '.join(FORMATS)}, not {self.format!r}")
        if self.decimal not in (None, ".", ","):
            raise Error(f"--decimal is '.' or ',', not {self.decimal!r}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise Error(f"--encoding {self.encoding!r} is not a text encoding") from None

    def with_stored(self, missing: Sequence[str] | None) -> Self:
        """With a model's marks for no value too, but for those that `literal` calls readings."""
        kept = [cell for cell in missing or () if plain_number(cell) not in (self.literal or ())]
        options = copy.copy(self)
        options.missing = list(dict.fromkeys([*kept, *(self.missing or ())]))
        return options
