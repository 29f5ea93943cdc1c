"""Takes one step of a plan. It only lets go: the next sweep does the removing."""

import logging
from dataclasses import replace
from functools import partial

from respool.sessions.delete import mark_deleted
from respool.sessions.retention.plan import Step
from respool.sessions.runtime import Runtime
from respool.store import sessions
from respool.store.collecting import thinning
from respool.store.collecting.history import STEP_ROWS
from respool.store.transaction import Transaction

log = logging.getLogger(__name__)


async def take(runtime: Runtime, step: Step) -> Step | None:
    """What was done. A session that has been used, pinned or brought back since it was chosen is left alone."""
    runtime.cleaning.has_leftovers = True
    async with runtime.holds.on(step.session_id):
        if step.kind == "checkpoints":
            return await _trim(runtime, step)
        if not await runtime.db.write(partial(_let_go, step=step), is_vital=True):
            return None
        if step.kind == "session":
            await runtime.drivers.end(step.session_id)
    session = await runtime.db.read(lambda tx: sessions.get(tx, step.session_id))
    what = "the snapshots of session" if step.kind == "snapshots" else "session"
    log.warning("Retention removed %s ses_%s, for %s.", what, session.uid, step.reason)
    return step


def _let_go(tx: Transaction, step: Step) -> bool:
    if not (step.seen and thinning.is_as_it_was(tx, step.seen)):
        return False
    (mark_deleted if step.kind == "session" else thinning.drop_files)(tx, step.session_id)
    return True


async def _trim(runtime: Runtime, step: Step) -> Step | None:
    def some(tx: Transaction, start: int) -> list[int]:
        if not (step.seen and thinning.is_as_it_was(tx, step.seen)):
            return []
        return thinning.trim(tx, step.session_id, step.checkpoint_ids[start : start + STEP_ROWS])

    trimmed: list[int] = []
    for start in range(0, len(step.checkpoint_ids), STEP_ROWS):
        trimmed += await runtime.db.write(partial(some, start=start), is_vital=True)
    return replace(step, checkpoint_ids=trimmed) if trimmed else None
