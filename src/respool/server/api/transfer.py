"""Exporting and importing sessions."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter, ValidationError

from respool.server.http.dependencies import OPERATOR_ONLY, db_of, node_of
from respool.server.http.errors import invalid_body
from respool.server.http.ids import SessionId, session_ref
from respool.server.http.json_io import JsonResponse, JsonRoute
from respool.sessions.transfer import exporting
from respool.sessions.transfer.importing import import_batch
from respool.transcripts.records import ImportBatch

router = APIRouter(prefix="/api", tags=["Sessions"], route_class=JsonRoute)

_BATCH = TypeAdapter(ImportBatch)
_EXPORTS = {
    "jsonl": (exporting.as_jsonl, "application/x-ndjson", "jsonl"),
    "markdown": (exporting.as_markdown, "text/markdown", "md"),
}


@router.get("/sessions/{session_id}/export", response_class=StreamingResponse)
async def export_session(
    session_id: SessionId, request: Request, format: Literal["jsonl", "markdown"] = "jsonl"
) -> Response:
    """As JSONL, which `respool import` turns back into the same session, or as Markdown to read."""
    export, media_type, suffix = _EXPORTS[format]
    content = await export(db_of(request), session_id)
    headers = {"content-disposition": f'attachment; filename="{session_ref(session_id)}.{suffix}"'}
    headers["x-content-type-options"] = "nosniff"
    return StreamingResponse(content, media_type=media_type, headers=headers)


@router.post("/imports", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def import_records(request: Request) -> Response:
    """For `respool import`, which reads the files: a server opens no path that a request names."""
    try:
        batch = await asyncio.to_thread(_BATCH.validate_python, await request.json())
    except ValidationError as error:
        raise invalid_body(error) from None
    done = await import_batch(db_of(request), node_of(request).settings, batch)
    counts = {"is_new": done.is_new, "entries": done.entries, "calls": done.calls, "driven": done.driven}
    session_id = done.session_uid and session_ref(done.session_uid)
    return JsonResponse({"session_id": session_id, "ids": list(done.ids.items()), **counts})
