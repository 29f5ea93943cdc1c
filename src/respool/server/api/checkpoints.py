"""Checkpoints, the timeline and the branches that they form, and the differences between their files."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import (
    Listing,
    RunId,
    SessionId,
    checkpoint_number,
    checkpoint_ref,
    session_ref,
)
from respool.server.http.json_io import idempotency_key
from respool.server.http.routing import JsonRoute
from respool.sessions.rewind import checkpoints, diffs, timeline
from respool.views.checkpoints import (
    CheckpointJson,
    CheckpointsQuery,
    checkpoint_json,
    checkpoint_list,
    entry_or_none,
)
from respool.workspace.changes import shown

router = APIRouter(prefix="/api", tags=["Rewind"], route_class=JsonRoute)

MAX_TIMELINE = 1000


class NewCheckpoint(Body):
    label: Annotated[str, Field(max_length=1000)] | None = None


class BranchJson(BaseModel):
    tip: CheckpointJson
    parts_at: str | None = Field(description="The last entry that it shares with the session's history now.")


class TimelineRow(BaseModel):
    kind: timeline.Kind = Field(description="`now` is a run in progress, or a head without a checkpoint.")
    title: str
    detail: str | None = Field(description="Such as the scope of a rewind, or that a turn was stopped.")
    label: str | None
    created_at: int | None
    checkpoint_id: str | None = Field(description="The state after it.")
    before_id: str | None = Field(description="The checkpoint that undoes a rewind or a compaction.")
    scope: str | None = Field(description="Of a rewind.")
    files: timeline.Files | None = Field(description="How much of the workspace its checkpoint holds.")
    parent: int | None = Field(description="The index of the row that its conversation goes on from.")
    on_path: bool
    inherited: bool
    here: bool = Field(description="True for exactly one row.")
    files_here: bool = Field(description="The files are as this row left them, and the conversation is not.")


class TimelineFork(BaseModel):
    id: str
    title: str | None
    parent: int = Field(description="The index of the row that it was forked from.")


class TimelineJson(Listing[TimelineRow]):
    apart: str | None = Field(
        description="Where files and conversation stand, if that is at different turns."
    )
    forks: list[TimelineFork]


class FileDiff(BaseModel):
    path: str
    status: Literal["added", "modified", "deleted"]
    binary: bool
    patch: str | None = Field(description="For `git apply`. Null if the file is binary, too large or secret.")
    secret: bool = Field(description="Git ignores the file, so its content is not shown.")
    notes: list[str] = Field(description="What its lines do not show, such as a change of mode or line ends.")
    readable_patch: str | None = Field(
        description="If line ends or the byte order mark changed: the rest of the change. Not for `git apply`."
    )


class DiffJson(Listing[FileDiff]):
    uncovered: list[str] = Field(description="Paths that may differ, and that a snapshot does not hold.")


@router.get("/sessions/{session_id}/checkpoints")
async def list_checkpoints(
    session_id: SessionId, request: Request, query: Annotated[CheckpointsQuery, Query()]
) -> Listing[CheckpointJson]:
    """The latest, oldest first."""
    return await checkpoint_list(db_of(request), session_id, query)


@router.post("/sessions/{session_id}/checkpoints")
async def make_checkpoint(session_id: SessionId, body: NewCheckpoint, request: Request) -> CheckpointJson:
    """If nothing has changed since the last checkpoint, that one is returned, and gets the label."""
    key = idempotency_key(request)
    db, node = db_of(request), node_of(request)
    made = await checkpoints.make_checkpoint(db, node.locks, node.workspaces, session_id, body.label, key)
    return checkpoint_json(made)


@router.get("/sessions/{session_id}/timeline")
async def get_timeline(
    session_id: SessionId,
    request: Request,
    limit: Annotated[
        int, Query(ge=1, le=MAX_TIMELINE, description="How many checkpoints it reaches back.")
    ] = MAX_TIMELINE,
    inherited: Annotated[bool, Query(description="Also the history that it was forked with.")] = True,
) -> TimelineJson:
    """The session's turns, merges, compactions and rewinds in words, oldest first."""
    found = await timeline.timeline_of(db_of(request), session_id, limit, inherited=inherited)
    return TimelineJson(
        data=[_row(found, index) for index in range(len(found.rows))],
        has_more=found.has_more,
        apart=found.apart.message if found.apart else None,
        forks=[
            TimelineFork(id=session_ref(fork.uid), title=fork.title, parent=at) for fork, at in found.forks
        ],
    )


@router.get("/sessions/{session_id}/branches")
async def list_branches(session_id: SessionId, request: Request) -> Listing[BranchJson]:
    """The ends of all the lines that the conversation has taken, oldest first."""
    branches = await checkpoints.list_branches(db_of(request), session_id)
    data = [
        BranchJson(tip=checkpoint_json(each.tip), parts_at=entry_or_none(each.parts_at)) for each in branches
    ]
    return Listing(data=data)


@router.get("/checkpoints/{checkpoint_id}")
async def get_checkpoint(checkpoint_id: str, request: Request) -> CheckpointJson:
    return checkpoint_json(await checkpoints.get_checkpoint(db_of(request), checkpoint_number(checkpoint_id)))


@router.get("/checkpoints/{checkpoint_id}/diff")
async def diff_checkpoint(checkpoint_id: str, request: Request, to: str | None = None) -> DiffJson:
    """What changed from this checkpoint to another or, by default, to the files now."""
    to_id = None if to is None else checkpoint_number(to, "to")
    from_id = checkpoint_number(checkpoint_id)
    return _diff(await diffs.diff_from(db_of(request), node_of(request).workspaces, from_id, to_id))


@router.get("/runs/{run_id}/diff")
async def diff_run(run_id: RunId, request: Request) -> DiffJson:
    """What a run changed."""
    return _diff(await diffs.diff_of_run(db_of(request), node_of(request).workspaces, run_id))


def _row(found: timeline.Timeline, index: int) -> TimelineRow:
    placed = found.rows[index]
    row = placed.row
    return TimelineRow(
        kind=row.kind,
        title=row.title,
        detail=row.detail,
        label=row.label,
        created_at=row.created_at and row.created_at // 1000,
        checkpoint_id=checkpoint_ref(row.checkpoint.id) if row.checkpoint else None,
        before_id=checkpoint_ref(row.before_id) if row.before_id else None,
        scope=row.scope,
        files=placed.files,
        parent=placed.parent,
        on_path=placed.is_on_path,
        inherited=row.is_inherited,
        here=index == found.here,
        files_here=index == found.files_at,
    )


def _diff(diff: diffs.FileChanges) -> DiffJson:
    files = [
        FileDiff(
            path=shown(f.path),
            status=f.status,
            binary=f.is_binary,
            patch=f.patch,
            secret=f.is_secret,
            notes=list(f.notes),
            readable_patch=f.readable_patch,
        )
        for f in diff.files
    ]
    return DiffJson(data=files, uncovered=[shown(path) for path in diff.uncovered])
