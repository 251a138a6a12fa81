"""Kills a loaded server again and again, then checks every bit that producers and a subscriber got.

From tests/: python -m service.faults --kills 50
"""

import argparse
import itertools
import random
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from service.serving import MODELS, Restartable, assert_whole, wait_until

import streamhmm as sh

MODEL = MODELS["room"]
TIMEOUT = 60
# Smoothing over this lag is enough work to split a push of 1,000 frames into parts.
IN_PARTS = {"lag": 2000, "smooth": True}


class Load:
    """Each method is one producer, which runs until `stopping`."""

    def __init__(self, address):
        self.address, self.stopping = address, threading.Event()
        self.options, self.sent, self.got = {}, defaultdict(list), defaultdict(list)

    def open(self, client, name, **options):
        self.options[name] = options
        return client.open(name, **options)

    def chunk(self, stream, rng, most=8):
        self.sent[stream.name].append(rng.normal(0.5, 1.5, (rng.integers(most // 2, most), 2)))
        return self.sent[stream.name][-1]

    def push(self, stream, chunk):
        self.got[stream.name].append(stream.push(chunk))

    def finish(self, stream):
        self.got[stream.name].append(stream.finish())

    def plain(self, client, rng):
        stream = self.open(client, "plain")
        while not self.stopping.wait(0.002):
            self.push(stream, self.chunk(stream, rng))
        self.finish(stream)

    def in_parts(self, client, rng):
        stream = self.open(client, "parts", **IN_PARTS)
        while not self.stopping.wait(0.2):
            self.push(stream, self.chunk(stream, rng, 2 * stream.producer.opened.message_frames))
        self.finish(stream)

    def pipelined(self, client, rng):
        stream = self.open(client, "pipelined", lag=9, smooth=True, eager=True)
        while not self.stopping.wait(0.02):
            self.got[stream.name] += stream.push_all([self.chunk(stream, rng) for _ in range(20)])
        self.finish(stream)

    def many(self, client, rng):
        streams = [self.open(client, f"many-{k}", lag=k, legal=k % 2 == 1) for k in range(10)]
        while not self.stopping.wait(0.01):
            for name, update in client.push_many({s: self.chunk(s, rng) for s in streams}).items():
                self.got[name].append(update)
        for stream in streams:
            self.finish(stream)

    def short_lived(self, client, rng):
        for count in itertools.count():
            stream = self.open(client, f"short-{count}", lag=3)
            self.push(stream, self.chunk(stream, rng))
            self.finish(stream)
            if self.stopping.wait(0.02):
                return

    def produce(self, producer, seed):
        with sh.Client(self.address, TIMEOUT) as client:
            producer(client, np.random.default_rng(seed))


def listen(subscriber, expected, done):
    """A `MissedFrames` fails the run."""
    published, finals = defaultdict(list), 0
    while not done.is_set() or finals < len(expected):
        was_done = done.is_set()
        if update := subscriber.receive(10 if was_done else 0.1):
            published[update.stream].append(update)
            finals += update.final
        else:
            assert not was_done, "a stream never ended"
    return published


def fault_run(folder, kills, seed=0):
    MODEL.save(folder / "room.json")
    rng, done, began = random.Random(seed), threading.Event(), time.monotonic()
    options = ("--state-dir", folder / "state", "--checkpoint-interval", 0.2)
    with (
        Restartable(folder / "room.json", *options) as server,
        sh.Subscriber(server.address, timeout=TIMEOUT) as subscriber,
        ThreadPoolExecutor(6) as pool,
    ):
        load = Load(server.address)
        listening = pool.submit(listen, subscriber, load.options, done)
        kinds = [load.plain, load.in_parts, load.pipelined, load.many, load.short_lived]
        running = [pool.submit(load.produce, kind, seed + k) for k, kind in enumerate(kinds)]
        try:
            for _ in range(kills):
                # No kill counts until the server is answering producers again.
                answered = len(load.got["plain"])
                wait_until(lambda before=answered: len(load.got["plain"]) > before, TIMEOUT)
                time.sleep(rng.uniform(0, 0.8))
                server.restart()
        finally:
            load.stopping.set()
            failures = [future.exception() for future in running]
            done.set()
        for failure in filter(None, failures):
            raise failure
        published = listening.result()
    assert published.keys() == load.options.keys()
    for name, options in load.options.items():
        frames = np.concatenate([np.empty((0, 2)), *load.sent[name]])
        for updates in (load.got[name], published[name]):
            assert_whole(updates, MODEL, frames, **options)
    return {
        "kills": kills,
        "streams": len(load.options),
        "pushes": sum(map(len, load.sent.values())),
        "frames": sum(len(chunk) for chunks in load.sent.values() for chunk in chunks),
        "seconds": round(time.monotonic() - began),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print("no frame lost or doubled:", fault_run(Path(scratch), given.kills, given.seed))
