"""Rewinding, forking and merging, and following a folder that has moved."""

from fastapi import APIRouter, Request
from pydantic import Field

from respool.config.modes import SandboxMode
from respool.history.entries import UserMessage
from respool.server.api.plans import GivenPlan, showing_new_preview
from respool.server.api.sessions import Folder, Name
from respool.server.http.bodies import Body
from respool.server.http.content import Content, input_parts
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.environment import TAKES_ENVIRONMENT
from respool.server.http.ids import (
    SessionId,
    checkpoint_number,
    session_ref,
)
from respool.server.http.json_io import idempotency_key, is_large
from respool.server.http.routing import JsonRoute
from respool.sessions.manage.fork import ForkRequest
from respool.sessions.manage.relocate import relocate
from respool.sessions.rewind.merge import Merged, MergeRequest
from respool.sessions.rewind.moving import OnConflict
from respool.sessions.rewind.planner import GitMode, RewindRequest, Scope
from respool.tasks import in_thread_if
from respool.views.rewind import RewindResult, rewind_result
from respool.views.sessions import RelocateResult, SessionJson, session_json

router = APIRouter(prefix="/api", tags=["Rewind"], route_class=JsonRoute)


class RewindBody(Body):
    checkpoint_id: str
    scope: Scope = "both"
    on_conflict: OnConflict = "fail"
    dry_run: bool = Field(
        False, description="Change nothing, and list the files, with patches, and the conflicts."
    )
    stop: bool = Field(False, description="First stop the session's run, if it has one in progress.")
    git: GitMode = Field("keep", description="With `restore`, go back to the branch and the commit too.")
    plan: GivenPlan = None
    input: Content | None = Field(
        None,
        description="A message that runs behind the rewind: both happen, or neither. Queued runs are held.",
    )
    planning: bool = Field(False, description="The run that takes `input` only plans.")


class MergeBody(Body):
    on_conflict: OnConflict = Field(
        "fail", description="`skip` keeps the parent's file, and `overwrite` takes the fork's."
    )
    dry_run: bool = Field(
        False, description="Change nothing, and list the files, with patches, and the conflicts."
    )
    plan: GivenPlan = None


class MergeResult(RewindResult):
    session_id: str = Field(description="The parent. Rewind it to `undo_checkpoint_id` to undo the merge.")


class RelocateBody(Body):
    path: Folder = Field(description="Where the folder is now.")
    old: Folder | None = Field(
        None,
        alias="from",
        description="Where it was. Needed only if it was copied, or moved to another disk.",
    )


class ForkBody(Body):
    checkpoint_id: str | None = None
    agent: Name | None = None
    model: Name | None = None
    workspace: Folder | None = Field(
        None, description="A new or empty folder, which gets the checkpoint's files."
    )
    title: Name | None = None
    worktree: bool = Field(False, description="Work in a new git worktree, on a branch of its own.")
    sandbox: SandboxMode | None = Field(None, description="By default its source's.")


@router.post("/sessions/{session_id}/rewind", dependencies=TAKES_ENVIRONMENT)
async def rewind_session(session_id: SessionId, body: RewindBody, request: Request) -> RewindResult:
    """Take the conversation, the files or both to a checkpoint. If it fails, nothing has changed."""

    def translate() -> RewindRequest:
        message = None if body.input is None else UserMessage(input_parts(body.input, "input"))
        options = body.model_dump(exclude={"checkpoint_id", "input"})
        key = idempotency_key(request)
        return RewindRequest(checkpoint_number(body.checkpoint_id), **options, key=key, message=message)

    rewind = await in_thread_if(is_large(request), translate)
    with showing_new_preview(rewind_result):
        return rewind_result(await node_of(request).rewinder.rewind(db_of(request), session_id, rewind))


@router.post("/sessions/{session_id}/fork", dependencies=TAKES_ENVIRONMENT)
async def fork_session(session_id: SessionId, body: ForkBody, request: Request) -> SessionJson:
    """A new session that shares the history up to a checkpoint or, by default, up to now."""
    point_id = None if body.checkpoint_id is None else checkpoint_number(body.checkpoint_id)
    key = idempotency_key(request)
    fork = ForkRequest(
        point_id, body.agent, body.model, body.workspace, body.title, key, body.worktree, body.sandbox
    )
    return session_json(
        node_of(request).settings, await node_of(request).forker.fork(db_of(request), session_id, fork)
    )


@router.post("/sessions/{session_id}/merge")
async def merge_session(
    session_id: SessionId, request: Request, body: MergeBody | None = None
) -> MergeResult:
    """Bring this fork's changes to its files into its parent's folder. If it fails, nothing has changed."""
    body = body or MergeBody()
    merge = MergeRequest(body.on_conflict, body.dry_run, idempotency_key(request), body.plan)
    with showing_new_preview(_merge_result):
        return _merge_result(await node_of(request).merger.merge(db_of(request), session_id, merge))


@router.post("/workspaces/relocate")
async def relocate_workspace(body: RelocateBody, request: Request) -> RelocateResult:
    """Have the sessions of a folder that was renamed or moved work at its new path. Returns their ids."""
    moved = await relocate(db_of(request), node_of(request).workspaces, body.path, body.old)
    return RelocateResult(
        data=[session_ref(each.uid) for each in moved.sessions],
        schedules=[each.ref for each in moved.schedules],
    )


def _merge_result(merged: Merged) -> MergeResult:
    return MergeResult(session_id=session_ref(merged.parent_uid), **dict(rewind_result(merged.result)))
