"""Full-text search."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from respool.history.ids import entry_ref
from respool.server.http import ids
from respool.server.http.dependencies import db_of
from respool.server.http.json_io import JsonRoute
from respool.sessions.manage.search import Match, search

router = APIRouter(prefix="/api", tags=["History"], route_class=JsonRoute)

MAX_PAGE_HITS = 200


class SearchHit(BaseModel):
    session_id: str
    title: str | None = Field(description="The session's.")
    entry_id: str
    kind: str
    created_at: int
    snippet: str = Field(description="Plain text around the match.")


class SearchHits(ids.Listing[SearchHit]):
    next_before: str | None = Field(description="The `before` of the next page, if there is one.")


@router.get("/search")
async def search_history(
    request: Request,
    q: Annotated[str, Query(description="Words that must all occur. Double quotes make a phrase.")],
    session: str | None = None,
    before: str | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE_HITS)] = 20,
) -> SearchHits:
    """Messages, tool calls, tool results and summaries that match, newest first."""
    session_uid = None if session is None else ids.session_uid(session)
    page = await search(db_of(request), q, session_uid, before, limit)
    next_before = None if page.next_before is None else entry_ref(page.next_before)
    return SearchHits(data=[*map(_hit, page.hits)], has_more=bool(next_before), next_before=next_before)


def _hit(hit: Match) -> SearchHit:
    return SearchHit(
        session_id=ids.session_ref(hit.session.uid),
        title=hit.session.title,
        entry_id=entry_ref(hit.entry_id),
        kind=hit.kind,
        created_at=hit.created_at // 1000,
        snippet=hit.snippet,
    )
