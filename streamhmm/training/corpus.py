"""All the training data, as shards that threads or a Dask cluster work through.

How the data is cut, and the order in which results are added, depend on the data alone. So the
model has the same bits at any thread count, and on any cluster.
"""

import os
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import accumulate, pairwise
from math import isqrt
from operator import add
from typing import Any, Self, TypeVar

from streamhmm.errors import Error
from streamhmm.training.recordings import Sources, is_lazy
from streamhmm.training.shard import Reading, Shard
from streamhmm.training.statistics import Job, Statistics

T = TypeVar("T")

MAX_SHARDS = 256
SHARD_FRAMES = 8_000  # the least average, so that a shard's fixed cost is negligible
MEMORY_BYTES = 256 << 20  # for all lazily loaded data


class Corpus:
    def __init__(self, sources: Sources, threads: int | None, executor: Any) -> None:
        if executor is not None and not hasattr(executor, "scheduler_info"):
            raise Error(
                f"executor must be a dask.distributed.Client, not {type(executor).__name__}"
            )
        groups = _grouped(sources)
        self.reading = Reading()
        more = f" and {len(sources) - 1} more" if len(sources) > 1 else ""
        self.description = f"{sources[0].name}{more}"
        self._cluster = executor
        self._shards: list[Any] = [
            Shard(index, group, MEMORY_BYTES // len(groups)) for index, group in enumerate(groups)
        ]
        self._pool: ThreadPoolExecutor | None = None
        self._threads = min(threads or _cores(), len(groups))
        self._is_lazy = is_lazy(sources[0].observations)
        if executor is not None:
            # As a task's result, a shard stays on its worker, and is rebuilt if that one dies.
            self._shards = executor.map(_resident, self._shards, pure=False)
        elif self._threads > 1:
            self._pool = ThreadPoolExecutor(self._threads - 1)

    def __len__(self) -> int:
        return len(self._shards)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._shards = []

    def each(self, method: Callable[..., T], *arguments: Any) -> list[T]:
        """`method(shard, reading, *arguments)` for every shard, in order."""
        call = _Call(method, (self.reading, *arguments))
        if self._cluster is not None:
            futures = self._cluster.map(call, self._shards, pure=False)
            results = self._cluster.gather(futures)
        elif self._pool and (method is Shard.statistics or self._is_lazy):
            results = self._on_threads(call, self._pool)
        else:
            results = map(call, self._shards)  # nothing in it releases the GIL
        return [_unwrapped(result) for result in results]

    def _on_threads(self, call: "_Call", pool: ThreadPoolExecutor) -> list[Any]:
        """The calling thread works too: waking a thread for each shard costs as much as a shard."""
        indexes = list(range(len(self._shards)))
        turns, results = iter(indexes), {}

        def work() -> None:
            for index in turns:
                results[index] = call(self._shards[index])

        others = [pool.submit(work) for _ in range(self._threads - 1)]
        try:
            work()
        finally:
            indexes.clear()  # after an interrupt, the others stop at their next shard
        for future in others:
            future.result()
        return [results[index] for index in range(len(self._shards))]

    def statistics(self, jobs: list[Job]) -> list[Statistics]:
        if self._pool:
            for job in jobs:
                _ = job.engine  # built once, not by every thread
        by_shard = self.each(Shard.statistics, jobs)
        return [reduce(add, parts) for parts in zip(*by_shard, strict=True)]


class _Call:
    """Bad data is returned, not raised: a worker would log it as a fault of its own."""

    def __init__(self, method: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._method, self._arguments = method, arguments

    def __call__(self, shard: Shard) -> Any:
        try:
            return self._method(shard, *self._arguments)
        except Error as error:
            return error


def _unwrapped(result: T | Error) -> T:
    if isinstance(result, Error):
        raise result
    return result


def _resident(shard: Shard) -> Shard:
    return shard


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _grouped(sources: Sources) -> list[Sources]:
    given = sources.observations()
    if all(map(is_lazy, given)):
        cuts = _even_cuts(len(given))  # no size is known yet
    else:
        cuts = _tapering_cuts(list(map(len if sources.are_alike else _size, given)))
    return [sources.part(start, stop) for start, stop in pairwise(sorted(cuts))]


def _even_cuts(items: int) -> set[int]:
    count = min(MAX_SHARDS, items)
    return {(shard * items + count - 1) // count for shard in range(count + 1)}


def _tapering_cuts(sizes: list[int]) -> set[int]:
    """Ever shorter runs of items, so that threads of any speed finish a pass together."""
    *starts, total = accumulate(sizes, initial=0)
    # Shards grow in both size and number. Two would divide the work three to one.
    wanted = min(total // SHARD_FRAMES, isqrt(3 * total // SHARD_FRAMES), MAX_SHARDS)
    count = wanted if wanted > 2 else 1

    def shard_of(index: int) -> int:
        from_end = total - starts[index] - (sizes[index] + 1) // 2
        return count - 1 - isqrt(from_end * count**2 // (total + 1))

    return {bisect_left(range(len(sizes)), shard, key=shard_of) for shard in range(count + 1)}


def _size(observations: Any) -> int:
    """An item that is not yet loaded counts as a full shard."""
    try:
        return SHARD_FRAMES if is_lazy(observations) else len(observations)
    except TypeError:
        return 1
