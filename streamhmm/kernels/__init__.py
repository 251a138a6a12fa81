"""Chooses the kernel build: the fastest this processor runs, or the one in STREAMHMM_KERNELS."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

AVAILABLE: list[str] = ["portable"]
if find_spec(f"{__name__}.processor"):
    AVAILABLE[:0] = import_module(f"{__name__}.processor").vector_builds()

BUILD = os.environ.get("STREAMHMM_KERNELS") or AVAILABLE[0]
if BUILD not in AVAILABLE:
    raise ImportError(f"STREAMHMM_KERNELS is {BUILD!r}; this machine runs {', '.join(AVAILABLE)}")

if TYPE_CHECKING:
    from streamhmm.kernels import portable as native
else:
    native = import_module(f"{__name__}.{BUILD}")

__all__ = ["AVAILABLE", "BUILD", "native"]
