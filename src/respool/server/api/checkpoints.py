"""Checkpoints, the branches that they form, and the differences between their files."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from respool.history.checkpoints import Reason
from respool.history.ids import entry_ref
from respool.safe_json import JsonObject
from respool.server.api.entry_json import compaction_json
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import (
    Listing,
    RunId,
    SessionId,
    checkpoint_number,
    checkpoint_ref,
    run_ref,
    session_ref,
)
from respool.server.http.json_io import JsonRoute, idempotency_key
from respool.sessions.rewind import checkpoints, diffs
from respool.sessions.rewind.checkpoints import CheckpointView
from respool.workspace.changes import Snapshot, shown

router = APIRouter(prefix="/api", tags=["Rewind"], route_class=JsonRoute)

MAX_PAGE = 5000


class NewCheckpoint(Body):
    label: Annotated[str, Field(max_length=1000)] | None = None


class Lack(BaseModel):
    path: str
    reason: str


class SnapshotJson(BaseModel):
    status: Literal["whole", "partial", "failed"]
    lacks: list[Lack]
    error: str | None


class CheckpointJson(BaseModel):
    id: str
    session_id: str = Field(description="The session that made it.")
    reason: Reason
    label: str | None
    created_at: int
    entry_id: str | None
    on_path: bool = Field(description="Whether the session's history leads through it now.")
    run_id: str | None = Field(description="The run that led to it.")
    prompt: str | None = Field(description="How that run's input begins.")
    snapshot: SnapshotJson | None = Field(description="Null without a workspace, or once it was cleaned up.")
    compaction: JsonObject | None = Field(description="The compaction that this is the state before.")


class BranchJson(BaseModel):
    tip: CheckpointJson
    parts_at: str | None = Field(description="The last entry that it shares with the session's history now.")


class FileDiff(BaseModel):
    path: str
    status: Literal["added", "modified", "deleted"]
    binary: bool
    patch: str | None = Field(description="For `git apply`. Null if the file is binary, too large or secret.")
    secret: bool = Field(description="Git ignores the file, so its content is not shown.")


class DiffJson(Listing[FileDiff]):
    uncovered: list[str] = Field(description="Paths that may differ, and that a snapshot does not hold.")


@router.get("/sessions/{session_id}/checkpoints")
async def list_checkpoints(
    session_id: SessionId,
    request: Request,
    before: str | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = MAX_PAGE,
    inherited: Annotated[
        bool, Query(description="Also those of the history that it was forked with.")
    ] = False,
) -> Listing[CheckpointJson]:
    """The latest, oldest first."""
    before_id = None if before is None else checkpoint_number(before, "before")
    db = db_of(request)
    views = await checkpoints.list_checkpoints(db, session_id, before_id, limit + 1, inherited=inherited)
    return Listing(data=[_checkpoint(view) for view in views[-limit:]], has_more=len(views) > limit)


@router.post("/sessions/{session_id}/checkpoints")
async def make_checkpoint(session_id: SessionId, body: NewCheckpoint, request: Request) -> CheckpointJson:
    """If nothing has changed since the last checkpoint, that one is returned, and gets the label."""
    key = idempotency_key(request)
    db, node = db_of(request), node_of(request)
    made = await checkpoints.make_checkpoint(db, node.locks, node.workspaces, session_id, body.label, key)
    return _checkpoint(made)


@router.get("/sessions/{session_id}/branches")
async def list_branches(session_id: SessionId, request: Request) -> Listing[BranchJson]:
    """The ends of all the lines that the conversation has taken, oldest first."""
    branches = await checkpoints.list_branches(db_of(request), session_id)
    data = [BranchJson(tip=_checkpoint(each.tip), parts_at=_entry(each.parts_at)) for each in branches]
    return Listing(data=data)


@router.get("/checkpoints/{checkpoint_id}")
async def get_checkpoint(checkpoint_id: str, request: Request) -> CheckpointJson:
    return _checkpoint(await checkpoints.get_checkpoint(db_of(request), checkpoint_number(checkpoint_id)))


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


def _checkpoint(view: CheckpointView) -> CheckpointJson:
    checkpoint, compaction = view.checkpoint, view.compaction
    return CheckpointJson(
        id=checkpoint_ref(checkpoint.id),
        session_id=session_ref(view.session_uid),
        reason=checkpoint.reason,
        label=checkpoint.label,
        created_at=checkpoint.created_at // 1000,
        entry_id=_entry(checkpoint.entry_id),
        on_path=view.is_on_path,
        run_id=view.run_uid and run_ref(view.run_uid),
        prompt=view.prompt,
        snapshot=view.snapshot and _snapshot(view.snapshot),
        compaction=compaction and {"id": _entry(checkpoint.compaction_id)} | compaction_json(compaction),
    )


def _snapshot(snapshot: Snapshot) -> SnapshotJson:
    lacks = [Lack(path=shown(path), reason=reason) for path, reason in snapshot.lacks]
    return SnapshotJson(status=snapshot.status, lacks=lacks, error=snapshot.error)


def _diff(diff: diffs.FileChanges) -> DiffJson:
    files = [
        FileDiff(path=shown(f.path), status=f.status, binary=f.is_binary, patch=f.patch, secret=f.is_secret)
        for f in diff.files
    ]
    return DiffJson(data=files, uncovered=[shown(path) for path in diff.uncovered])


def _entry(entry_id: int | None) -> str | None:
    return entry_ref(entry_id) if entry_id else None
