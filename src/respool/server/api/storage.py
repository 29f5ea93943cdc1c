"""The data folder: its size, clean-up, a check for damage, and backups."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import IO, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from respool.config.retention import Size
from respool.history.runs import Notice
from respool.server.api.plans import GivenPlan, showing_new_preview
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import session_ref
from respool.server.http.json_io import idempotency_key
from respool.server.http.routing import OPERATOR_ONLY, JsonRoute
from respool.sessions.manage.bridges import BridgeState, bridge_states
from respool.sessions.manage.doctor import Check, WebhookState, examine, require_sound, webhook_states
from respool.sessions.manage.sandbox_check import SandboxState, sandbox_state
from respool.sessions.retention.cleanup import Cleaned, CleanupRequest, Removal
from respool.sessions.retention.plan import Kind, Reason
from respool.sessions.retention.storage import by_kind
from respool.sessions.schedules.views import ScheduleStates, schedule_states
from respool.views.rewind import ShownPlan

router = APIRouter(prefix="/api", tags=["Storage"], route_class=JsonRoute, dependencies=OPERATOR_ONLY)

_CHUNK_BYTES = 2**20


class Kinds(BaseModel):
    history: int = Field(description="Messages, tool calls and summaries.")
    attachments: int = Field(description="Images, large tool results, instructions and tool lists.")
    uploads: int = Field(description="The files of `/v1/files`.")
    snapshots: int = Field(description="Workspace files.")
    search: int = Field(description="The search index.")
    records: int = Field(description="The rest of the database: runs, checkpoints, the ledger and indexes.")
    reclaimable: int = Field(description="The database's log and free pages. Any clean-up gives them back.")
    other_files: int = Field(description="All else in the data folder.")


class Storage(BaseModel):
    bytes: int = Field(description="The sum of `kinds`.")
    kinds: Kinds
    max_bytes: int | None = Field(description="The budget, if one is set.")
    high_water_bytes: int | None
    over_budget: bool
    mode: Literal["warn", "enforce"]
    max_age_seconds: float | None
    max_sessions: int | None
    max_checkpoints: int | None


class GcBody(Body):
    max_bytes: Size | None = Field(
        None, description="A budget for this clean-up, such as 500000000 or `500MB`."
    )
    dry_run: bool = Field(False, description="Change nothing, and list what would go.")
    enforce: bool = Field(False, description="Without it, only deleted sessions and unreferenced data go.")
    down_to: Literal["high_water", "budget"] = Field(
        "high_water", description="How far history is removed from a folder that is over its budget."
    )
    plan: GivenPlan = None


class Removed(BaseModel):
    kind: Kind
    reason: Reason
    bytes: int = Field(description="An estimate. Shared data counts for the last of its holders to go.")
    session_id: str | None
    title: str | None = Field(description="Only in a dry run.")
    checkpoints: int | None = Field(description="How many, if `kind` is `checkpoints`.")


class GcResult(BaseModel):
    dry_run: bool
    bytes_before: int
    bytes_after: int = Field(description="In a dry run, an estimate.")
    max_bytes: int | None
    budget_met: bool = Field(description="True if there is no budget.")
    removed: list[Removed] = Field(description="In the order in which they go.")
    warnings: list[Notice]
    plan: ShownPlan


@router.get("/storage")
async def get_storage(request: Request) -> Storage:
    """What fills the data folder, and the limits that retention keeps it to."""
    settings = node_of(request).settings
    policy = settings.retention
    kinds = await by_kind(db_of(request), settings.data)
    total = sum(kinds.values())
    return Storage(
        bytes=total,
        kinds=Kinds(**kinds),
        max_bytes=policy.max_disk_bytes,
        high_water_bytes=policy.target_bytes,
        over_budget=total > (policy.max_disk_bytes or total),
        mode=policy.mode,
        max_age_seconds=policy.max_age,
        max_sessions=policy.max_sessions,
        max_checkpoints=policy.max_checkpoints,
    )


@router.post("/gc")
async def collect_garbage(request: Request, body: GcBody | None = None) -> GcResult:
    """Erase deleted sessions and unreferenced data. With `enforce`, also remove what is over a limit."""
    body = body or GcBody()
    policy = node_of(request).settings.retention
    if body.max_bytes is not None:
        policy = policy.with_budget(body.max_bytes)
    if body.down_to == "budget":
        policy = policy.model_copy(update={"high_water_bytes": policy.max_disk_bytes})
    cleanup = CleanupRequest(policy, body.enforce, body.dry_run, idempotency_key(request), body.plan)
    render = partial(_gc_result, max_bytes=policy.max_disk_bytes)
    with showing_new_preview(render):
        return render(await node_of(request).cleaner.clean_up(cleanup))


def _gc_result(cleaned: Cleaned, max_bytes: int | None) -> GcResult:
    return GcResult(
        dry_run=cleaned.plan is not None,
        bytes_before=cleaned.bytes_before,
        bytes_after=cleaned.bytes_after,
        max_bytes=max_bytes,
        budget_met=all(each.code != "budget_not_met" for each in cleaned.warnings),
        removed=[_removed(each) for each in cleaned.removed],
        warnings=cleaned.warnings,
        plan=cleaned.plan,
    )


def _removed(removal: Removal) -> Removed:
    return Removed(
        kind=removal.kind,
        reason=removal.reason,
        bytes=removal.size,
        session_id=removal.session_uid and session_ref(removal.session_uid),
        title=removal.title,
        checkpoints=removal.checkpoints,
    )


class DoctorBody(Body):
    rebuild_index: bool = Field(False, description="First make the search index anew.")


class Findings(BaseModel):
    ok: bool
    checks: list[Check]
    webhooks: list[WebhookState] = Field(description="Their backlogs, which do not count for `ok`.")
    sandbox: SandboxState
    bridges: list[BridgeState] = Field(description="They do not count for `ok`.")
    schedules: ScheduleStates = Field(description="They do not count for `ok` either.")


@router.post("/doctor")
async def check_data(request: Request, body: DoctorBody | None = None) -> Findings:
    """Read all that is stored, and report what is damaged."""
    checks = await examine(db_of(request), rebuilds_index=bool(body and body.rebuild_index))
    webhooks = await webhook_states(db_of(request), node_of(request).settings.webhooks)
    sandbox = await sandbox_state(db_of(request), node_of(request).settings)
    is_ok = sandbox.ok and not any(check.faults for check in checks)
    schedules = await schedule_states(db_of(request), fires=node_of(request).schedules.timer.is_running)
    bridges = await bridge_states(db_of(request), [*node_of(request).settings.bridges])
    return Findings(
        ok=is_ok, checks=checks, webhooks=webhooks, sandbox=sandbox, bridges=bridges, schedules=schedules
    )


@router.get("/backup", response_class=StreamingResponse)
async def download_backup(request: Request) -> Response:
    """The database as it is at one moment. A folder that holds it as `respool.db` is a data folder."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "respool.db")
        await db_of(request).copy_to(copy)
        await asyncio.to_thread(require_sound, copy)
        file = await asyncio.to_thread(copy.open, "rb")  # it outlives its name
    size = os.fstat(file.fileno()).st_size
    return StreamingResponse(
        _chunks(file), media_type="application/vnd.sqlite3", headers={"content-length": str(size)}
    )


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
            yield chunk
