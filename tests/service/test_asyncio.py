"""The asyncio client and subscriber against real servers."""

import asyncio
import signal

import numpy as np
import pytest
from service.serving import MODELS, Restartable, assert_same, assert_whole, readings

import streamhmm as sh

ROOM = MODELS["room"]


def run(coroutine):
    asyncio.run(asyncio.wait_for(coroutine, 30))


async def collect(subscriber, streams=1):
    updates = []
    async for update in subscriber:
        updates.append(update)
        if sum(each.final for each in updates) == streams:
            return updates


def test_tasks_share_a_client_and_carry_on_after_a_kill(model_folder, tmp_path):
    async def feed(client, stream, x):
        got = await stream.push_all(np.split(x[10:50], 8))
        got.append((await client.push_many({stream: x[50:]}))[stream.name])
        decoder = sh.Decoder.restore(ROOM, await stream.snapshot())
        assert np.array_equal(await stream.forecast(2), decoder.forecast(2))
        return [*got, await stream.finish()]

    async def main(server):
        data = {f"s{k}": readings(60, k) for k in range(5)}
        async with (
            sh.AsyncClient(server.address) as client,
            sh.AsyncSubscriber(server.address) as subscriber,
        ):
            listening = asyncio.create_task(collect(subscriber, len(data)))
            streams = [await client.open(name, "room", lag=4) for name in data]
            firsts = await asyncio.gather(*(s.push(data[s.name][:10]) for s in streams))
            await asyncio.to_thread(server.restart)
            rests = await asyncio.gather(*(feed(client, s, data[s.name]) for s in streams))
            published = await listening
        for (name, x), first, rest in zip(data.items(), firsts, rests, strict=True):
            assert_whole([first, *rest], ROOM, x, lag=4)
            assert_whole([update for update in published if update.stream == name], ROOM, x, lag=4)

    with Restartable(model_folder, "--state-dir", tmp_path) as server:
        run(main(server))


@pytest.mark.parametrize("frames", [5, 30_000])
def test_a_cancelled_push_can_be_repeated(server, frames):
    async def main():
        async with sh.AsyncClient(server.address) as client:
            stream, x = await client.open("cancelled", "room"), readings(frames)
            server.send_signal(signal.SIGSTOP)
            try:
                with pytest.raises(TimeoutError):  # which only a loop that is not blocked raises
                    await asyncio.wait_for(stream.push(x), 0.1)
            finally:
                server.send_signal(signal.SIGCONT)
            assert_whole([await stream.push(x), await stream.finish()], ROOM, x)

    run(main())


def test_cancelling_a_receive_loses_no_update(server):
    async def produce(stream, x):
        for frame in x:
            await stream.push(frame)
        await stream.finish()

    async def main():
        async with (
            sh.AsyncClient(server.address) as client,
            sh.AsyncSubscriber(server.address, ["impatient"]) as subscriber,
        ):
            x, got, cancelled, rng = readings(300), [], 0, np.random.default_rng(0)
            producing = asyncio.create_task(produce(await client.open("impatient", "room"), x))
            while not (got and got[-1].final):
                receiving = asyncio.create_task(subscriber.receive())
                for _ in range(rng.integers(6)):
                    await asyncio.sleep(0)
                cancelled += receiving.cancel()
                await asyncio.wait([receiving])
                got += [] if receiving.cancelled() else [receiving.result()]
            await producing
        assert cancelled > 10
        assert_whole(got, ROOM, x)

    run(main())


def test_a_waiting_subscriber_serves_other_tasks_and_can_be_left(server):
    async def main():
        async with sh.AsyncClient(server.address) as client:
            stream = await client.open("waiting", "room")
            async with sh.AsyncSubscriber(server.address, ["waiting"]) as subscriber:
                assert await subscriber.receive(0.15) is None
                waiting = asyncio.create_task(subscriber.receive())
                await asyncio.sleep(0.02)
                assert (await subscriber.current("waiting")).offset == 0
                assert "room" in await subscriber.refresh_models()
                assert_same(await stream.push(readings(2)), await waiting)
                waiting = asyncio.create_task(subscriber.receive())
                await asyncio.sleep(0.02)
            with pytest.raises(sh.Error, match="closed"):
                await waiting

    run(main())


def test_a_silent_server_is_named(server):
    async def main():
        async with sh.AsyncClient(server.address, timeout=0.2) as client:
            for call in (client.models, sh.AsyncSubscriber(server.address, timeout=0.2).__aenter__):
                with pytest.raises(sh.ServerTimeout, match=server.address):
                    await call()

    server.send_signal(signal.SIGSTOP)
    try:
        run(main())
    finally:
        server.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("restart", [False, True])
def test_a_push_many_that_is_cancelled_halfway_can_be_repeated(model_folder, tmp_path, restart):
    async def main(server):
        async with sh.AsyncClient(server.address) as client:
            streams = [await client.open(f"s{k}", "room") for k in range(600)]
            x = readings(600 * 4).reshape(600, 4, 2)
            firsts = await client.push_many(streams, x[:, :2])
            pushing = asyncio.create_task(client.push_many(streams, x[:, 2:]))
            while streams[0].offset == 2:
                await asyncio.sleep(0)
            assert pushing.cancel()
            await asyncio.wait([pushing])
            assert {stream.offset for stream in streams} == {2}
            if restart:
                await asyncio.to_thread(server.restart)
            seconds = await client.push_many(streams, x[:, 2:])
            for stream, frames in zip(streams, x, strict=True):
                updates = [firsts[stream.name], seconds[stream.name], await stream.finish()]
                assert_whole(updates, ROOM, frames)

    options = ("--state-dir", tmp_path, "--checkpoint-interval", 3600) if restart else ()
    with Restartable(model_folder, *options) as server:
        run(main(server))
