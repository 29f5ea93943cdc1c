"""The server itself: health, readiness, metrics and workspace roots."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import Field

from respool import __version__
from respool.errors import Unavailable
from respool.server.http.bodies import Body
from respool.server.http.dependencies import node_of
from respool.server.http.errors import HttpError
from respool.server.http.guard import is_local
from respool.server.http.routing import OPERATOR_ONLY, JsonRoute

router = APIRouter(tags=["Server"], route_class=JsonRoute)


@router.get("/health")
async def health() -> dict[str, str]:
    """Answers as soon as the server takes requests. Needs no token."""
    return {"status": "ok", "version": __version__}


@router.get("/ready")
async def ready(request: Request) -> dict[str, str]:
    """503 while the server is stopping or cannot use its database. Needs no token, and so gives no reason."""
    if not await node_of(request).is_ready():
        raise Unavailable("The server is not ready.", code="not_ready")
    return {"status": "ready"}


@router.get("/metrics", dependencies=OPERATOR_ONLY, response_class=Response)
async def metrics(request: Request) -> Response:
    """This node's, in Prometheus's format."""
    return Response(request.app.state.metrics.text(), media_type=CONTENT_TYPE_LATEST)


class Root(Body):
    """A folder under which sessions may work."""

    path: str = Field(pattern="^/", max_length=4096)


@router.post("/api/roots", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def add_root(body: Root, request: Request) -> Root:
    """Grants a workspace root. It is for Respool's own commands, and no part of the public API."""
    if not is_local(request):
        raise HttpError(403, "local_only", "Only a command that can read the data folder may grant a root.")
    return Root(path=await node_of(request).workspaces.grant_root(body.path))
