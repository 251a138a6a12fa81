"""The client and the subscriber for asyncio. Each call is as in its blocking twin, but awaited."""

import asyncio
import contextlib
import math
from collections.abc import Iterable
from typing import Any, Self, TypeVar

import zmq
import zmq.asyncio

from streamhmm.checks import Floats
from streamhmm.service import DEFAULT_ADDRESS, DEFAULT_TIMEOUT, many, session
from streamhmm.service.link import Exchange, Links, Wait
from streamhmm.service.messages import ModelInfo, Report, StreamState
from streamhmm.service.producer import Producer, save_all
from streamhmm.service.security import KeyPath, credentials
from streamhmm.service.subscription import Subscription
from streamhmm.service.update import StreamUpdate

T = TypeVar("T")


class _Runner:
    """Calls from several tasks take turns."""

    def __init__(self, links: Links) -> None:
        self._links = links
        self._lock = asyncio.Lock()

    async def run(self, exchange: Exchange[T]) -> T:
        async with self._lock:
            if self._links.closed:
                raise self._links.closed_error()
            try:
                wait = next(exchange)
                while True:
                    wait = exchange.send(await self._receive(wait))
            except StopIteration as done:
                result: T = done.value
                return result
            except BaseException:
                exchange.close()  # it tidies up before the next call's turn
                raise

    async def _receive(self, wait: Wait) -> tuple[int, bytes] | None:
        sockets, seconds = wait
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        await asyncio.sleep(0)  # a backlog must not starve other tasks
        while True:
            if self._links.closed:
                raise self._links.closed_error()
            for index, socket in enumerate(sockets):
                with contextlib.suppress(zmq.Again):
                    return index, socket.recv(zmq.DONTWAIT)
            if (left := deadline - loop.time()) <= 0:
                return None
            poller = zmq.asyncio.Poller()
            for socket in sockets:
                poller.register(socket, zmq.POLLIN)
            await poller.poll(math.ceil(1000 * left))

    async def close(self) -> None:
        async with self._lock:
            self._links.close()


class AsyncStream(session.StreamHandle):
    def __init__(self, runner: _Runner, producer: Producer) -> None:
        super().__init__(producer)
        self._run = runner.run

    async def push(self, chunk: Any) -> StreamUpdate:
        """If this is cancelled, push the same chunk again."""
        return await self._run(self.producer.push(chunk))

    async def push_all(self, chunks: Iterable[Any]) -> list[StreamUpdate]:
        return await self._run(self.producer.push_all(chunks))

    async def finish(self, ended: bool = True) -> StreamUpdate:
        return await self._run(self.producer.finish(ended))

    async def forecast(self, steps: int) -> Floats:
        return await self._run(self.producer.forecast(steps))

    async def snapshot(self) -> bytes:
        return await self._run(self.producer.snapshot())

    async def checkpoint(self) -> int | None:
        return await self._run(self.producer.checkpoint())


class AsyncClient:
    def __init__(
        self,
        address: str | Iterable[str] = DEFAULT_ADDRESS,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        key: KeyPath | None = None,
        server_key: KeyPath | None = None,
    ) -> None:
        self._links = Links(address, timeout, credentials(key, server_key))
        self._runner = _Runner(self._links)

    async def models(self) -> dict[str, ModelInfo]:
        return await self._runner.run(session.models(self._links))

    async def describe(self, model: str | None = None, stream: str | None = None) -> ModelInfo:
        return await self._runner.run(session.describe(self._links, model, stream))

    async def open(self, name: str, model: str | None = None, **options: Any) -> AsyncStream:
        """Takes the options of `Client.open`, by keyword."""
        exchange = session.open_stream(self._links, name, None, model=model, **options)
        return AsyncStream(self._runner, await self._runner.run(exchange))

    async def restore(self, name: str, snapshot: bytes, model: str | None = None) -> AsyncStream:
        exchange = session.open_stream(self._links, name, snapshot, model=model)
        return AsyncStream(self._runner, await self._runner.run(exchange))

    async def push_many(self, streams: Any, chunks: Any = None) -> dict[str, StreamUpdate]:
        exchange = many.push_many(*many.paired(self._links, streams, chunks))
        return await self._runner.run(exchange)

    async def current(self, name: str) -> StreamState:
        return await self._runner.run(session.current(self._links, name))

    async def status(self) -> dict[str, Report]:
        return await self._runner.run(session.status(self._links))

    async def close(self) -> None:
        try:
            if not self._links.closed:
                await self._runner.run(save_all(self._links))
        finally:
            await self._runner.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class AsyncSubscriber(Subscription):
    async def __aenter__(self) -> Self:
        self._runner = _Runner(self._open_links())
        try:
            await self._runner.run(self._subscribe())
        except BaseException:
            self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self._runner.close()  # waits for a task that is polling the sockets
        finally:
            self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> StreamUpdate:
        update = await self.receive()
        assert update is not None
        return update

    async def receive(self, timeout: float = math.inf) -> StreamUpdate | None:
        for turn in self._turns(timeout):
            if update := await self._runner.run(turn):
                return update
        return None

    async def current(self, name: str) -> StreamState:
        exchange = session.current(self._entered_links(), name)
        return await self._runner.run(exchange)

    async def refresh_models(self) -> dict[str, ModelInfo]:
        self._entered_links()
        return await self._runner.run(self._refresh_models())
