"""One clean-up, or the dry run of one, and its report."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from respool.config.retention import RetentionSettings
from respool.history.runs import Notice
from respool.sessions.node.node import Runtime
from respool.sessions.retention import plan
from respool.sessions.retention.delete import mark_deleted
from respool.sessions.retention.plan import CleanupStep, Kind, Reason
from respool.sessions.retention.storage import Use, measure
from respool.sessions.retention.sweep import exclusively, sweep
from respool.store.db.transaction import Transaction
from respool.store.gc import history, pruning
from respool.store.gc.history import STEP_ROWS
from respool.store.tables import idempotency, sessions
from respool.text import readable_size

log = logging.getLogger(__name__)


async def take(runtime: Runtime, step: CleanupStep) -> CleanupStep | None:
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


def _let_go(tx: Transaction, step: CleanupStep) -> bool:
    if not (step.seen and pruning.is_as_it_was(tx, step.seen)):
        return False
    (mark_deleted if step.kind == "session" else pruning.drop_files)(tx, step.session_id)
    return True


async def _trim(runtime: Runtime, step: CleanupStep) -> CleanupStep | None:
    def some(tx: Transaction, start: int) -> list[int]:
        if not (step.seen and pruning.is_as_it_was(tx, step.seen)):
            return []
        return pruning.trim(tx, step.session_id, step.checkpoint_ids[start : start + STEP_ROWS])

    trimmed: list[int] = []
    for start in range(0, len(step.checkpoint_ids), STEP_ROWS):
        trimmed += await runtime.db.write(partial(some, start=start), is_vital=True)
    return replace(step, checkpoint_ids=trimmed) if trimmed else None


@dataclass(frozen=True, slots=True)
class CleanupRequest:
    policy: RetentionSettings
    enforce: bool = False
    dry_run: bool = False
    key: idempotency.Key | None = None


@dataclass(frozen=True, slots=True)
class Removal:
    """`size` is an estimate. Only a dry run has titles: a report is kept for a day, for its Idempotency-Key."""

    kind: Kind
    reason: Reason
    size: int
    session_uid: str | None = None
    title: str | None = None
    checkpoints: int | None = None


@dataclass(frozen=True, slots=True)
class Cleaned:
    bytes_before: int
    bytes_after: int
    removed: list[Removal]
    warnings: list[Notice]


async def clean_up(runtime: Runtime, ask: CleanupRequest) -> Cleaned:
    async with exclusively(runtime):
        if earlier := await runtime.db.read(lambda tx: idempotency.recall(tx, ask.key, Cleaned)):
            return earlier
        before = await measure(runtime)
        target = _target(ask.policy, before)
        steps = await _plan(runtime, ask, is_pressed=target is not None)
        cleaned = await (_foresee if ask.dry_run else _carry_out)(runtime, ask, before, target, steps)
        if ask.key and not ask.dry_run:
            await runtime.db.write(lambda tx: idempotency.remember(tx, ask.key, cleaned), is_vital=True)
        return cleaned


def _target(policy: RetentionSettings, use: Use) -> int | None:
    """The size to clean down to, if the folder is over its budget."""
    is_over = policy.max_disk_bytes is not None and use.total > policy.max_disk_bytes
    return policy.target_bytes if is_over else None


async def _plan(runtime: Runtime, ask: CleanupRequest, *, is_pressed: bool) -> list[CleanupStep]:
    busy = runtime.processes.session_ids()

    def read(tx: Transaction) -> list[CleanupStep]:
        steps = plan.unwanted(tx)
        if ask.enforce:
            steps += plan.over_limits(tx, ask.policy, busy)
            steps += plan.under_pressure(tx, steps, busy) if is_pressed else []
        return plan.with_sizes(tx, steps)

    return await runtime.db.read(read)


async def _foresee(
    runtime: Runtime, ask: CleanupRequest, before: Use, target: int | None, steps: list[CleanupStep]
) -> Cleaned:
    taken = [step for step in steps if step.reason != "max_disk_bytes"]
    taken += plan.enough_for(
        before.needed - sum(step.size for step in taken) - (target or 0), steps[len(taken) :]
    )
    after = max(before.needed - sum(step.size for step in taken), before.other_files)
    return await _report(runtime, ask, before, replace(before, total=after, needed=after), taken)


async def _carry_out(
    runtime: Runtime, ask: CleanupRequest, before: Use, target: int | None, steps: list[CleanupStep]
) -> Cleaned:
    taken = await _take_all(runtime, [step for step in steps if step.reason != "max_disk_bytes"])
    spare = [step for step in steps if step.reason == "max_disk_bytes"]
    has_shrunk = await sweep(runtime)
    while spare and (excess := (await measure(runtime)).needed - (target or 0)) > 0:
        # Sizes are estimates, so go half of the way and measure again.
        some = plan.enough_for((excess + 1) // 2, spare)
        taken += await _take_all(runtime, some)
        spare = spare[len(some) :]
        has_shrunk = await sweep(runtime)
    cleaned = await _report(runtime, ask, before, await measure(runtime), taken)
    if not has_shrunk:
        message = (
            "A long read, such as a backup, keeps the database's log in use. It is emptied once that ends."
        )
        cleaned.warnings.append(Notice("log_in_use", message))
    return cleaned


async def _take_all(runtime: Runtime, steps: Sequence[CleanupStep]) -> list[CleanupStep]:
    taken = []
    for step in steps:
        if step.seen is None:
            taken.append(step)
        elif done := await take(runtime, step):
            taken.append(done)
    return taken


async def _report(
    runtime: Runtime, ask: CleanupRequest, before: Use, after: Use, steps: list[CleanupStep]
) -> Cleaned:
    def read(tx: Transaction) -> Cleaned:
        going = {step.session_id for step in steps if step.kind == "session" and step.seen}
        left = pruning.count_sessions(tx) - (len(going) if ask.dry_run else 0)
        warnings = _unmet(ask, after, left)
        if count := history.waiting(tx):
            message = f"{count} of the deleted sessions cannot be erased until a run or a rewind of theirs has ended."
            warnings.append(Notice("erasure_waiting", message))
        return Cleaned(before.total, after.total, [_removal(tx, ask, step) for step in steps], warnings)

    return await runtime.db.read(read)


def _removal(tx: Transaction, ask: CleanupRequest, step: CleanupStep) -> Removal:
    if not step.session_id:
        return Removal(step.kind, step.reason, step.size)
    session = sessions.get(tx, step.session_id)
    title = session.title if ask.dry_run else None
    return Removal(step.kind, step.reason, step.size, session.uid, title, len(step.checkpoint_ids) or None)


def _unmet(ask: CleanupRequest, after: Use, session_count: int) -> list[Notice]:
    policy, unmet = ask.policy, []
    why = (
        "What is left is pinned, running, or not Respool's to remove."
        if ask.enforce
        else "History is removed only with `enforce`."
    )
    if policy.max_disk_bytes is not None and after.needed > policy.max_disk_bytes:
        sizes = (
            f"{readable_size(after.needed)} stay, and the budget is {readable_size(policy.max_disk_bytes)}"
        )
        unmet.append(Notice("budget_not_met", f"The budget cannot be met: {sizes}. {why}"))
    if policy.max_sessions and session_count > policy.max_sessions:
        counts = f"{session_count} sessions stay, and `max_sessions` is {policy.max_sessions}"
        unmet.append(Notice("max_sessions_not_met", f"{counts}. {why}"))
    return unmet
