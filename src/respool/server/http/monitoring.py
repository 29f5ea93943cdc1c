"""Request ids, Prometheus metrics, the access log, spans, and the limit on requests under way."""

import logging
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import asdict

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from respool import tracing
from respool.config import Settings
from respool.errors import Overloaded
from respool.models.failover import Failover
from respool.server.http import logs
from respool.server.http.errors import error_response
from respool.sessions.node.node import Node
from respool.sessions.node.webhooks import Webhooks

# How many bodies of the largest size may be held at once.
MAX_BODIES = 4
# What makes room, or says that there is none, must get through.
_ALWAYS_ADMITTED = re.compile(r"/health|/ready|/metrics|/api/runs/[^/]+/stop|/v1/responses/[^/]+/cancel")
_SMALL_BODY_BYTES = 1024
_GIVEN_ID = re.compile(rb"[\w.:-]{1,100}")
_METHODS = {"GET", "HEAD", "POST", "PATCH", "DELETE"}
_BUCKET_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)
_SWITCHING = 101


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


def _counter(name: str, help_text: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(name, help_text, labels=[label])
    for value, count in counts.items():
        family.add_metric([str(value)], count)
    return family


class RequestMonitor:
    """Middleware that gives each request an id, counts, logs and traces it, and refuses one too many."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._settings = settings
        self._max_held_bytes = MAX_BODIES * max(settings.max_body_bytes, 2**26)
        self._metrics = metrics
        self._body_bytes = 0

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
            await send(message)

        with tracing.root.request(scope.get("method", "GET"), scope["scheme"], headers) as span:
            try:
                await self._admit(scope, receive, send_with_id, self._size_of(headers))
            finally:
                # The route is its pattern, so no id or query is in it.
                route = getattr(scope.get("route"), "path", None)
                self._record(scope, route or "none", status, time.perf_counter() - began)
                span.responded(route, status, request_id.decode(), scope.get("respool.key"))

    async def _admit(self, scope: Scope, receive: Receive, send: Send, size: int) -> None:
        metrics = self._metrics
        is_small = size <= _SMALL_BODY_BYTES
        is_full = metrics.requests_under_way >= self._settings.max_requests
        is_full |= not is_small and self._body_bytes + size > self._max_held_bytes
        if is_full and not (is_small and _ALWAYS_ADMITTED.fullmatch(scope["path"])):
            message = "The server has too many requests under way. Try again soon."
            return await error_response(Overloaded(message, code="overloaded"), scope)(scope, receive, send)
        metrics.requests_under_way += 1
        self._body_bytes += size
        try:
            return await self._app(scope, receive, send)
        finally:
            metrics.requests_under_way -= 1
            self._body_bytes -= size

    def _size_of(self, headers: dict[bytes, bytes]) -> int:
        """One that is too large is refused unread, and one that gives no length counts as a sixteenth of that."""
        limit = self._settings.max_body_bytes
        size = limit // 16 if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))
        return size if size <= limit else 0

    def _record(self, scope: Scope, route: str, status: int, seconds: float) -> None:
        method = scope["method"] if scope.get("method") in _METHODS else "OTHER"
        self._metrics.requests.labels(method, route, status).observe(seconds)
        if logs.access_log.isEnabledFor(logging.INFO):
            fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
            logs.access_log.info("request", extra={"fields": fields | {"key": scope.get("respool.key")}})
