"""A checkpoint, and a list of them."""

from typing import Literal

from pydantic import BaseModel, Field

from respool.history.checkpoints import Reason
from respool.history.ids import entry_ref
from respool.safe_json import JsonObject
from respool.sessions.rewind import checkpoints
from respool.sessions.rewind.checkpoints import CheckpointView
from respool.store.db.database import Database
from respool.views.entries import compaction_json
from respool.views.ids import Listing, checkpoint_number, checkpoint_ref, run_ref, session_ref
from respool.workspace.changes import Snapshot, shown

MAX_PAGE = 5000


class CheckpointsQuery(BaseModel):
    before: str | None = None
    limit: int = Field(MAX_PAGE, ge=1, le=MAX_PAGE)
    inherited: bool = Field(False, description="Also those of the history that it was forked with.")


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


async def checkpoint_list(db: Database, session_uid: str, query: CheckpointsQuery) -> Listing[CheckpointJson]:
    before_id = None if query.before is None else checkpoint_number(query.before, "before")
    limit = query.limit
    views = await checkpoints.list_checkpoints(
        db, session_uid, before_id, limit + 1, inherited=query.inherited
    )
    return Listing(data=[checkpoint_json(view) for view in views[-limit:]], has_more=len(views) > limit)


def checkpoint_json(view: CheckpointView) -> CheckpointJson:
    checkpoint, compaction = view.checkpoint, view.compaction
    return CheckpointJson(
        id=checkpoint_ref(checkpoint.id),
        session_id=session_ref(view.session_uid),
        reason=checkpoint.reason,
        label=checkpoint.label,
        created_at=checkpoint.created_at // 1000,
        entry_id=entry_or_none(checkpoint.entry_id),
        on_path=view.is_on_path,
        run_id=view.run_uid and run_ref(view.run_uid),
        prompt=view.prompt,
        snapshot=view.snapshot and _snapshot(view.snapshot),
        compaction=compaction
        and {"id": entry_or_none(checkpoint.compaction_id)} | compaction_json(compaction),
    )


def _snapshot(snapshot: Snapshot) -> SnapshotJson:
    lacks = [Lack(path=shown(path), reason=reason) for path, reason in snapshot.lacks]
    return SnapshotJson(status=snapshot.status, lacks=lacks, error=snapshot.error)


def entry_or_none(entry_id: int | None) -> str | None:
    return entry_ref(entry_id) if entry_id else None
