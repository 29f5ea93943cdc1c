"""What a session's model would see next."""

from dataclasses import dataclass

from respool.context.budget import Meter
from respool.history.sessions import BUILTIN, Session
from respool.models.providers import Route
from respool.models.request import Setup
from respool.sessions.compaction.window import budget_for
from respool.sessions.core.lookups import session_named
from respool.sessions.core.run_settings import decode_settings
from respool.sessions.node.node import Runtime
from respool.sessions.runs.execute import builtin_setup
from respool.store.db.transaction import Transaction
from respool.store.tables import runs, sessions


@dataclass(frozen=True, slots=True)
class ContextPreview:
    """`window` is None if nobody has told us it. An external agent has no `route`, and we can only estimate."""

    session: Session
    route: Route | None
    setup: Setup
    window: int | None
    meter: Meter


async def outlook(runtime: Runtime, session_uid: str) -> ContextPreview:
    def read(tx: Transaction) -> tuple[Session, Setup]:
        session = session_named(tx, session_uid)
        return session, _last_setup(tx, session) if session.agent == BUILTIN else Setup()

    session, setup = await runtime.db.read(read)
    context, _ = await runtime.contexts.at(session.head_id)
    if session.agent != BUILTIN:
        return ContextPreview(
            session,
            None,
            Setup(),
            None,
            Meter(context, budget_for(Setup(), None, runtime.settings.compaction)),
        )
    if session.origin == "native":
        setup = await builtin_setup(runtime, session)
    route = runtime.models.router.resolve(session.model)
    window = (await runtime.models.profiles.of(route)).window
    return ContextPreview(
        session, route, setup, window, Meter(context, budget_for(setup, window, runtime.settings.compaction))
    )


def _last_setup(tx: Transaction, session: Session) -> Setup:
    """A chain has no settings of its own, so its last response's are the best guess."""
    while not (run := runs.latest(tx, session.id)):
        if session.parent_id is None:
            return Setup()
        session = sessions.get(tx, session.parent_id)
    return decode_settings(runs.settings_of(tx, run.id))[0]
