"""Making, changing and removing budgets."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from respool.errors import Conflict, InvalidRequest, NotFound
from respool.history.budgets import NO_USER, Budget, Standing
from respool.history.ids import now
from respool.history.users import digest_of
from respool.sessions.core.zones import zone_named
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import budgets, end_users, idempotency, keys

EACH_USER = "*"


@dataclass(frozen=True, slots=True)
class BudgetView:
    """A budget as it stands, with the names of its key and its user."""

    standing: Standing
    key: str | None
    user: str | None
    session_key: str | None


async def create_budget(
    db: Database, wanted: Budget, key: str | None, user: str | None, repeat: idempotency.Key | None
) -> BudgetView:
    """What has been spent in its current period counts already."""

    def read(tx: Transaction) -> tuple[Budget, budgets.PastSpending]:
        budget = replace(
            _with_a_limit(wanted),
            key_id=_key_id(tx, key) if key else 0,
            user_digest=digest_of(user) if user and user != EACH_USER else NO_USER,
            is_for_each_user=user == EACH_USER,
            workspace=wanted.workspace and _folder(wanted.workspace),
            tz=str(zone_named(wanted.tz)),
            created_at=now(),
        )
        return budget, budgets.past_spending(tx, budget)

    def write(tx: Transaction) -> BudgetView:
        if idempotency.lookup(tx, repeat):
            return _view(tx, _named(tx, budget.name))
        if budgets.named(tx, budget.name):
            raise Conflict("A budget has this name.", param="name", code="name_in_use")
        if user and budget.user_digest:
            end_users.note(tx, user, budget.key_id)
        idempotency.claim(tx, repeat, budget.name)
        return _view(tx, budgets.create(tx, budget, past))

    budget, past = await db.read_slowly(read)
    return await db.write(write)


async def list_budgets(db: Database) -> list[BudgetView]:
    return await db.read_slowly(lambda tx: [_view(tx, budget) for budget in budgets.every(tx)])


async def get_budget(db: Database, name: str, user: str | None) -> BudgetView:
    return await db.read(lambda tx: _view(tx, _named(tx, name), user))


async def change_budget(db: Database, name: str, limits: dict[str, Any]) -> BudgetView:
    def write(tx: Transaction) -> BudgetView:
        budget = _with_a_limit(replace(_named(tx, name), **limits))
        if budget.is_of_sessions:  # from now on, the key that set it cannot
            budget = replace(budget, key_id=0)
        budgets.set_limits(tx, budget)
        return _view(tx, budget)

    return await db.write(write)


async def delete_budget(db: Database, name: str) -> BudgetView:
    def write(tx: Transaction) -> BudgetView:
        view = _view(tx, _named(tx, name))
        budgets.remove(tx, view.standing.budget.id)
        return view

    return await db.write(write, is_vital=True)


def _view(tx: Transaction, budget: Budget, of_user: str | None = None) -> BudgetView:
    account = budget.account_of(digest_of(of_user)) if of_user else None
    user = budgets.user_named_by(tx, budget) if budget.user_digest else None
    key = keys.get(tx, budget.key_id).name if budget.key_id else None
    session_key = budgets.session_key_of(tx, budget) if budget.is_of_sessions else None
    standing = budgets.standing(tx, budget, account)
    return BudgetView(standing, key, EACH_USER if budget.is_for_each_user else user, session_key)


def _with_a_limit(budget: Budget) -> Budget:
    if budget.max_usd is None and budget.max_tokens is None:
        message = "A budget needs `max_usd`, `max_tokens` or both."
        raise InvalidRequest(message, param="max_usd", code="missing_required_parameter")
    return budget


def _folder(name: str) -> str:
    """It need not be under a root: a recorded agent works anywhere."""
    if not Path(name).is_absolute():
        raise InvalidRequest("`workspace` must be an absolute path.", param="workspace", code="invalid_value")
    return os.path.realpath(name)


def _key_id(tx: Transaction, name: str) -> int:
    if key := keys.named(tx, name):
        return key.id
    raise InvalidRequest("There is no key with this name.", param="key", code="key_not_found")


def _named(tx: Transaction, name: str) -> Budget:
    if budget := budgets.named(tx, name):
        return budget
    raise NotFound("There is no budget with this name.", param="name", code="budget_not_found")
