"""JSON in and out. Every body is parsed and cleaned here, once."""

import asyncio
import hashlib
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any, TypeVar

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.requests import HTTPConnection

from respool import safe_json
from respool.errors import InvalidRequest
from respool.server.http.dependencies import db_of
from respool.server.http.rate_headers import rate_headers
from respool.store.tables.idempotency import Key

T = TypeVar("T")

# Work on a body above this size is done in a thread, so that other requests keep moving.
LARGE_BODY_BYTES = 256 * 1024


class JsonResponse(Response):
    """A JSON response, encoded by orjson."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content)


class _ParsedRequest(Request):
    """A request whose body has already been read and parsed."""

    parsed: Any = None
    added_bytes = 0

    @cached_property
    def key(self) -> Key | None:
        return idempotency_key_for(self, self.parsed)

    async def body(self) -> bytes:
        return raw_body(self)

    async def json(self) -> Any:
        return self.parsed


class JsonRoute(APIRoute):
    """A route that hands FastAPI the body that the guard read, parsed by our rules."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def parse_then_handle(original: Request) -> Response:
            request = _ParsedRequest(original.scope, original.receive)
            if raw := raw_body(request):
                request.parsed = await in_thread_if(is_large(request), lambda: parse_body(raw))
            response = await handle(request)
            response.headers.update(rate_headers(request.scope))
            return response

        return parse_then_handle


def raw_body(request: Request) -> bytes:
    body: bytes = request.scope["respool.body"]
    return body


def is_large(request: Request) -> bool:
    added_bytes = request.added_bytes if isinstance(request, _ParsedRequest) else 0
    return len(raw_body(request)) + added_bytes > LARGE_BODY_BYTES


def note_growth(request: HTTPConnection, size: int) -> None:
    """Call this before `size` bytes are put into the parsed body. Its idempotency key stays that of what was sent."""
    if isinstance(request, _ParsedRequest):
        idempotency_key(request)
        request.added_bytes += size


async def in_thread_if(is_slow: bool, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if is_slow else work()


def idempotency_key(request: Request) -> Key | None:
    """The request's key. Two bodies count as the same when they differ only in spacing and order."""
    assert isinstance(request, _ParsedRequest)
    return request.key


def idempotency_key_for(request: Request, asked: object) -> Key | None:
    """The request's key, where `asked` is what makes two requests to its route the same."""
    key = request.headers.get("idempotency-key")
    if not key:
        return None
    content = orjson.dumps([request.url.path, asked], option=orjson.OPT_SORT_KEYS)
    if owner_id := db_of(request).caller.owner_id:
        key = f"{owner_id}\n{key}"  # no header holds a line feed, so nobody else can spell this
    return Key(hashlib.sha256(key.encode()).digest()[:16], hashlib.sha256(content).digest()[:16])


def parse_body(raw: bytes) -> dict[str, Any]:
    try:
        body = safe_json.loads(raw)
    except safe_json.BadJson as error:
        raise InvalidRequest(f"The body is not valid JSON: {error}.", code="invalid_json") from None
    if not isinstance(body, dict):
        raise InvalidRequest("The body must be a JSON object.", code="invalid_json")
    return body
