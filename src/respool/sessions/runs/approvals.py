"""Approvals: deciding by rule, asking the user, and taking their answer."""

from dataclasses import replace

from respool.config import Settings
from respool.errors import Conflict
from respool.history.approvals import Answer, Approval
from respool.history.runs import Notice, Run
from respool.history.sessions import Session
from respool.safe_json import parse_object
from respool.sessions.core import webhook_events
from respool.sessions.core.lookups import require_unfinished, run_named
from respool.sessions.core.plans import PlanChanged
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.runs import grants, planning, proposals
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import events, idempotency, open_calls, runs, sessions
from respool.tools.policy import Action, decide, describe_grants, rules_granting
from respool.tools.skills.tool import LoadSkill

_BY_RULE = {
    "allow": Answer(True),
    "deny": Answer(False, "A rule in the server's config forbids it."),
    "ask": None,
}

_NOTHING_GRANTED = Notice(
    "nothing_granted", "This was allowed only once: no rule can describe it, so `always` granted nothing."
)
_CHANGED_SINCE = "A file changed after this was allowed. Nothing has been written yet."


def ruling(tx: Transaction, settings: Settings, run: Run, approval: Approval) -> Answer | None:
    """The answer that needs no person, if there is one. What was asked before a restart stays asked."""
    if open_calls.was_asked(tx, run.id, approval.call_id):
        return open_calls.answer_to(tx, run.id, approval.call_id)
    if run.is_command:  # its sender has approved it, and the rules that deny have been applied
        return Answer(True)
    session = sessions.get(tx, run.session_id)
    is_planning = run.is_planning and runs.get(tx, run.id).is_planning
    match approval.kind:
        case "tool":
            if is_planning and (refusal := planning.refusal(approval)):
                return refusal
            mode = "auto" if approval.is_listed else session.approval
            decision = decide(_action(approval), settings.tools.rules, grants.in_force(tx, session), mode)
            return None if approval.needs_person and decision == "allow" else _BY_RULE[decision]
        case "plan":
            return Answer(True) if session.approval == "auto" and not is_planning else None
        case "question":
            return None


def ask(tx: Transaction, run: Run, approval: Approval) -> None:
    if not open_calls.was_asked(tx, run.id, approval.call_id):
        _put_to_user(tx, run, approval)


def ask_again(tx: Transaction, run: Run, approval: Approval) -> None:
    """Take back the answer to a call whose files changed before it could start."""
    text = "\n\n".join(filter(None, (_CHANGED_SINCE, approval.text)))
    _put_to_user(tx, run, replace(approval, text=text))


def always_allows(approval: Approval) -> list[str]:
    """What answering with `always` would grant, in words."""
    return describe_grants(_action(approval)) if _may_be_granted(approval) else []


async def preview(db: Database, workspaces: Workspaces, run_uid: str, call_id: str) -> proposals.Preview:
    def read(tx: Transaction) -> tuple[Session, Approval]:
        run, approval = _pending(tx, run_uid, call_id)
        return sessions.get(tx, run.session_id), approval

    return await proposals.preview(db, workspaces, *await db.read(read))


async def answer(
    db: Database,
    workspaces: Workspaces,
    run_uid: str,
    call_id: str,
    given: Answer,
    *,
    always: grants.Scope | None,
    key: idempotency.Key | None,
) -> list[Notice]:
    """Returns warnings. A plan counts only where the tool is to run, since no other answer can do harm."""
    plan = given.plan if given.is_allowed and given.result is None else None
    if plan and not await db.read(lambda tx: idempotency.lookup(tx, key)):
        current = await preview(db, workspaces, run_uid, call_id)
        # A node that cannot see the files leaves the check to the run, which looks again in any case.
        if current.plan not in (plan, proposals.UNSEEN):
            message = "A file has changed since this approval was shown, so nothing was allowed."
            raise PlanChanged(message, current)
    given = replace(given, plan=None if plan == proposals.UNSEEN else plan)

    def write(tx: Transaction) -> list[Notice]:
        if idempotency.lookup(tx, key):
            return []
        run, approval = _pending(tx, run_uid, call_id)
        rules = rules_granting(_action(approval)) if always and _may_be_granted(approval) else []
        if always and rules:
            grants.add(tx, sessions.get(tx, run.session_id), rules, always)
        open_calls.answer(tx, run.id, call_id, given)
        if approval.kind == "plan" and given.is_allowed:
            runs.end_planning(tx, run.id)
        decision = "allow" if given.is_allowed else "deny"
        events.add(tx, run.session_id, "approval.answered", run.id, call_id=call_id, decision=decision)
        idempotency.claim(tx, key, run.uid)
        return [_NOTHING_GRANTED] if always and not rules else []

    return await db.write(write)


def _put_to_user(tx: Transaction, run: Run, approval: Approval) -> None:
    open_calls.ask(tx, run.id, approval)
    events.add(tx, run.session_id, "approval.requested", run.id, call_id=approval.call_id)
    webhook_events.approval_requested(tx, run, approval)


def _pending(tx: Transaction, run_uid: str, call_id: str) -> tuple[Run, Approval]:
    run = require_unfinished(run_named(tx, run_uid))
    approval = open_calls.pending_one(tx, run.id, call_id)
    if approval is None:
        message = "The run is not waiting for an answer about this call."
        raise Conflict(message, param="call_id", code="not_pending")
    return run, approval


def _may_be_granted(approval: Approval) -> bool:
    return approval.kind == "tool" and not approval.needs_person


def _action(approval: Approval) -> Action:
    reads_a_file = approval.tool == LoadSkill.name and (parse_object(approval.arguments) or {}).get("path")
    return Action(approval.tool, approval.effect, approval.command, "read" if reads_a_file else None)
