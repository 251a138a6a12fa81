"""Keeping users' text as text where it is shown."""


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and obeys none."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
