"""Runs as JSON."""

from typing import Literal

from pydantic import BaseModel, Field

from respool.history.approvals import Approval
from respool.history.attachments import file_names, typed_text
from respool.history.entries import images, text_of
from respool.history.runs import STOPPED, SUPERSEDED, WITHDRAWN, HoldReason, Notice, Run, Status
from respool.server.http.ids import checkpoint_ref, run_ref, session_ref
from respool.sessions.runs.approvals import always_allows
from respool.sessions.runs.views import RunView

_ASKED_FOR = {ending.code for ending in (STOPPED, SUPERSEDED, WITHDRAWN)}


class ApprovalJson(BaseModel):
    call_id: str
    kind: Literal["tool", "question", "plan"]
    name: str
    arguments: str = Field(description="JSON.")
    command: str | None = Field(description="What a shell would run.")
    text: str | None = Field(description="The question or the plan, or why the agent asks.")
    choices: list[str]
    always_allows: list[str] = Field(description="What `always` would grant, in words. It may be nothing.")
    leaves_sandbox: bool = Field(
        description="It would run outside the sandbox. Only a person should allow it."
    )
    needs_person: bool = Field(description="No rule or mode allows it, and no program should: ask somebody.")


class PendingMessageJson(BaseModel):
    text: str = Field(description="What was typed.")
    files: list[str]
    images: int


class RunOutcomeJson(BaseModel):
    """How a run stands or ended."""

    status: Status
    reason: str | None = Field(description="Why it ended, unless it simply completed.")
    error: Notice | None = Field(description="What went wrong, or the limit that it reached.")
    warnings: list[Notice]
    checkpoint_id: str | None = Field(description="The state after it.")


class RunJson(RunOutcomeJson):
    id: str
    session_id: str
    model: str | None
    held: bool = Field(description="Queued, and will not start by itself.")
    hold_reason: HoldReason | None = Field(description="What happened in the session that made it `held`.")
    rolled_back: bool
    recorded: bool = Field(description="Its agent worked in a terminal of its own.")
    planning: bool = Field(description="It may change nothing. This ends when a person allows its plan.")
    own_command: bool = Field(description="It runs a person's own command, and calls no model.")
    output_text: str = Field(
        description="The text of its last step that has any, or what its command printed."
    )
    pending_input: list[str] = Field(description="What was sent to it and is not yet in the history.")
    pending_messages: list[PendingMessageJson] = Field(description="The same, with attachments apart.")
    pending_approvals: list[ApprovalJson]
    created_at: int
    finished_at: int | None


def run_json(view: RunView) -> RunJson:
    run = view.run
    return RunJson(
        **dict(outcome_json(run)),
        id=run_ref(run.uid),
        session_id=session_ref(view.session.uid),
        model=None if run.is_command else run.model or view.session.model,
        held=view.is_held,
        hold_reason=run.hold_reason if view.is_held else None,
        recorded=run.is_recorded,
        planning=run.is_planning,
        own_command=run.is_command,
        rolled_back=view.is_rolled_back,
        output_text=view.output_text,
        pending_input=[*map(text_of, view.waiting_input)],
        pending_messages=[
            PendingMessageJson(text=typed_text(each), files=file_names(each), images=len(images(each)))
            for each in view.waiting_input
        ],
        pending_approvals=[approval_json(approval) for approval in view.approvals],
        created_at=run.created_at // 1000,
        finished_at=run.finished_at and run.finished_at // 1000,
    )


def outcome_json(run: Run) -> RunOutcomeJson:
    went_wrong = run.status is not Status.COMPLETED and run.code not in _ASKED_FOR
    return RunOutcomeJson(
        status=run.status,
        reason=run.code,
        error=Notice(run.code, run.message or "") if run.code and went_wrong else None,
        warnings=list(run.warnings),
        checkpoint_id=checkpoint_ref(run.checkpoint_id) if run.checkpoint_id else None,
    )


def approval_json(approval: Approval) -> ApprovalJson:
    return ApprovalJson(
        call_id=approval.call_id,
        kind=approval.kind,
        name=approval.tool,
        arguments=approval.arguments,
        command=approval.command,
        text=approval.text,
        choices=list(approval.choices),
        always_allows=always_allows(approval),
        leaves_sandbox=approval.leaves_sandbox,
        needs_person=approval.needs_person,
    )
