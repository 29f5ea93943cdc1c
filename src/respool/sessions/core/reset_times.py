"""When a session's timed reset is due."""

from respool.config.resets import ResetSettings
from respool.history.resets import next_daily
from respool.history.sessions import Session
from respool.store.db.transaction import Transaction
from respool.store.tables import entries


def policy_of(session: Session) -> ResetSettings | None:
    return ResetSettings.model_validate_json(session.reset) if session.key and session.reset else None


def due_at(tx: Transaction, session: Session) -> int | None:
    """An empty session is never due, so resets leave no chain of them. Nor is one that somebody has archived."""
    policy = policy_of(session)
    if policy is None or session.head_id is None or session.archived_at:
        return None
    moments = []
    if policy.daily_at:
        # It counts from the conversation's start, so that a run which spans the hour only puts the reset off.
        began_at = max(entries.began_at(tx, session.head_id), session.reset_set_at or 0)
        moments.append(next_daily(policy.daily_at, policy.tz, began_at))
    if policy.idle_minutes:
        moments.append(session.updated_at + round(policy.idle_minutes * 60_000))
    return min(moments)
