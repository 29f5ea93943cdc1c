"""The modules that have routes, each of which a server loads on first use.

Building them all takes a quarter as much memory again, and would delay the start by a third.
"""

import asyncio
import re
from importlib import import_module

from fastapi import APIRouter
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

_SESSION = "/api/sessions/[^/]+"

# Each module, and how the paths that need it begin.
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
_PATTERNS = {module: re.compile(paths) for module, paths in ROUTE_MODULES.items()}


def modules_for(path: str) -> list[str]:
    if path == "/openapi.json":
        return list(ROUTE_MODULES)
    return [module for module, paths in _PATTERNS.items() if paths.match(path)]


def router_of(module: str) -> APIRouter:
    """This blocks while it imports the module."""
    router: APIRouter = import_module(f"respool.server.{module}").router
    return router


def all_routes() -> list[BaseRoute]:
    return [route for module in ROUTE_MODULES for route in router_of(module).routes]


class RouteLoader:
    """Middleware that fills `routes`, in the order of `ROUTE_MODULES`. It imports in a thread."""

    def __init__(self, app: ASGIApp, routes: list[BaseRoute]) -> None:
        self._app = app
        self._routes = routes
        self._own = list(routes)
        self._loaded: dict[str, list[BaseRoute]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for module in modules_for(scope["path"]):
            if module not in self._loaded:
                await self._load(module)
        await self._app(scope, receive, send)

    async def _load(self, module: str) -> None:
        # `include_router` would build every route a second time.
        self._loaded[module] = (await asyncio.to_thread(router_of, module)).routes
        in_order = (route for each in ROUTE_MODULES for route in self._loaded.get(each, ()))
        self._routes[:] = [*self._own, *in_order]
