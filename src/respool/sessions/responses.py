"""A Response is a view of a run. This is that view, rebuilt from what was stored."""

from collections.abc import Iterable
from dataclasses import dataclass

from respool.errors import NotFound
from respool.history.entries import AssistantMessage, Body
from respool.history.runs import Run
from respool.history.usage import Usage
from respool.models.request import Setup
from respool.safe_json import JsonObject
from respool.sessions.briefs import from_brief
from respool.sessions.runtime import Runtime
from respool.store import entries, ledger, runs, sessions
from respool.store.transaction import Transaction


@dataclass(frozen=True, slots=True)
class ResponseView:
    """`session_uid` is None if the response is not stored, and `usage` if the provider reported none."""

    run: Run
    session_uid: str | None
    setup: Setup
    notes: JsonObject
    output: tuple[AssistantMessage, ...] = ()
    usage: Usage | None = None


async def get_response(runtime: Runtime, uid: str) -> ResponseView:
    if view := await runtime.db.read(lambda tx: load_response(tx, uid)):
        return view
    raise NotFound(
        "There is no stored response with this id.", param="response_id", code="response_not_found"
    )


def load_response(tx: Transaction, uid: str) -> ResponseView | None:
    run = runs.find(tx, uid)
    if run is None or not run.is_response:
        return None
    setup, notes = from_brief(runs.brief(tx, run.id))
    output = model_output(entry.body for entry in entries.path(tx, run.end_id, after=run.start_id))
    billed = ledger.total(tx, ledger.Selection(run.session_id, run.id, purpose="turn"))
    usage = billed.usage if billed.calls_with_usage else None
    return ResponseView(run, sessions.get(tx, run.session_id).uid, setup, notes, output, usage)


def model_output(bodies: Iterable[Body]) -> tuple[AssistantMessage, ...]:
    """The steps that a model wrote, as against those that came in as input."""
    return tuple(body for body in bodies if isinstance(body, AssistantMessage) and body.route)
