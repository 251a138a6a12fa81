"""A digest of a model. Stored snapshots hold it, so the bytes fed to it must never change."""

import hashlib
from collections.abc import Callable

import numpy as np

from streamhmm.emissions import Emission


def digest_of(*values: object) -> str:
    digest = hashlib.sha256()
    for value in values:
        _feed(digest.update, value)
    return digest.hexdigest()


def _feed(update: Callable[[bytes], None], value: object) -> None:
    if isinstance(value, Emission):
        _feed(update, (value.family, *value.arguments().values()))
    elif isinstance(value, tuple):
        update(b"(%d" % len(value))
        for item in value:
            _feed(update, item)
    elif isinstance(value, np.ndarray):
        update(f"[{value.shape}".encode())
        update(value.astype("<f8").tobytes())
    else:
        update(f"{value!a};".encode())
