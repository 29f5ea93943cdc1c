"""Serves the routes that every turn takes without FastAPI's middleware, routing and dependency injection."""

from starlette.applications import Starlette
from starlette.types import Receive, Scope, Send

from respool.errors import RespoolError
from respool.server.http.errors import error_response, own_fault
from respool.server.http.json_io import with_parsed_body
from respool.server.http.known import KnownHistories
from respool.server.http.routing import DirectRoute


class Shortcut:
    """Middleware that hands a request to its `DirectRoute`, and any other to the application."""

    def __init__(self, app: Starlette) -> None:
        self._app = app
        self._known: KnownHistories = app.state.known_histories
        self._routes: dict[tuple[str, str], DirectRoute] = {}
        self._seen = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._seen != len(self._app.routes):  # they are loaded on first use
            self._seen = len(self._app.routes)
            direct = (each for each in self._app.routes if isinstance(each, DirectRoute))
            self._routes = {(method, each.path): each for each in direct for method in each.methods or ()}
        route = self._routes.get((scope.get("method", ""), scope["path"]))
        if route is None:
            return await self._app(scope, receive, send)
        scope["app"], scope["route"] = self._app, route
        try:
            parsed = self._known.parse(scope, scope["respool.body"])
            response = await with_parsed_body(route.endpoint, scope, receive, parsed)
        except RespoolError as error:
            response = error_response(error, scope)
        except Exception:
            await error_response(own_fault(), scope)(scope, receive, send)
            raise  # for the log
        return await response(scope, receive, send)
