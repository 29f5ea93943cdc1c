"""What the outcome of a firing means for its schedule, and who is told: its chat, the webhooks and the log.

Each function writes in the transaction of what it reports. One that may pause a schedule returns that schedule
if it did, for `log_pause` once the transaction is committed.
"""

import logging
from contextlib import suppress
from dataclasses import replace

from respool.config.webhooks import WebhookEvent
from respool.errors import Conflict, OverLimit
from respool.history.runs import Run
from respool.history.schedules import MAX_FAILURES, PAUSE_MESSAGES, Firing, PauseReason, Schedule, outcome_of
from respool.safe_json import JsonObject
from respool.store.db.transaction import Transaction
from respool.store.tables import deliveries, firings, outbox, runs, schedules, sessions

log = logging.getLogger(__name__)


def run_ended(tx: Transaction, run_id: int) -> Schedule | None:
    """Call it in the transaction that ends a native run, once that has its ending."""
    firing = firings.open_with_run(tx, run_id)
    schedule = firing and schedules.with_id(tx, firing.schedule_id)
    if not (firing and schedule):
        return None
    run = runs.get(tx, run_id)
    return settle(tx, schedule, firings.close(tx, firing, outcome_of(run), run.code))


def run_resumed(tx: Transaction, run: Run, successor: Run) -> None:
    """A firing goes on in the run that resumes its own. Raises if that would overlap with a later one."""
    firing = firings.with_run(tx, run.session_id, run.id)
    if firing is None:
        return
    if firings.open_of(tx, firing.schedule_id):
        message = "Another run of its schedule has not ended. Wait for that one, or stop it."
        raise Conflict(message, code="run_not_resumable")
    firings.reopen(tx, firing.id, successor.id)


def settle(tx: Transaction, schedule: Schedule, firing: Firing) -> Schedule | None:
    """Count and report a firing that has its outcome."""
    if firing.outcome in ("completed", "declined"):
        schedules.set_failures(tx, schedule.id, 0)
    if firing.outcome in ("skipped", "declined"):
        return None
    data = _ids(tx, firing) | {"outcome": firing.outcome, "reason": firing.code}
    _send_event(tx, schedule, "schedule.fired", data)
    if firing.outcome != "failed":
        return None
    schedule = replace(schedule, failures=schedule.failures + 1)
    schedules.set_failures(tx, schedule.id, schedule.failures)
    if firing.code == "invalid_api_key" and not schedule.pause_reason:
        return pause(tx, schedule, "invalid_key")
    if firing.run_id is None:  # a run's own failure is delivered as its answer
        _tell_chat(tx, schedule, f"did not run. {firing.detail}")
    is_hopeless = schedule.failures >= MAX_FAILURES and schedule.next_at is not None
    return pause(tx, schedule, "failures") if is_hopeless else None


def pause(tx: Transaction, schedule: Schedule, reason: PauseReason) -> Schedule:
    schedule = replace(schedule, pause_reason=reason, next_at=None)
    schedules.save(tx, schedule)
    _send_event(tx, schedule, "schedule.paused", {"reason": reason})
    _tell_chat(tx, schedule, f"is paused. {PAUSE_MESSAGES[reason]}")
    return schedule


def session_deleted(tx: Transaction, session_id: int) -> list[Schedule]:
    """A session's schedules lose their words with it. Those that had times left stay, to say why they are silent."""
    all_paused = []
    for schedule in schedules.of_session(tx, session_id):
        if schedule.is_finished:
            schedules.remove(tx, schedule.id)
            continue
        paused = pause(tx, replace(schedule, name=None), "session_deleted")
        schedules.save(tx, replace(paused, input="", check_command=None, end_user=None, deliver=None))
        all_paused.append(paused)
    return all_paused


def report_blocked(tx: Transaction, schedule: Schedule, firing: Firing, run: Run) -> None:
    firings.mark_reported(tx, firing.id)
    _send_event(tx, schedule, "schedule.blocked", _ids(tx, firing) | {"reason": run.visible_status})
    _tell_chat(tx, schedule, f"is blocked. {why_blocked(run)}")


def why_blocked(run: Run) -> str:
    return {
        "waiting": "Its run waits for an approval. Until that is answered, its times are skipped.",
        "held": "Its run is held, since the one before it was cut short. It starts once it is resumed.",
    }.get(run.visible_status, "Its run is queued behind another in its session.")


def log_pause(schedule: Schedule | None) -> None:
    if schedule and schedule.pause_reason:
        log.warning("Schedule %s is paused. %s", schedule.ref, PAUSE_MESSAGES[schedule.pause_reason])


def _ids(tx: Transaction, firing: Firing) -> JsonObject:
    return {
        "due_at": firing.due_at // 1000,
        "run_id": firing.run_id and f"run_{runs.get(tx, firing.run_id).uid}",
        "session_id": firing.session_id and f"ses_{sessions.get(tx, firing.session_id).uid}",
    }


def _send_event(tx: Transaction, schedule: Schedule, type: WebhookEvent, data: JsonObject) -> None:
    outbox.add(tx, type, {"id": schedule.ref} | data, to=schedule.webhook)


def _tell_chat(tx: Transaction, schedule: Schedule, predicate: str) -> None:
    if schedule.chat:
        name = f"“{schedule.name}”" if schedule.name else schedule.ref
        with suppress(OverLimit):  # its bridge is far behind, which must not undo what is being reported
            deliveries.add(tx, schedule.chat, text=f"The schedule {name} {predicate}")
