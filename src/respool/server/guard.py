"""Refuses a request before it can have any effect. Loopback is not authentication: any web page can reach it."""

import contextlib
import hmac
import ipaddress
import re

from starlette.types import ASGIApp, Receive, Scope, Send

from respool.config import Settings
from respool.server.errors import Refused, error_response

PUBLIC_PATHS = frozenset({"/health"})

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[^:\[\]]+))(?::\d+)?")
_WITH_BODY = frozenset({"POST", "PUT", "PATCH"})


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, token: str) -> None:
        self._app = app
        self._token = token.encode()
        self._max_body_bytes = settings.max_body_bytes
        self._hosts = {
            name.lower() for name in ("localhost", "127.0.0.1", "::1", settings.host, *settings.allowed_hosts)
        }
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
        # Rebinding attacks need a name, so a server on the network may be reached by any of its addresses.
        self._takes_any_address = not is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        try:
            self._check_source(headers)
            if scope["path"] not in PUBLIC_PATHS:
                self._check_token(headers)
            has_body = scope.get("method") in _WITH_BODY and scope["path"] not in PUBLIC_PATHS
            scope["respool.body"] = await self._read_json_body(headers, receive) if has_body else b""
        except Refused as refusal:
            await error_response(refusal)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _check_source(self, headers: dict[str, str]) -> None:
        host = headers.get("host", "").lower()
        parts = _HOST.fullmatch(host)
        name = (parts["ipv6"] or parts["name"]) if parts else ""
        if name not in self._hosts and not (self._takes_any_address and _address(name)):
            raise Refused(403, "host_not_allowed", "This Host is not allowed. Add it to `allowed_hosts`.")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *self._origins):
            raise Refused(
                403, "origin_not_allowed", "This Origin is not allowed. Add it to `allowed_origins`."
            )

    def _check_token(self, headers: dict[str, str]) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode(), self._token):
            message = (
                "Send the server's token (RESPOOL_TOKEN, or `token` in its data folder) as a Bearer token."
            )
            raise Refused(401, "invalid_api_key", message)

    async def _read_json_body(self, headers: dict[str, str], receive: Receive) -> bytes:
        """A browser cannot send this content type to another site without asking first."""
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if (
            media_type != "application/json"
            or headers.get("content-encoding", "identity").lower() != "identity"
        ):
            raise Refused(
                415, "json_only", "Send an uncompressed body with `Content-Type: application/json`."
            )
        self._check_size(int(headers.get("content-length", 0)))
        chunks, size = [], 0
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise Refused(400, "incomplete_body", "The connection closed before the body had arrived.")
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            self._check_size(size)
            if not message.get("more_body"):
                return b"".join(chunks)

    def _check_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            message = f"The body is larger than the limit of {self._max_body_bytes} bytes (`max_body_bytes`)."
            raise Refused(413, "request_too_large", message)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host)
    return None
