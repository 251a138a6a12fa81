"""What a user can say about a table's format. Light, so that --help need not load the parser."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is left as None is worked out from the first lines of the table."""

    missing: Sequence[str] | None = None
    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None  # counted from 1; 0 says that there is no header
    encoding: str = "utf-8"
