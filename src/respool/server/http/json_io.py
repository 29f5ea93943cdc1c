"""JSON in and out. Every body is parsed and cleaned here, once."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import orjson
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from respool import long_json, safe_json
from respool.errors import InvalidRequest
from respool.history.entries import Message
from respool.history.parts import Refusal, Text, ToolCall
from respool.server.http.dependencies import db_of
from respool.server.http.rate_headers import rate_headers
from respool.store.tables.idempotency import Key
from respool.tasks import in_thread_if

# Work on a body above this size is done in a thread, so that other requests keep moving.
LARGE_BODY_BYTES = 256 * 1024
# Parsing less takes a few milliseconds at worst, and usually no longer than handing it to a thread.
_SLOW_TO_PARSE_BYTES = 512 * 1024
# Parsing holds the interpreter's lock, and an object of 2 bytes takes 64. Embeddings may be 300,000 token numbers.
MAX_VALUES = 500_000
MAX_CONTAINERS = 100_000
# One emoji makes Python hold every character of its string in four bytes.
MAX_NON_ASCII_BYTES = 2**25
# About four million tokens.
MAX_TEXT_CHARACTERS = 2**24
_NO_PUNCTUATION = bytes(byte for byte in range(256) if byte not in b"[{,:")


class JsonResponse(Response):
    """A JSON response, encoded by orjson."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content)


async def long_response(content: Any, headers: dict[str, str] | None = None) -> Response:
    """A JSON response that may have megabytes."""
    body = await asyncio.to_thread(long_json.dumps, content)
    return Response(body, headers=headers, media_type=JsonResponse.media_type)


class _ParsedRequest(Request):
    """A request whose body has already been read and parsed."""

    parsed: Any = None
    size = 0  # of the body, and of what was put into it since

    @cached_property
    def key(self) -> Key | None:
        return idempotency_key_for(self, self.parsed)

    async def body(self) -> bytes:
        """FastAPI only asks whether there is one, and would keep it to the end of the request."""
        return b"{}" if self.size else b""

    async def json(self) -> Any:
        return self.parsed


async def with_parsed_body(
    handle: Callable[[Request], Awaitable[Response]], scope: Scope, receive: Receive, parsed: Any = None
) -> Response:
    """Call `handle` with the body, which is parsed here unless it is `parsed` already."""
    request = _ParsedRequest(scope, receive)
    request.size = len(raw_body(request))
    if request.size:
        is_slow = request.size > _SLOW_TO_PARSE_BYTES
        request.parsed = parsed or await in_thread_if(is_slow, lambda: parse_body(_taken(request)))
        if is_large(request) and "idempotency-key" in request.headers:
            await asyncio.to_thread(idempotency_key, request)  # it is kept
    response = await handle(request)
    if rates := rate_headers(scope):
        response.headers.update(rates)
    return response


def raw_body(request: Request) -> bytes:
    """Empty once a body of megabytes has been parsed."""
    body: bytes = request.scope["respool.body"]
    return body


def _taken(request: Request) -> bytes:
    """The body. The request lets go of one of megabytes, which it needs only in its parsed form."""
    raw = raw_body(request)
    if len(raw) > long_json.LONG_BYTES:
        request.scope["respool.body"] = b""
    return raw


def body_size(request: Request) -> int:
    return request.size if isinstance(request, _ParsedRequest) else len(raw_body(request))


def is_large(request: Request) -> bool:
    return body_size(request) > LARGE_BODY_BYTES


def note_growth(request: HTTPConnection, size: int) -> None:
    """Call this before `size` bytes are put into the parsed body. Its idempotency key stays that of what was sent."""
    if isinstance(request, _ParsedRequest):
        idempotency_key(request)
        request.size += size


def idempotency_key(request: Request) -> Key | None:
    """The request's key. Two bodies count as the same when they differ only in spacing and order."""
    assert isinstance(request, _ParsedRequest)
    return request.key


def idempotency_key_for(request: Request, asked: object) -> Key | None:
    """The request's key, where `asked` is what makes two requests to its route the same."""
    key = request.headers.get("idempotency-key")
    if not key:
        return None
    content = hashlib.sha256()
    if body_size(request) > long_json.LONG_BYTES:
        for piece in long_json.pieces([request.url.path, asked], sorts_keys=True):
            content.update(piece)
    else:
        content.update(orjson.dumps([request.url.path, asked], option=orjson.OPT_SORT_KEYS))
    if owner_id := db_of(request).caller.owner_id:
        key = f"{owner_id}\n{key}"  # no header holds a line feed, so nobody else can spell this
    return Key(hashlib.sha256(key.encode()).digest()[:16], content.digest()[:16])


def parse_body(raw: bytes) -> dict[str, Any]:
    if len(raw) > MAX_CONTAINERS and not _is_mostly_text(raw):
        _check_counts([raw], "The body has")
    if len(raw) > MAX_NON_ASCII_BYTES and safe_json.non_ascii_bytes(raw) > MAX_NON_ASCII_BYTES:
        raise _too_large("The body has", f"{MAX_NON_ASCII_BYTES} bytes in strings that are not plain ASCII")
    try:
        body = long_json.loads(raw)
    except safe_json.BadJson as error:
        raise InvalidRequest(f"The body is not valid JSON: {error}.", code="invalid_json") from None
    if not isinstance(body, dict):
        raise InvalidRequest("The body must be a JSON object.", code="invalid_json")
    return body


def check_text(parts: Iterable[object]) -> None:
    """`parts` are those of one message. Their text is joined in many places, and each time copied."""
    characters = 0
    for part in parts:
        if isinstance(part, (Text, Refusal)):
            characters += len(part.text)
    if characters > MAX_TEXT_CHARACTERS:
        raise _too_large("A message has", f"{MAX_TEXT_CHARACTERS:,} characters of text")


def check_messages(messages: Sequence[Message], checked: int = 0) -> None:
    """Limit their text, and their calls' arguments. Those are parsed too, so together they have a body's limits.

    The first `checked` of them have passed before.
    """
    new = messages[checked:]
    for message in new:
        check_text(message.parts)
    if not any(isinstance(part, ToolCall) for each in new for part in each.parts):
        return
    texts = [part.arguments for each in messages for part in each.parts if isinstance(part, ToolCall)]
    if sum(map(len, texts)) > MAX_CONTAINERS:
        _check_counts(map(str.encode, texts), "The tool calls' arguments have")


def _is_mostly_text(raw: bytes) -> bool:
    """Whether it would be within the limits on values even if the punctuation in its strings counted."""
    return len(raw) <= long_json.LONG_BYTES and len(raw.translate(None, _NO_PUNCTUATION)) <= MAX_CONTAINERS


def _check_counts(documents: Iterable[bytes], subject: str) -> None:
    values = containers = 0
    for raw in documents:
        for more_values, more_containers in safe_json.count_values(raw):
            values += more_values
            containers += more_containers
            if values > MAX_VALUES:
                raise _too_large(subject, f"{MAX_VALUES:,} JSON values and keys")
            if containers > MAX_CONTAINERS:
                raise _too_large(subject, f"{MAX_CONTAINERS:,} JSON objects and arrays")


def _too_large(subject: str, limit: str) -> InvalidRequest:
    error = InvalidRequest(f"{subject} more than the limit of {limit}.", code="request_too_large")
    error.status = 413
    return error
