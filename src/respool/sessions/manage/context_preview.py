"""What a session's model would see next."""

from dataclasses import dataclass

from respool.context.budget import Meter
from respool.history.entries import AssistantMessage, Compaction
from respool.history.sessions import BUILTIN, Session
from respool.models.providers import Route
from respool.models.request import Setup
from respool.sessions.core.contexts import ContextCache
from respool.sessions.core.lookups import session_named
from respool.sessions.core.run_settings import decode_settings
from respool.sessions.runs.builtin import BuiltinAgents
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, ledger, runs, sessions

# How far behind the head an agent's last answer is looked for.
_MAX_ENTRIES_BACK = 200
_BILLING_DELAY_MS = 1000


@dataclass(frozen=True, slots=True)
class ContextPreview:
    """A session's next request, measured. `window` is None if nobody has told us it.

    An external agent has no `route`, and our `meter` sees neither its instructions nor its tools.
    Its `tokens` are its own count if that `is_reported`, and otherwise an estimate.
    """

    session: Session
    route: Route | None
    setup: Setup
    window: int | None
    meter: Meter
    tokens: int
    is_reported: bool = False


async def preview_context(
    db: Database,
    contexts: ContextCache,
    builtin: BuiltinAgents,
    session_uid: str,
    *,
    with_messages: bool = True,
) -> ContextPreview:
    """Unless `with_messages`, the meter has only an outline of the context."""
    session = await db.read(lambda tx: session_named(tx, session_uid))
    if with_messages:
        context, _ = await contexts.at(session.head_id)
    else:
        context = await contexts.outline_at(session.head_id)
    if session.agent != BUILTIN:
        meter = builtin.meter(context, Setup(), None)
        tokens, is_reported = await db.read(lambda tx: _agents_tokens(tx, session, meter.total))
        return ContextPreview(session, None, Setup(), None, meter, tokens, is_reported)
    route, profile = await builtin.model(session.model)
    if session.origin == "native":
        setup = await builtin.setup_of(db, session, profile)
    else:
        setup = await db.read(lambda tx: _last_setup(tx, session))
    meter = builtin.meter(context, setup, profile)
    return ContextPreview(session, route, setup, profile.window, meter, meter.total)


def _agents_tokens(tx: Transaction, session: Session, estimate: int) -> tuple[int, bool]:
    """The input of the call behind the last answer on the path, and whether that still is what the agent holds.

    After a compaction, its instructions and tools are added to our `estimate` of what is left.
    """
    entry, compaction = entries.find(tx, session.head_id), None
    for _ in range(_MAX_ENTRIES_BACK):
        if entry is None:
            break
        if isinstance(entry.body, Compaction):
            compaction = entry.body
        elif isinstance(entry.body, AssistantMessage) and entry.run_id:
            # Behind an answer with calls, the run may have gone on: in a child agent, or on another branch.
            until = entry.created_at + _BILLING_DELAY_MS if entry.body.calls else None
            sizes = ledger.prompt_sizes(tx, entry.run_id, session.agent, until)
            if sizes and compaction:
                last, first = sizes
                unseen = min(max(last - compaction.tokens_before, 0), first)
                return min(estimate + unseen, last), False
            if sizes:
                return sizes[0], True
        entry = entries.find(tx, entry.parent_id)
    return estimate, False


def _last_setup(tx: Transaction, session: Session) -> Setup:
    """A chain has no settings of its own, so its last response's are the best guess."""
    while not (run := runs.latest(tx, session.id)):
        if session.parent_id is None:
            return Setup()
        session = sessions.get(tx, session.parent_id)
    return decode_settings(runs.get_settings(tx, run.id))[0]
