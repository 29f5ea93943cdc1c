"""Budgets of sessions: one that a session names covers it, and every other that names it or comes from it.

They only add to the operator's budgets. A key cannot change or shed one that the operator has set or changed.
"""

import hashlib
from dataclasses import replace

from pydantic import Field

from respool.config.bridges import BudgetSettings
from respool.errors import Forbidden
from respool.history.budgets import Budget
from respool.history.ids import now
from respool.history.sessions import Session
from respool.store.db.transaction import Transaction
from respool.store.tables import budgets, sessions


class SessionBudget(BudgetSettings):
    """What a session may spend, together with its resets, rotations, forks and children."""

    name: str | None = Field(
        None,
        min_length=1,
        max_length=1000,
        description="One owner's sessions that give the same name share it. By default their `key` or id.",
    )


def budget_of(tx: Transaction, session: Session) -> Budget | None:
    return budgets.named(tx, session.budget) if session.budget else None


def is_settled(tx: Transaction, session: Session, asked: SessionBudget | None) -> bool:
    """Whether a session has what was asked for, or has what the operator chose in its place."""
    if asked is None:
        return True
    budget = budget_of(tx, session)
    if budget is None:
        return False
    wanted = replace(_wanted(tx, session, asked), id=budget.id, created_at=budget.created_at)
    return _is_beyond_caller(tx, budget) or wanted == budget


def assign(tx: Transaction, session: Session, asked: SessionBudget | None) -> None:
    """Give a session a budget, or none. What its sessions have spent in the current period counts already."""
    current = budget_of(tx, session)
    if current and _is_beyond_caller(tx, current):
        message = "The server's operator has set this session's budget, so a key cannot change it."
        raise Forbidden(message, param="budget", code="operator_only")
    wanted = asked and _wanted(tx, session, asked)
    name = wanted.name if wanted else None
    sessions.amend(tx, session.id, budget=name)
    if not wanted:
        return
    stored = budgets.named(tx, wanted.name)
    if stored and _is_beyond_caller(tx, stored):
        return
    if stored and (stored.period, stored.tz) == (wanted.period, wanted.tz):
        budgets.set_limits(tx, replace(wanted, id=stored.id))
        return
    if stored:
        budgets.remove(tx, stored.id)
    budgets.create_of_sessions(tx, wanted)


def _is_beyond_caller(tx: Transaction, budget: Budget) -> bool:
    return tx.caller.key is not None and not budget.key_id


def _wanted(tx: Transaction, session: Session, asked: SessionBudget) -> Budget:
    """A chat's address may be a person's id, and a budget outlasts an erasure. So only a hash of it is stored."""
    given = asked.name or session.key or session.uid
    digest = hashlib.sha256(f"{session.owner_id} {given}".encode()).hexdigest()[:20]
    return Budget(
        0,
        f"sessions:{digest}",
        key_id=tx.caller.owner_id or 0,
        max_usd=asked.max_usd,
        max_tokens=asked.max_tokens,
        period=asked.period,
        tz=asked.tz,
        created_at=now(),
        is_of_sessions=True,
    )
