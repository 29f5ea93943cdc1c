"""Erasing for good: an entry, a string, or an end user."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from respool.history.ids import entry_ref
from respool.history.runs import Notice
from respool.server.api.plans import GivenPlan, showing_new_preview
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import session_ref
from respool.server.http.json_io import idempotency_key_for
from respool.server.http.routing import JsonRoute
from respool.sessions.erasing.changes import Loss
from respool.sessions.erasing.eraser import MAX_TEXT_LENGTH, EraseRequest
from respool.sessions.erasing.report import Beyond, Erased, Unreachable
from respool.sessions.manage.files import ID_PREFIX
from respool.views.rewind import ShownPlan

router = APIRouter(prefix="/api", tags=["Erasing"], route_class=JsonRoute)

_REFS: dict[Beyond, Callable[[str], str]] = {
    "other_entries": lambda number: entry_ref(int(number)),
    "uploads": lambda uid: ID_PREFIX + uid,
    "snapshots": session_ref,
}


class EraseOptions(Body):
    snapshots: bool = Field(
        False,
        description="Also drop the snapshots of the sessions concerned. Their files can then not be rewound.",
    )
    dry_run: bool = Field(False, description="Change nothing, and list what would go.")
    plan: GivenPlan = None


class UserQuery(EraseOptions):
    """The same options as text. A misspelt `dry_run` is refused here too."""

    model_config = ConfigDict(strict=False)


class EraseBody(EraseOptions):
    text: str | None = Field(
        None,
        max_length=MAX_TEXT_LENGTH,
        description="Erase only this string: from the entry, and from all else in its sessions and their forks.",
    )


class ErasedEntry(BaseModel):
    id: str
    kind: str
    lost: Loss = Field(description="`signatures` are what a provider signed or encrypted after the content.")


class UnreachablePlace(BaseModel):
    kind: Beyond
    message: str
    names: list[str] = Field(
        description="Paths, or the ids of entries, files or sessions, where we know them."
    )


class Erasure(BaseModel):
    dry_run: bool
    entries: list[ErasedEntry]
    records: dict[str, int] = Field(description="How many titles, labels and other records held it, by kind.")
    sessions: list[str] = Field(description="Those that were changed, and go on.")
    deleted_sessions: list[str]
    snapshots_dropped: list[str] = Field(description="The sessions that lost their snapshots.")
    unreachable: list[UnreachablePlace] = Field(description="What may still hold it.")
    warnings: list[Notice]
    plan: ShownPlan


@router.post("/entries/{entry_id}/erase")
async def erase_entry(entry_id: str, request: Request, body: EraseBody | None = None) -> Erasure:
    """Erase an entry's content in every fork, with the summaries and titles made from it. Its place stays."""
    body = body or EraseBody()
    # With the key in it, which is never stored, the request's hash tells nothing about the text.
    key = idempotency_key_for(request, [request.headers.get("idempotency-key"), body.model_dump()])
    asked = EraseRequest(body.snapshots, body.dry_run, body.plan, key)
    with showing_new_preview(_erasure):
        return _erasure(await node_of(request).eraser.erase_entry(db_of(request), entry_id, body.text, asked))


@router.delete("/users/{user:path}")
async def erase_user(
    user: str, request: Request, query: Annotated[UserQuery, Query()], body: EraseOptions | None = None
) -> Erasure:
    """Erase an end user's sessions, their turns in other sessions, and their name. What they cost stays.

    The options may be in the query or in a body.
    """
    body = body or EraseOptions()
    asked = EraseRequest(
        query.snapshots or body.snapshots, query.dry_run or body.dry_run, query.plan or body.plan
    )
    with showing_new_preview(_erasure):
        return _erasure(await node_of(request).eraser.erase_user(db_of(request), user, asked))


def _erasure(erased: Erased) -> Erasure:
    return Erasure(
        dry_run=erased.plan is not None,
        entries=[
            ErasedEntry(id=entry_ref(each.id), kind=each.kind, lost=each.loss) for each in erased.entries
        ],
        records=erased.records,
        sessions=[*map(session_ref, erased.sessions)],
        deleted_sessions=[*map(session_ref, erased.deleted_sessions)],
        snapshots_dropped=[*map(session_ref, erased.snapshots_dropped)],
        unreachable=[*map(_place, erased.unreachable)],
        warnings=erased.warnings,
        plan=erased.plan,
    )


def _place(place: Unreachable) -> UnreachablePlace:
    names = [*map(_REFS.get(place.kind, str), place.names)]
    return UnreachablePlace(kind=place.kind, message=place.message, names=names)
