"""What a policy would remove, and in which order."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from respool.config.retention import RetentionSettings
from respool.history.ids import now
from respool.store.db.transaction import Transaction
from respool.store.gc import forecast, history, pruning
from respool.store.gc.pruning import IdleSession
from respool.store.tables import sessions

Kind = Literal["unreferenced", "session", "checkpoints", "snapshots"]
Reason = Literal["unreferenced", "deleted", "max_age", "max_sessions", "max_checkpoints", "max_disk_bytes"]


@dataclass(frozen=True, slots=True)
class CleanupStep:
    """One thing to remove. `seen` is its session as it was when chosen, and `size` about what it frees."""

    kind: Kind
    reason: Reason
    session_id: int = 0
    seen: IdleSession | None = None
    checkpoint_ids: Sequence[int] = ()
    size: int = 0


def unwanted(tx: Transaction) -> list[CleanupStep]:
    """What goes whatever the policy."""
    return [CleanupStep("session", "deleted", session_id) for session_id in history.erasable(tx)]


def over_limits(tx: Transaction, policy: RetentionSettings, busy: Collection[int]) -> list[CleanupStep]:
    """For age, then for the number of sessions, then for the number of checkpoints."""
    if not (policy.max_age or policy.max_sessions or policy.max_checkpoints):
        return []
    spare = _spare(tx, busy)
    cutoff = now() - policy.max_age * 1000 if policy.max_age else -(2**62)
    steps = [_step("session", "max_age", each) for each in spare if each.updated_at < cutoff]
    spare = [each for each in spare if each.updated_at >= cutoff]
    if policy.max_sessions:
        excess = max(pruning.count_sessions(tx) - len(steps) - policy.max_sessions, 0)
        steps += [_step("session", "max_sessions", each) for each in spare[:excess]]
        spare = spare[excess:]
    if cap := policy.max_checkpoints:
        crowded = pruning.with_more_checkpoints(tx, cap)
        for each in spare:
            if each.id in crowded and (ids := pruning.excess_checkpoints(tx, each.id, cap)):
                steps.append(replace(_step("checkpoints", "max_checkpoints", each), checkpoint_ids=ids))
    return steps


def under_pressure(
    tx: Transaction, earlier: Sequence[CleanupStep], busy: Collection[int]
) -> list[CleanupStep]:
    """All that could go for the budget's sake. Only as many of these are taken as it needs."""
    going = {step.session_id for step in earlier if step.kind == "session"}
    spare, steps = _spare(tx, {*busy, *going}), []
    for is_archived in (True, False):
        group = [each for each in spare if each.is_archived == is_archived]
        steps += [_step("snapshots", "max_disk_bytes", each) for each in group if each.has_files]
        steps += [_step("session", "max_disk_bytes", each) for each in group]
    return steps


def with_sizes(tx: Transaction, steps: Sequence[CleanupStep]) -> list[CleanupStep]:
    """The steps, after one for unreferenced data if there is any."""
    order = forecast.RemovalOrder()
    numbers = {"session": order.sessions, "snapshots": order.files, "checkpoints": order.trims}
    for number, step in enumerate(steps):
        numbers[step.kind][step.session_id] = number
        if step.kind == "session":
            order.sessions.update({child.id: number for child in sessions.children(tx, step.session_id)})
        order.trimmed.update(step.checkpoint_ids)
    freed = forecast.freed_by(tx, order)
    size = freed[forecast.UNREFERENCED]
    loose = [CleanupStep("unreferenced", "unreferenced", size=size)] if size else []
    return loose + [replace(step, size=freed[number]) for number, step in enumerate(steps)]


def enough_for(size: int, steps: Sequence[CleanupStep]) -> list[CleanupStep]:
    """The first steps, as many as free `size` bytes."""
    taken = []
    for step in steps:
        if size <= 0:
            break
        taken.append(step)
        size -= step.size
    return taken


def _spare(tx: Transaction, busy: Collection[int]) -> list[IdleSession]:
    """Archived sessions first, and otherwise the oldest."""
    found = (each for each in pruning.idle_sessions(tx) if each.id not in busy)
    return sorted(found, key=lambda each: not each.is_archived)


def _step(kind: Kind, reason: Reason, session: IdleSession) -> CleanupStep:
    return CleanupStep(kind, reason, session.id, session)
