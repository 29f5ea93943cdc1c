"""The route of embeddings."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field

from respool import tracing
from respool.models.errors import ModelError
from respool.server.http.bodies import OpenModel
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.histories import end_user_in
from respool.server.http.json_io import body_size
from respool.server.http.refusals import provider_error
from respool.server.http.routing import JsonRoute

router = APIRouter(prefix="/v1", tags=["OpenAI"], route_class=JsonRoute)


class CreateEmbeddings(OpenModel):
    """Every field goes to the provider, which is also the judge of `input`."""

    model: str = Field(min_length=1, max_length=500)
    input: Any


@router.post("/embeddings")
async def create_embeddings(body: CreateEmbeddings, request: Request) -> Response:
    """The provider's own reply. Only the call's cost is stored."""
    fields, size = await request.json(), body_size(request)
    tracing.current().identify(None, end_user_in(fields))
    try:
        reply = await node_of(request).embedder.embed(db_of(request), fields, size, end_user_in(fields))
    except ModelError as error:
        raise provider_error(error) from None
    return Response(reply, media_type="application/json")
