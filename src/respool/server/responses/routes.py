"""The routes of responses and models."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import AfterValidator

from respool.errors import InvalidRequest
from respool.history.ids import new_uid, now
from respool.history.immutable import replace
from respool.safe_json import as_object
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.file_ids import files_inlined
from respool.server.http.histories import end_user_in, session_name
from respool.server.http.json_io import JsonResponse, idempotency_key, is_large, long_response
from respool.server.http.refusals import wants_statuses
from respool.server.http.routing import JsonRoute, direct_route
from respool.server.http.sent import SentHistory
from respool.server.http.streaming import MAY_STREAM
from respool.server.http.validation import validated
from respool.server.responses import reply
from respool.server.responses.models import list_models
from respool.server.responses.output import PagingQuery, list_reply
from respool.server.responses.render import compaction_item, render_usage
from respool.server.responses.request import (
    ID_PREFIX,
    CreateResponse,
    require_input,
    to_request,
    to_resent_request,
)
from respool.sessions.erasing import deletions
from respool.sessions.responses import stored
from respool.sessions.responses.items import page_of

router = APIRouter(prefix="/v1", tags=["OpenAI"], route_class=JsonRoute)

ResponseBody = Annotated[CreateResponse, validated(CreateResponse)]
ResponseId = Annotated[str, Path(), AfterValidator(lambda ref: ref.removeprefix(ID_PREFIX))]


@direct_route(router, "/responses", CreateResponse)
async def create_response(request: Request) -> Response:
    """Ask a model. It also sees the chain up to `previous_response_id`, or the `conversation`."""
    raw = await request.json()
    is_whole = not any(map(as_object(raw).get, ("previous_response_id", "conversation")))
    history = SentHistory(request, raw, "input", "responses", may_keep=is_whole)
    body = await history.validated(CreateResponse)
    require_input(body)
    parsed = replace(
        await to_resent_request(request, body, history),
        key=idempotency_key(request),
        session_name=session_name(request),
        end_user=end_user_in(raw),
        fails_as_error=wants_statuses(request) and not body.background,
    )
    if body.background:
        return await reply.background_reply(request, parsed, is_streamed=bool(body.stream))
    if body.stream:
        return await reply.streamed_reply(request, parsed)
    return await reply.plain_reply(request, parsed)


@router.post("/responses/input_tokens", dependencies=files_inlined("input"))
async def count_input_tokens(body: ResponseBody, request: Request) -> Response:
    """The provider's last count in the chain, and an estimate of the rest. No model is called."""
    parsed = await to_request(request, body, is_large=is_large(request))
    tokens = await node_of(request).responder.count_tokens(db_of(request), parsed)
    return JsonResponse({"object": "response.input_tokens", "input_tokens": tokens})


@router.post("/responses/compact", dependencies=files_inlined("input"))
async def compact_input(body: ResponseBody, request: Request) -> Response:
    """A sealed item that stands for a context. Send it as the start of the next request's `input`."""
    db, node = db_of(request), node_of(request)
    uid = new_uid()
    if body.previous_response_id is None:
        require_input(body)
    parsed = await to_request(request, body, is_large=is_large(request))
    messages, usage = await node.responder.compact(db, parsed)
    item = await asyncio.to_thread(compaction_item, uid, await node.sealing.sealer(db), messages)
    about = {"id": ID_PREFIX + uid, "object": "response.compaction", "created_at": now() // 1000}
    return await long_response(about | {"output": [item], "usage": render_usage(usage)})


@router.get("/responses/{response_id}", responses=MAY_STREAM)
async def retrieve_response(
    response_id: ResponseId,
    request: Request,
    stream: bool = False,
    starting_after: Annotated[
        int | None, Query(ge=0, lt=2**31, description="An event's `sequence_number`.")
    ] = None,
) -> Response:
    """A stored response or, for a background one, its events again."""
    view = await stored.get_response(db_of(request), response_id)
    if not stream:
        return await reply.json_reply(request, view)
    if not view.details.background:
        message = "Only a background response can be streamed again."
        raise InvalidRequest(message, param="stream", code="not_background")
    return reply.resumed_stream(request, view, 0 if starting_after is None else starting_after + 1)


@router.delete("/responses/{response_id}")
async def delete_response(response_id: ResponseId, request: Request) -> Response:
    """Its id is gone, and so is its text unless a later response, a fork or a conversation holds that."""
    await deletions.delete_response(db_of(request), node_of(request).eraser, response_id)
    return JsonResponse({"id": ID_PREFIX + response_id, "object": "response.deleted", "deleted": True})


@router.post("/responses/{response_id}/cancel")
async def cancel_response(response_id: ResponseId, request: Request) -> Response:
    """End a background response. One that has ended is returned as it is."""
    view = await stored.cancel_response(db_of(request), node_of(request).live, response_id)
    return await reply.json_reply(request, view)


@router.get("/responses/{response_id}/input_items")
async def list_input_items(response_id: ResponseId, paging: PagingQuery, request: Request) -> Response:
    """The input that this response added to its chain."""
    return await list_reply(page_of(await stored.input_items(db_of(request), response_id), paging))


router.get("/models")(list_models)
