"""The sensor model through a server process on loopback, against a bare pyzmq echo."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zmq

import streamhmm as sh
from benchmarks import cores
from benchmarks.harness import Finding, Study
from benchmarks.servers import running, serving
from benchmarks.workloads import workload
from streamhmm.service.limits import PIPELINE_MESSAGES

TURNS = 7
TRIPS = 2000
STREAMS = 1000
HEADING = (
    "The sensor model through `streamhmm serve` and `sh.Client`, two cores, no state folder.\n"
    f"The echo exchanges messages of the same sizes. Each figure is the median of {TURNS} turns.\n"
)
REQUEST_HEADER, REPLY_HEADER = 100, 220  # bytes


@contextmanager
def _connections(core_count: int = 2) -> Iterator[tuple[sh.Client, zmq.Socket]]:
    cores.pin(core_count)
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context:
        workload("sensor").model().save(Path(folder, "sensor.json"))
        with (
            serving(folder) as address,
            running("benchmarks.echo") as echo_address,
            sh.Client(address) as client,
            context.socket(zmq.DEALER) as echo,
        ):
            echo.connect(echo_address)
            yield client, echo
    cores.pin(1)


def _echo_request(frames: int) -> bytes:
    reply = REPLY_HEADER + 8 + frames * 80
    return reply.to_bytes(4, "little").ljust(REQUEST_HEADER + frames * 48)


def _seconds(call: Callable[[], Any]) -> float:
    begin = time.perf_counter()
    call()
    return time.perf_counter() - begin


def _in_turns(*measures: Callable[[], Any]) -> Any:
    return np.median([[measure() for measure in measures] for _ in range(TURNS)], axis=0)


def _require_local_answer(update: sh.Update, frames: Any) -> None:
    local = sh.Decoder(workload("sensor").model()).push(frames)
    if update.log_likelihood != local.log_likelihood:
        raise AssertionError("the server's answer differs from a local decoder's")


def _round_trip(core_count: int, _: int) -> Finding:
    x, request = workload("sensor").x[:TRIPS], _echo_request(1)

    def percentiles(trip: Callable[[Any], Any]) -> Any:
        return 1e6 * np.percentile([_seconds(partial(trip, frame)) for frame in x], [50, 99])

    with _connections(core_count) as (client, echo):
        stream = client.open("one")
        ours, bare = _in_turns(
            lambda: percentiles(stream.push),
            lambda: percentiles(lambda _: (echo.send(request), echo.recv())),
        )
        _require_local_answer(stream.push(x[:0]), np.tile(x, (TURNS, 1)))
    rows = list(zip(("median", "p99"), ours, bare, (1.4, 2.0), strict=True))
    return Finding(
        "; ".join(
            f"{k} {a:.0f} us, echo {b:.0f}: {a / b:.2f}x (at most {t}x)" for k, a, b, t in rows
        ),
        [name for name, a, b, target in rows if a / b > target],
    )


def _pipelined(frames: int, count: int, _: int) -> Finding:
    x = np.resize(workload("sensor").x, (count, frames, 6))
    chunks, request = list(x), _echo_request(frames)

    def echo_all() -> None:
        for sent in range(count + PIPELINE_MESSAGES):
            if sent >= PIPELINE_MESSAGES:
                echo.recv()
            if sent < count:
                echo.send(request)

    with _connections() as (client, echo):
        stream = client.open("pipe")
        ours, bare = count / _in_turns(
            lambda: _seconds(lambda: stream.push_all(chunks)), lambda: _seconds(echo_all)
        )
        _require_local_answer(stream.push(x[0, :0]), np.tile(x.reshape(-1, 6), (TURNS, 1)))
    figures = f"{ours:,.0f} messages/s, echo {bare:,.0f}: {ours / bare:.2f} (at least 0.5)"
    return Finding(figures, ["rate"] * int(ours < bare / 2))


def _push_many(_: int) -> Finding:
    x = workload("sensor").x[: 20 * STREAMS].reshape(20, STREAMS, 1, 6)
    with _connections() as (client, _echo):
        streams = [client.open(f"room-{k}") for k in range(STREAMS)]
        pushes = list(zip(streams, x[0], strict=True))
        together, apart = _in_turns(
            lambda: _seconds(lambda: [len(client.push_many(streams, step)) for step in x]) / len(x),
            lambda: _seconds(lambda: [stream.push(frame) for stream, frame in pushes]),
        )
        _require_local_answer(streams[0].push([]), np.tile([*x[:, 0, 0], x[0, 0, 0]], (TURNS, 1)))
    figures = (
        f"{STREAMS / together:,.0f} frames/s, one message a frame {STREAMS / apart:,.0f}: "
        f"{apart / together:.1f}x (at least 30x)"
    )
    return Finding(figures, ["rate"] * int(apart < 30 * together))


def cells() -> Iterator[Study]:
    yield Study("service/round-trip", HEADING, partial(_round_trip, 2))
    # On one core no time goes into waking an idle one, so our own work shows in full.
    yield Study("service/round-trip-1-core", HEADING, partial(_round_trip, 1))
    yield Study("service/pipelined-1", HEADING, partial(_pipelined, 1, 10_000))
    yield Study("service/pipelined-256", HEADING, partial(_pipelined, 256, 2_000))
    yield Study("service/push-many", HEADING, _push_many)
