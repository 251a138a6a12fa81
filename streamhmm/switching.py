"""Moves a running stream to another version of its model."""

import numpy as np

from streamhmm.checks import Floats
from streamhmm.decoder import Decoder
from streamhmm.model import HMM
from streamhmm.snapshot import pack, unpack


def obstacle(decoder: Decoder, model: HMM) -> str | None:
    """Why the stream cannot move to `model`, if it cannot."""
    old = decoder.model
    if old.state_names != model.state_names:
        return "the states differ"
    if (old.n_features, old.features, _symbols(old)) != (
        model.n_features,
        model.features,
        _symbols(model),
    ):
        return "the features or symbols differ"
    if old.audio != model.audio:
        return "the audio settings differ"
    if any(getattr(old, k) != getattr(model, k) for k in ("labels", "first_states", "last_states")):
        return "the labels differ"
    same_arcs = all(map(np.array_equal, old.arcs[:2], model.arcs[:2]))
    if (decoder.smooth or decoder.legal) and not same_arcs:
        return "it looks back over its lag, and other transitions are possible"
    return None


def _symbols(model: HMM) -> list[object]:
    return [part.symbols for part in model.emission.leaves() if hasattr(part, "symbols")]


def switched(decoder: Decoder, model: HMM, posterior: Floats) -> Decoder:
    """A decoder that takes its next step from `posterior`, the last filtered one, under `model`.

    The paths that are waiting for their deadline carry over.
    """
    options, state = unpack(decoder.model.fingerprint, decoder.snapshot())
    if not decoder.offset:
        return Decoder(model, **options)
    tables, n = state["tables"], model.n_states
    with np.errstate(divide="ignore", invalid="ignore"):
        # Where the posterior underflowed, the best path's score still keeps the state alive.
        paths = np.frombuffer(tables["paths"], "<f8")
        logs = np.where(posterior > 0, np.log(posterior), np.minimum(paths - paths.max(), -700))
        predicted = np.full(n, -np.inf)
        sources, targets, probabilities = model.arcs
        np.logaddexp.at(predicted, targets, logs[sources] + np.log(probabilities))
        # Every model can read rows that are in logs; a sign bit on the first value marks them.
        rows = np.frombuffer(tables["filtered"], "<f8").reshape(-1, n)
        rows = np.where(np.signbit(rows[:, :1]), rows, np.log(rows))
        rows[:, 0] = -np.abs(rows[:, 0])
    log_likelihood = np.frombuffer(tables["scalars"], "<f8")[2]
    changed = {
        "scalars": [1.0, 1.0, log_likelihood],  # in logs, and normalised
        "belief": [predicted] if model.end is None else [predicted, logs],
        "factors": np.ones(n),
        "filtered": rows,
    }
    tables.update({name: np.asarray(table, "<f8").tobytes() for name, table in changed.items()})
    return Decoder.restore(model, pack(model.fingerprint, options, state))
