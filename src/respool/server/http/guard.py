"""Refuses a request before it can have any effect. Loopback is not authentication: any web page can reach it."""

import asyncio
import hmac
import io
import ipaddress
import re
import time
from contextlib import suppress

from starlette.requests import HTTPConnection, Request
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from respool.config import Settings
from respool.errors import Overloaded
from respool.history.keys import OPERATOR, Caller
from respool.outbound import is_loopback
from respool.server.http.capacity import CLAIM, Capacity, Claim
from respool.server.http.connections import Pace
from respool.server.http.cookies import Cookies
from respool.server.http.dependencies import CALLERS_DB
from respool.server.http.direct import Shortcut
from respool.server.http.errors import HttpError, error_response
from respool.sessions.core import access
from respool.sessions.manage import keys
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable

PUBLIC_PATHS = frozenset({"/health", "/ready"})
STATIC_PREFIX = "/web/static/"
SIGN_IN_PATH = "/web/sign-in"
UPLOAD_PATH = "/v1/files"

# Signing in needs no token, so nobody may make the server hold a large body for it.
_MAX_SIGN_IN_BYTES = 8192
# What makes room, or says that there is none, must get through.
_ALWAYS_ADMITTED = re.compile(r"/metrics|/api/runs/[^/]+/stop|/v1/responses/[^/]+/cancel")
_SMALL_BODY_BYTES = 1024
# A key may be revoked while its body is on the way.
RECHECK_SECONDS = 2.0

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[^:\[\]]+))(?::\d+)?")
_IS_LOCAL = "respool.is_local"
_WITH_BODY = frozenset({"POST", "PUT", "PATCH"})
_SEND_THE_TOKEN = "Send the server's token (RESPOOL_TOKEN, or `token` in its data folder) as a Bearer token."


class Guard:
    """Checks where a request comes from, who sent it, how large it is and whether there is room for it."""

    def __init__(self, serve: Shortcut, settings: Settings, db: Database, token: str) -> None:
        self._serve = serve
        self._db = db.acting_for(OPERATOR)  # to look keys and cookies up
        self._token = token.encode()
        self.cookies = Cookies(self._db, self._token)
        self._max_body_bytes = settings.max_body_bytes
        self._capacity = Capacity(settings)
        hosts = ("localhost", "127.0.0.1", "::1", settings.host, *settings.allowed_hosts)
        self._hosts = {name.lower() for name in hosts}
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
        # Rebinding attacks need a name, so a server on the network may be reached by any of its addresses.
        self._takes_any_address = not is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._admit(scope, receive)
        except (HttpError, Overloaded, StorageUnavailable) as refusal:
            response = error_response(refusal, scope)
        else:
            return await self._serve(scope, receive, send)
        finally:
            # A connection keeps the scope of its last request for as long as it is idle.
            scope.pop("respool.body", None)
            if CLAIM in scope:
                self._capacity.release(scope[CLAIM])
        return await response(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive) -> None:
        headers = _headers_of(scope)
        path = scope["path"]
        self._check_source(headers)
        is_public = path in PUBLIC_PATHS or path == "/" or path.startswith(STATIC_PREFIX)
        if not is_public and path != SIGN_IN_PATH:
            await self.identify(scope, headers)
            if not _is_always_admitted(path, headers):
                scope[CLAIM] = self._capacity.admit(scope[CALLERS_DB].caller.owner_id)
        if scope["type"] == "websocket":
            self._require_route(scope)
        has_body = scope.get("method") in _WITH_BODY and not is_public
        if scope.get("method") == "DELETE" and path.startswith("/api/users/"):  # it may say `dry_run`
            has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
        scope["respool.body"] = await self._body(scope, headers, receive) if has_body else b""

    def _check_source(self, headers: dict[str, str]) -> None:
        host = headers.get("host", "").lower()
        parts = _HOST.fullmatch(host)
        name = (parts["ipv6"] or parts["name"]) if parts else ""
        if name not in self._hosts and not (self._takes_any_address and _address(name)):
            raise HttpError(403, "host_not_allowed", "This Host is not allowed. Add it to `allowed_hosts`.")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *self._origins):
            message = "This Origin is not allowed. Add it to `allowed_origins`."
            raise HttpError(403, "origin_not_allowed", message)

    async def _body(self, scope: Scope, headers: dict[str, str], receive: Receive) -> bytes:
        path = scope["path"]
        limit = _MAX_SIGN_IN_BYTES if path == SIGN_IN_PATH else self._max_body_bytes
        try:
            if (scope["method"], path) == ("POST", UPLOAD_PATH):
                _check_upload(headers)
            else:
                _check_json(headers)
            return await self._read_body(scope, headers, receive, limit)
        except HttpError:
            self._require_route(scope)
            raise

    async def _read_body(self, scope: Scope, headers: dict[str, str], receive: Receive, limit: int) -> bytes:
        announced = int(headers.get("content-length", 0))
        _check_size(announced, limit)
        claim: Claim | None = scope.get(CLAIM)
        if claim:
            claim.expect(announced)
        body, pace, checked_at = io.BytesIO(), Pace(), time.monotonic()
        has_more = True
        while has_more:
            piece, has_more = await _next_piece(receive, pace)
            _check_size(body.tell() + len(piece), limit)
            if claim:
                claim.grow(len(piece))
            body.write(piece)
            if CALLERS_DB in scope and time.monotonic() - checked_at > RECHECK_SECONDS:
                await self.identify(scope, headers)
                checked_at = time.monotonic()
        return body.getvalue()

    def _require_route(self, scope: Scope) -> None:
        """A client of an API that we lack must hear that, and not what else is wrong with its request."""
        path = scope["path"]
        matches = (route.matches(dict(scope))[0] for route in self._serve.app.routes)
        if path.startswith("/v1/") and all(match is Match.NONE for match in matches):
            raise HttpError(404, "not_found", f"Not Found: {scope.get('method', 'GET')} {path[:200]}")

    async def identify(self, scope: Scope, headers: dict[str, str]) -> None:
        """Give the request a handle on the database that finds only what its caller owns."""
        token = _header_token(headers)
        caller = await (self.cookies.caller_in(headers) if token is None else self.holder_of(token))
        if caller is None:
            raise HttpError(401, "invalid_api_key", _SEND_THE_TOKEN)
        scope["respool.key"] = caller.key and caller.key.name
        scope[CALLERS_DB] = self._db if caller is OPERATOR else self._db.acting_for(caller)

    async def holder_of(self, token: str) -> Caller | None:
        """The one check of the token or a key, in a header or to sign in. Raises if there is a reason to give."""
        if hmac.compare_digest(token.encode(), self._token):
            return OPERATOR
        caller = await access.authenticate(self._db, token)
        if caller is None and (reason := await keys.why_refused(self._db, token)):
            raise HttpError(401, "invalid_api_key", reason)
        return caller


