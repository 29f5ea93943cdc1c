"""The modules that have routes, each of which a server loads on first use.

Building them all takes a quarter as much memory again, and would delay the start by a third.
"""

import re
from importlib import import_module
from typing import TYPE_CHECKING

from starlette.routing import BaseRoute

if TYPE_CHECKING:
    from fastapi import APIRouter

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


def router_of(module: str) -> "APIRouter":
    """This blocks while it imports the module."""
    router: APIRouter = import_module(f"respool.server.{module}").router
    return router


def all_routes() -> list[BaseRoute]:
    return [route for module in ROUTE_MODULES for route in router_of(module).routes]
