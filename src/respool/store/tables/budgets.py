"""Budgets, and what has been spent against them.

A budget's spending is a running sum of the ledger, so that checking it costs the same however many calls there were.
"""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, fields, replace
from decimal import Decimal
from functools import lru_cache
from itertools import chain, product
from typing import Any

from respool.history.budgets import NO_USER, Amount, Budget, Payer, Standing
from respool.history.ids import now
from respool.history.keys import ApiKey
from respool.history.sessions import Session
from respool.store.db.transaction import Transaction
from respool.store.tables.ledger_totals import dollars, erased_label

_SELECT = f"SELECT {', '.join(field.name for field in fields(Budget))} FROM budgets"
_OF_SCOPE = f"{_SELECT} WHERE user_digest = ? AND key_id = ? AND is_of_sessions = 0"
_SPENDING = "SELECT micro_usd, pico_usd, tokens, largest_micro_usd, largest_tokens FROM budget_spending"


def _larger(column: str) -> str:
    ours, theirs = f"budget_spending.{column}", f"excluded.{column}"
    return f"{column} = CASE WHEN {theirs} > {ours} THEN {theirs} ELSE {ours} END"


_ADD = f"""
INSERT INTO budget_spending VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (budget_id, period_start, user_digest) DO UPDATE
SET {", ".join(f"{each} = budget_spending.{each} + excluded.{each}" for each in ("micro_usd", "pico_usd", "tokens"))},
    {_larger("largest_micro_usd")}, {_larger("largest_tokens")}
RETURNING micro_usd, pico_usd, tokens"""

_TOKENS = "COALESCE(input_tokens + cache_read_tokens + cache_write_tokens + output_tokens, 0)"
_COST = "COALESCE(cost_pico_usd, 0)"
_PAST_CALLS = f"""
SELECT l.owner_id, l.user_digest, s.workspace, s.worktree,
    SUM({_COST} / 1000000), SUM({_COST} % 1000000), SUM({_TOKENS})
FROM ledger l LEFT JOIN sessions s ON s.id = l.session_id WHERE l.id > ? AND l.created_at >= ? GROUP BY 1, 2, 3, 4"""
_PAST_CALLS_OF_SESSIONS = f"""
SELECT SUM({_COST} / 1000000), SUM({_COST} % 1000000), SUM({_TOKENS}) FROM ledger
WHERE session_id IN (SELECT id FROM sessions WHERE budget = ?) AND created_at >= ?"""


@dataclass(frozen=True, slots=True)
class PastSpending:
    """What a budget would have counted in its current period, by account, up to a row of the ledger."""

    accounts: dict[bytes, Amount]
    through_id: int


def create(tx: Transaction, budget: Budget, past: PastSpending) -> Budget:
    """`past` may have been read earlier, outside of this write."""
    columns = asdict(budget) | {
        "is_for_each_user": int(budget.is_for_each_user),
        "is_of_sessions": int(budget.is_of_sessions),
        "max_usd": _text(budget.max_usd),
    }
    del columns["id"]
    budget = replace(budget, id=tx.insert("budgets", **columns))
    for spending in (past, past_spending(tx, budget, past.through_id)):
        for account, amount in spending.accounts.items():
            add(tx, budget, account, amount, Amount())
    return budget


def create_of_sessions(tx: Transaction, budget: Budget) -> None:
    """What the sessions that name it have spent in its current period counts already."""
    start, _ = budget.period_at(budget.created_at)
    micro_usd, pico_usd, tokens = tx.rows(_PAST_CALLS_OF_SESSIONS, budget.name, start)[0]
    accounts = {NO_USER: Amount(dollars(micro_usd, pico_usd), tokens)} if tokens or micro_usd else {}
    create(tx, budget, PastSpending(accounts, tx.value("SELECT MAX(id) FROM ledger") or 0))


def past_spending(tx: Transaction, budget: Budget, after_id: int = 0) -> PastSpending:
    accounts: dict[bytes, Amount] = defaultdict(Amount)
    rows = tx.rows(_PAST_CALLS, after_id, budget.period_at(budget.created_at)[0])
    for owner_id, user_digest, workspace, worktree, micro_usd, pico_usd, tokens in rows:
        if budget.covers(owner_id, user_digest or NO_USER, _project(workspace, worktree), None):
            accounts[budget.account_of(user_digest)] += Amount(dollars(micro_usd, pico_usd), tokens)
    return PastSpending(accounts, tx.value("SELECT MAX(id) FROM ledger") or 0)


def named(tx: Transaction, name: str) -> Budget | None:
    return tx.find(_budget, f"{_SELECT} WHERE name = ?", name)


def every(tx: Transaction) -> list[Budget]:
    return [_budget(*row) for row in tx.rows(f"{_SELECT} ORDER BY id")]


def set_limits(tx: Transaction, budget: Budget) -> None:
    limits = {"max_usd": _text(budget.max_usd), "max_tokens": budget.max_tokens, "warn_at": budget.warn_at}
    tx.update("budgets", budget.id, key_id=budget.key_id, **limits)


def remove(tx: Transaction, budget_id: int) -> None:
    tx.run("DELETE FROM budget_spending WHERE budget_id = ?", budget_id)
    tx.run("DELETE FROM budgets WHERE id = ?", budget_id)


