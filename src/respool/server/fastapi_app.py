"""The FastAPI application, and its OpenAPI document."""

from collections.abc import Container
from functools import cache
from typing import Any

from fastapi import FastAPI
from starlette.datastructures import State

from respool import __version__
from respool.server.http.guard import PUBLIC_PATHS
from respool.server.http.handlers import DOCUMENTED_ERRORS, install_handlers
from respool.server.http.routing import DirectRoute
from respool.server.route_table import ROUTE_MODULES, router_of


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


def app_with(modules: Container[str], state: State) -> FastAPI:
    """An application with the routes of these modules. This blocks while it imports them."""
    # The documentation pages are off, because they load their scripts from another host.
    app = _Api(
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI's own would hold query strings and the text of errors. Ours is in `respool.tracing`.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state = state
    install_handlers(app)
    for module in ROUTE_MODULES:
        if module in modules:
            app.router.routes += router_of(module).routes  # `include_router` would build each a second time
    return app


def direct_routes(app: FastAPI) -> list[DirectRoute]:
    return [route for route in app.routes if isinstance(route, DirectRoute)]
