"""Exporting and importing sessions."""

import asyncio
from base64 import b64decode
from dataclasses import asdict
from functools import partial
from typing import Annotated, Literal, TypeVar

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, TypeAdapter, ValidationError

from respool.errors import InvalidRequest
from respool.safe_json import JsonObject
from respool.server.http.bodies import Body, ListOf
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.errors import error_fields, invalid_body
from respool.server.http.ids import SessionId, session_ref
from respool.server.http.json_io import JsonResponse, parse_body
from respool.server.http.routing import OPERATOR_ONLY, JsonRoute
from respool.server.http.validation import validated
from respool.sessions.node.node import Node
from respool.sessions.transfer import exporting, uploads
from respool.sessions.transfer.import_snapshots import import_snapshots
from respool.sessions.transfer.importing import import_batch, import_sessions, in_allowed_workspace
from respool.store.db.database import Database
from respool.text import readable_size
from respool.transcripts import sending
from respool.transcripts.records import BATCH, MAX_FILES_ASKED, SHORT_SESSIONS, Name
from respool.transcripts.snapshot_records import SnapshotBatch
from respool.views.imports import bookmarks_json, imported_json, sessions_json

T = TypeVar("T")

router = APIRouter(prefix="/api", tags=["Sessions"], route_class=JsonRoute)

_SNAPSHOT_BATCH = TypeAdapter(SnapshotBatch)
_FILE_TYPES = {"jsonl": ("application/x-ndjson", "jsonl"), "markdown": ("text/markdown", "md")}
# As base64 this stays under 1 MB, which is all that some proxies take by default.
_UPLOAD_REQUEST_BYTES = 700_000


class FileNames(Body):
    files: Annotated[list[Name], Field(max_length=MAX_FILES_ASKED)]


class UploadedPiece(Body):
    path: Annotated[str, Field(max_length=4096)]
    offset: Annotated[int, Field(ge=0)]
    data: str


class UploadedPieces(Body):
    pieces: ListOf[UploadedPiece]


class UploadOptions(Body):
    workspace: Annotated[str, Field(min_length=1, max_length=4096)] | None = None
    snapshots: bool = True
    restore_deleted: bool = False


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
    return JsonResponse(await _store_history(db_of(request), node_of(request), await request.json()))


@router.post("/imports/sessions", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def import_short_sessions(request: Request) -> Response:
    """For `respool import`: several that share one commit."""
    return JsonResponse(await _store_sessions(db_of(request), node_of(request), await request.json()))


@router.post("/imports/bookmarks", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def find_bookmarks(body: FileNames, request: Request) -> Response:
    """For `respool import`: what it left here when it last read these files."""
    return JsonResponse(await bookmarks_json(db_of(request), body.files))


@router.post("/imports/snapshots", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def import_files(request: Request) -> Response:
    """For `respool import`, before it sends the session that these belong to."""
    return JsonResponse(await _store_snapshots(db_of(request), node_of(request), await request.json()))


@router.post("/imports/uploads", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def open_upload(request: Request) -> Response:
    """For the page, which cannot read the files itself. `request_bytes` of them fit in one request."""
    node = node_of(request)
    upload = await node.uploads.open()
    request_bytes = min(node.settings.max_body_bytes // 2, _UPLOAD_REQUEST_BYTES)
    limits = {"max_bytes": uploads.MAX_BYTES, "max_files": uploads.MAX_FILES, "request_bytes": request_bytes}
    return JsonResponse({"id": upload.id, **limits})


@router.post("/imports/uploads/{name}/files", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def add_to_upload(
    name: str, body: Annotated[UploadedPieces, validated(UploadedPieces)], request: Request
) -> Response:
    upload = node_of(request).uploads.named(name)
    await upload.add(await asyncio.to_thread(_decoded, body.pieces))
    return JsonResponse(_progress(upload))


@router.post("/imports/uploads/{name}/start", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def start_import(name: str, body: UploadOptions, request: Request) -> Response:
    db, node = db_of(request), node_of(request)
    upload = node.uploads.named(name)
    workspace = body.workspace and await node.workspaces.allowed(db.caller, body.workspace)
    options = sending.ImportOptions(workspace, body.snapshots, body.restore_deleted)
    node.uploads.start(upload, partial(_store_uploaded, db, node), options)
    return JsonResponse({"id": upload.id})


@router.get("/imports/uploads/{name}", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def get_upload(name: str, request: Request) -> Response:
    """Its progress and, once it is done, what `respool import --json` would print."""
    upload = node_of(request).uploads.named(name)
    return await asyncio.to_thread(lambda: JsonResponse(_progress(upload)))


@router.delete("/imports/uploads/{name}", include_in_schema=False, dependencies=OPERATOR_ONLY)
async def drop_upload(name: str, request: Request) -> Response:
    held = node_of(request).uploads
    held.drop(held.named(name))
    return JsonResponse({"id": name, "deleted": True})


async def _store_history(db: Database, node: Node, body: object) -> JsonObject:
    batch = await _validated(body, BATCH)
    await node.recordings.before_import(batch.session)
    batch, folder_id = await in_allowed_workspace(db, node.workspaces, batch)
    return imported_json(await import_batch(db, node.settings, batch, folder_id))


async def _store_sessions(db: Database, node: Node, body: object) -> JsonObject:
    batches = (await _validated(body, SHORT_SESSIONS)).sessions
    for batch in batches:
        await node.recordings.before_import(batch.session)
    return sessions_json(await import_sessions(db, node.settings, batches))


async def _store_snapshots(db: Database, node: Node, body: object) -> JsonObject:
    batch = await _validated(body, _SNAPSHOT_BATCH)
    if batch.workspace is not None:  # a folder that will not do is refused before the files are sent
        await node.workspaces.allowed(db.caller, batch.workspace)
    stored = await import_snapshots(db, node.settings.snapshots, batch)
    return {"snapshots": [(number, asdict(each)) for number, each in stored.items()]}


async def _store_uploaded(db: Database, node: Node, route: str, body: JsonObject) -> JsonObject:
    """A batch from an uploaded file is limited and cleaned like one that the command sends."""

    def as_received() -> JsonObject:
        raw, limit = orjson.dumps(body), node.settings.max_body_bytes
        if len(raw) > limit:
            raise InvalidRequest(f"A turn is larger than the server's limit of {readable_size(limit)}.")
        return parse_body(raw)

    stores = {
        sending.HISTORY: _store_history,
        sending.SESSIONS: _store_sessions,
        sending.SNAPSHOTS: _store_snapshots,
    }
    return await stores[route](db, node, await asyncio.to_thread(as_received))


async def _validated(body: object, adapter: TypeAdapter[T]) -> T:
    try:
        return await asyncio.to_thread(adapter.validate_python, body)
    except ValidationError as error:
        raise invalid_body(error) from None


def _decoded(pieces: list[UploadedPiece]) -> list[uploads.Piece]:
    try:
        return [uploads.Piece(each.path, each.offset, b64decode(each.data, validate=True)) for each in pieces]
    except ValueError:
        raise InvalidRequest("`data` must be base64.", param="pieces", code="invalid_value") from None


def _progress(upload: uploads.Upload) -> JsonObject:
    progress: JsonObject = {"bytes": upload.size, "read_bytes": min(upload.read_bytes, upload.size)}
    if upload.is_done:
        progress["report"] = upload.report.to_json(lambda path: path.relative_to(upload.folder))
        progress["error"] = upload.error and error_fields(upload.error)
    return progress
