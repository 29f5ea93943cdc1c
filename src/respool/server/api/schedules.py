"""Schedules, which send an input at set times, and their firings."""

from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Path, Query, Request
from pydantic import AfterValidator, BaseModel, Field

from respool.config.limits import Limits
from respool.config.modes import SandboxMode
from respool.config.webhooks import WebhookName
from respool.history.runs import Notice
from respool.history.schedules import PauseReason
from respool.history.sessions import ApprovalMode
from respool.server.api.deliveries import ChatPlace
from respool.server.api.sessions import Folder, Name, TextQuery
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import Listing, run_ref, session_ref, session_uid
from respool.server.http.json_io import idempotency_key
from respool.server.http.routing import JsonRoute
from respool.sessions.schedules import views
from respool.sessions.schedules.manage import MAX_INPUT_LENGTH, Fields
from respool.sessions.schedules.targets import settings_of
from respool.sessions.schedules.views import FiringView, ScheduleView
from respool.text import clean

router = APIRouter(prefix="/api", tags=["Schedules"], route_class=JsonRoute)


def _schedule_uid(ref: str) -> str:
    return clean(ref.removeprefix("sch_"))


ScheduleId = Annotated[str, Path(), AfterValidator(_schedule_uid)]
Line = Annotated[str, Field(min_length=1, max_length=200)]
Input = Annotated[str, Field(max_length=MAX_INPUT_LENGTH)]


class FreshSession(Body):
    """The settings of the session that each firing makes. They are those of `POST /api/sessions`."""

    title: Name | None = Field(None, description="By default the schedule's name.")
    user: Name | None = None
    agent: Name | None = None
    agent_mode: Name | None = None
    model: Name | None = None
    instructions: Input | None = None
    workspace: Folder | None = None
    approval: ApprovalMode | None = None
    sandbox: SandboxMode | None = None
    limits: Limits | None = None


class _Fields(Body):
    name: Line | None = None
    cron: Line | None = Field(None, description="Five fields, such as `30 9 * * MON-FRI`.")
    at: Line | None = Field(None, description="One time, in ISO 8601. Without an offset, it is in `tz`.")
    tz: Line | None = Field(None, description="An IANA time zone. At first it is UTC.")
    session_id: Annotated[Name, AfterValidator(session_uid)] | None = None
    session: FreshSession | None = Field(None, description="Without `session_id`, each firing makes one.")
    limits: Limits | None = Field(None, description="Of each run.")
    check: str | None = Field(None, description="A line for bash. Only if it exits with 0 is there a run.")
    deliver: ChatPlace | None = Field(None, description="The chat that gets each answer.")
    webhook: WebhookName | None = Field(None, description="One in the config, which then gets its events.")
    paused: bool = False


class NewSchedule(_Fields):
    input: Input


class ScheduleChanges(_Fields):
    """What is left out stays as it is. Null clears `name`, `limits`, `check`, `deliver` and `webhook`."""

    input: Input = ""


class FiringJson(BaseModel):
    id: int
    due_at: int
    fired_at: int
    manual: bool = Field(description="It was asked for, and is none of the schedule's times.")
    outcome: Literal[
        "queued",
        "held",
        "running",
        "waiting",
        "completed",
        "failed",
        "stopped",
        "interrupted",
        "skipped",
        "declined",
    ] = Field(
        description="It is `skipped` if an earlier run had not ended, and `declined` if the check said no."
    )
    code: str | None = Field(description="Why, for programs.")
    detail: str | None = Field(description="Why, for people.")
    run_id: str | None
    session_id: str | None


class ScheduleJson(BaseModel):
    id: str
    name: str | None
    key: str | None = Field(description="The API key that it runs as.")
    cron: str | None
    at: str | None
    tz: str
    when: str = Field(description="Its times, in words.")
    input: str
    session_id: str | None
    session: dict[str, Any] | None
    limits: dict[str, Any] | None
    check: str | None
    deliver: ChatPlace | None
    webhook: str | None
    paused: bool
    pause_reason: PauseReason | None
    next_at: int | None = Field(description="Null while it is paused, and once it has no time left.")
    last_firing: FiringJson | None
    failures: int = Field(description="In a row.")
    trouble: str | None = Field(description="Why it fails, is blocked, or was paused by the server.")
    warnings: list[Notice] = Field(description="What will keep it from firing, such as `no_timer`.")
    created_at: int


class DeletedSchedule(BaseModel):
    id: str
    deleted: bool = True


