"""Budgets, and what has been spent against them."""

from respool.history.budgets import Payer
from respool.store.db.transaction import Transaction


def payer_of(tx: Transaction, session_id: int | None, end_user: str | None) -> Payer:
    if not session_id:
        return Payer(tx.caller.owner_id or 0, end_user)
    query = "SELECT owner_id, end_user, workspace FROM sessions WHERE id = ?"
    owner_id, sessions_user, workspace = tx.row(query, session_id) or (0, None, None)
    return Payer(owner_id, end_user or sessions_user, workspace)
