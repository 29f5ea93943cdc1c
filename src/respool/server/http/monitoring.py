"""Request ids, Prometheus metrics, the access log and spans."""

import logging
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from respool import tracing
from respool.models.failover import Failover
from respool.server.http import logs
from respool.sessions.node.node import Node
from respool.sessions.node.webhooks import Webhooks
from respool.sessions.schedules.manage import Schedules

_GIVEN_ID = re.compile(rb"[\w.:-]{1,100}")
_METHODS = {"GET", "HEAD", "POST", "PATCH", "DELETE"}
_BUCKET_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)
_SWITCHING = 101
# About what a connection buffers before it makes a writer wait.
_BUFFERED_BYTES = 2**16


class Metrics(Collector):
    """A node's Prometheus metrics. No label holds anything that a request chose."""

    def __init__(self, node: Node) -> None:
        self.requests_under_way = 0
        self._node = node
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.requests = Histogram(
            "respool_request_seconds",
            "Requests, from their first byte to their last.",
            ("method", "route", "status"),
            buckets=_BUCKET_SECONDS,
            registry=self._registry,
        )

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        node = self._node
        yield GaugeMetricFamily("respool_requests_under_way", "With open streams.", self.requests_under_way)
        yield GaugeMetricFamily(
            "respool_runs_under_way", "With those that wait for an approval.", len(node.live)
        )
        yield GaugeMetricFamily("respool_writes_waiting", "For the database.", node.db.waiting_writes)
        yield _counter("respool_runs", "Runs that have ended.", "status", dict(node.live.ended))
        yield _counter("respool_model_calls", "Model calls of runs.", "purpose", dict(node.journals.calls))
        yield _counter(
            "respool_tokens",
            "Their tokens. Reasoning is a part of output.",
            "kind",
            asdict(node.journals.usage),
        )
        yield from _model_metrics(node.models.failover)
        yield from _webhook_metrics(node.webhooks)
        yield from _schedule_metrics(node.schedules)


def _model_metrics(failover: Failover) -> Iterator[Metric]:
    attempts = CounterMetricFamily(
        "respool_model_attempts", "Attempts to get an answer, by how they ended.", labels=["model", "outcome"]
    )
    for labels, count in failover.outcomes.items():
        attempts.add_metric(labels, count)
    yield attempts
    left_alone = GaugeMetricFamily("respool_model_left_alone", "1 while it keeps failing.", labels=["model"])
    for name, is_open in {route.name: each.is_open for route, each in failover.breakers.items()}.items():
        left_alone.add_metric([name], is_open)
    yield left_alone


def _webhook_metrics(webhooks: Webhooks) -> Iterator[Metric]:
    backlog = GaugeMetricFamily(
        "respool_webhook_backlog", "Events that wait, on all nodes.", labels=["webhook"]
    )
    outcomes = CounterMetricFamily(
        "respool_webhook_deliveries",
        "Attempts, and events that were given up.",
        labels=["webhook", "outcome"],
    )
    for name, sender in webhooks.senders.items():
        backlog.add_metric([name], sender.waiting)
        for outcome, count in sender.outcomes.items():
            outcomes.add_metric([name, outcome], count)
    yield from (backlog, outcomes)


def _schedule_metrics(schedules: Schedules) -> Iterator[Metric]:
    states = GaugeMetricFamily("respool_schedules", "Those of all nodes.", labels=["state"])
    for state, count in schedules.timer.counts.items():
        states.add_metric([state], count)
    yield states
    yield _counter(
        "respool_schedule_firings", "By how they began.", "outcome", dict(schedules.firer.outcomes)
    )


def _counter(name: str, help_text: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(name, help_text, labels=[label])
    for value, count in counts.items():
        family.add_metric([str(value)], count)
    return family


class RequestMonitor:
    """Middleware that gives each request an id, and counts, logs and traces it."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics
        self._histogram_for = cache(metrics.requests.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        began = time.perf_counter()
        status = _SWITCHING
        given = headers.get(b"x-request-id", b"")
        request_id = given if _GIVEN_ID.fullmatch(given) else b"req_" + secrets.token_hex(8).encode()
        logs.request_id.set(request_id.decode())

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"].endswith("response.start"):
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            is_last = message["type"] == "http.response.body" and not message.get("more_body")
            if is_last and len(message.get("body", b"")) > _BUFFERED_BYTES:
                # The second send waits for the client, so a reply that nobody reads still counts as under way.
                await send({**message, "more_body": True})
                message = {**message, "body": b""}
            await send(message)

        with tracing.root.request(scope.get("method", "GET"), scope["scheme"], headers) as span:
            self._metrics.requests_under_way += 1
            try:
                await self._app(scope, receive, send_with_id)
            finally:
                self._metrics.requests_under_way -= 1
                # The route is its pattern, so no id or query is in it.
                route = getattr(scope.get("route"), "path", None)
                self._record(scope, route or "none", status, time.perf_counter() - began)
                span.responded(route, status, request_id.decode(), scope.get("respool.key"))

    def _record(self, scope: Scope, route: str, status: int, seconds: float) -> None:
        method = scope["method"] if scope.get("method") in _METHODS else "OTHER"
        self._histogram_for(method, route, status).observe(seconds)
        if logs.access_log.isEnabledFor(logging.INFO):
            fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
            logs.access_log.info("request", extra={"fields": fields | {"key": scope.get("respool.key")}})
