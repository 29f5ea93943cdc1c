"""What a load balancer and a monitor ask."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from respool import __version__
from respool.errors import Unavailable
from respool.server.http.dependencies import OPERATOR_ONLY, node_of

router = APIRouter(tags=["Server"])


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
