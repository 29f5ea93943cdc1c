"""The FastAPI application: every route, behind the guard and the request monitor."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from respool import __version__
from respool.server import embeddings
from respool.server.api import (
    agents,
    approvals,
    bridges,
    budgets,
    checkpoints,
    context,
    deliveries,
    entries,
    erasing,
    events,
    keys,
    model_check,
    operations,
    pairings,
    recordings,
    rewind,
    runs,
    schedules,
    sessions,
    storage,
    transfer,
    usage,
    why,
)
from respool.server.chat import routes as chat
from respool.server.files import routes as uploads
from respool.server.http.errors import DOCUMENTED_ERRORS, install_handlers
from respool.server.http.guard import PUBLIC_PATHS, Guard
from respool.server.http.known import KnownHistories
from respool.server.http.monitoring import Metrics, RequestMonitor
from respool.server.messages import routes as messages
from respool.server.responses import conversations, websocket
from respool.server.responses import routes as responses
from respool.server.web import files, sign_in, unfinished
from respool.server.web import routes as page
from respool.server.web.renderer import Renderer
from respool.sessions.node.node import Node

ROUTE_MODULES = (
    responses,
    conversations,
    websocket,
    chat,
    messages,
    uploads,
    embeddings,
    sessions,
    runs,
    approvals,
    events,
    entries,
    erasing,
    context,
    checkpoints,
    rewind,
    why,
    agents,
    storage,
    model_check,
    transfer,
    usage,
    keys,
    budgets,
    schedules,
    bridges,
    deliveries,
    pairings,
    operations,
    recordings,
    files,
    sign_in,
    page,
    unfinished,
)


class _Api(FastAPI):
    """FastAPI, with the errors and the guard's token added to its OpenAPI document."""

    def openapi(self) -> dict[str, Any]:
        return _openapi_document()


@cache
def _openapi_document() -> dict[str, Any]:
    documented = FastAPI(title="Respool", version=__version__, responses=DOCUMENTED_ERRORS)
    for routes in ROUTE_MODULES:
        documented.include_router(routes.router)
    schema = documented.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    for path in PUBLIC_PATHS:
        schema["paths"][path]["get"]["security"] = []
    return schema


def create_app(node: Node, token: str, link: sign_in.SignInLink) -> ASGIApp:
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
    # `include_router` would build every route a second time, on the event loop, during the first requests.
    for routes in ROUTE_MODULES:
        app.router.routes.extend(routes.router.routes)

    app.state.guard = guard = Guard(app, node.settings, node.db, token)
    return RequestMonitor(guard, metrics)
