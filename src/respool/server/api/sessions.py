"""Creating, listing, changing and deleting sessions."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from respool.config.limits import Limits
from respool.config.modes import SandboxMode
from respool.config.resets import ResetSettings
from respool.config.tools import Rule
from respool.history.budgets import Period, Standing, State
from respool.history.query import TitleQuery
from respool.history.runs import Status
from respool.history.sessions import ApprovalMode, Origin, Worktree
from respool.history.usage import usd_text
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import Listing, SessionId, UserQuery, run_ref, session_ref, session_uid
from respool.server.http.json_io import JsonRoute, idempotency_key
from respool.sessions.core.sandboxes import mode_of
from respool.sessions.core.session_budgets import SessionBudget
from respool.sessions.manage import sessions
from respool.sessions.manage.sessions import SessionView
from respool.sessions.retention.delete import delete_session
from respool.sessions.runs import grants, resets
from respool.sessions.runs.agent_position import resume_command
from respool.store.tables.sessions import Filter
from respool.text import clean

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


class WorktreeJson(BaseModel):
    path: str
    origin: str = Field(description="The project's folder.")
    branch: str | None = Field(description="Null if that is no git repository.")


class ChildOfJson(BaseModel):
    session_id: str
    run_id: str
    call_id: str


class SessionBudgetJson(BaseModel):
    max_usd: str | None
    max_tokens: int | None
    period: Period
    tz: str
    spent_usd: str = Field(description="In this period, by all the sessions that share it.")
    spent_tokens: int
    state: State
    resets_at: int | None


class SessionJson(BaseModel):
    id: str
    key: str | None
    title: str | None
    title_marks: list[tuple[int, int]] = Field(
        [], description="Where a list's `q` matches the title: starts and ends, in code points."
    )
    user: str | None = Field(description="The end user that it is for.")
    agent: str
    agent_mode: str | None
    model: str | None
    workspace: str | None
    worktree: WorktreeJson | None = Field(description="The folder that Respool made for this fork.")
    status: Literal["idle", "queued", "running", "waiting"]
    pinned: bool
    archived: bool
    approval: ApprovalMode
    sandbox: SandboxMode = Field(description="What its next run gets.")
    instructions: str | None = Field(description="Left out of lists.")
    limits: Limits
    budget: SessionBudgetJson | None
    granted: list[Rule] = Field(description='The rules that "allow always" added.')
    origin: Origin
    imported_from: str | None = Field(description="The program whose transcript it was.")
    node: str | None = Field(description="Among several nodes, the one that has its workspace.")
    parent_id: str | None = Field(description="The session that it was forked or rotated from.")
    successor_id: str | None = Field(description="The session that a rotation went on in.")
    reset: ResetSettings | None
    reset_due_at: int | None = Field(description="From then on, the next use of its key starts afresh.")
    reset_to_id: str | None = Field(description="The fresh session that a reset put in its place.")
    child_of: ChildOfJson | None = Field(description="For a child session, the call that it works for.")
    resume_command: str | None = Field(description="A shell line that goes on in the external agent itself.")
    active_run_id: str | None
    queued_run_ids: list[str]
    held: bool = Field(description="It has queued runs, and none of them will start by itself.")
    created_at: int
    updated_at: int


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
    return session_json(request, view)


@router.get("/sessions")
async def list_sessions(
    request: Request,
    after: Annotated[str | None, Query(description="The last session of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    archived: Literal["true", "false", "any"] = "false",
    pinned: bool | None = None,
    busy: Annotated[bool | None, Query(description="Whether a run is in progress.")] = None,
    origin: Origin | None = None,
    agent: TextQuery = None,
    workspace: TextQuery = None,
    key: TextQuery = None,
    user: UserQuery = None,
    q: Annotated[
        str | None, Query(max_length=1000, description="A part of the title, or words in it as in a search.")
    ] = None,
    id_prefix: TextQuery = None,
    child_of: Annotated[
        str | None, Query(max_length=4096, description="Only this session's children.")
    ] = None,
) -> Listing[SessionJson]:
    """Those that were used last come first. Child sessions are listed only by `child_of` or `id_prefix`."""
    filters = Filter(
        is_archived=None if archived == "any" else archived == "true",
        is_pinned=pinned,
        is_busy=busy,
        agent=agent and clean(agent),
        origin=origin,
        workspace=workspace and clean(workspace),
        key=key and clean(key),
        end_user=user,
        title=await asyncio.to_thread(TitleQuery, clean(q)) if q else None,
        uid=id_prefix and clean(session_uid(id_prefix)),
        child_of_uid=clean(session_uid(child_of)) if child_of else None,
    )
    views = await sessions.list_sessions(db_of(request), filters, after and session_uid(after), limit + 1)
    found = [session_json(request, view) for view in views[:limit]]
    if filters.title:
        await asyncio.to_thread(_mark_titles, found, filters.title)
    return Listing(data=found, has_more=len(views) > limit)


def _mark_titles(found: list[SessionJson], query: TitleQuery) -> None:
    for each in found:
        each.title_marks = query.marks(each.title or "")


@router.get("/sessions/{session_id}")
async def get_session(session_id: SessionId, request: Request) -> SessionJson:
    return session_json(request, await sessions.get_session(db_of(request), session_id))


@router.patch("/sessions/{session_id}")
async def change_session(session_id: SessionId, body: SessionChanges, request: Request) -> SessionJson:
    """Rename, pin or archive a session, or change the settings of its next runs."""
    changes = {name: value for name, value in body if name in body.model_fields_set}
    node = node_of(request)
    view = await sessions.change_session(
        db_of(request), node.settings, node.models.router, session_id, changes
    )
    return session_json(request, view)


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
    return session_json(request, view)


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


def session_json(request: Request, view: SessionView) -> SessionJson:
    session, settings = view.session, node_of(request).settings
    worktree = Worktree.of(session)
    parent = view.relatives.get(session.parent_id or 0)
    successor = view.relatives.get(session.successor_id or 0)
    reset_to = view.relatives.get(session.reset_to_id or 0)
    return SessionJson(
        id=session_ref(session.uid),
        key=session.key,
        title=session.title,
        user=session.end_user,
        agent=session.agent,
        agent_mode=session.agent_mode,
        model=session.model,
        workspace=session.workspace,
        worktree=worktree
        and WorktreeJson(path=worktree.path, origin=worktree.origin, branch=worktree.branch),
        status=_status(view),
        pinned=bool(session.is_pinned),
        archived=session.archived_at is not None,
        approval=session.approval,
        sandbox=mode_of(settings, session, view.owner),
        instructions=view.instructions,
        limits=settings.limits.overridden_by(session.limits),
        budget=view.budget and _budget_json(view.budget),
        granted=grants.granted_in(session),
        origin=session.origin,
        node=session.node,
        imported_from=session.imported_from,
        parent_id=parent and session_ref(parent),
        successor_id=successor and session_ref(successor),
        reset=resets.policy_of(session),
        reset_due_at=view.reset_due_at and view.reset_due_at // 1000,
        reset_to_id=reset_to and session_ref(reset_to),
        child_of=_child_of(view),
        resume_command=resume_command(settings, session),
        active_run_id=run_ref(view.active.uid) if view.active else None,
        queued_run_ids=[run_ref(run.uid) for run in view.queued],
        held=bool(view.queued) and all(run.hold_reason for run in view.queued),
        created_at=session.created_at // 1000,
        updated_at=session.updated_at // 1000,
    )


def _budget_json(standing: Standing) -> SessionBudgetJson:
    budget = standing.budget
    return SessionBudgetJson(
        max_usd=None if budget.max_usd is None else usd_text(budget.max_usd),
        max_tokens=budget.max_tokens,
        period=budget.period,
        tz=budget.tz,
        spent_usd=usd_text(standing.spent.usd),
        spent_tokens=standing.spent.tokens,
        state=standing.state,
        resets_at=standing.resets_at and standing.resets_at // 1000,
    )


def _child_of(view: SessionView) -> ChildOfJson | None:
    session, call_id = view.relatives.get(view.session.child_of_id or 0), view.session.child_of_call_id
    if not (session and view.child_of_run_uid and call_id):
        return None
    return ChildOfJson(
        session_id=session_ref(session), run_id=run_ref(view.child_of_run_uid), call_id=call_id
    )


def _status(view: SessionView) -> Literal["idle", "queued", "running", "waiting"]:
    if view.active:
        return "waiting" if view.active.status is Status.WAITING else "running"
    return "queued" if view.queued else "idle"