def remove_unused(tx: Transaction) -> None:
    """The budgets of sessions that are all deleted. If one is asked for again, the ledger has what they spent."""
    is_named = "EXISTS (SELECT 1 FROM sessions WHERE budget = budgets.name AND deleted_at IS NULL)"
    sql = f"SELECT id FROM budgets WHERE is_of_sessions = 1 AND key_id != 0 AND NOT {is_named}"
    for budget_id in tx.column(sql):
        remove(tx, budget_id)


def session_key_of(tx: Transaction, budget: Budget) -> str | None:
    """The key of the newest session that names a budget, by which its operator knows it."""
    sql = "SELECT key FROM sessions WHERE budget = ? AND key IS NOT NULL ORDER BY id DESC LIMIT 1"
    key: str | None = tx.value(sql, budget.name)
    return key


def payer_of(tx: Transaction, session_id: int | None, end_user: str | None) -> Payer:
    """Of a call in a session, or else of the caller's own. `end_user` is by default the session's."""
    if not session_id:
        return Payer(tx.caller.owner_id or 0, end_user)
    query = "SELECT owner_id, end_user, budget, workspace, worktree FROM sessions WHERE id = ?"
    owner_id, sessions_user, budget, *folder = tx.row(query, session_id) or (0, None, None, None, None)
    return Payer(owner_id, end_user or sessions_user, _project(*folder), budget)


def payer_in(session: Session, end_user: str | None) -> Payer:
    """The same, for a session that this transaction has read."""
    project = _project(session.workspace, session.worktree)
    return Payer(session.owner_id, end_user or session.end_user, project, session.budget)


def covering(tx: Transaction, payer: Payer, key: ApiKey | None) -> list[Budget]:
    """The budgets that a payer's calls count against, its `key`'s own limit among them."""
    # Every turn asks twice, and for each list behind an IN, SQLite would open a temporary table.
    scopes = sorted({*product((NO_USER, payer.user_digest), (0, payer.owner_id))})
    query = " UNION ALL ".join([_OF_SCOPE] * len(scopes))
    budgets = (_budget(*row) for row in tx.rows(query, *chain.from_iterable(scopes)))
    found = [
        each for each in budgets if each.covers(payer.owner_id, payer.user_digest, payer.workspace, None)
    ]
    of_session = named(tx, payer.budget) if payer.budget else None
    own = Budget.of_key(key) if key else None
    return [*found, *filter(None, [of_session, own])]


def standings(tx: Transaction, payer: Payer, key: ApiKey | None) -> list[Standing]:
    """`key` is the payer's, as it was read in this transaction."""
    found = [standing(tx, each, each.account_of(payer.user_digest)) for each in covering(tx, payer, key)]
    if key and found and found[-1].budget.is_keys_own:
        # A key counts its spending from its first day, with or without a limit.
        own = found.pop()
        found.append(Standing(own.budget, Amount(key.spent_usd), own.largest_call, None))
    return found


def standing(tx: Transaction, budget: Budget, account: bytes | None) -> Standing:
    """Without an `account`, that of whoever has spent most."""
    start, end = budget.period_at(now())
    query = f"{_SPENDING} WHERE budget_id = ? AND period_start = ?"
    if account is None:
        measure = "tokens" if budget.max_usd is None else "micro_usd + pico_usd / 1000000"
        row = tx.row(f"{query} ORDER BY {measure} DESC LIMIT 1", budget.id, start)
    else:
        row = tx.row(f"{query} AND user_digest = ?", budget.id, start, account)
    micro_usd, pico_usd, tokens, largest_micro_usd, largest_tokens = row or (0, 0, 0, 0, 0)
    largest = Amount(dollars(largest_micro_usd, 0), largest_tokens)
    return Standing(budget, Amount(dollars(micro_usd, pico_usd), tokens), largest, end)


def add(tx: Transaction, budget: Budget, account: bytes, amount: Amount, largest_call: Amount) -> Amount:
    """To the current period. Returns its sum."""
    start, _ = budget.period_at(now())
    usd = divmod(int(amount.usd.scaleb(12)), 1_000_000)
    largest = int(largest_call.usd.scaleb(6)), largest_call.tokens
    micro_usd, pico_usd, tokens = tx.rows(_ADD, budget.id, start, account, *usd, amount.tokens, *largest)[0]
    return Amount(dollars(micro_usd, pico_usd), tokens)


def forget_ended_periods(tx: Transaction, budget: Budget) -> None:
    """The last one stays for a node whose clock is behind."""
    start, _ = budget.period_at(budget.period_at(now())[0] - 1)
    tx.run("DELETE FROM budget_spending WHERE budget_id = ? AND period_start < ?", budget.id, start)


def user_named_by(tx: Transaction, budget: Budget) -> str:
    name = tx.value("SELECT MIN(name) FROM end_users WHERE digest = ?", budget.user_digest)
    return name or erased_label(budget.user_digest)


def _project(workspace: str | None, worktree: str | None) -> str | None:
    return json.loads(worktree)["origin"] if worktree else workspace


def _text(usd: Decimal | None) -> str | None:
    return None if usd is None else str(usd)


@lru_cache(maxsize=1024)
def _budget(*row: Any) -> Budget:
    budget_id, name, key_id, user_digest, is_for_each_user, workspace, max_usd, *rest = row
    rest[-1] = bool(rest[-1])
    limit = None if max_usd is None else Decimal(max_usd)
    return Budget(budget_id, name, key_id, user_digest, bool(is_for_each_user), workspace, limit, *rest)
