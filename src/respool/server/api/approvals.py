"""Approvals: what a pending one would do, its answer, and what answers have allowed for a project."""

from typing import Annotated, Literal, Self

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel, Field, model_validator

from respool.config.tools import Rule
from respool.history.approvals import Answer
from respool.server.api.plans import showing_new_preview
from respool.server.api.run_json import ApprovalJson, RunJson, approval_json
from respool.server.api.runs import Waitable, get_run
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.environment import environment_in
from respool.server.http.ids import Listing, RunId, session_uid
from respool.server.http.json_io import idempotency_key
from respool.server.http.routing import JsonRoute
from respool.sessions.runs import approvals, grants
from respool.sessions.runs.proposals import Preview
from respool.tools.policy import describe_grant

router = APIRouter(prefix="/api", tags=["Runs"], route_class=JsonRoute)


class Decision(Waitable):
    call_id: str
    decision: Literal["allow", "deny"]
    result: str | None = Field(None, description="Answers in the tool's place, or says why it is denied.")
    always: bool = Field(False, description="Also allow calls like this one for the rest of the session.")
    scope: grants.Scope = Field(
        "session", description="With `project`, `always` holds in all of its owner's sessions in this folder."
    )
    plan: str | None = Field(
        None,
        pattern=r"^[!-~]{1,200}$",
        description="From the approval's preview. If its files have changed since, the call is not allowed.",
    )

    @model_validator(mode="after")
    def _always_runs_the_tool(self) -> Self:
        if self.always and (self.decision == "deny" or self.result is not None):
            raise ValueError("`always` goes with `allow`, and without a `result`")
        if self.scope != "session" and not self.always:
            raise ValueError("`scope` goes with `always`")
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


class GrantJson(BaseModel):
    id: int
    project: str
    description: str = Field(description='Words that complete "Always allow".')
    rule: Rule
    created_at: int


class RevokedJson(BaseModel):
    id: int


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
    always = body.scope if body.always else None
    node_of(request).environments.restore(run_id, environment_in(request))
    with showing_new_preview(_preview_json):
        warnings = await approvals.answer(
            db, workspaces, run_id, body.call_id, given, always=always, key=idempotency_key(request)
        )
    run = await get_run(run_id, request, body.wait)
    run.warnings += warnings
    return run


@router.get("/grants")
async def list_grants(request: Request, session: str | None = None) -> Listing[GrantJson]:
    """What `always` has allowed for projects, oldest first. With `session`, only what holds in that."""
    found = await grants.list_for_projects(db_of(request), session and session_uid(session))
    listed = []
    for grant in found:
        rule = grants.rule_of(grant)
        listed.append(
            GrantJson(
                id=grant.id,
                project=grant.project,
                description=describe_grant(rule),
                rule=rule,
                created_at=grant.created_at // 1000,
            )
        )
    return Listing(data=listed)


@router.delete("/grants/{grant_id}")
async def revoke_grant(grant_id: Annotated[int, Path(ge=0, lt=2**63)], request: Request) -> RevokedJson:
    """Have such calls asked about again, also in sessions that are open."""
    await grants.revoke(db_of(request), grant_id)
    return RevokedJson(id=grant_id)


def _preview_json(preview: Preview) -> ApprovalPreviewJson:
    files = [
        ProposedFileJson(
            path=file.path, status=file.status, patch=file.patch, note=file.note, secret=file.is_secret
        )
        for file in preview.files
    ]
    return ApprovalPreviewJson(**dict(approval_json(preview.approval)), plan=preview.plan, files=files)
