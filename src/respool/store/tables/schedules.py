"""Queries on schedules."""

from dataclasses import asdict, fields, replace

from respool.history.ids import now
from respool.history.schedules import Schedule
from respool.store.db.transaction import Transaction
from respool.store.tables.leases import DATABASE_NOW

_SELECT = f"SELECT {', '.join(field.name for field in fields(Schedule))} FROM schedules"
_FINISHED = "next_at IS NULL AND pause_reason IS NULL"
_NODE = "COALESCE((SELECT node FROM sessions WHERE sessions.id = schedules.session_id), schedules.node, ?)"


def clock(tx: Transaction) -> int:
    """Nodes' clocks may differ, so schedules go by their database's."""
    return int(tx.value(f"SELECT {DATABASE_NOW}")) if tx.dialect == "postgres" else now()


def create(tx: Transaction, schedule: Schedule) -> Schedule:
    tx.broadcast(schedules=True)
    return replace(schedule, id=tx.insert("schedules", **_columns(schedule)))


def save(tx: Transaction, schedule: Schedule) -> None:
    tx.broadcast(schedules=True)
    tx.update("schedules", schedule.id, **_columns(schedule))


def plan(tx: Transaction, schedule_id: int, next_at: int | None, planned_at: int) -> None:
    tx.update("schedules", schedule_id, next_at=next_at, planned_at=planned_at)


def set_failures(tx: Transaction, schedule_id: int, failures: int) -> None:
    tx.update("schedules", schedule_id, failures=failures)


def follow(tx: Transaction, old_session_id: int, new_session_id: int) -> None:
    """Call it when a session is reset or rotated."""
    tx.run("UPDATE schedules SET session_id = ? WHERE session_id = ?", new_session_id, old_session_id)


def remove(tx: Transaction, schedule_id: int) -> None:
    tx.run("DELETE FROM firings WHERE schedule_id = ?", schedule_id)
    tx.run("DELETE FROM schedules WHERE id = ?", schedule_id)


def with_id(tx: Transaction, schedule_id: int) -> Schedule | None:
    return tx.find(Schedule, f"{_SELECT} WHERE id = ?", schedule_id)


def find(tx: Transaction, uid: str) -> Schedule | None:
    return tx.find(Schedule, f"{_SELECT} WHERE uid = ? AND {tx.owns('schedules')}", uid)


def newest(tx: Transaction, session_id: int | None, before_id: int | None, limit: int) -> list[Schedule]:
    in_session = f"session_id = {session_id:d}" if session_id else "TRUE"
    where = f"id < ? AND {in_session} AND {tx.owns('schedules')}"
    return _all(tx, f"{where} ORDER BY id DESC LIMIT ?", before_id or 2**62, limit)


def of_session(tx: Transaction, session_id: int) -> list[Schedule]:
    """Whoever owns them."""
    return _all(tx, "session_id = ? ORDER BY id", session_id)


def of_user(tx: Transaction, name: str) -> list[Schedule]:
    return _all(tx, f"end_user = ? AND {tx.owns('schedules')} ORDER BY id", name)


def with_fresh_sessions(tx: Transaction) -> list[Schedule]:
    """The caller's, if their files are on this node."""
    found = _all(tx, f"settings IS NOT NULL AND {tx.owns('schedules')} ORDER BY id")
    return [each for each in found if each.node == tx.node]


def count_unfinished(tx: Transaction, owner_id: int) -> int:
    return int(tx.value(f"SELECT COUNT(*) FROM schedules WHERE owner_id = ? AND NOT ({_FINISHED})", owner_id))


def finished(tx: Transaction, owner_id: int) -> list[int]:
    """The ids of an owner's schedules that have no time left, those that fired last first."""
    sql = f"SELECT id FROM schedules WHERE owner_id = ? AND {_FINISHED} ORDER BY planned_at DESC, id DESC"
    return tx.column(sql, owner_id)


def due_here(tx: Transaction, at: int) -> list[int]:
    """The ids of those that are due, and whose files are not on another node."""
    sql = f"SELECT id FROM schedules WHERE next_at <= ? AND {_NODE} = ? ORDER BY next_at, id"
    return tx.column(sql, at, tx.node or "", tx.node or "")


def next_after(tx: Transaction, at: int) -> int | None:
    next_at: int | None = tx.value("SELECT MIN(next_at) FROM schedules WHERE next_at > ?", at)
    return next_at


def planned_after(tx: Transaction, at: int) -> list[Schedule]:
    """The repeating ones whose next time was set by a clock that said more than `at`."""
    return _all(tx, "next_at IS NOT NULL AND cron IS NOT NULL AND planned_at > ?", at)


def count_by_state(tx: Transaction) -> dict[str, int]:
    active, paused = tx.rows("SELECT COUNT(next_at), COUNT(pause_reason) FROM schedules")[0]
    return {"active": active, "paused": paused}


def maybe_in_trouble(tx: Transaction) -> list[Schedule]:
    """Those that have failed, were paused by the server, or have a run that has not ended."""
    at_work = "SELECT schedule_id FROM firings WHERE outcome IS NULL"
    failing = "failures > 0 OR pause_reason != 'requested'"
    return _all(tx, f"{failing} OR id IN ({at_work}) ORDER BY id")


def _all(tx: Transaction, where: str, *values: object) -> list[Schedule]:
    return [Schedule(*row) for row in tx.rows(f"{_SELECT} WHERE {where}", *values)]


def _columns(schedule: Schedule) -> dict[str, object]:
    return {name: value for name, value in asdict(schedule).items() if name != "id"}
