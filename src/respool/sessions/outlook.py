"""What a session's model would see next."""

from dataclasses import dataclass

from respool.context.budget import Meter
from respool.history.sessions import BUILTIN, Session
from respool.models.providers import Route
from respool.models.request import Setup
from respool.sessions.briefs import from_brief
from respool.sessions.budgets import budget_for
from respool.sessions.lookup import session_named
from respool.sessions.runtime import Runtime
from respool.sessions.staffing import builtin_setup
from respool.store import runs, sessions
from respool.store.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Outlook:
    """`window` is None if nobody has told us it. An external agent has no `route`, and we can only estimate."""

    session: Session
    route: Route | None
    setup: Setup
    window: int | None
    meter: Meter


async def outlook(runtime: Runtime, session_uid: str) -> Outlook:
    def read(tx: Transaction) -> tuple[Session, Setup]:
        session = session_named(tx, session_uid)
        return session, _last_setup(tx, session) if session.agent == BUILTIN else Setup()

    session, setup = await runtime.db.read(read)
    context, _ = await runtime.contexts.at(session.head_id)
    if session.agent != BUILTIN:
        return Outlook(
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
    return Outlook(
        session, route, setup, window, Meter(context, budget_for(setup, window, runtime.settings.compaction))
    )


def _last_setup(tx: Transaction, session: Session) -> Setup:
    """A chain has no settings of its own, so its last response's are the best guess."""
    while not (run := runs.latest(tx, session.id)):
        if session.parent_id is None:
            return Setup()
        session = sessions.get(tx, session.parent_id)
    return from_brief(runs.brief(tx, run.id))[0]
