"""The models a server offers, each named by its file's stem. Requests never name a path."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamhmm import HMM, load
from streamhmm.errors import Error
from streamhmm.io.kinds import kinds_of
from streamhmm.io.text import printable
from streamhmm.service.protocol import ModelInfo, choose_model

log = logging.getLogger(__name__)


class Catalog:
    def __init__(self, models: Mapping[str, HMM]) -> None:
        self._models = dict(models)
        self.descriptions = {name: _describe(name, model) for name, model in models.items()}

    @classmethod
    def read(cls, path: Path) -> "Catalog":
        """Load one model file, or a folder's `.json` files, of which broken ones are left out."""
        if not path.is_dir():
            return cls({path.stem: load(path)})
        models = {}
        for file in sorted(path.glob("[!.]*.[jJ][sS][oO][nN]")):
            try:
                models[file.stem] = load(file)
            except (Error, OSError) as error:
                log.warning("%s", printable(f"not serving {file.name}: {error}"))
        if not models:
            raise Error(f"{path} holds no usable .json model file")
        return cls(models)

    def find(self, name: str | None) -> tuple[HMM, ModelInfo]:
        info = choose_model(self.descriptions, name)
        return self._models[info.name], info


def _describe(name: str, model: HMM) -> ModelInfo:
    symbols = getattr(model.emission, "symbols", None)
    kinds: Any = tuple(kinds_of(model.emission, model.n_states))
    return ModelInfo(
        name, model.fingerprint, model.state_names, model.n_features, model.features, symbols, kinds
    )
