"""What routes are declared with. It is kept apart because it needs FastAPI, which a server starts without."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import HTTPConnection

from respool.server.http.dependencies import db_of
from respool.server.http.json_io import with_parsed_body
from respool.server.http.streaming import MAY_STREAM
from respool.server.http.validation import validated
from respool.sessions.core import access

Endpoint = Callable[[Request], Awaitable[Response]]


class JsonRoute(APIRoute):
    """A route that hands FastAPI the body that the guard read, parsed by our rules."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def parse_then_handle(request: Request) -> Response:
            return await with_parsed_body(handle, request.scope, request.receive)

        return parse_then_handle


class DirectRoute(APIRoute):
    """A route that `Shortcut` serves. FastAPI only describes it, and refuses other methods on its path."""


def direct_route(
    router: APIRouter, path: str, body: type[BaseModel], *, may_stream: bool = True
) -> Callable[[Endpoint], Endpoint]:
    """Declares a POST whose endpoint takes only the request, and validates `body` itself."""

    def declare(endpoint: Endpoint) -> Endpoint:
        router.add_api_route(
            path,
            endpoint,
            methods=["POST"],
            responses=MAY_STREAM if may_stream else None,
            dependencies=[validated(body)],
            route_class_override=DirectRoute,
        )
        return endpoint

    return declare


async def _require_operator(request: HTTPConnection) -> None:
    access.require_operator(db_of(request).caller)


# For routes that concern the whole server. They take its own token, and no key.
OPERATOR_ONLY = [Depends(_require_operator)]
