"""The application: the request monitor, the guard, and the routes that have been loaded so far."""

import asyncio
from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.datastructures import State
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from respool.server.http.direct import Shortcut
from respool.server.http.guard import Guard
from respool.server.http.known import KnownHistories
from respool.server.http.monitoring import Metrics, RequestMonitor
from respool.server.responses.models import list_models
from respool.server.route_table import modules_for
from respool.server.web.link import SignInLink
from respool.server.web.renderer import Renderer
from respool.sessions.node.node import Node


class RouteLoader:
    """Middleware that loads the routes for a request's path in a thread, and hands them to `shortcut`.

    The first time, that loads FastAPI too.
    """

    def __init__(self, app: ASGIApp, shortcut: Shortcut) -> None:
        self._app = app
        self._shortcut = shortcut
        self._loaded: set[str] | None = None
        self._loading = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._shortcut.route_for(scope):
            await self.load(scope["path"])
        await self._app(scope, receive, send)

    async def load(self, path: str) -> None:
        needed = set(modules_for(path))
        if self._has(needed):
            return
        async with self._loading:
            if self._has(needed):
                return
            modules = needed.union(self._loaded or ())
            self._shortcut.app, direct = await asyncio.to_thread(_build, modules, self._shortcut.app.state)
            for route in direct:
                self._shortcut.add("POST", route)
            self._loaded = modules

    def _has(self, modules: set[str]) -> bool:
        return self._loaded is not None and modules <= self._loaded


def _build(modules: set[str], state: State) -> tuple[Starlette, Sequence[Route]]:
    from respool.server.fastapi_app import app_with, direct_routes

    app = app_with(modules, state)
    return app, direct_routes(app)


def create_app(node: Node, token: str, link: SignInLink, *, loads_ahead: bool) -> ASGIApp:
    """One that `loads_ahead` begins at once to load the Responses door, so that no later turn waits for that."""
    app = Starlette()  # it only holds the state, until FastAPI takes its place
    app.state.node = node
    app.state.sign_in_link = link
    app.state.renderer = Renderer()
    app.state.known_histories = known = KnownHistories()
    node.contexts.on_removal = known.clear
    app.state.metrics = metrics = Metrics(node)
    shortcut = Shortcut(app)
    shortcut.add("GET", Route("/v1/models", list_models))
    app.state.guard = guard = Guard(shortcut, node.settings, node.db, token)
    loader = RouteLoader(guard, shortcut)
    if loads_ahead:
        node.tasks.start(loader.load("/v1/responses"))
    return RequestMonitor(loader, metrics)
