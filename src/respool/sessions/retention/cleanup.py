"""One clean-up, or the dry run of one, and its report."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from respool.config.retention import RetentionSettings
from respool.history.runs import Notice
from respool.processes.registry import Processes
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.plans import PlanChanged, plan_of
from respool.sessions.retention import plan
from respool.sessions.retention.delete import mark_deleted
from respool.sessions.retention.plan import CleanupStep, Kind, Reason
from respool.sessions.retention.storage import DiskUse, measure
from respool.sessions.retention.sweep import Sweeper
from respool.sessions.runs.external_agents import ExternalAgents
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.gc import history, pruning
from respool.store.tables import idempotency, sessions
from respool.text import readable_size

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CleanupRequest:
    """The limits to clean to. History goes only with `enforce`."""

    policy: RetentionSettings
    enforce: bool = False
    dry_run: bool = False
    key: idempotency.Key | None = None
    plan: str | None = None


@dataclass(frozen=True, slots=True)
class Removal:
    """One line of a report. `size` is an estimate. Only a dry run has titles, since a real report is stored."""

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
    plan: str | None = None


@dataclass(frozen=True, slots=True)
class Cleaner:
    """Applies a retention policy. It only lets go of things: the sweeper removes them."""

    db: Database
    folder: Path
    sweeper: Sweeper
    locks: SessionLocks
    processes: Processes
    agents: ExternalAgents

    async def clean_up(self, request: CleanupRequest) -> Cleaned:
        async with self.sweeper.exclusively():
            if earlier := await self.db.read(lambda tx: idempotency.recall(tx, request.key, Cleaned)):
                return earlier
            before = await measure(self.db, self.folder)
            steps = await self._plan(request, is_pressed=_is_over(request.policy, before.total))
            if request.dry_run or request.plan is not None:
                steps = _enough(request.policy, before, steps)
                preview = await self._foresee(request, before, steps)
                if request.dry_run:
                    return preview
                if request.plan != preview.plan:
                    message = "Other history would go than the preview showed, so nothing was removed."
                    raise PlanChanged(message, preview)
            cleaned = await self._carry_out(request, before, steps)
            if request.key:
                await self.db.write(lambda tx: idempotency.remember(tx, request.key, cleaned), is_vital=True)
            return cleaned

    async def is_over_a_limit(self, policy: RetentionSettings) -> bool:
        if policy.max_disk_bytes and (await measure(self.db, self.folder)).total > policy.max_disk_bytes:
            return True
        busy = self.processes.session_ids()
        return bool(await self.db.read(lambda tx: plan.over_limits(tx, policy, busy)))

    async def _plan(self, request: CleanupRequest, *, is_pressed: bool) -> list[CleanupStep]:
        def read(tx: Transaction) -> list[CleanupStep]:
            steps = plan.unwanted(tx)
            if request.enforce:
                steps += plan.over_limits(tx, request.policy, busy)
                steps += plan.under_pressure(tx, steps, busy) if is_pressed else []
            return plan.with_sizes(tx, steps)

        busy = self.processes.session_ids()
        return await self.db.read(read)

    async def _foresee(self, request: CleanupRequest, before: DiskUse, steps: list[CleanupStep]) -> Cleaned:
        size = max(before.needed - sum(step.size for step in steps), before.other_files)
        after = replace(before, total=size, needed=size)
        report = await self._report(replace(request, dry_run=True), before, after, steps)
        # Deleted sessions and unreferenced data are left out: they go by themselves at any moment.
        history_steps = [(step.kind, step.seen, step.checkpoint_ids) for step in steps if step.seen]
        return replace(report, plan=await plan_of(self.db, history_steps))

    async def _carry_out(self, request: CleanupRequest, before: DiskUse, steps: list[CleanupStep]) -> Cleaned:
        taken = await self._take_all([step for step in steps if step.reason != "max_disk_bytes"])
        spare = [step for step in steps if step.reason == "max_disk_bytes"]
        has_shrunk = await self.sweeper.sweep()
        after = await measure(self.db, self.folder)
        target = _target(request.policy, after.needed)
        while spare and after.needed > target:
            # Sizes are estimates, so go half of the way and measure again.
            some = plan.enough_for((after.needed - target + 1) // 2, spare)
            taken += await self._take_all(some)
            spare = spare[len(some) :]
            has_shrunk = await self.sweeper.sweep()
            after = await measure(self.db, self.folder)
        cleaned = await self._report(request, before, after, taken)
        if not has_shrunk:
            message = "A long read, such as a backup, keeps the database's log in use. It is emptied once that ends."
            cleaned.warnings.append(Notice("log_in_use", message))
        return cleaned

    async def _take_all(self, steps: Sequence[CleanupStep]) -> list[CleanupStep]:
        done = [await self._take(step) if step.seen else step for step in steps]
        return [step for step in done if step]

    async def _take(self, step: CleanupStep) -> CleanupStep | None:
        """What was done. A session that has been used, pinned or brought back since it was chosen is left alone."""
        self.sweeper.has_leftovers = True
        async with self.locks.on(step.session_id):
            if step.kind == "checkpoints":
                return await self._trim(step)
            if not await self.db.write(partial(_let_go, step=step), is_vital=True):
                return None
            if step.kind == "session":
                await self.agents.end(step.session_id)
        session = await self.db.read(lambda tx: sessions.get(tx, step.session_id))
        what = "the snapshots of session" if step.kind == "snapshots" else "session"
        log.warning("Retention removed %s ses_%s, for %s.", what, session.uid, step.reason)
        return step

    async def _trim(self, step: CleanupStep) -> CleanupStep | None:
        def some(tx: Transaction, start: int) -> list[int]:
            if not (step.seen and pruning.is_unchanged(tx, step.seen)):
                return []
            return pruning.trim(tx, step.session_id, step.checkpoint_ids[start : start + history.STEP_ROWS])

        trimmed: list[int] = []
        for start in range(0, len(step.checkpoint_ids), history.STEP_ROWS):
            trimmed += await self.db.write(partial(some, start=start), is_vital=True)
        return replace(step, checkpoint_ids=trimmed) if trimmed else None

    async def _report(
        self, request: CleanupRequest, before: DiskUse, after: DiskUse, steps: list[CleanupStep]
    ) -> Cleaned:
        def read(tx: Transaction) -> Cleaned:
            going = {step.session_id for step in steps if step.kind == "session" and step.seen}
            left = pruning.count_sessions(tx) - (len(going) if request.dry_run else 0)
            warnings = _unmet(request, after, left)
            if count := history.waiting(tx):
                until = "until a run or a rewind of theirs has ended"
                warnings.append(
                    Notice("erasure_waiting", f"{count} of the deleted sessions cannot be erased {until}.")
                )
            return Cleaned(
                before.total, after.total, [_removal(tx, request, step) for step in steps], warnings
            )

        return await self.db.read(read)


def _is_over(policy: RetentionSettings, size: int) -> bool:
    return policy.max_disk_bytes is not None and size > policy.max_disk_bytes


def _target(policy: RetentionSettings, size: int) -> int:
    """What to clean down to, from the size that is left when all has gone that goes whatever the budget."""
    return (policy.target_bytes or 0) if _is_over(policy, size) else size


def _enough(policy: RetentionSettings, use: DiskUse, steps: list[CleanupStep]) -> list[CleanupStep]:
    """The steps, with only as many for the budget's sake as their estimated sizes say that it takes."""
    taken = [step for step in steps if step.reason != "max_disk_bytes"]
    size = use.needed - sum(step.size for step in taken)
    return taken + plan.enough_for(size - _target(policy, size), steps[len(taken) :])


