"""Compacting a session on request."""

from dataclasses import dataclass, field, replace

from respool import tracing
from respool.history.entries import Compaction
from respool.history.runs import Notice
from respool.history.sessions import Session
from respool.sessions.compaction.compactor import Compactor
from respool.sessions.core import access
from respool.sessions.core.contexts import ContextCache
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.lookups import require_here, require_idle, session_named
from respool.sessions.core.spending import Allowance, Estimate, billed
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal import heads
from respool.sessions.manage.context_preview import ContextPreview, preview_context
from respool.sessions.manage.external_compact import compacted_by_agent, forecast_warnings
from respool.sessions.runs.builtin import BuiltinAgents
from respool.sessions.runs.external_agents import ExternalAgents
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, erasures, idempotency, schedules, sessions


@dataclass(frozen=True, slots=True)
class CompactionRequest:
    """How to compact. With `rotate`, the conversation goes on in a new session."""

    focus: str | None = None
    rotate: bool = False
    dry_run: bool = False
    key: idempotency.Key | None = None


@dataclass(frozen=True, slots=True)
class Compacted:
    """A compaction's result. `session_uid` is where the conversation goes on, `checkpoint_id` the state before."""

    session_uid: str
    tokens_before: int
    tokens_after: int
    checkpoint_id: int | None = None
    entry_id: int | None = None
    warnings: list[Notice] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class SessionCompactor:
    """Has a session at rest compacted, by us or by its external agent, and moves its head behind the result."""

    locks: SessionLocks
    contexts: ContextCache
    workspaces: Workspaces
    compactor: Compactor
    builtin: BuiltinAgents
    external: ExternalAgents

    async def compact(self, db: Database, session_uid: str, request: CompactionRequest) -> Compacted:
        """If the summariser fails, this raises and nothing changes: only an automatic compaction has to cut."""
        session = await db.read(lambda tx: session_named(tx, session_uid))
        require_here(session, db.node)
        tracing.current().identify(session)
        access.require_model(db.caller, self.builtin.models.router, session.model, session.agent)
        tips = self.compactor.locks
        async with self.locks.on(session.id):
            erased = await db.read(erasures.count)
            seen = await preview_context(db, self.contexts, self.builtin, session_uid)
            while await tips.wait(seen.session.head_id):
                seen = await preview_context(db, self.contexts, self.builtin, session_uid)
            async with tips.at(seen.session.head_id or 0):
                if earlier := await db.read(lambda tx: idempotency.recall(tx, request.key, Compacted)):
                    return earlier
                require_idle(seen.session)
                return await self._compact(db, seen, request, erased)

    async def _compact(
        self, db: Database, seen: ContextPreview, request: CompactionRequest, erased: int
    ) -> Compacted:
        """`erased` is the count of erasures from before `seen`. Our lock does not hold up another node's."""

        def write(tx: Transaction) -> Compacted:
            if erasures.count(tx) != erased and erasures.any_up_to(tx, session.head_id):
                raise heads.HeadMoved("compacted")
            return _write(tx, seen, request, compaction, snapshot_id, position, warnings)

        session, meter, compactor = seen.session, seen.meter, self.compactor
        candidate = await compactor.plan(db, session.id, meter, "manual") if seen.route else None
        if request.dry_run:
            forecast = Compacted(session.uid, meter.total, candidate.forecast() if candidate else meter.total)
            return (
                forecast
                if seen.route
                else replace(
                    forecast, warnings=forecast_warnings(self.external.settings, session, request.focus)
                )
            )
        await db.read(lambda tx: Allowance.of(tx, session.id).require_unspent())
        compaction = position = None
        warnings: list[Notice] = []
        if seen.route is None:
            async with billed(db, Estimate(session.model or session.agent), session.id):
                compaction, position, warnings = await compacted_by_agent(
                    db, self.external, self.workspaces, seen, request.focus
                )
        elif candidate:
            compaction, _ = await compactor.on_request(db, candidate, seen.route, session.id, request.focus)
        snapshot_id = await self.workspaces.snapshot_id(db, session)
        return await db.write(write)


def _write(
    tx: Transaction,
    seen: ContextPreview,
    request: CompactionRequest,
    compaction: Compaction | None,
    snapshot_id: int | None,
    position: str | None,
    warnings: list[Notice],
) -> Compacted:
    require_idle(sessions.get(tx, seen.session.id))
    session = heads.require_unmoved(tx, seen.session, "compacted")
    sessions.update(tx, session.id, snapshot_id=snapshot_id)
    checkpoint_id = checkpoints.mark(tx, session.id, "compaction", session.head_id)
    result = Compacted(session.uid, seen.meter.total, seen.meter.total, checkpoint_id, warnings=warnings)
    head_id = session.head_id
    if compaction:
        head_id = heads.write_edit(tx, session.id, session.head_id, None, compaction).id
        result = replace(result, tokens_after=compaction.tokens_after, entry_id=head_id)
    if request.rotate:
        result = replace(result, session_uid=_rotate(tx, session, head_id, position).uid)
    elif compaction:
        heads.move(tx, session, head_id, position=position)
    idempotency.remember(tx, request.key, result)
    return result


def _rotate(tx: Transaction, old: Session, head_id: int | None, position: str | None) -> Session:
    """The old session keeps its whole history and its head. The new one takes over its key and its chain."""
    new = sessions.branch(tx, old, head_id, position=position, **sessions.take_key(tx, old))
    sessions.update(tx, old.id, successor_id=new.id)
    schedules.follow(tx, old.id, new.id)
    return new
