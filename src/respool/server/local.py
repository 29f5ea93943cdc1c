"""Callers on this machine who can read the data folder. They are the server's operator."""

import hmac

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

_IS_LOCAL = "respool.is_local"


class LocalAccess:
    """Takes the secret in the folder's address in place of the token, which need never be on disk."""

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
