"""Chooses among the builds of the kernels. STREAMHMM_KERNELS names one to use for every model."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from streamhmm.kernels.interface import Kernels

# Values at or beyond this are refused, so that their squares are finite.
LARGEST_VALUE = 1e150

# The builds that this processor runs, widest first.
AVAILABLE: list[str] = ["portable"]
if find_spec(f"{__name__}.processor"):
    AVAILABLE[:0] = import_module(f"{__name__}.processor").vector_builds()

_FORCED = os.environ.get("STREAMHMM_KERNELS")
if _FORCED and _FORCED not in AVAILABLE:
    raise ImportError(f"STREAMHMM_KERNELS is {_FORCED!r}; this machine runs {', '.join(AVAILABLE)}")
BUILD = _FORCED or AVAILABLE[0]


def build_for(n_states: int) -> str:
    """Lanes are states, and a vector no wider than the model is quicker than a half-empty one."""
    if _FORCED or BUILD == "portable" or n_states > 4:
        return BUILD
    return "avx2" if n_states > 2 else "avx2_narrow"


@cache
def kernels_for(n_states: int) -> Kernels:
    return cast("Kernels", import_module(f"{__name__}.{build_for(n_states)}"))
