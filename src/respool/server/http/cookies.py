"""The page's cookie. It holds a bearer token, sealed, so it is worth what that token is and needs no table."""

import base64
import hmac
from functools import cached_property
from typing import TYPE_CHECKING

from starlette.requests import cookie_parser

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

LIFETIME_SECONDS = 30 * 86_400


def cookie_name(host: str) -> str:
    """Browsers share cookies among the ports of a host, so each server names its own."""
    port = host.rpartition(":")[2]
    return f"respool_{port}" if port.isascii() and port.isdigit() else "respool"


class Cookies:
    def __init__(self, secret: bytes) -> None:
        self._key = base64.urlsafe_b64encode(hmac.digest(secret, b"page cookie", "sha256"))

    def seal(self, token: str) -> str:
        """The cookie's value. It has no padding, since a value with `=` would need quotes."""
        return self._fernet.encrypt(token.encode()).decode().rstrip("=")

    def token_in(self, headers: dict[str, str]) -> str | None:
        """None unless our own page sent the request: to `SameSite`, another port of this host is the same site."""
        sealed = cookie_parser(headers.get("cookie", "")).get(cookie_name(headers["host"]))
        if not sealed or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return None
        from cryptography.fernet import InvalidToken

        padding = "=" * (-len(sealed) % 4)
        try:
            return self._fernet.decrypt((sealed + padding).encode(), LIFETIME_SECONDS).decode()
        except InvalidToken:
            return None

    @cached_property
    def _fernet(self) -> "Fernet":
        from cryptography.fernet import Fernet

        return Fernet(self._key)
