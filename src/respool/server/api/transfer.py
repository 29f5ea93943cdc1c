"""Exporting and importing sessions."""

import asyncio
from dataclasses import asdict
from typing import Literal, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter, ValidationError

from respool.errors import InvalidRequest
from respool.server.http.dependencies import OPERATOR_ONLY, db_of, node_of
from respool.server.http.errors import invalid_body
from respool.server.http.ids import SessionId, session_ref
from respool.server.http.json_io import JsonResponse, JsonRoute
from respool.sessions.transfer import exporting
from respool.sessions.transfer.import_snapshots import import_snapshots
from respool.sessions.transfer.importing import import_batch
from respool.transcripts.records import ImportBatch
from respool.transcripts.snapshot_records import SnapshotBatch

T = TypeVar("T")

router = APIRouter(prefix="/api", tags=["Sessions"], route_class=JsonRoute)

_BATCH = TypeAdapter(ImportBatch)
_SNAPSHOT_BATCH = TypeAdapter(SnapshotBatch)
_FILE_TYPES = {"jsonl": ("application/x-ndjson", "jsonl"), "markdown": ("text/markdown", "md")}


@router.get("/sessions/{session_id}/export", response_class=StreamingResponse)
async def export_session(
    session_id: SessionId,
    request: Request,
    format: Literal["jsonl", "markdown"] = "jsonl",
    snapshots: bool = False,
) -> Response:
    """As JSONL, which `respool import` turns back into the same session, or as Markdown to read.

    With `snapshots`, JSONL also carries the workspace's files, so that they can be rewound on another machine.
    Files that git ignores stay behind.
    """
    if format == "jsonl":
        content = await exporting.as_jsonl(db_of(request), session_id, with_snapshots=snapshots)
    elif snapshots:
        message = "Markdown cannot carry snapshots. Export as JSONL, or leave out `snapshots`."
        raise InvalidRequest(message, param="snapshots", code="invalid_value")
    else:
        content = await exporting.as_markdown(db_of(request), session_id)
    media_type, suffix = _FILE_TYPES[format]
    headers = {"content-disposition": f'attachment; filename="{session_ref(session_id)}.{suffix}"'}
    headers["x-content-type-options"] = "nosniff"
    return StreamingResponse(content, media_type=media_type, headers=headers)


@router.post("/imports", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def import_records(request: Request) -> Response:
    """For `respool import`, which reads the files: a server opens no path that a request names."""
    done = await import_batch(db_of(request), node_of(request).workspaces, await _body(request, _BATCH))
    counts = {"is_new": done.is_new, "entries": done.entries, "calls": done.calls, "driven": done.driven}
    session_id = done.session_uid and session_ref(done.session_uid)
    files = {"snapshots": done.snapshots, "workspace": done.workspace}
    return JsonResponse({"session_id": session_id, "ids": list(done.ids.items()), **counts, **files})


@router.post("/imports/snapshots", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def import_files(request: Request) -> Response:
    """For `respool import`, before it sends the session that these belong to."""
    db, node = db_of(request), node_of(request)
    batch = await _body(request, _SNAPSHOT_BATCH)
    if batch.workspace is not None:  # a folder that will not do is refused before the files are sent
        await node.workspaces.allowed(db.caller, batch.workspace)
    stored = await import_snapshots(db, node.settings.snapshots, batch)
    return JsonResponse({"snapshots": [(number, asdict(each)) for number, each in stored.items()]})


async def _body(request: Request, adapter: TypeAdapter[T]) -> T:
    try:
        return await asyncio.to_thread(adapter.validate_python, await request.json())
    except ValidationError as error:
        raise invalid_body(error) from None
