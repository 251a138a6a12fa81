"""The model file: versioned JSON that restores every bit."""

import json
import os
from dataclasses import fields as dataclass_fields
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from streamhmm.audio_settings import AudioSettings
from streamhmm.chain import Arcs
from streamhmm.emissions import FAMILIES, Emission, Product
from streamhmm.errors import Error
from streamhmm.io.atomic import write_atomically
from streamhmm.model import HMM

FORMAT = "streamhmm-model"
VERSION = 1
MAX_FILE_BYTES = 1 << 30

_State = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Header(msgspec.Struct):
    format: str
    version: int


class _SparseTransitions(msgspec.Struct, forbid_unknown_fields=True):
    sources: list[_State]
    targets: list[_State]
    probabilities: list[float]


class _Document(_Header, kw_only=True, forbid_unknown_fields=True):
    states: list[str] | None = None
    features: list[str] | None = None
    start: list[float]
    transitions: list[list[float]] | _SparseTransitions
    end: list[float] | None = None
    emission: dict[str, Any]
    audio: dict[str, Any] | None = None
    labels: list[str] | None = None
    missing: list[str] | None = None


def save(model: HMM, path: str | os.PathLike[str]) -> None:
    write_atomically(path, to_bytes(model))


def load(path: str | os.PathLike[str]) -> HMM:
    """Read a model that `HMM.save` wrote."""
    try:
        _require_size(Path(path).stat().st_size)
        return from_bytes(Path(path).read_bytes())
    except Error as error:
        raise Error(f"{path}: {error}") from None


def to_bytes(model: HMM) -> bytes:
    document = {"format": FORMAT, "version": VERSION} | model.arguments()
    for optional in ("audio", "labels", "missing"):
        if document[optional] is None:
            del document[optional]
    if model.is_sparse:
        document["transitions"] = model.arcs._asdict()
    fields = (
        b' "%s": %s' % (name.encode(), msgspec.json.encode(value, enc_hook=_plain))
        for name, value in document.items()
    )
    data = b"{\n" + b",\n".join(fields) + b"\n}\n"
    _require_size(len(data))
    return data


def _require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Error(f"a model file may hold at most {MAX_FILE_BYTES:,} bytes, not {size:,}")


def from_bytes(data: bytes) -> HMM:
    try:
        text = data.decode(json.detect_encoding(data))
        header = msgspec.json.decode(text, type=_Header)
        if header.format != FORMAT:
            raise Error(f"not a model file: its format is {header.format!r}, not {FORMAT!r}")
        if header.version != VERSION:
            raise Error(
                f"the file has format version {header.version}; this release reads {VERSION}"
            )
        document = msgspec.json.decode(text, type=_Document)
        emission = _emission(document.emission)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Error(f"not a valid model file: {error}") from None
    transitions: Any = document.transitions
    if isinstance(transitions, _SparseTransitions):
        transitions = _sparse(transitions, len(document.start))
    audio = None if document.audio is None else _audio(document.audio)
    arguments = {name: getattr(document, name) for name in HMM.parameters}
    arguments.update(transitions=transitions, emission=emission, audio=audio)
    return HMM(**arguments)


def _audio(given: dict[str, Any]) -> AudioSettings:
    # A setting left to its default, or ignored, would give other features than training saw.
    wanted = [field.name for field in dataclass_fields(AudioSettings)]
    if set(given) != set(wanted):
        raise Error(f"audio has {wanted}, not {list(given)!s:.200}")
    return AudioSettings(**given)


def _plain(value: object) -> object:
    if isinstance(value, Emission):
        return {"family": value.family} | value.arguments()
    return np.asarray(value).tolist()


def _sparse(listed: _SparseTransitions, n: int) -> Any:
    try:
        return Arcs(*map(np.array, msgspec.structs.astuple(listed))).matrix(n, sparse=True)
    except ValueError as error:
        raise Error(f"transitions do not make a sparse {n} x {n} matrix: {error}") from None


def _emission(fields: dict[str, Any]) -> Emission:
    family = fields.pop("family", None)
    kind = FAMILIES.get(str(family))
    if kind is None:
        raise Error(f"unknown emission family {family!r}; this release has {', '.join(FAMILIES)}")
    if set(fields) != set(kind.parameters):
        raise Error(f"a {family} emission has {list(kind.parameters)}, not {list(fields)}")
    if kind is Product:
        return Product(map(_emission, msgspec.convert(fields["parts"], list[dict[str, Any]])))
    return kind(**fields)