def _removal(tx: Transaction, request: CleanupRequest, step: CleanupStep) -> Removal:
    if not step.session_id:
        return Removal(step.kind, step.reason, step.size)
    session = sessions.get(tx, step.session_id)
    title = session.title if request.dry_run else None
    return Removal(step.kind, step.reason, step.size, session.uid, title, len(step.checkpoint_ids) or None)


def _unmet(request: CleanupRequest, after: DiskUse, session_count: int) -> list[Notice]:
    policy, unmet = request.policy, []
    why = "What is left is pinned, running, or not Respool's to remove."
    if not request.enforce:
        why = "History is removed only with `enforce`."
    elif request.plan is not None and not request.dry_run:
        why = "Only what the preview listed was removed. Another clean-up may find more."
    if policy.max_disk_bytes is not None and after.needed > policy.max_disk_bytes:
        sizes = (
            f"{readable_size(after.needed)} stay, and the budget is {readable_size(policy.max_disk_bytes)}"
        )
        unmet.append(Notice("budget_not_met", f"The budget cannot be met: {sizes}. {why}"))
    if policy.max_sessions and session_count > policy.max_sessions:
        counts = f"{session_count} sessions stay, and the limit is {policy.max_sessions}"
        unmet.append(Notice("max_sessions_not_met", f"{counts}. {why}"))
    return unmet


def _let_go(tx: Transaction, step: CleanupStep) -> bool:
    if not (step.seen and pruning.is_unchanged(tx, step.seen)):
        return False
    if step.kind == "session":
        mark_deleted(tx, step.session_id)
    else:
        pruning.drop_files(tx, step.session_id)
    return True
