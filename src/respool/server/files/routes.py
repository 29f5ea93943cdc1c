"""The routes of files. A request with `anthropic-version` is answered in Anthropic's shape."""

import asyncio
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from respool.server.files.render import anthropic_file, openai_file, page
from respool.server.files.upload import UploadFields, read_upload
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.errors import speaks_anthropic
from respool.server.http.guard import UPLOAD_PATH
from respool.server.http.json_io import JsonResponse, idempotency_key_for, raw_body
from respool.sessions.manage import files
from respool.sessions.manage.files import ID_PREFIX
from respool.store.tables.files import Selection, StoredFile

router = APIRouter(prefix=UPLOAD_PATH, tags=["OpenAI"])

MAX_PAGE = 10_000
ANTHROPIC_PAGE = 20

Cursor = Annotated[str | None, Field(pattern=f"^{ID_PREFIX}[0-9a-f]{{32}}$")]

# FastAPI would parse a declared form on the event loop, so the form is described by hand.
_FIELDS = {"file": {"type": "string", "format": "binary"}} | UploadFields.model_json_schema()["properties"]
_FORM_SCHEMA = {"type": "object", "required": ["file"], "properties": _FIELDS}
_FORM = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM_SCHEMA}}}}


class ListQuery(BaseModel):
    """The queries of both APIs. Anthropic's has `page` and `ids`, and had `after_id` and `before_id`."""

    limit: int | None = Field(None, ge=1, le=MAX_PAGE)
    order: Literal["asc", "desc"] = "desc"
    purpose: str | None = None
    after: Cursor = None
    page: Cursor = None
    after_id: Cursor = None
    before_id: Cursor = None
    ids: list[str] = Field([], max_length=100, alias="ids[]")


@router.post("", openapi_extra=_FORM)
async def upload_file(request: Request) -> Response:
    """Store a file, which requests can then name by its `file_id`. The token must come in a header."""
    new = await asyncio.to_thread(read_upload, request.headers["content-type"], raw_body(request))
    # Not the body itself, whose boundary differs each time that it is sent.
    key = idempotency_key_for(request, [new.blob.hash, new.name, new.purpose, new.lifetime_seconds])
    return _reply(request, await files.create_file(db_of(request), new, key))


@router.get("")
async def list_files(query: Annotated[ListQuery, Query()], request: Request) -> Response:
    """The caller's files, newest first unless `order` says otherwise."""
    is_anthropic = speaks_anthropic(request.scope)
    limit = query.limit or (ANTHROPIC_PAGE if is_anthropic and not query.ids else MAX_PAGE)
    found = await files.list_files(db_of(request), _selection(query, limit + 1))
    shown, has_more = found[:limit], len(found) > limit
    if query.before_id:
        shown.reverse()

    def render() -> Response:
        if not is_anthropic:
            return JsonResponse({"object": "list"} | page([*map(openai_file, shown)], has_more=has_more))
        listing = page([*map(anthropic_file, shown)], has_more=has_more)
        return JsonResponse(listing | {"next_page": listing["last_id"] if has_more else None})

    return await asyncio.to_thread(render)


@router.get("/{file_id}")
async def retrieve_file(file_id: str, request: Request) -> Response:
    return _reply(request, await files.get_file(db_of(request), file_id))


@router.get("/{file_id}/content", response_class=Response)
async def download_file(file_id: str, request: Request) -> Response:
    """Its bytes, as an attachment: a page that someone uploaded must never run on our origin."""
    file = await files.load_file(db_of(request), file_id)
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        "x-content-type-options": "nosniff",
        "content-security-policy": "sandbox; default-src 'none'",
        "cache-control": "no-store",
    }
    return Response(file.data, headers=headers, media_type="application/octet-stream")


@router.delete("/{file_id}")
async def delete_file(file_id: str, request: Request) -> Response:
    """Its id is gone. A conversation that it was sent in keeps its content."""
    await files.delete_file(db_of(request), file_id)
    node_of(request).sweeper.soon()
    if speaks_anthropic(request.scope):
        return JsonResponse({"id": file_id, "type": "file_deleted"})
    return JsonResponse({"id": file_id, "object": "file", "deleted": True})


def _selection(query: ListQuery, limit: int) -> Selection:
    """The files before a cursor are those after it in the other order."""
    cursor = query.before_id or query.after or query.page or query.after_id
    return Selection(
        limit,
        is_ascending=(query.order == "asc") != bool(query.before_id),
        after=cursor and cursor.removeprefix(ID_PREFIX),
        purpose=query.purpose,
        uids=[each.removeprefix(ID_PREFIX) for each in query.ids],
    )


def _reply(request: Request, file: StoredFile) -> Response:
    return JsonResponse(anthropic_file(file) if speaks_anthropic(request.scope) else openai_file(file))
