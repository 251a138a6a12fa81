"""`streamhmm status`: a health check of one server or several."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from streamhmm.cli.connection import Key, ServerKey, Servers, Timeout, addresses
from streamhmm.errors import Error
from streamhmm.io.text import printable

if TYPE_CHECKING:
    from streamhmm.service.messages import Report


def status(
    server: Servers = None,
    key: Key = None,
    server_key: ServerKey = None,
    as_json: Annotated[
        bool, Option("--json", help="Report as one JSON object, by address.")
    ] = False,
    timeout: Timeout = 3.0,
) -> None:
    """Report on servers. Exit 0 only if every one answers and has no problem.

    \b
    Examples:
      streamhmm status
      streamhmm status --server tcp://127.0.0.1:5570,tcp://127.0.0.1:5580 --json
    """
    import asyncio

    import msgspec

    from streamhmm.service.aio import AsyncClient

    async def ask(address: str) -> Report | str:
        async with AsyncClient(address, timeout, key=key, server_key=server_key) as client:
            try:
                return (await client.status())[address]
            except Error as error:
                return str(error)

    async def ask_all() -> list[Report | str]:
        """At once, so that silent servers cost one time-out together. Ctrl-C cancels them."""
        return await asyncio.gather(*map(ask, servers))

    if not (servers := addresses(server)):
        raise Error("--server names no address")
    answers = dict(zip(servers, asyncio.run(ask_all()), strict=True))
    records = {}
    for address, answer in answers.items():
        facts = {"problem": answer} if isinstance(answer, str) else msgspec.structs.asdict(answer)
        facts.pop("id", None)
        records[address] = {"healthy": facts["problem"] is None, **facts}
    if as_json:
        print(msgspec.json.encode(records).decode())
    else:
        for address, answer in answers.items():
            print(*map(printable, _lines(address, answer)), sep="\n")
    raise Exit(0 if all(record["healthy"] for record in records.values()) else 1)


def _lines(address: str, report: Report | str) -> Iterator[str]:
    if isinstance(report, str):
        yield f"{address}  DOWN: {report}"
        return
    yield f"{address}  {'ok' if report.problem is None else f'PROBLEM: {report.problem}'}"
    saving = "saves its streams" if report.durable else "keeps no state"
    yield f"  up {timedelta(seconds=round(report.uptime))}, {saving}"
    streams = sum(sum(versions.values()) for versions in report.streams.values())
    mebibytes = report.memory / 2**20
    yield f"  streams: {streams:,} open in {mebibytes:.1f} MiB, {report.expired:,} expired"
    yield f"  frames: {report.frames:,}"
    for name in sorted({*report.models, *report.streams}):
        uses = (f", {n:,} open on {version}" for version, n in report.streams.get(name, {}).items())
        yield f"  model {name}: {report.models.get(name, 'withdrawn')}{''.join(uses)}"
    troubles = {
        "dropped replies": report.dropped_replies,
        "replay misses": report.replay_misses,
        "model files that did not load": report.reload_failures,
    } | {f"refused as {code}": count for code, count in report.errors.items()}
    yield from (f"  {what}: {count:,}" for what, count in troubles.items() if count)
