"""The models a server offers, each named by its file's stem. Requests never name a path."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from streamhmm import HMM, load
from streamhmm.errors import Error
from streamhmm.io.kinds import kinds_of
from streamhmm.io.text import printable
from streamhmm.service.messages import ModelInfo
from streamhmm.service.protocol import choose_model

log = logging.getLogger(__name__)

VERSION_DIGITS = 16
# Copying a file in may begin by removing the old one.
REMOVAL_SECONDS = 5.0


class Offer(NamedTuple):
    model: HMM
    info: ModelInfo

    @classmethod
    def of(cls, name: str, model: HMM) -> "Offer":
        kinds: Any = tuple(kinds_of(model.emission, model.n_states))
        version = model.fingerprint[:VERSION_DIGITS]
        basics = name, version, model.state_names, model.n_features, model.features, kinds
        speech = model.audio, model.labels, model.first_states, model.last_states
        return cls(model, ModelInfo(*basics, *speech, model.missing))


class Catalog:
    """`refresh` may run in another thread: `offers` is replaced whole, never changed."""

    def __init__(self, models: Mapping[str, HMM], path: Path | None = None) -> None:
        self.offers = {name: Offer.of(name, model) for name, model in models.items()}
        self.failures = 0
        self._path = path
        self._is_folder = path is not None and path.is_dir()
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._last_seen: dict[str, float] = {}

    @classmethod
    def read(cls, path: Path) -> "Catalog":
        """Load one model file, or a folder's `.json` files, of which broken ones are left out."""
        catalog = cls({} if path.is_dir() else {path.stem: load(path)}, path)
        catalog.refresh()
        if not catalog.offers:
            raise Error(f"{path} holds no usable .json model file")
        return catalog

    def descriptions(self) -> dict[str, ModelInfo]:
        return {name: offer.info for name, offer in self.offers.items()}

    def find(self, name: str | None) -> Offer:
        offers = self.offers
        return offers[choose_model({k: offer.info for k, offer in offers.items()}, name).name]

    def refresh(self) -> None:
        """Load the files that have changed. One that does not load changes nothing."""
        if self._path is None:
            return
        now, offers = time.monotonic(), dict(self.offers)
        files = self._path.glob("[!.]*.[jJ][sS][oO][nN]") if self._is_folder else [self._path]
        for name, file in {file.stem: file for file in sorted(files)}.items():
            try:
                status = file.stat()
            except OSError:
                continue
            self._last_seen[name] = now
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if self._stamps.get(name) != stamp:
                self._stamps[name] = stamp
                self._load(name, file, offers)
        for name, seen in list(self._last_seen.items()):
            if now - seen > REMOVAL_SECONDS:
                del self._last_seen[name], self._stamps[name]
                if offers.pop(name, None):
                    log.warning("%s", printable(f"model {name} is withdrawn: its file is gone"))
        self.offers = offers

    def _load(self, name: str, file: Path, offers: dict[str, Offer]) -> None:
        old = offers.get(name)
        try:
            new = Offer.of(name, load(file))
            _ = new.model.engine  # built here, and not while a client waits
        except (Error, OSError, MemoryError) as error:
            self.failures += 1
            outcome = f"still serving version {old.info.version} of" if old else "not serving"
            log.warning("%s", printable(f"{outcome} {file.name}: {error}"))
            return
        if old is None or old.info != new.info:
            offers[name] = new
            if self.offers:
                log.warning("%s", printable(f"model {name} is now version {new.info.version}"))
