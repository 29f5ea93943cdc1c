"""The page's cookie. Its value is random, and stands for a row in the database."""

import hmac
import secrets
from collections.abc import Mapping

from starlette.requests import cookie_parser
from starlette.responses import Response

from respool.history.keys import Caller
from respool.server.http.errors import HttpError
from respool.sessions.manage import sign_ins
from respool.store.db.database import Database

Headers = Mapping[str, str]


class Cookies:
    """Gives out, looks up and ends the page's cookies."""

    def __init__(self, db: Database, token: bytes) -> None:
        self._db = db
        self._token = token

    async def caller_in(self, headers: Headers) -> Caller | None:
        value = _value_in(headers)
        return await sign_ins.signed_in(self._db, self._hash(value)) if value else None

    async def sign_in(self, headers: Headers, response: Response, key_secret: str | None) -> None:
        """Give the browser a cookie in place of the one that it has. Without a key's secret, it is the operator's."""
        value = secrets.token_urlsafe(32)
        if not await sign_ins.sign_in(self._db, self._hash(value), key_secret):
            raise HttpError(401, "invalid_api_key", "This key has just been revoked or rotated.")
        await self._end(headers)
        _set(headers, response, value, sign_ins.LIFETIME_SECONDS)

    async def sign_out(self, headers: Headers, response: Response) -> None:
        await self._end(headers)
        _set(headers, response, "", 0)

    async def _end(self, headers: Headers) -> None:
        if value := _value_in(headers):
            await sign_ins.sign_out(self._db, self._hash(value))

    def _hash(self, value: str) -> bytes:
        """Keyed with the server's token, so that changing the token ends every cookie."""
        return hmac.digest(self._token, value.encode(), "sha256")


def _name(headers: Headers) -> str:
    """Browsers share cookies among the ports of a host, so each server names its own."""
    port = headers["host"].rpartition(":")[2]
    return f"respool_{port}" if port.isascii() and port.isdigit() else "respool"


def _value_in(headers: Headers) -> str | None:
    """None unless our own page sent the request: to `SameSite`, another port of this host is the same site."""
    if headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return None
    return cookie_parser(headers.get("cookie", "")).get(_name(headers))


def _set(headers: Headers, response: Response, value: str, seconds: int) -> None:
    # Behind a proxy that ends TLS, only the browser knows the scheme.
    is_secure = headers.get("origin", "").lower().startswith("https://")
    response.set_cookie(_name(headers), value, seconds, httponly=True, samesite="strict", secure=is_secure)
    response.headers["cache-control"] = "no-store"
