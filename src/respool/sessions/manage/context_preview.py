"""What a session's model would see next."""

from dataclasses import dataclass

from respool.context.budget import Meter
from respool.history.sessions import BUILTIN, Session
from respool.models.providers import Route
from respool.models.request import Setup
from respool.sessions.core.contexts import ContextCache
from respool.sessions.core.lookups import session_named
from respool.sessions.core.run_settings import decode_settings
from respool.sessions.runs.builtin import BuiltinAgents
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import runs, sessions


@dataclass(frozen=True, slots=True)
class ContextPreview:
    """A session's next request, measured. `window` is None if nobody has told us it.

    An external agent has no `route`, and we can only estimate.
    """

    session: Session
    route: Route | None
    setup: Setup
    window: int | None
    meter: Meter


async def preview_context(
    db: Database, contexts: ContextCache, builtin: BuiltinAgents, session_uid: str
) -> ContextPreview:
    session = await db.read(lambda tx: session_named(tx, session_uid))
    context, _ = await contexts.at(session.head_id)
    if session.agent != BUILTIN:
        return ContextPreview(session, None, Setup(), None, builtin.meter(context, Setup(), None))
    if session.origin == "native":
        setup = await builtin.setup_of(db, session)
    else:
        setup = await db.read(lambda tx: _last_setup(tx, session))
    route, profile = await builtin.model(session.model)
    return ContextPreview(
        session, route, setup, profile.window, builtin.meter(context, setup, profile.window)
    )


def _last_setup(tx: Transaction, session: Session) -> Setup:
    """A chain has no settings of its own, so its last response's are the best guess."""
    while not (run := runs.latest(tx, session.id)):
        if session.parent_id is None:
            return Setup()
        session = sessions.get(tx, session.parent_id)
    return decode_settings(runs.get_settings(tx, run.id))[0]
