"""Request ids, Prometheus metrics, the access log, and the limit on requests under way."""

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

from respool.config import Settings
from respool.errors import Overloaded
from respool.server.http import logs
from respool.server.http.errors import error_response
from respool.sessions.node.node import Node

# How many bodies of the largest size may be held at once.
MAX_BODIES = 4
# What makes room, or says that there is none, must get through.
_ALWAYS_TAKEN = re.compile(r"/health|/ready|/metrics|/api/runs/[^/]+/stop|/v1/responses/[^/]+/cancel")
_SMALL_BODY_BYTES = 1024
_GIVEN_ID = re.compile(rb"[\w.:-]{1,100}")
_METHODS = {"GET", "HEAD", "POST", "PATCH", "DELETE"}
_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)
_SWITCHING = 101


class Traffic:
    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self._app = app
        self._settings = settings
        self._metrics = metrics
        self._body_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, began, status = dict(scope["headers"]), time.perf_counter(), _SWITCHING
        given = headers.get(b"x-request-id", b"")
        request_id = given if _GIVEN_ID.fullmatch(given) else b"req_" + secrets.token_hex(8).encode()
        logs.request_id.set(request_id.decode())

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"].endswith("response.start"):
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            await self._admit(scope, receive, send_with_id, self._size_of(headers))
        finally:
            self._record(scope, status, time.perf_counter() - began)

    async def _admit(self, scope: Scope, receive: Receive, send: Send, size: int) -> None:
        metrics, settings = self._metrics, self._settings
        is_full = metrics.requests_under_way >= settings.max_requests
        is_full |= size > _SMALL_BODY_BYTES and self._body_bytes + size > MAX_BODIES * max(
            settings.max_body_bytes, 2**26
        )
        if is_full and not (size <= _SMALL_BODY_BYTES and _ALWAYS_TAKEN.fullmatch(scope["path"])):
            refusal = Overloaded(
                "The server has too many requests under way. Try again soon.", code="overloaded"
            )
            return await error_response(refusal)(scope, receive, send)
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

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """The route is its pattern, so no id or query is in it."""
        method = scope["method"] if scope.get("method") in _METHODS else "OTHER"
        route = getattr(scope.get("route"), "path", "none")
        self._metrics.requests.labels(method, route, status).observe(seconds)
        if logs.access_log.isEnabledFor(logging.INFO):
            fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
            logs.access_log.info("request", extra={"fields": fields | {"key": scope.get("respool.key")}})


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
