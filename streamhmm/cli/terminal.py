"""Messages for the person at the terminal."""

import sys

from streamhmm.io.text import printable


def say(message: str) -> None:
    """Print one line on stderr, whatever characters the user's text brought into it."""
    print(printable(message), file=sys.stderr, flush=True)
