"""The Dask cluster behind `train --scheduler`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from streamhmm.cli.terminal import say
from streamhmm.errors import Error
from streamhmm.extras import require

if TYPE_CHECKING:
    from streamhmm.io.sequences import Mapper


@contextmanager
def connected(address: str | None) -> Iterator[tuple[Any, "Mapper"]]:
    """Yield the executor for `fit`, and a `map` that runs where the files are."""
    if address is None:
        yield None, map
        return
    distributed = require("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def on_workers(function: Callable[[Any], Any], items: Sequence[Any]) -> Any:
        # Not pure, since a file may have changed since another job read it.
        return client.gather([client.submit(function, item, pure=False) for item in items])

    with client:
        if not client.nthreads():
            say(f"Waiting for the scheduler at {address} to get a worker.")
        try:
            yield client, on_workers
        except (distributed.KilledWorker, CancelledError) as error:
            raise Error(f"the cluster at {address} gave up: {error}") from None