async def recheck(connection: HTTPConnection) -> HttpError | StorageUnavailable | None:
    """Why an open connection would no longer be let in, if so. Otherwise it gets its key's present grants."""
    guard: Guard = connection.app.state.guard
    try:
        await guard.identify(connection.scope, _headers_of(connection.scope))
    except (HttpError, StorageUnavailable) as refusal:
        return refusal
    return None


def _headers_of(scope: Scope) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}


def _header_token(headers: dict[str, str]) -> str | None:
    """A proxy may add an `Authorization` of another scheme to what the page sends."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    return headers.get("x-api-key") or None


def _check_json(headers: dict[str, str]) -> None:
    """A browser cannot send this content type to another site without asking first."""
    if not _is_plain(headers, "application/json"):
        raise HttpError(415, "json_only", "Send an uncompressed body with `Content-Type: application/json`.")


def _check_upload(headers: dict[str, str]) -> None:
    """Any page can post a form, and the browser may add our cookie. It cannot add a header without asking first."""
    if _header_token(headers) is None:
        raise HttpError(
            401, "invalid_api_key", "An upload needs its token in a header. The cookie is not enough."
        )
    if not _is_plain(headers, "multipart/form-data"):
        message = "Send an uncompressed body with `Content-Type: multipart/form-data`."
        raise HttpError(415, "multipart_only", message)


def _is_plain(headers: dict[str, str], media_type: str) -> bool:
    """Whether the body is of this type, and not compressed."""
    given = headers.get("content-type", "").partition(";")[0].strip().lower()
    return given == media_type and headers.get("content-encoding", "identity").lower() == "identity"


def _is_always_admitted(path: str, headers: dict[str, str]) -> bool:
    if not _ALWAYS_ADMITTED.fullmatch(path) or "transfer-encoding" in headers:
        return False
    return int(headers.get("content-length", 0)) <= _SMALL_BODY_BYTES


async def _next_piece(receive: Receive, pace: Pace) -> tuple[bytes, bool]:
    """Some of the body, and whether there is more."""
    try:
        async with asyncio.timeout(pace.seconds_left):
            message = await receive()
    except TimeoutError:
        raise HttpError(408, "request_timeout", "The body stopped arriving, or came too slowly.") from None
    if message["type"] == "http.disconnect":
        raise HttpError(400, "incomplete_body", "The connection closed before the body had arrived.")
    piece = message.get("body", b"")
    pace.advance(len(piece))
    return piece, message.get("more_body", False)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        message = f"The body is larger than the limit of {limit} bytes (`max_body_bytes`)."
        raise HttpError(413, "request_too_large", message)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


class LocalAccess:
    """Lets in, as the operator, a caller on this machine who can read the data folder.

    It takes the secret in the folder's address in place of the token, which need never be on disk.
    """

    def __init__(self, app: ASGIApp, secret: str, token: str) -> None:
        self._app = app
        self._secret = f"Bearer {secret}".encode()
        self._token = f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = scope["headers"]
        for index, (name, value) in enumerate(headers):
            if name == b"authorization" and hmac.compare_digest(value, self._secret):
                headers[index] = (name, self._token)
                scope[_IS_LOCAL] = True
        await self._app(scope, receive, send)


def is_local(request: Request) -> bool:
    """Whether the caller has proved that it can read the data folder."""
    return _IS_LOCAL in request.scope
