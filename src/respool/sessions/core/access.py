"""What a key may use, and whether a session's files are on this node."""

from collections import Counter
from decimal import Decimal

from respool.errors import Conflict, Forbidden, OverLimit, Overloaded
from respool.history.keys import ApiKey
from respool.history.sessions import BUILTIN, Session
from respool.store.db.transaction import Transaction
from respool.store.tables import keys


def require_here(session: Session, node: str | None) -> None:
    if session.node != node and session.workspace:
        error = Conflict(
            f"This session's files are on the node {session.node}. Send this request there.",
            code="wrong_node",
        )
        error.details["node"] = session.node
        raise error


def require_agent(agent: str) -> None:
    key = keys.caller.get()
    if key and agent != BUILTIN and agent not in key.grants.agents:
        raise Forbidden(
            f"This key was not granted the agent {agent}.", param="agent", code="agent_not_allowed"
        )


def owner_of(tx: Transaction, session: Session) -> ApiKey | None:
    return keys.get(tx, session.owner_id) if session.owner_id else None


def require_funds(tx: Transaction) -> Decimal | None:
    """Returns what the caller may still spend, if it has a limit."""
    if tx.owner_id is None:
        return None
    key = keys.get(tx, tx.owner_id)
    if key.revoked_at:
        raise Forbidden("This key has been revoked.", code="invalid_api_key")
    if key.usd_left is not None and key.usd_left <= 0:
        raise OverLimit(
            f"This key has reached its spending limit of ${key.grants.max_usd}.", code="insufficient_quota"
        )
    return key.usd_left


def require_room(tx: Transaction, session_id: int | None, unstored: Counter[int]) -> None:
    """For one more run, in this session or in none. Runs of one session take turns, so they count as one."""
    require_funds(tx)
    if tx.owner_id and (limit := keys.get(tx, tx.owner_id).grants.max_runs):
        running = len(keys.busy_sessions(tx, tx.owner_id) - {session_id}) + unstored[tx.owner_id]
        # One that is not stored has counted itself already.
        if running + (session_id is not None) > limit:
            raise Overloaded(
                f"This key may have {limit} runs at once. Wait for one to end.", code="too_many_runs"
            )
