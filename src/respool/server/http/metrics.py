"""Prometheus metrics. No label holds anything that a request chose."""

from collections.abc import Iterator
from dataclasses import asdict

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from respool.sessions.node.node import Node

_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)


class Metrics(Collector):
    def __init__(self, node: Node) -> None:
        self.requests_under_way = 0
        self._node = node
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        about, labels = "Requests, from their first byte to their last.", ("method", "route", "status")
        self.requests = Histogram(
            "respool_request_seconds", about, labels, buckets=_SECONDS, registry=self._registry
        )

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        node, journals = self._node, self._node.journals
        yield GaugeMetricFamily("respool_requests_under_way", "With open streams.", self.requests_under_way)
        yield GaugeMetricFamily(
            "respool_runs_under_way", "With those that wait for an approval.", len(node.live)
        )
        yield GaugeMetricFamily("respool_writes_waiting", "For the database.", node.db.waiting_writes)
        yield _counter("respool_runs", "Runs that have ended.", "status", dict(node.live.ended))
        yield _counter("respool_model_calls", "Model calls of runs.", "purpose", dict(journals.calls))
        yield _counter(
            "respool_tokens", "Their tokens. Reasoning is a part of output.", "kind", asdict(journals.usage)
        )


def _counter(name: str, about: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(name, about, labels=[label])
    for value, count in counts.items():
        family.add_metric([str(value)], count)
    return family
