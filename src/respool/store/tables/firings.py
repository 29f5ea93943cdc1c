"""Queries on the firings of schedules."""

from dataclasses import asdict, fields, replace

from respool.history.schedules import Firing, FiringOutcome
from respool.store.db.transaction import Transaction

KEPT = 200

_SELECT = f"SELECT {', '.join(field.name for field in fields(Firing))} FROM firings"


def add(tx: Transaction, firing: Firing) -> Firing:
    """Returns it with its id. A schedule keeps its last firings, and one that is open."""
    flags = {"is_manual": int(firing.is_manual), "is_reported": int(firing.is_reported)}
    columns = asdict(firing) | flags
    del columns["id"]
    firing_id = tx.insert("firings", **columns)
    newest_to_go = "SELECT id FROM firings WHERE schedule_id = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
    sql = f"DELETE FROM firings WHERE schedule_id = ? AND outcome IS NOT NULL AND id <= ({newest_to_go})"
    tx.run(sql, firing.schedule_id, firing.schedule_id, KEPT)
    return replace(firing, id=firing_id)


def close(tx: Transaction, firing: Firing, outcome: FiringOutcome, code: str | None) -> Firing:
    tx.update("firings", firing.id, outcome=outcome, code=code)
    return replace(firing, outcome=outcome, code=code)


def reopen(tx: Transaction, firing_id: int, run_id: int) -> None:
    tx.update("firings", firing_id, run_id=run_id, outcome=None, code=None, is_reported=0)


def mark_reported(tx: Transaction, firing_id: int) -> None:
    tx.update("firings", firing_id, is_reported=1)


def with_id(tx: Transaction, firing_id: int) -> Firing | None:
    return tx.find(Firing, f"{_SELECT} WHERE id = ?", firing_id)


def newest(tx: Transaction, schedule_id: int, before_id: int | None, limit: int) -> list[Firing]:
    sql = f"{_SELECT} WHERE schedule_id = ? AND id < ? ORDER BY id DESC LIMIT ?"
    return [Firing(*row) for row in tx.rows(sql, schedule_id, before_id or 2**62, limit)]


def open_of(tx: Transaction, schedule_id: int) -> Firing | None:
    return tx.find(Firing, f"{_SELECT} WHERE outcome IS NULL AND schedule_id = ?", schedule_id)


def open_with_run(tx: Transaction, run_id: int) -> Firing | None:
    return tx.find(Firing, f"{_SELECT} WHERE outcome IS NULL AND run_id = ?", run_id)


def with_run(tx: Transaction, session_id: int, run_id: int) -> Firing | None:
    return tx.find(Firing, f"{_SELECT} WHERE session_id = ? AND run_id = ?", session_id, run_id)


def any_open(tx: Transaction) -> bool:
    return tx.row("SELECT 1 FROM firings WHERE outcome IS NULL LIMIT 1") is not None


def blocked(tx: Transaction, fired_before: int) -> list[Firing]:
    """Open firings whose run has not started or waits for a person, unless that has been reported."""
    stands = "(SELECT status FROM runs WHERE runs.id = run_id) IN ('queued', 'waiting')"
    sql = f"{_SELECT} WHERE outcome IS NULL AND is_reported = 0 AND fired_at < ? AND {stands}"
    return [Firing(*row) for row in tx.rows(sql, fired_before)]


def last_due_at(tx: Transaction, schedule_id: int, up_to: int) -> int | None:
    """The latest of a schedule's own times that has fired and is not after `up_to`."""
    sql = "SELECT MAX(due_at) FROM firings WHERE schedule_id = ? AND is_manual = 0 AND due_at <= ?"
    due_at: int | None = tx.value(sql, schedule_id, up_to)
    return due_at
