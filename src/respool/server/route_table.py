"""The modules that have routes, and how a server loads them: each on first use, and the rest soon after it is ready.

Building all the routes would be a third of the time to start.
"""

import asyncio
import re
from collections.abc import Collection
from importlib import import_module

from fastapi import APIRouter
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from respool.tasks import BackgroundTasks

# Long enough for a first turn, or a command, to have the interpreter to itself.
_REST_AFTER_SECONDS = 1

_SESSION = "/api/sessions/[^/]+"

# Each module, and how the paths that need it begin. A path that nothing here claims loads them all.
ROUTE_MODULES = {
    "responses.routes": "/v1/(responses|models)",
    "responses.conversations": "/v1/conversations",
    "responses.websocket": "/v1/responses$",
    "chat.routes": "/v1/chat",
    "messages.routes": "/v1/messages",
    "files.routes": "/v1/files",
    "embeddings": "/v1/embeddings",
    "api.sessions": f"/api/sessions$|{_SESSION}(/reset)?$",
    "api.runs": f"/api/runs|{_SESSION}/(runs|commands|processes)",
    "api.approvals": "/api/(runs/[^/]+/approvals|grants)",
    "api.events": f"{_SESSION}/events",
    "api.entries": f"/api/(entries|search)|{_SESSION}/(entries|pins)",
    "api.erasing": "/api/(entries/[^/]+/erase|users)",
    "api.context": f"{_SESSION}/(context|compact)",
    "api.checkpoints": f"/api/(checkpoints|runs/[^/]+/diff)|{_SESSION}/(checkpoints|timeline|branches)",
    "api.rewind": f"/api/workspaces|{_SESSION}/(rewind|fork|merge)",
    "api.why": "/api/why",
    "api.agents": f"/api/agents|{_SESSION}/agent",
    "api.storage": "/api/(storage|gc|doctor$|backup)",
    "api.model_check": "/api/doctor/model",
    "api.transfer": f"/api/imports|{_SESSION}/export",
    "api.usage": "/api/usage",
    "api.keys": "/api/keys",
    "api.budgets": "/api/budgets",
    "api.schedules": "/api/schedules",
    "api.bridges": "/api/bridges",
    "api.deliveries": "/api/(deliveries|chats)",
    "api.pairings": "/api/pairings",
    "api.operations": "/(health|ready|metrics|api/roots)",
    "api.recordings": "/api/recordings",
    "web.files": "/$|/web/static",
    "web.sign_in": "/web/sign-in",
    "web.routes": "/web/(setup|markdown|sessions/[^/]+/(landmarks|family))",
    "web.unfinished": "/web/sessions/[^/]+/unfinished",
}


def modules_for(path: str) -> list[str]:
    return [module for module, paths in ROUTE_MODULES.items() if re.match(paths, path)]


def router_of(module: str) -> APIRouter:
    """This blocks while it imports the module."""
    router: APIRouter = import_module(f"respool.server.{module}").router
    return router


def all_routes() -> list[BaseRoute]:
    return [route for module in ROUTE_MODULES for route in router_of(module).routes]


class RouteLoader:
    """Middleware that fills `routes`, in the order of `ROUTE_MODULES`. It imports in a thread."""

    def __init__(self, app: ASGIApp, routes: list[BaseRoute], tasks: BackgroundTasks) -> None:
        self._app = app
        self._routes = routes
        self._own = list(routes)
        self._loaded: dict[str, list[BaseRoute]] = {}
        tasks.start(self._load_rest())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(self._loaded) < len(ROUTE_MODULES):
            await self._load(modules_for(scope["path"]) or ROUTE_MODULES)
        await self._app(scope, receive, send)

    async def _load_rest(self) -> None:
        """Later, an upgrade may have replaced the files."""
        await asyncio.sleep(_REST_AFTER_SECONDS)
        await self._load(ROUTE_MODULES)

    async def _load(self, modules: Collection[str]) -> None:
        for module in modules:
            if module not in self._loaded:
                # `include_router` would build every route a second time.
                self._loaded[module] = (await asyncio.to_thread(router_of, module)).routes
                self._routes[:] = [
                    *self._own,
                    *(route for each in ROUTE_MODULES for route in self._loaded.get(each, ())),
                ]
