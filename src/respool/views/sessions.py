"""A session, and a list of them."""

import asyncio
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from respool.config import Settings
from respool.config.limits import Limits
from respool.config.modes import SandboxMode
from respool.config.resets import ResetSettings
from respool.config.tools import Rule
from respool.history.budgets import Period, Standing, State
from respool.history.query import TitleQuery
from respool.history.runs import Status
from respool.history.sessions import ApprovalMode, Origin, Session, Worktree
from respool.history.usage import usd_text
from respool.sessions.core import reset_times
from respool.sessions.core.sandbox_modes import mode_of
from respool.sessions.manage import finding
from respool.sessions.manage.finding import SessionView
from respool.sessions.runs import grants
from respool.store.db.database import Database
from respool.store.tables.sessions import Filter
from respool.text import clean
from respool.views.ids import Listing, UserFilter, run_ref, session_ref, session_uid

_Text = Annotated[str | None, Field(max_length=4096)]


class SessionsQuery(BaseModel):
    after: str | None = Field(None, description="The last session of the page before.")
    limit: int = Field(50, ge=1, le=1000)
    archived: Literal["true", "false", "any"] = "false"
    pinned: bool | None = None
    busy: bool | None = Field(None, description="Whether a run is in progress.")
    origin: Origin | None = None
    agent: _Text = None
    workspace: _Text = None
    key: _Text = None
    user: UserFilter = None
    q: str | None = Field(
        None, max_length=1000, description="A part of the title, or words in it as in a search."
    )
    id_prefix: _Text = None
    child_of: _Text = Field(None, description="Only this session's children.")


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


class RelocateResult(Listing[str]):
    schedules: list[str] = Field(description="Those whose fresh sessions now work at the new path.")


async def session_list(db: Database, settings: Settings, query: SessionsQuery) -> Listing[SessionJson]:
    filters = Filter(
        is_archived=None if query.archived == "any" else query.archived == "true",
        is_pinned=query.pinned,
        is_busy=query.busy,
        agent=query.agent and clean(query.agent),
        origin=query.origin,
        workspace=query.workspace and clean(query.workspace),
        key=query.key and clean(query.key),
        end_user=query.user,
        title=await asyncio.to_thread(TitleQuery, clean(query.q)) if query.q else None,
        uid=query.id_prefix and clean(session_uid(query.id_prefix)),
        child_of_uid=clean(session_uid(query.child_of)) if query.child_of else None,
    )
    views = await finding.list_sessions(
        db, filters, query.after and session_uid(query.after), query.limit + 1
    )
    found = [session_json(settings, view) for view in views[: query.limit]]
    if filters.title:
        await asyncio.to_thread(_mark_titles, found, filters.title)
    return Listing(data=found, has_more=len(views) > query.limit)


def _mark_titles(found: list[SessionJson], query: TitleQuery) -> None:
    for each in found:
        each.title_marks = query.marks(each.title or "")


def session_json(settings: Settings, view: SessionView) -> SessionJson:
    session = view.session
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
        reset=reset_times.policy_of(session),
        reset_due_at=view.reset_due_at and view.reset_due_at // 1000,
        reset_to_id=reset_to and session_ref(reset_to),
        child_of=_child_of(view),
        resume_command=_resume_command(settings, session),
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


def _resume_command(settings: Settings, session: Session) -> str | None:
    if session.position is None:
        return None
    # Here, so that only an external agent's session loads the drivers.
    from respool.sessions.runs.agent_position import resume_command

    return resume_command(settings, session)