@router.post("/schedules")
async def create_schedule(body: NewSchedule, request: Request) -> ScheduleJson:
    """Send `input` at the times of `cron`, or once `at` a time."""
    given = {name: value for name, value in _fields_of(body).items() if value is not None}
    view = await node_of(request).schedules.create(db_of(request), given, idempotency_key(request))
    return _schedule_json(request, view)


@router.get("/schedules")
async def list_schedules(
    request: Request,
    session: Annotated[TextQuery, Field(description="Only those that go to this session.")] = None,
    after: Annotated[TextQuery, Field(description="The last schedule of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 100,
) -> Listing[ScheduleJson]:
    """Newest first."""
    of_session, after_uid = session and clean(session_uid(session)), after and _schedule_uid(after)
    found = await views.list_schedules(db_of(request), of_session, after_uid, limit + 1)
    return Listing(
        data=[_schedule_json(request, each) for each in found[:limit]], has_more=len(found) > limit
    )


@router.get("/schedules/{schedule_id}")
async def get_schedule(schedule_id: ScheduleId, request: Request) -> ScheduleJson:
    return _schedule_json(request, await views.get_schedule(db_of(request), schedule_id))


@router.patch("/schedules/{schedule_id}")
async def change_schedule(schedule_id: ScheduleId, body: ScheduleChanges, request: Request) -> ScheduleJson:
    """Change, pause or resume it. With other times, and when it is resumed, it goes on from now."""
    view = await node_of(request).schedules.change(db_of(request), schedule_id, _fields_of(body))
    return _schedule_json(request, view)


@router.delete("/schedules/{schedule_id}")
async def delete_schedule(schedule_id: ScheduleId, request: Request) -> DeletedSchedule:
    """Delete it with its firings. Its sessions stay, and a run in progress goes on."""
    await node_of(request).schedules.delete(db_of(request), schedule_id)
    return DeletedSchedule(id=f"sch_{schedule_id}")


@router.post("/schedules/{schedule_id}/run")
async def run_schedule(schedule_id: ScheduleId, request: Request) -> FiringJson:
    """Fire it now, also if it is paused. This waits for its check, and leaves its next time as it is."""
    view = await node_of(request).schedules.fire(db_of(request), schedule_id, idempotency_key(request))
    return _firing_json(view)


@router.get("/schedules/{schedule_id}/firings")
async def list_firings(
    schedule_id: ScheduleId,
    request: Request,
    after: Annotated[
        int | None, Query(ge=1, lt=2**62, description="The last firing of the page before.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Listing[FiringJson]:
    """Newest first."""
    found = await views.list_firings(db_of(request), schedule_id, after, limit + 1)
    return Listing(data=[_firing_json(each) for each in found[:limit]], has_more=len(found) > limit)


def _fields_of(body: _Fields) -> Fields:
    given = {name: value for name, value in body if name in body.model_fields_set}
    if body.session:
        given["session"] = body.session.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if body.deliver:
        given["deliver"] = body.deliver.model_dump()
    return given


def _schedule_json(request: Request, view: ScheduleView) -> ScheduleJson:
    schedule = view.schedule
    return ScheduleJson(
        id=schedule.ref,
        name=schedule.name,
        key=view.key_name,
        cron=schedule.cron,
        at=view.once_at,
        tz=schedule.tz,
        when=view.times_in_words,
        input=schedule.input,
        session_id=view.session_uid and session_ref(view.session_uid),
        session=None if schedule.session_id else settings_of(schedule),
        limits=orjson.loads(schedule.limits or "null"),
        check=schedule.check_command,
        deliver=orjson.loads(schedule.deliver or "null"),
        webhook=schedule.webhook,
        paused=schedule.pause_reason is not None,
        pause_reason=schedule.pause_reason,
        next_at=schedule.next_at and schedule.next_at // 1000,
        last_firing=view.last and _firing_json(view.last),
        failures=schedule.failures,
        trouble=view.trouble,
        warnings=node_of(request).schedules.warnings(view),
        created_at=schedule.created_at // 1000,
    )


def _firing_json(view: FiringView) -> FiringJson:
    firing = view.firing
    return FiringJson(
        id=firing.id,
        due_at=firing.due_at // 1000,
        fired_at=firing.fired_at // 1000,
        manual=bool(firing.is_manual),
        outcome=view.outcome,
        code=firing.code,
        detail=view.detail,
        run_id=view.run and run_ref(view.run.uid),
        session_id=view.session_uid and session_ref(view.session_uid),
    )
