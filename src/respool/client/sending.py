"""How a call becomes a request, and when it is tried again. No I/O."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

import httpx2
import orjson

from respool import __version__
from respool.client.calls import Call, plain
from respool.client.errors import ApiError

DEFAULT_URL = "http://127.0.0.1:8484"
LOOPBACK = ("127.0.0.1", "localhost", "::1")

_CONNECT_SECONDS = 10
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5
_PASSING_STATUSES = {None, 502, 503, 504}
_WITH_BODY = {"POST", "PUT", "PATCH"}


def http_options(url: str | None, token: str | None, timeout: float | None) -> dict[str, Any]:
    base = _base_url(url or os.environ.get("RESPOOL_URL") or DEFAULT_URL)
    token = (token or os.environ.get("RESPOOL_TOKEN", "")).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ApiError("Set RESPOOL_TOKEN to the server's token, one line of ASCII.", code="missing_token")
    return {
        "base_url": base,
        "headers": {"Authorization": f"Bearer {token}", "User-Agent": f"respool/{__version__}"},
        "timeout": httpx2.Timeout(timeout, connect=_CONNECT_SECONDS),
        # A proxy would learn the token, and could not reach this machine's loopback anyway.
        "trust_env": base.host not in LOOPBACK,
    }


def build(http: httpx2.Client | httpx2.AsyncClient, call: Call[Any], **options: Any) -> httpx2.Request:
    """The HTTP request for a call. Every try sends the same one, so the server knows a repeated POST by its key."""
    if call.method in _WITH_BODY:
        options["content"] = _encoded(call.body or {})
        options["headers"] = {"Content-Type": "application/json"}
    if call.method == "POST":
        options["headers"]["Idempotency-Key"] = call.idempotency_key or secrets.token_hex(16)
    query = {name: plain(value) if isinstance(value, date) else value for name, value in call.query.items()}
    return http.build_request(call.method, call.path, params=query or None, **options)


def _encoded(body: Mapping[str, Any]) -> bytes | str:
    try:
        return orjson.dumps(body, default=plain)
    except TypeError:  # half a character, which the server mends, or a value that neither can send
        return json.dumps(body, default=plain)


class Retries:
    """The pauses between the tries of one request."""

    def __init__(self, count: int) -> None:
        self._pauses: Iterator[float] = (
            min(_FIRST_PAUSE_SECONDS * 2**tries, _LONGEST_PAUSE_SECONDS) for tries in range(count)
        )

    def pause_after(self, error: ApiError, method: str = "GET") -> float:
        """How long to wait before the next try. Raises `error` unless another try may go better."""
        # A DELETE that got through would be answered with a misleading 404 the second time.
        is_safe = (
            method != "DELETE" or error.status == 503 or isinstance(error.__cause__, httpx2.ConnectError)
        )
        if is_safe and error.status in _PASSING_STATUSES and (pause := next(self._pauses, None)):
            return pause
        raise error


def _base_url(url: str) -> httpx2.URL:
    """Parse the server's address. It may end in `/v1`, as the server prints it for OpenAI's clients."""
    try:
        base = httpx2.URL(url.strip().rstrip("/").removesuffix("/v1"))
    except httpx2.InvalidURL:
        base = httpx2.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise ApiError(f"The server's address must be a URL such as {DEFAULT_URL}.", code="invalid_url")
    return base
