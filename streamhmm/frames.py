"""Turns what callers pass as observations into a (frames, features) array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamhmm.errors import Error


def as_frames(x: Any, n_features: int, features: Sequence[str] | None = None) -> NDArray[Any]:
    """A (T, D) view of `x` where possible: numbers, or text and objects if it holds text."""
    array = as_array(x, features)
    if array.ndim == 2 and array.shape[1] == n_features:
        return array
    if array.ndim < 2 and (n_features == 1 or array.size in (n_features, 0)):
        return array.reshape(-1, n_features)
    listed = f" ({', '.join(features)})" if features else ""
    raise Error(
        f"observations have shape {array.shape}, but the model takes (frames, {n_features}): "
        f"{n_features} feature{'s' * (n_features > 1)}{listed} a frame"
    )


def as_array(x: Any, features: Sequence[str] | None = None) -> NDArray[Any]:
    """`x` as an array of any shape; a data frame's columns are picked by `features`."""
    if type(x) is np.ndarray and x.dtype.kind in "fi":
        return x
    if features is not None and hasattr(x, "columns"):
        x = x[match_columns(list(x.columns), features)]
    elif features is not None and len(features) > 1 and hasattr(x, "keys"):
        x = [x[key] for key in match_columns(list(x.keys()), features)]
    try:
        if isinstance(x, np.ma.MaskedArray):
            x = np.ma.filled(x.astype(np.float64 if x.dtype.kind in "biuf" else object), np.nan)
        array = np.asarray(x)
        if array.dtype.kind == "U" and not isinstance(x, np.ndarray):
            # NumPy would otherwise spell the numbers and NaNs beside the text as text.
            array = np.asarray(x, dtype=object)
    except (TypeError, ValueError) as error:
        raise Error(f"observations must be rectangular, one row a frame: {error}") from None
    if array.dtype.kind not in "biufUOT":
        raise Error(f"observations must be real numbers or text symbols, not {array.dtype}")
    return array


def match_columns(columns: list[Any], features: Sequence[str]) -> list[Any]:
    matched = []
    for feature in features:
        found = [column for column in columns if str(column) == feature] or [
            column for column in columns if str(column).strip().casefold() == feature.casefold()
        ]
        if len(found) != 1:
            raise Error(
                f"the model needs one column named {feature!r}, but the data has "
                f"{len(found) or 'none'} among {', '.join(map(repr, columns))}"
            )
        matched += found
    return matched


def is_missing(value: object) -> bool:
    """True for None, NaN and pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)
