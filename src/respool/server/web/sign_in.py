"""Signing in: trades the token, a key, or the link that the server printed, for the page's cookie."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from respool.server.http.bodies import Body
from respool.server.http.errors import HttpError
from respool.server.http.guard import SIGN_IN_PATH, Guard
from respool.server.http.json_io import JsonResponse
from respool.server.http.routing import JsonRoute
from respool.server.web.link import SignInLink

router = APIRouter(route_class=JsonRoute, include_in_schema=False)

Secret = Annotated[str, Field(max_length=2000)]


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
