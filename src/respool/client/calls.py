"""A call as data: how it becomes a request, when it is tried again, and how it serves both clients. No I/O.

This package imports httpx and asyncio where it uses them, since a command that only reads needs neither.
"""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload
from urllib.parse import quote
from uuid import uuid4

import orjson
from pydantic import TypeAdapter

from respool import __version__
from respool.client.errors import ApiError
from respool.client.results import Page

if TYPE_CHECKING:
    import httpx2


P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8484"
LOOPBACK = ("127.0.0.1", "localhost", "::1")

_CONNECT_SECONDS = 10
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5
_PASSING_STATUSES = {None, 502, 503, 504}
_WITH_BODY = {"POST", "PUT", "PATCH"}

_adapter = functools.cache(TypeAdapter)


@dataclass(frozen=True, slots=True)
class ApiCall(Generic[T]):
    """A request to a route, and the type of its result. `turn_page` gives the query for the next page."""

    method: str
    path: str
    result: type[T]
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    idempotency_key: str | None = None
    turn_page: Callable[[T], Mapping[str, Any]] | None = None

    def read(self, reply: httpx2.Response) -> T:
        try:
            return self.parse(reply.content)
        except ValueError as error:
            raise ApiError.unexpected(reply) from error

    def parse(self, content: bytes) -> T:
        body = content if self.result is bytes else json.loads(content)
        result: T = _adapter(self.result).validate_python(body)  # type: ignore[arg-type]
        if isinstance(result, Page) and result.has_more and self.turn_page:
            result._next = replace(self, query={**self.query, **self.turn_page(result)})
        return result


def api(*steps: object) -> str:
    """A path under `/api`. An id stays one step of it, whatever it holds."""
    return "/api/" + "/".join(quote(str(step), safe="").replace(".", "%2E") for step in steps)


def given(**fields: object) -> dict[str, Any]:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def after_last(page: Page[Any]) -> dict[str, str]:
    return {"after": page.data[-1].id}


def before_first(page: Page[Any]) -> dict[str, str]:
    return {"before": page.data[0].id}


def plain(value: object) -> str:
    """The text of a value that JSON has no type for."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, PurePath | Decimal):
        return str(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


class _Blocking(Protocol):
    def _perform(self, call: ApiCall[T]) -> T: ...


class _Awaiting(Protocol):
    async def _perform(self, call: ApiCall[T]) -> T: ...


class route(Generic[P, T]):
    """Turns a method that describes a call into one that makes it: at once, or when it is awaited."""

    def __init__(self, describe: Callable[Concatenate[Any, P], ApiCall[T]]) -> None:
        self._describe = describe
        self.__doc__ = describe.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: _Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    @overload
    def __get__(self, client: _Blocking, owner: type) -> Callable[P, T]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self
        describe = self._describe.__get__(client)

        @functools.wraps(describe)
        def perform(*arguments: Any, **options: Any) -> Any:
            return client._perform(describe(*arguments, **options))

        return perform


def http_options(url: str | None, token: str | None, timeout: float | None) -> dict[str, Any]:
    import ssl

    import httpx2

    from respool.outbound import httpx_options

    base = _base_url(url or os.environ.get("RESPOOL_URL") or DEFAULT_URL)
    token = (token or os.environ.get("RESPOOL_TOKEN", "")).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ApiError("Set RESPOOL_TOKEN to the server's token, one line of ASCII.", code="missing_token")
    options = {
        "base_url": base,
        "headers": {"Authorization": f"Bearer {token}", "User-Agent": f"respool/{__version__}"},
        "timeout": httpx2.Timeout(timeout, connect=_CONNECT_SECONDS),
        **httpx_options(str(base)),
    }
    if base.scheme == "http":  # a context that trusts nobody spares the 20 ms of loading certificates
        options["verify"] = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return options


def build(http: httpx2.Client | httpx2.AsyncClient, call: ApiCall[Any], **options: Any) -> httpx2.Request:
    """The HTTP request for a call. Every try sends the same one, so the server knows a repeated POST by its key."""
    if call.method in _WITH_BODY:
        options["content"] = encoded(call.body or {})
        options["headers"] = {"Content-Type": "application/json"}
    if call.method == "POST":
        options["headers"]["Idempotency-Key"] = call.idempotency_key or uuid4().hex
    query = {name: plain(value) if isinstance(value, date) else value for name, value in call.query.items()}
    return http.build_request(call.method, call.path, params=query or None, **options)


def encoded(body: Mapping[str, Any]) -> bytes | str:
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
        import httpx2

        # A DELETE that got through would be answered with a misleading 404 the second time.
        is_safe = (
            method != "DELETE" or error.status == 503 or isinstance(error.__cause__, httpx2.ConnectError)
        )
        pause = next(self._pauses, None)
        if pause and is_safe and error.status in _PASSING_STATUSES:
            return pause
        raise error


def _base_url(url: str) -> httpx2.URL:
    """Parse the server's address. It may end in `/v1`, as the server prints it for OpenAI's clients."""
    import httpx2

    try:
        base = httpx2.URL(url.strip().rstrip("/").removesuffix("/v1"))
    except httpx2.InvalidURL:
        base = httpx2.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise ApiError(f"The server's address must be a URL such as {DEFAULT_URL}.", code="invalid_url")
    return base
