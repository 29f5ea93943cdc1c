"""Rewinding and forking."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool.server.api.sessions import Folder, Name, SessionJson, session_json
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import SessionId, checkpoint_number, checkpoint_ref
from respool.server.http.json_io import JsonRoute, idempotency_key
from respool.sessions.manage.fork import ForkRequest
from respool.sessions.rewind.report import FileConflict, MovedFile
from respool.sessions.rewind.rewind import OnConflict, RewindRequest, Scope

router = APIRouter(prefix="/api", tags=["Rewind"], route_class=JsonRoute)


class RewindBody(Body):
    checkpoint_id: str
    scope: Scope = "both"
    on_conflict: OnConflict = "fail"
    dry_run: bool = Field(
        False, description="Change nothing, and list the files, with patches, and the conflicts."
    )
    stop: bool = Field(False, description="First stop the session's run, if it has one in progress.")


class RewindResult(BaseModel):
    undo_checkpoint_id: str | None = Field(
        description="Rewind to this to undo the rewind. Null in a dry run."
    )
    files: list[MovedFile]
    conflicts: list[FileConflict]
    uncovered: list[str] = Field(
        description="Paths that the runs may have changed, and that no snapshot holds."
    )


class ForkBody(Body):
    checkpoint_id: str | None = None
    agent: Name | None = None
    model: Name | None = None
    workspace: Folder | None = Field(
        None, description="A new or empty folder, which gets the checkpoint's files."
    )
    title: Name | None = None


@router.post("/sessions/{session_id}/rewind")
async def rewind_session(session_id: SessionId, body: RewindBody, request: Request) -> RewindResult:
    """Take the conversation, the files or both to a checkpoint. If it fails, nothing has changed."""
    target_id = checkpoint_number(body.checkpoint_id)
    ask = RewindRequest(
        target_id, body.scope, body.on_conflict, body.dry_run, body.stop, idempotency_key(request)
    )
    done = await node_of(request).rewinder.rewind(db_of(request), session_id, ask)
    undo = checkpoint_ref(done.undo_checkpoint_id) if done.undo_checkpoint_id else None
    return RewindResult(
        undo_checkpoint_id=undo, files=done.files, conflicts=done.conflicts, uncovered=done.uncovered
    )


@router.post("/sessions/{session_id}/fork")
async def fork_session(session_id: SessionId, body: ForkBody, request: Request) -> SessionJson:
    """A new session that shares the history up to a checkpoint or, by default, up to now."""
    point_id = None if body.checkpoint_id is None else checkpoint_number(body.checkpoint_id)
    ask = ForkRequest(point_id, body.agent, body.model, body.workspace, body.title, idempotency_key(request))
    return session_json(request, await node_of(request).forker.fork(db_of(request), session_id, ask))
