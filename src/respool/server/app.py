"""The FastAPI application: every route, behind the guard and the request monitor."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from respool import __version__
from respool.server.http.guard import PUBLIC_PATHS, Guard
from respool.server.http.handlers import DOCUMENTED_ERRORS, install_handlers
from respool.server.http.known import KnownHistories
from respool.server.http.monitoring import Metrics, RequestMonitor
from respool.server.route_table import ROUTE_MODULES, RouteLoader, router_of
from respool.server.web.link import SignInLink
from respool.server.web.renderer import Renderer
from respool.sessions.node.node import Node


class _Api(FastAPI):
    """FastAPI, with the errors and the guard's token added to its OpenAPI document."""

    def openapi(self) -> dict[str, Any]:
        return _openapi_document()


@cache
def _openapi_document() -> dict[str, Any]:
    documented = FastAPI(title="Respool", version=__version__, responses=DOCUMENTED_ERRORS)
    for module in ROUTE_MODULES:
        documented.include_router(router_of(module))
    schema = documented.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    for path in PUBLIC_PATHS:
        schema["paths"][path]["get"]["security"] = []
    return schema


def create_app(node: Node, token: str, link: SignInLink) -> ASGIApp:
    # The documentation pages are off, because they load their scripts from another host.
    app = _Api(
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI's own would hold query strings and the text of errors. Ours is in `respool.tracing`.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.node = node
    app.state.sign_in_link = link
    app.state.renderer = Renderer()
    app.state.known_histories = known = KnownHistories()
    node.contexts.on_removal = known.clear
    app.state.metrics = metrics = Metrics(node)
    install_handlers(app)
    app.state.guard = guard = Guard(app, node.settings, node.db, token)
    return RequestMonitor(RouteLoader(guard, app.router.routes), metrics)
