"""What a load balancer and a monitor ask."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from respool import __version__
from respool.errors import Unavailable
from respool.server.http.dependencies import OPERATOR_ONLY
from respool.server.http.json_io import runtime_of
from respool.store.db.database import SharedDatabase
from respool.store.db.errors import StorageUnavailable
from respool.store.search import index

router = APIRouter(tags=["Server"])


@router.get("/health")
async def health() -> dict[str, str]:
    """Answers as soon as the server takes requests. Needs no token."""
    return {"status": "ok", "version": __version__}


@router.get("/ready")
async def ready(request: Request) -> dict[str, str]:
    """503 while the server is stopping or cannot use its database. Needs no token, and so gives no reason."""
    runtime = runtime_of(request)
    is_ready = not runtime.scheduler.is_closed and (
        not isinstance(runtime.db, SharedDatabase) or runtime.db.has_lease
    )
    try:
        await runtime.db.read(index.newest_id)
    except StorageUnavailable:
        is_ready = False
    if not is_ready:
        raise Unavailable("The server is not ready.", code="not_ready")
    return {"status": "ready"}


@router.get("/metrics", dependencies=OPERATOR_ONLY, response_class=Response)
async def metrics(request: Request) -> Response:
    """This node's, in Prometheus's format."""
    return Response(request.app.state.metrics.text(), media_type=CONTENT_TYPE_LATEST)
