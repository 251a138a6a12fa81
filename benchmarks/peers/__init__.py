"""One peer a module. Import a module only when it is to be timed: most are slow to load."""

import importlib
from typing import Any


def load(name: str) -> Any:
    return importlib.import_module(f"{__name__}.with_{name}")
