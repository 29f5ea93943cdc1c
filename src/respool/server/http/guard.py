"""Refuses a request before it can have any effect. Loopback is not authentication: any web page can reach it."""

import hmac
import ipaddress
import re
from contextlib import suppress

from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from respool.config import Settings
from respool.history.keys import OPERATOR, Caller
from respool.server.http.cookies import Cookies
from respool.server.http.dependencies import CALLERS_DB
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

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[^:\[\]]+))(?::\d+)?")
_IS_LOCAL = "respool.is_local"
_WITH_BODY = frozenset({"POST", "PUT", "PATCH"})
_SEND_THE_TOKEN = "Send the server's token (RESPOOL_TOKEN, or `token` in its data folder) as a Bearer token."


class Guard:
    """Checks where a request comes from, who sent it and how large it is."""

    def __init__(self, app: Starlette, settings: Settings, db: Database, token: str) -> None:
        self._app = app
        self._db = db.acting_for(OPERATOR)  # to look keys and cookies up
        self._token = token.encode()
        self.cookies = Cookies(self._db, self._token)
        self._max_body_bytes = settings.max_body_bytes
        hosts = ("localhost", "127.0.0.1", "::1", settings.host, *settings.allowed_hosts)
        self._hosts = {name.lower() for name in hosts}
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
        # Rebinding attacks need a name, so a server on the network may be reached by any of its addresses.
        self._takes_any_address = not is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = _headers_of(scope)
        path = scope["path"]
        try:
            self._check_source(headers)
            is_public = path in PUBLIC_PATHS or path == "/" or path.startswith(STATIC_PREFIX)
            if not is_public and path != SIGN_IN_PATH:
                await self.identify(scope, headers)
            if scope["type"] == "websocket":
                self._require_route(scope)
            has_body = scope.get("method") in _WITH_BODY and not is_public
            if scope.get("method") == "DELETE" and path.startswith("/api/users/"):  # it may say `dry_run`
                has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
            scope["respool.body"] = await self._body(scope, headers, receive) if has_body else b""
        except (HttpError, StorageUnavailable) as refusal:
            await error_response(refusal, scope)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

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
            return await _read_body(headers, receive, limit)
        except HttpError:
            self._require_route(scope)
            raise

    def _require_route(self, scope: Scope) -> None:
        """A client of an API that we lack must hear that, and not what else is wrong with its request."""
        path = scope["path"]
        matches = (route.matches(dict(scope))[0] for route in self._app.routes)
        if path.startswith("/v1/") and all(match is Match.NONE for match in matches):
            raise HttpError(404, "not_found", f"Not Found: {scope.get('method', 'GET')} {path[:200]}")

    async def identify(self, scope: Scope, headers: dict[str, str]) -> None:
        """Give the request a handle on the database that finds only what its caller owns."""
        token = _header_token(headers)
        caller = await (self.cookies.caller_in(headers) if token is None else self.holder_of(token))
        if caller is None:
            raise HttpError(401, "invalid_api_key", _SEND_THE_TOKEN)
        scope["respool.key"] = caller.key and caller.key.name
        scope[CALLERS_DB] = self._db.acting_for(caller)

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


async def _read_body(headers: dict[str, str], receive: Receive, limit: int) -> bytes:
    _check_size(int(headers.get("content-length", 0)), limit)
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HttpError(400, "incomplete_body", "The connection closed before the body had arrived.")
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        _check_size(size, limit)
        if not message.get("more_body"):
            return b"".join(chunks)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        message = f"The body is larger than the limit of {limit} bytes (`max_body_bytes`)."
        raise HttpError(413, "request_too_large", message)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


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
