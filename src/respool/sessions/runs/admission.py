"""Admission: the one way in for a run, through whichever door it was asked for."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from respool.errors import Conflict, Overloaded
from respool.history.immutable import replace
from respool.history.keys import ApiKey
from respool.history.runs import Run, Status
from respool.history.sessions import Session
from respool.sessions.core import access
from respool.sessions.core.spending import Allowance
from respool.sessions.journal import heads
from respool.sessions.runs.live import LiveRuns
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import budgets, runs
from respool.store.tables.runs import EncodedSettings


class Admission:
    """Checks that the server, the key and the session can take one more run, and then stores it."""

    def __init__(self, live: LiveRuns, max_runs: int) -> None:
        self._live = live
        self._max_runs = max_runs
        # How many runs that are not stored each key has in progress here.
        self._unstored: Counter[int | None] = Counter()

    def require_capacity(self) -> None:
        """Ask this first, so that a full server does no work for a request that it will refuse."""
        if len(self._live) >= self._max_runs:
            message = "The server has as many runs as it may (`max_runs`). Try again soon."
            raise Overloaded(message, code="overloaded")

    def admit_input(self, tx: Transaction, session: Session, end_user: str | None = None) -> Allowance:
        """Count a request that makes work in a session against its limits. `session` was read in `tx`."""
        allowance = self._allowance(tx, session, end_user)
        allowance.admit()
        return allowance

    def admit_command(self, tx: Transaction, session: Session) -> None:
        """The same for a request that costs nothing, which a spent budget does not hold back."""
        self._allowance(tx, session, None).count_request()

    def store(
        self,
        tx: Transaction,
        session: Session,
        run: Run,
        settings: EncodedSettings | None = None,
        *,
        is_urgent: bool = False,
    ) -> Run:
        """Store `run` in a session, after `admit_input`. One that is not queued holds the session from now on."""
        is_queued = run.status is Status.QUEUED
        if is_queued and session.archived_at:
            message = "The session is archived. Set `archived` to false to go on in it."
            if session.reset_to_id:
                message += " It was reset, and its `reset_to_id` names the fresh one."
            raise Conflict(message, code="session_archived")
        run = runs.create(tx, replace(run, session_id=session.id), settings, is_urgent=is_urgent)
        if not is_queued:
            heads.give_to_run(tx, session, run.id, model=run.model)
        return run

    async def admit_unstored(self, db: Database) -> Callable[[], None]:
        """Count a run that leaves no row against its key's limit. Returns what takes it off the count."""
        owner_id = db.caller.owner_id
        self._unstored[owner_id] += 1
        release = partial(self._unstored.subtract, [owner_id])
        try:
            if owner_id:
                await db.read(lambda tx: self._require_quota(tx, None))
        except BaseException:
            release()
            raise
        return release

    def _allowance(self, tx: Transaction, session: Session, end_user: str | None) -> Allowance:
        """Raises unless the session and its key can take a run."""
        if session.child_of_id:
            message = (
                "A child session takes no input. Send it to its parent, or fork the child to go on from it."
            )
            raise Conflict(message, code="child_session")
        key = self._require_quota(tx, session.id)
        return Allowance(tx, budgets.payer_in(session, end_user), key)

    def _require_quota(self, tx: Transaction, session_id: int | None) -> ApiKey | None:
        return access.require_quota(tx, session_id, self._unstored[tx.caller.owner_id])
