"""Approvals: deciding by rule, asking the user, and taking their answer."""

from pydantic import TypeAdapter

from respool.config import Settings
from respool.config.tools import Rule
from respool.errors import Conflict
from respool.history.approvals import Answer, Approval
from respool.history.runs import Run
from respool.history.sessions import Session
from respool.sessions.core.lookups import require_unfinished, run_named
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import events, idempotency, open_calls, sessions
from respool.tools.policy import Action, decide, rules_granting

_RULES = TypeAdapter(list[Rule])

_BY_RULE = {
    "allow": Answer(True),
    "deny": Answer(False, "A rule in the server's config forbids it."),
    "ask": None,
}


def granted_in(session: Session) -> list[Rule]:
    return _RULES.validate_json(session.granted or "[]")


def ruling(tx: Transaction, settings: Settings, run: Run, approval: Approval) -> Answer | None:
    """The answer that needs no person, if there is one. What was asked before a restart stays asked."""
    if open_calls.was_asked(tx, run.id, approval.call_id):
        return open_calls.answer_to(tx, run.id, approval.call_id)
    session = sessions.get(tx, run.session_id)
    match approval.kind:
        case "tool":
            decision = decide(_action(approval), settings.tools.rules, granted_in(session), session.approval)
            return _BY_RULE[decision]
        case "plan":
            return Answer(True) if session.approval == "auto" else None
        case "question":
            return None


def ask(tx: Transaction, run: Run, approval: Approval) -> None:
    if not open_calls.was_asked(tx, run.id, approval.call_id):
        open_calls.ask(tx, run.id, approval)
        events.add(tx, run.session_id, "approval.requested", run.id, call_id=approval.call_id)


async def answer(
    db: Database, run_uid: str, call_id: str, given: Answer, *, always: bool, key: idempotency.Key | None
) -> None:
    def write(tx: Transaction) -> None:
        if idempotency.lookup(tx, key):
            return
        run = require_unfinished(run_named(tx, run_uid))
        approval = open_calls.pending_one(tx, run.id, call_id)
        if approval is None:
            raise Conflict(
                "The run is not waiting for an answer about this call.", param="call_id", code="not_pending"
            )
        if always and approval.kind == "tool":
            _grant(tx, sessions.get(tx, run.session_id), rules_granting(_action(approval)))
        open_calls.answer(tx, run.id, call_id, given)
        decision = "allow" if given.is_allowed else "deny"
        events.add(tx, run.session_id, "approval.answered", run.id, call_id=call_id, decision=decision)
        idempotency.claim(tx, key, run.uid)

    await db.write(write)


def _grant(tx: Transaction, session: Session, rules: list[Rule]) -> None:
    granted = granted_in(session)
    granted += [rule for rule in rules if rule not in granted]
    sessions.update(tx, session.id, granted=_RULES.dump_json(granted).decode())


def _action(approval: Approval) -> Action:
    return Action(approval.tool, approval.effect, approval.command)
