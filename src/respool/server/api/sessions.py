"""Creating, listing, changing and deleting sessions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from respool.config.limits import Limits
from respool.config.modes import SandboxMode
from respool.config.resets import ResetSettings
from respool.config.tools import Rule
from respool.history.sessions import ApprovalMode
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import Listing, SessionId, session_ref
from respool.server.http.json_io import idempotency_key
from respool.server.http.routing import JsonRoute
from respool.sessions.core.session_budgets import SessionBudget
from respool.sessions.manage import finding, sessions
from respool.sessions.retention.delete import delete_session
from respool.views.sessions import SessionJson, SessionsQuery, session_json, session_list

router = APIRouter(prefix="/api", tags=["Sessions"], route_class=JsonRoute)

Name = Annotated[str, Field(min_length=1, max_length=1000)]
Folder = Annotated[str, Field(min_length=1, max_length=4096)]
TextQuery = Annotated[str | None, Query(max_length=4096)]


class _Settings(Body):
    """The settings that can be given both at the start and later."""

    key: Name | None = Field(None, description="Your own name for the session, such as a chat's address.")
    title: Name | None = None
    user: Name | None = Field(None, description="The end user that it is for, by your own name for them.")
    model: Name | None = None
    instructions: Annotated[str, Field(max_length=2**20)] | None = None
    limits: Limits | None = None
    budget: SessionBudget | None = Field(
        None, description="A session that is found by its `key` takes it too."
    )
    sandbox: SandboxMode | None = Field(None, description="By default the server's, and at least its key's.")
    agent_mode: Name | None = Field(None, description="One of an ACP agent's own modes.")
    reset: ResetSettings | None = Field(None, description="When its `key` moves on to a fresh session.")


class NewSession(_Settings):
    agent: Name | None = None
    workspace: Folder | None = None
    approval: ApprovalMode | None = None


class SessionChanges(_Settings):
    """What is left out stays as it is. Null clears a setting."""

    approval: ApprovalMode = "ask"
    pinned: bool = False
    archived: bool = False
    granted: Annotated[list[Rule], Field(max_length=0)] = Field(
        [], description="An empty list takes them all back."
    )


class DeletedSession(BaseModel):
    id: str
    deleted: bool = True
    forks: list[str] = Field(description="Sessions that still hold some of its text.")
    agent_files: list[str] = Field(
        description="An external agent's own copies, by path or by its id. They are kept."
    )
    branch: str | None = Field(description="Its worktree's branch, if that is kept because it has commits.")


@router.post("/sessions")
async def create_session(body: NewSession, request: Request) -> SessionJson:
    """A new session, or the one that has this `key`. If that is due for a timed reset, the fresh one."""
    settings = {name: value for name, value in body if value is not None}
    node = node_of(request)
    view = await sessions.create_session(
        db_of(request), node.models.router, node.workspaces, node.resetter, settings, idempotency_key(request)
    )
    return session_json(node_of(request).settings, view)


@router.get("/sessions")
async def list_sessions(request: Request, query: Annotated[SessionsQuery, Query()]) -> Listing[SessionJson]:
    """Those that were used last come first. Child sessions are listed only by `child_of` or `id_prefix`."""
    return await session_list(db_of(request), node_of(request).settings, query)


@router.get("/sessions/{session_id}")
async def get_session(session_id: SessionId, request: Request) -> SessionJson:
    return session_json(node_of(request).settings, await finding.get_session(db_of(request), session_id))


@router.patch("/sessions/{session_id}")
async def change_session(session_id: SessionId, body: SessionChanges, request: Request) -> SessionJson:
    """Rename, pin or archive a session, or change the settings of its next runs."""
    changes = {name: value for name, value in body if name in body.model_fields_set}
    node = node_of(request)
    view = await sessions.change_session(
        db_of(request), node.settings, node.models.router, session_id, changes
    )
    return session_json(node_of(request).settings, view)


@router.post("/sessions/{session_id}/reset")
async def reset_session(
    session_id: SessionId,
    request: Request,
    if_due: Annotated[
        bool, Query(description="Only if a timed reset is due. Returns the session to go on in.")
    ] = False,
) -> SessionJson:
    """Stop and archive the session. Returns a fresh one with its key and its settings."""
    view = await sessions.reset_session(
        db_of(request), node_of(request).resetter, session_id, idempotency_key(request), if_due=if_due
    )
    return session_json(node_of(request).settings, view)


@router.delete("/sessions/{session_id}")
async def remove_session(
    session_id: SessionId,
    request: Request,
    force: Annotated[bool, Query(description="Also if its worktree holds work that is not merged.")] = False,
) -> DeletedSession:
    """Stop and erase the session. What it cost stays in the ledger."""
    node = node_of(request)
    deleted = await delete_session(
        db_of(request), node.stopper, node.workspaces, node.sweeper, session_id, force=force
    )
    return DeletedSession(
        id=session_ref(session_id),
        forks=[session_ref(fork.uid) for fork in deleted.forks],
        agent_files=deleted.agent_files,
        branch=deleted.branch,
    )
