"""Approvals: what a pending one would do, and its answer."""

from typing import Literal, Self

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, model_validator

from respool.history.approvals import Answer
from respool.server.api.plans import showing_new_preview
from respool.server.api.run_json import ApprovalJson, RunJson, approval_json
from respool.server.api.runs import Waitable, get_run
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import RunId
from respool.server.http.json_io import JsonRoute, idempotency_key
from respool.sessions.runs import approvals
from respool.sessions.runs.proposals import Preview

router = APIRouter(prefix="/api", tags=["Runs"], route_class=JsonRoute)


class Decision(Waitable):
    call_id: str
    decision: Literal["allow", "deny"]
    result: str | None = Field(None, description="Answers in the tool's place, or says why it is denied.")
    always: bool = Field(False, description="Also allow calls like this one for the rest of the session.")
    plan: str | None = Field(
        None,
        pattern=r"^[!-~]{1,200}$",
        description="From the approval's preview. If its files have changed since, the call is not allowed.",
    )

    @model_validator(mode="after")
    def _always_runs_the_tool(self) -> Self:
        if self.always and (self.decision == "deny" or self.result is not None):
            raise ValueError("`always` goes with `allow`, and without a `result`")
        return self


class ProposedFileJson(BaseModel):
    path: str
    status: Literal["added", "modified", "deleted"]
    patch: str | None = Field(description="The hunks of a unified diff against the file as it is now.")
    note: str | None = Field(description="Why there is no patch, or what it does not show.")
    secret: bool = Field(description="It is ignored, or may be, so its content is withheld.")


class ApprovalPreviewJson(ApprovalJson):
    plan: str = Field(description="Pass it with the answer, to allow only what is shown here.")
    files: list[ProposedFileJson] = Field(description="Empty unless the call is a file tool's.")


@router.get("/runs/{run_id}/approvals/{call_id}")
async def get_approval(run_id: RunId, call_id: str, request: Request) -> ApprovalPreviewJson:
    """A pending approval, with what it would do to the files as they are now."""
    workspaces = node_of(request).workspaces
    return _preview_json(await approvals.preview(db_of(request), workspaces, run_id, call_id))


@router.post("/runs/{run_id}/approvals")
async def answer_approval(run_id: RunId, body: Decision, request: Request) -> RunJson:
    """Allow or deny a pending call, or answer in its place."""
    db, workspaces = db_of(request), node_of(request).workspaces
    given = Answer(body.decision == "allow", body.result, body.plan)
    with showing_new_preview(_preview_json):
        warnings = await approvals.answer(
            db, workspaces, run_id, body.call_id, given, always=body.always, key=idempotency_key(request)
        )
    run = await get_run(run_id, request, body.wait)
    run.warnings += warnings
    return run


def _preview_json(preview: Preview) -> ApprovalPreviewJson:
    files = [
        ProposedFileJson(
            path=file.path, status=file.status, patch=file.patch, note=file.note, secret=file.is_secret
        )
        for file in preview.files
    ]
    return ApprovalPreviewJson(**dict(approval_json(preview.approval)), plan=preview.plan, files=files)
