"""Users' text inside messages."""

import logging
from collections.abc import Sequence


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and obeys none."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def sequence_name(source: str, key_name: str | None, key: str | None) -> str:
    return source if key is None else f"{source}, {key_name} {key}"


def notice(message: str) -> None:
    """Report a choice made for the user. Unless logging is set up, it goes to stderr."""
    logging.getLogger("streamhmm.io").warning(printable(message))
