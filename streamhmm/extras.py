"""Libraries that only some features need, and so are installed only on request."""

from importlib import import_module
from types import ModuleType

from streamhmm.errors import Error


def require(module: str, extra: str, needed_by: str) -> ModuleType:
    """Import a module of an extra, or raise an `Error` that says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise Error(
            f"{needed_by} needs {error.name or module}, which is not installed; run "
            f'pip install ".[{extra}]" in a clone of streamhmm'
        ) from None
