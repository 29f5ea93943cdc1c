"""Compacting a session on request."""

from dataclasses import dataclass, replace

from respool.context.plan import plan_split
from respool.errors import Conflict
from respool.history.entries import Compaction
from respool.history.sessions import Session
from respool.history.usage import Charge
from respool.sessions.compaction.candidate import Compactor
from respool.sessions.core import access
from respool.sessions.core.lookups import require_idle, session_named
from respool.sessions.journal.heads import append_edit
from respool.sessions.manage.context_preview import ContextPreview, outlook
from respool.sessions.manage.external_compact import compacted_by_agent
from respool.sessions.node.node import Runtime
from respool.sessions.runs.file_changes import current_snapshot_id
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, idempotency, ledger, sessions


@dataclass(frozen=True, slots=True)
class CompactionRequest:
    focus: str | None = None
    rotate: bool = False
    dry_run: bool = False
    key: idempotency.Key | None = None


@dataclass(frozen=True, slots=True)
class Compacted:
    """`session_uid` is where the conversation goes on, and `checkpoint_id` the state before."""

    session_uid: str
    tokens_before: int
    tokens_after: int
    checkpoint_id: int | None = None
    entry_id: int | None = None


async def compact(runtime: Runtime, session_uid: str, ask: CompactionRequest) -> Compacted:
    """If the summariser fails, this raises and nothing changes: only an automatic compaction has to cut."""
    session = await runtime.db.read(lambda tx: session_named(tx, session_uid))
    access.require_here(session, runtime.db.node)
    await runtime.db.read(access.require_funds)
    async with runtime.holds.on(session.id):
        return await _compact_in_turn(runtime, session_uid, ask)


async def _compact_in_turn(runtime: Runtime, session_uid: str, ask: CompactionRequest) -> Compacted:
    while True:
        seen = await outlook(runtime, session_uid)
        if await runtime.turnstile.wait(seen.session.head_id):
            continue
        async with runtime.turnstile.at(seen.session.head_id or 0):
            if earlier := await runtime.db.read(lambda tx: idempotency.recall(tx, ask.key, Compacted)):
                return earlier
            require_idle(seen.session)
            return await _compact(runtime, seen, ask)


async def _compact(runtime: Runtime, seen: ContextPreview, ask: CompactionRequest) -> Compacted:
    session, meter = seen.session, seen.meter
    if seen.route is None:
        return await _pass_to_agent(runtime, seen, ask)
    split = plan_split(meter, "manual")
    compactor = await Compactor.gather(runtime, session.id, meter, split, "manual") if split else None
    if ask.dry_run:
        return Compacted(session.uid, meter.total, compactor.forecast() if compactor else meter.total)
    charges: list[Charge] = []
    try:
        compaction = (
            await compactor.summarised(runtime, seen.route, charges.append, ask.focus) if compactor else None
        )
    finally:
        await runtime.db.write(lambda tx: ledger.record(tx, charges, session.id, None))
    snapshot_id = await current_snapshot_id(runtime, session)
    return await runtime.db.write(lambda tx: _write(tx, seen, compaction, snapshot_id, ask))


async def _pass_to_agent(runtime: Runtime, seen: ContextPreview, ask: CompactionRequest) -> Compacted:
    if ask.dry_run:
        return Compacted(seen.session.uid, seen.meter.total, seen.meter.total)
    compaction, position = await compacted_by_agent(runtime, seen.session, seen.meter.context, ask.focus)
    snapshot_id = await current_snapshot_id(runtime, seen.session)
    return await runtime.db.write(lambda tx: _write(tx, seen, compaction, snapshot_id, ask, position))


def _write(
    tx: Transaction,
    seen: ContextPreview,
    compaction: Compaction | None,
    snapshot_id: int | None,
    ask: CompactionRequest,
    position: str | None = None,
) -> Compacted:
    session = sessions.get(tx, seen.session.id)
    require_idle(session)
    if session.head_id != seen.session.head_id:
        raise Conflict("The session moved on while it was being compacted. Try again.", code="session_busy")
    sessions.update(tx, session.id, snapshot_id=snapshot_id)
    checkpoint_id = checkpoints.mark(tx, session.id, "compaction", session.head_id)
    result = Compacted(session.uid, seen.meter.total, seen.meter.total, checkpoint_id)
    head_id = session.head_id
    if compaction:
        head_id = append_edit(tx, session.id, session.head_id, None, compaction).id
        result = replace(result, tokens_after=compaction.tokens_after, entry_id=head_id)
    if ask.rotate:
        result = replace(result, session_uid=_rotate(tx, session, head_id, position).uid)
    elif compaction:
        sessions.update(tx, session.id, head_id=head_id, position=position)
    idempotency.remember(tx, ask.key, result)
    return result


def _rotate(tx: Transaction, old: Session, head_id: int | None, position: str | None) -> Session:
    """The old session keeps its whole history and its head. The new one takes over its key and its chain."""
    sessions.update(tx, old.id, key=None)
    new = sessions.branch(tx, old, head_id, key=old.key, position=position)
    sessions.update(tx, old.id, successor_id=new.id)
    return new
