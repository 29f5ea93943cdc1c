"""Serves the routes that every turn takes without FastAPI's middleware, routing and dependency injection."""

from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from respool.errors import RespoolError
from respool.server.http.errors import error_response, own_fault
from respool.server.http.json_io import with_parsed_body
from respool.server.http.known import KnownHistories


class Shortcut:
    """Middleware that serves the direct routes itself, and hands any other request to `app`.

    `RouteLoader` gives it both, as it loads them.
    """

    def __init__(self, app: Starlette) -> None:
        self.app = app
        self._known: KnownHistories = app.state.known_histories
        self._routes: dict[tuple[str, str], Route] = {}

    def add(self, method: str, route: Route) -> None:
        self._routes[method, route.path] = route

    def route_for(self, scope: Scope) -> Route | None:
        return self._routes.get((scope.get("method", ""), scope["path"]))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self.route_for(scope)
        if route is None:
            return await self.app(scope, receive, send)
        scope["app"], scope["route"] = self.app, route
        try:
            parsed = self._known.parse(scope, scope["respool.body"])
            response = await with_parsed_body(route.endpoint, scope, receive, parsed)
        except RespoolError as error:
            response = error_response(error, scope)
        except Exception:
            await error_response(own_fault(), scope)(scope, receive, send)
            raise  # for the log
        return await response(scope, receive, send)
