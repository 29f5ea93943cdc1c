"""The route by which the page gets the Responses that a session's entries do not show."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from respool.history.ids import entry_ref
from respool.safe_json import JsonObject
from respool.server.api.run_json import outcome_json
from respool.server.http.compression import compressed_json
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import SessionId, run_ref
from respool.server.http.routing import JsonRoute
from respool.sessions.responses.unfinished import UnfinishedResponse, unfinished_responses

router = APIRouter(prefix="/web", route_class=JsonRoute, include_in_schema=False)


@router.get("/sessions/{session_id}/unfinished")
async def list_unfinished(
    session_id: SessionId, request: Request, from_entry: Annotated[int, Query(ge=0)] = 0
) -> Response:
    found = await unfinished_responses(db_of(request), node_of(request).live, session_id, from_entry)
    return await compressed_json(request, [*map(_response_json, found)])


def _response_json(response: UnfinishedResponse) -> JsonObject:
    run = response.run
    return outcome_json(run).model_dump() | {
        "id": run_ref(run.uid),
        "after_id": run.start_id and entry_ref(run.start_id),
        "question": response.question,
        "answer": response.answer,
    }
