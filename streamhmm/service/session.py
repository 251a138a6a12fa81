"""A client's requests that are not about one open stream, shared by both kinds of client."""

import secrets
from typing import Any

from streamhmm.errors import Error
from streamhmm.service import limits, messages, protocol
from streamhmm.service.link import Exchange, Links, next_id
from streamhmm.service.messages import ModelInfo, Report, StreamState
from streamhmm.service.producer import Producer
from streamhmm.service.protocol import expect


def models(links: Links) -> Exchange[dict[str, ModelInfo]]:
    welcome = yield from links.all[0].hello()
    return {info.name: info for info in welcome.models}


def open_stream(
    links: Links, name: str, snapshot: bytes | None, **options: Any
) -> Exchange[Producer]:
    limits.check_name(name)
    if snapshot is not None and not snapshot:
        raise Error("the snapshot is empty")
    link = links.home_of(name)
    request = messages.Open(
        next_id(), protocol.VERSION, name, token=secrets.token_hex(6), **options
    )
    reply, _ = yield from link.ask(request, snapshot or b"")
    return Producer(link, expect(messages.Opened, reply))


def describe(links: Links, model: str | None, stream: str | None) -> Exchange[ModelInfo]:
    welcome = yield from (links.home_of(stream) if stream else links.all[0]).hello()
    return protocol.choose_model({info.name: info for info in welcome.models}, model)


def current(links: Links, name: str) -> Exchange[StreamState]:
    limits.check_name(name)
    reply, _ = yield from links.home_of(name).ask(messages.Current(next_id(), name))
    return expect(StreamState, reply)


def status(links: Links) -> Exchange[dict[str, Report]]:
    reports = {}
    for link in links.all:
        reply, _ = yield from link.ask(messages.Status(next_id()))
        reports[link.address] = expect(Report, reply)
    return reports


class StreamHandle:
    """What a stream's owner can read without asking the server."""

    def __init__(self, producer: Producer) -> None:
        self.producer = producer
        self.name, self.model = producer.name, producer.opened.model

    @property
    def offset(self) -> int:
        """How many frames the server has acknowledged."""
        return self.producer.offset

    @property
    def durable(self) -> int | None:
        """How many of them it is known to have saved; None if it keeps no state."""
        return self.producer.durable

    @property
    def finished(self) -> bool:
        return self.producer.finished
