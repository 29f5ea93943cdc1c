"""Approvals: deciding by rule, asking the user, and taking their answer."""

import asyncio
from pathlib import Path

from pydantic import TypeAdapter

from respool import safe_json
from respool.config import Settings
from respool.config.tools import Rule
from respool.errors import Conflict
from respool.history.approvals import Answer, Approval
from respool.history.runs import Run
from respool.history.sessions import BUILTIN, Session
from respool.sessions.core.lookups import require_unfinished, run_named
from respool.sessions.core.workspaces import allowed_workspace
from respool.sessions.node.node import Runtime
from respool.store.db.transaction import Transaction
from respool.store.tables import events, idempotency, open_calls, sessions
from respool.text import clean
from respool.tools.base import ToolError
from respool.tools.changing import rehearsed
from respool.tools.policy import Action, decide, rules_granting
from respool.tools.scope import Scope
from respool.workspace.hunks import Matcher
from respool.workspace.patches import MAX_FILE_BYTES, MAX_FILE_STEPS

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
            return _BY_RULE[
                decide(_action(approval), settings.tools.rules, granted_in(session), session.approval)
            ]
        case "plan":
            return Answer(True) if session.approval == "auto" else None
        case "question":
            return None


def ask(tx: Transaction, run: Run, approval: Approval) -> None:
    if not open_calls.was_asked(tx, run.id, approval.call_id):
        open_calls.ask(tx, run.id, approval)
        events.add(tx, run.session_id, "approval.requested", run.id, call_id=approval.call_id)


async def answer(
    runtime: Runtime, run_uid: str, call_id: str, given: Answer, *, always: bool, key: idempotency.Key | None
) -> None:
    def write(tx: Transaction) -> None:
        if idempotency.lookup(tx, key):
            return
        run = require_unfinished(run_named(tx, run_uid))
        approval = next((each for each in open_calls.pending(tx, run.id) if each.call_id == call_id), None)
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

    await runtime.db.write(write)


def _grant(tx: Transaction, session: Session, rules: list[Rule]) -> None:
    granted = granted_in(session)
    granted += [rule for rule in rules if rule not in granted]
    sessions.update(tx, session.id, granted=_RULES.dump_json(granted).decode())


def _action(approval: Approval) -> Action:
    return Action(approval.tool, approval.effect, approval.command)


async def proposed_change(runtime: Runtime, run_uid: str, call_id: str) -> str | None:
    """The hunks of a diff from the file as it is now.

    None if the call is no such change, if it would fail, or if the file is on another node.
    """

    def read(tx: Transaction) -> tuple[Session, int, Approval | None]:
        run = run_named(tx, run_uid)
        asked = next((each for each in open_calls.pending(tx, run.id) if each.call_id == call_id), None)
        return sessions.get(tx, run.session_id), run.id, asked

    session, run_id, asked = await runtime.db.read(read)
    if not (asked and asked.tool in ("write", "edit") and session.agent == BUILTIN and session.workspace):
        return None
    if session.node != runtime.db.node:
        return None
    folder = Path(await allowed_workspace(runtime, session.workspace))
    scope = Scope(folder, runtime.settings, runtime.processes, session.id, run_id, _never_written)
    try:
        before, after = await rehearsed(scope, asked.tool, safe_json.loads(clean(asked.arguments).encode()))
    except ToolError:
        return None
    return await asyncio.to_thread(_hunks, before, after)


def _hunks(before: bytes, after: bytes) -> str | None:
    if max(len(before), len(after)) > MAX_FILE_BYTES:
        return None
    old, new = (data.decode(errors="replace") for data in (before, after))
    return "".join(Matcher(old, new, MAX_FILE_STEPS).hunks())


async def _never_written(path: Path) -> None:
    raise AssertionError("A rehearsal writes nothing.")
