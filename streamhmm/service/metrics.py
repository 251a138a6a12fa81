"""Prometheus metrics, read from the server's own counts at each scrape."""

import re
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from streamhmm.errors import Error
from streamhmm.service.security import is_loopback
from streamhmm.service.server import Server
from streamhmm.service.traffic import LATENCY_BUCKETS


class Exporter:
    """Checks its address when built, and listens once started."""

    def __init__(self, address: str, may_be_remote: bool = False) -> None:
        match = re.fullmatch(r"([^/]+):([0-9]{1,5})", address)
        if not match or int(match[2]) > 65535:
            raise Error(f"{address!r} is not a metrics address such as 127.0.0.1:9570")
        self._host = "127.0.0.1" if match[1] == "localhost" else match[1]
        self._port = int(match[2])
        if not (may_be_remote or is_loopback(self._host)):
            raise Error(
                f"{address!r} is not a loopback address, and keys do not protect metrics: "
                "let anyone read them with --expose-metrics"
            )

    def start(self, server: Server) -> str:
        """Answer scrapes from a background thread, until the process ends. Returns the URL."""
        registry = CollectorRegistry()
        registry.register(ServerCollector(server))
        ProcessCollector(registry=registry)
        try:
            http, _ = start_http_server(self._port, self._host.strip("[]"), registry)
        except (OSError, UnicodeError) as error:
            raise Error(f"cannot listen on {self._host}:{self._port}: {error}") from None
        return f"http://{self._host}:{http.server_port}/metrics"


class ServerCollector(Collector):
    def __init__(self, server: Server) -> None:
        self._server = server

    def collect(self) -> Iterator[Metric]:
        report = self._server.dispatcher.report()
        for name, meaning, count in (
            ("frames", "Frames decoded.", report.frames),
            ("expired_streams", "Streams ended for being idle.", report.expired),
            ("dropped_replies", "Replies that a client could not take.", report.dropped_replies),
            ("replayed_updates", "Updates sent again to subscribers.", report.replayed_updates),
            ("replay_misses", "Replays of updates no longer held.", report.replay_misses),
            ("reload_failures", "Model files that did not load.", report.reload_failures),
        ):
            yield CounterMetricFamily(f"streamhmm_{name}", meaning, count)
        open_streams = sum(sum(versions.values()) for versions in report.streams.values())
        for name, meaning, value in (
            ("streams", "Open streams.", open_streams),
            ("stream_memory_bytes", "Memory counted against --max-memory.", report.memory),
            ("healthy", "0 while streams cannot be saved.", int(report.problem is None)),
        ):
            yield GaugeMetricFamily(f"streamhmm_{name}", meaning, value)

        errors = CounterMetricFamily("streamhmm_errors", "Refused requests.", labels=["code"])
        for code, count in report.errors.items():
            errors.add_metric([code], count)
        labels = ["model", "version"]
        offered = GaugeMetricFamily("streamhmm_model_info", "What new streams get.", labels=labels)
        for name, version in report.models.items():
            offered.add_metric([name, version], 1)
        in_use = GaugeMetricFamily("streamhmm_model_streams", "Open streams.", labels=labels)
        for name, versions in report.streams.items():
            for version, count in versions.items():
                in_use.add_metric([name, version], count)
        yield from (errors, offered, in_use, self._latency())

    def _latency(self) -> Metric:
        bounds = [*map(str, LATENCY_BUCKETS), "+Inf"]
        counts = accumulate(self._server.traffic.latency_counts.copy())
        return HistogramMetricFamily(
            "streamhmm_request_duration_seconds",
            "From reading a request to having its reply.",
            buckets=list(zip(bounds, counts, strict=True)),
            sum_value=self._server.traffic.latency_seconds,
        )
