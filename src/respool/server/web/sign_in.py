"""Signing in: trades the token, a key, or the link that the server printed, for the page's cookie."""

import hmac
import secrets
import time
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from respool.server.http.bodies import Body
from respool.server.http.errors import HttpError
from respool.server.http.guard import SIGN_IN_PATH, Guard
from respool.server.http.json_io import JsonResponse, JsonRoute

router = APIRouter(route_class=JsonRoute, include_in_schema=False)

LINK_SECONDS = 3600

Secret = Annotated[str, Field(max_length=2000)]


class SignInLink:
    """A link that stands for `token`. It is printed, and so ends up in logs: it works once, and not for long."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._code = secrets.token_urlsafe(18)
        self._ends_at = time.time() + LINK_SECONDS

    def at(self, url: str) -> str:
        """A browser does not send the fragment, so no proxy logs it and no link preview spends it."""
        return f"{url}/#code={self._code}"

    def redeem(self, code: str) -> str:
        if time.time() >= self._ends_at or not hmac.compare_digest(code.encode(), self._code.encode()):
            message = "This link has been used or has expired. Sign in with the token or a key."
            raise HttpError(401, "link_expired", message)
        self._ends_at = 0
        return self._token


class Credentials(Body):
    """The token or a key, or the code of a sign-in link."""

    token: Secret = ""
    code: Secret | None = None


@router.post(SIGN_IN_PATH)
async def sign_in(body: Credentials, request: Request) -> Response:
    guard: Guard = request.app.state.guard
    link: SignInLink = request.app.state.sign_in_link
    token = body.token.strip() if body.code is None else link.redeem(body.code)
    caller = await guard.holder_of(token)
    if caller is None:
        raise HttpError(401, "invalid_api_key", "That is not this server's token, nor one of its keys.")
    response = JsonResponse({})
    await guard.cookies.sign_in(request.headers, response, token if caller.key else None)
    return response


@router.delete(SIGN_IN_PATH)
async def sign_out(request: Request) -> Response:
    guard: Guard = request.app.state.guard
    response = JsonResponse({})
    await guard.cookies.sign_out(request.headers, response)
    return response
