"""The leases of a shared database's nodes, and the work that a node finds waiting for it."""

from dataclasses import dataclass

from respool.store.db.transaction import Transaction

LEASE_SECONDS = 8.0
DATABASE_NOW = "(EXTRACT(EPOCH FROM clock_timestamp()) * 1000)::bigint"

_UNFINISHED = """
SELECT r.id, r.session_id, r.status, r.lease_id, r.stop_code, s.node, s.active_run_id IS NULL AND r.hold_reason IS NULL,
    EXISTS (SELECT 1 FROM leases WHERE leases.id = r.lease_id)
FROM runs r JOIN sessions s ON s.id = r.session_id WHERE r.finished_at IS NULL"""


@dataclass(frozen=True, slots=True)
class PendingWork:
    """The work that waits for a node.

    `orphans` are runs without a living node, and `stops` those of this node that are asked to end, with how.
    """

    orphans: list[int]
    stops: dict[int, str]
    due_sessions: set[int]
    has_expired: bool


def work_for(tx: Transaction) -> PendingWork:
    work = PendingWork([], {}, set(), tx.row(f"SELECT 1 FROM leases WHERE {_expired()}") is not None)
    for run_id, session_id, status, lease_id, stop_code, node, is_free, is_alive in tx.rows(_UNFINISHED):
        is_here = node in (None, tx.node)
        if status == "queued":
            if is_here and is_free:
                work.due_sessions.add(session_id)
        elif lease_id == tx.lease_id:
            if stop_code:
                work.stops[run_id] = stop_code
        # A run that waits in a workspace loses nothing by waiting for its node too.
        elif not is_alive and (is_here or status != "waiting" or stop_code):
            work.orphans.append(run_id)
    return work


def end_expired(tx: Transaction) -> None:
    tx.run(f"DELETE FROM leases WHERE {_expired()}")


def adopt(tx: Transaction, run_id: int) -> bool:
    """False if another node was quicker."""
    is_orphan = "finished_at IS NULL AND NOT EXISTS (SELECT 1 FROM leases WHERE leases.id = runs.lease_id)"
    return bool(tx.run(f"UPDATE runs SET lease_id = ? WHERE id = ? AND {is_orphan}", tx.lease_id, run_id))


def begin_cleaning(tx: Transaction) -> bool:
    """False while another node cleans."""
    others = "SELECT 1 FROM leases WHERE is_cleaning = 1 AND id != ?"
    sql = f"UPDATE leases SET is_cleaning = 1 WHERE id = ? AND NOT EXISTS ({others})"
    return bool(tx.run(sql, tx.lease_id, tx.lease_id))


def end_cleaning(tx: Transaction) -> None:
    tx.run("UPDATE leases SET is_cleaning = 0 WHERE id = ?", tx.lease_id)


def _expired() -> str:
    return f"renewed_at < {DATABASE_NOW} - {round(LEASE_SECONDS * 1000)}"
