"""A session's history: its entries, its pins, and full-text search."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from respool.history.entries import Compaction, images
from respool.history.ids import entry_ref
from respool.server.http.bodies import StrictModel
from respool.server.http.compression import compressed_json
from respool.server.http.dependencies import db_of
from respool.server.http.ids import Listing, SessionId, UserQuery, session_ref, session_uid
from respool.server.http.json_io import JsonResponse
from respool.server.http.routing import JsonRoute
from respool.sessions.manage import entries
from respool.sessions.manage.search import Match, search
from respool.views.entries import entry_json

router = APIRouter(prefix="/api", tags=["History"], route_class=JsonRoute)
MAX_PAGE_HITS = 200

# Anything else, such as SVG, could run a script if a browser opened it.
_SAFE_MEDIA_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}


class Pin(StrictModel):
    entry_id: str


class SearchHit(BaseModel):
    session_id: str
    title: str | None = Field(description="The session's.")
    entry_id: str
    kind: str
    created_at: int
    snippet: str = Field(description="Plain text around the match.")
    marks: list[tuple[int, int]] = Field(
        description="Where each match starts and ends in `snippet`, counted in code points."
    )


class SearchHits(Listing[SearchHit]):
    next_before: str | None = Field(description="The `before` of the next page, if there is one.")


@router.get("/sessions/{session_id}/entries")
async def list_entries(
    session_id: SessionId,
    request: Request,
    before: str | None = None,
    limit: Annotated[int | None, Query(ge=1, le=entries.MAX_PAGE_ENTRIES)] = None,
) -> Response:
    """The path to the head, oldest first, without tool output. By default, the last ten turns.

    A page of long entries ends early. An entry of over 4,000,000 characters comes `abridged`.
    `cursor` is the event that the list is current to.
    """
    page = await entries.entries_page(db_of(request), session_id, before, limit)
    data = await asyncio.to_thread(
        lambda: [entry_json(each, page.run_uids, whole=False) for each in page.entries]
    )
    return await compressed_json(request, {"data": data, "has_more": page.has_more, "cursor": page.cursor})


@router.get("/entries/{entry_id}")
async def get_entry(entry_id: str, request: Request) -> Response:
    """One entry, with all of a tool's output. A compaction's `text` is the message that stands for older turns."""
    page = await entries.whole_entry(db_of(request), entry_id)
    [entry] = page.entries
    body = entry_json(entry, page.run_uids, whole=True)
    if isinstance(entry.body, Compaction):
        body["text"] = await entries.compaction_text(db_of(request), entry.body)
    return JsonResponse(body)


@router.get("/entries/{entry_id}/blobs/{handle}", response_class=Response)
async def get_blob(entry_id: str, handle: str, request: Request) -> Response:
    """The exact bytes of an image or of a tool's output."""
    entry, blob = await entries.entry_blob(db_of(request), entry_id, handle)
    claimed = next((image.media_type for image in images(entry.body) if image.blob == blob), None)
    media_type = claimed if claimed in _SAFE_MEDIA_TYPES else "application/octet-stream"
    return Response(blob.read(), media_type=media_type, headers={"x-content-type-options": "nosniff"})


@router.get("/sessions/{session_id}/pins")
async def list_pins(session_id: SessionId, request: Request) -> Listing[Pin]:
    return _pins(await entries.pinned_ids(db_of(request), session_id))


@router.post("/sessions/{session_id}/pins")
async def pin_entry(session_id: SessionId, body: Pin, request: Request) -> Listing[Pin]:
    """Carry an entry's text, word for word, through every later compaction."""
    return _pins(await entries.pin(db_of(request), session_id, body.entry_id))


@router.delete("/sessions/{session_id}/pins/{entry_id}")
async def unpin_entry(session_id: SessionId, entry_id: str, request: Request) -> Listing[Pin]:
    return _pins(await entries.unpin(db_of(request), session_id, entry_id))


def _pins(entry_ids: list[int]) -> Listing[Pin]:
    return Listing(data=[Pin(entry_id=entry_ref(entry_id)) for entry_id in entry_ids])


@router.get("/search")
async def search_history(
    request: Request,
    q: Annotated[str, Query(description="Words that must all occur. Double quotes make a phrase.")],
    session: str | None = None,
    user: UserQuery = None,
    before: str | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_HITS)] = 20,
) -> SearchHits:
    """Messages, tool calls, tool results and summaries that match, newest first."""
    uid = None if session is None else session_uid(session)
    page = await search(db_of(request), q, uid, user, before, limit)
    next_before = None if page.next_before is None else entry_ref(page.next_before)
    return SearchHits(data=[*map(_hit, page.hits)], has_more=bool(next_before), next_before=next_before)


def _hit(hit: Match) -> SearchHit:
    return SearchHit(
        session_id=session_ref(hit.session.uid),
        title=hit.session.title,
        entry_id=entry_ref(hit.entry_id),
        kind=hit.kind,
        created_at=hit.created_at // 1000,
        snippet=hit.snippet,
        marks=hit.marks,
    )
