"""Seeded malformed and mutated messages, through everything in the server but its sockets."""

import json
import random
import struct
from collections import Counter

import numpy as np
from service.serving import MODELS, assert_same, readings

import streamhmm as sh
from streamhmm import snapshot
from streamhmm.service import limits, messages, protocol

MESSAGES = 100_000
ODD_VALUES = [
    *(None, True, False, -1, 0, 1, 2, 7, 2**31, 2**53, 2**64, 0.5, 1e308),
    *(
        "",
        "json",
        "int64",
        "push",
        "finish",
        "weather",
        "bystander",
        "../x",
        "\0",
        "\ud800",
        "é" * 300,
    ),
    *([], [0], [2**53, 2**53], ["bystander"], ["target", "target"], [[[]]], {}, {"op": 1}),
]
ODD_BODIES = [
    *(b"", b"[[]]", b'[["a",null]]', b"[[1e999,1]]", b"[[%d,1]]" % 10**400, b"[" * 5000),
    *(struct.pack("<4d", *[value] * 4) for value in (np.inf, np.nan, 1e308, -5e-324)),
]
CODES = {
    *("malformed", "bad_shape", "bad_input", "bad_name", "too_large", "unsupported_protocol"),
    *("unknown_model", "unknown_stream", "gap", "already_decoded", "conflict", "restarted"),
    *("superseded", "finished", "impossible", "full"),
}


def valid_requests(target, saved):
    place = {"stream": target.name, "lease": target.lease, "offset": target.offset}
    flags = {"more": False, "continues": False, "replay": False, "awaited": 0}
    many = {"streams": [target.name], "leases": [target.lease], "offsets": [target.offset]}
    opening = {"op": "open", "protocol": 1, "stream": "new", "model": "room", "lag": 3}
    push, frames = {"op": "push", "frames": 2, "encoding": "float64", **place, **flags}, bytes(32)
    return [
        ({"op": "hello", "protocol": 1}, b""),
        (opening | {"smooth": True, "follow": True, "resume": True, "token": "abc"}, b""),
        (opening, saved),
        (push, frames),
        (push | {"more": True}, frames),
        (push | {"continues": True}, frames),
        (push | {"encoding": "json"}, b"[[1,null],[0.5,2]]"),
        ({"op": "push_many", "frames": [2], "encoding": "float64", **many}, frames),
        ({"op": "forecast", "steps": 2, **place}, b""),
        *(({"op": op, **place}, b"") for op in ("finish", "snapshot", "checkpoint")),
        ({"op": "ping", "token": "abc", "streams": ["target"], "run": "", "since": 0}, b""),
        ({"op": "replay", "stream": target.name, "epoch": target.epoch, "start": 0}, b""),
        *(({"op": op, "stream": target.name}, b"") for op in ("locate", "current", "status")),
    ]


def spliced(rng, data):
    at = rng.randrange(len(data) + 1)
    return data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.randrange(3) :]


def mutated(rng, header, body):
    header, kind = {"id": 1, **header}, rng.randrange(8)
    if kind < 3:
        for field in rng.sample(list(header), rng.choice([1, 1, 2])):
            header[field] = rng.choice(ODD_VALUES)
    elif kind == 3:
        del header[rng.choice(list(header))]
    elif kind == 4:
        body = rng.choice([spliced(rng, body), rng.choice(ODD_BODIES), rng.randbytes(len(body))])
    message = json.dumps(header).encode() + b"\n" + body
    if kind in (5, 6):
        return spliced(rng, message)
    if kind == 7:
        cut = message[: rng.randrange(len(message))]
        return rng.choice([cut, rng.randbytes(rng.randrange(40)), rng.choice(ODD_BODIES)])
    return message


def test_each_message_gets_an_answer_or_a_coded_error_and_no_other_stream_changes(
    wire, monkeypatch
):
    monkeypatch.setattr(limits, "FINISHED_STREAMS_KEPT", 20)  # or pings would list thousands
    bystander, decoder, x = wire.open("bystander"), sh.Decoder(MODELS["room"]), readings(50)
    assert_same(wire.run(bystander.push(x)), decoder.push(x))
    rng, codes, saved = random.Random(0), Counter(), decoder.snapshot()
    for count in range(MESSAGES):
        if count % 10 == 0:
            wire.published.clear()
            for name in ("target", "new"):
                if (old := wire.streams.latest.get(name)) and old.decoder:
                    old.roll_back()
                    wire.streams.end(old, expired=True)
            wire.ask(messages.Open(1, 1, "target", "room"))
            requests = valid_requests(wire.streams.latest["target"], saved)
        message = mutated(rng, *rng.choice(requests))
        reply, _ = wire.send(message)
        if isinstance(reply, messages.Refusal):
            assert reply.code in CODES and reply.message, (message, reply)
            codes[reply.code] += 1
        else:
            protocol.unpack(protocol.REQUESTS, message)  # what is answered was well formed
    assert codes.total() > 0.7 * MESSAGES and len(codes) >= 10, codes
    assert wire.run(bystander.snapshot()) == saved
    assert_same(wire.run(bystander.push(x)), decoder.push(x))


def test_a_damaged_snapshot_with_a_good_checksum_is_refused_or_harmless(wire):
    model, rng, codes = MODELS["room"], random.Random(0), Counter()
    decoder = sh.Decoder(model, 4, True, True, True)
    decoder.push(readings(20))
    for count in range(2000):
        options, state = snapshot.unpack(model.fingerprint, decoder.snapshot())
        if count % 2:
            name = rng.choice(list(state["tables"]))
            state["tables"][name] = spliced(rng, state["tables"][name])
        else:
            field = rng.choice(["lag", "seen", "released", "agreed", "last_released"])
            (options if field == "lag" else state)[field] = rng.choice([-2, 0, 3, 21, 2**40, 2**62])
        try:
            stream = wire.open(
                f"s{count}", snapshot=snapshot.pack(model.fingerprint, options, state)
            )
            wire.run(stream.push(readings(6)))
            wire.run(stream.finish())
        except sh.Error as error:
            codes[getattr(error, "code", "impossible")] += 1
    assert codes["bad_input"] and codes.keys() <= CODES, codes
