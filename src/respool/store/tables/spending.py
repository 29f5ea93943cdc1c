"""What a row of the ledger counts against: its key's total and rate limit, and the budgets that cover it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from respool.history.budgets import Amount, Payer, Standing
from respool.history.ids import now
from respool.history.usage import usd_text
from respool.store.db.transaction import Transaction
from respool.store.tables import budgets, key_rates, keys, outbox

_MINUTE_MS = 60_000

# When a call was made, what it used, and whether it is one call and no imported total.
Spent = tuple[int, Amount, bool]


def count(tx: Transaction, payer: Payer, rows: Sequence[Spent]) -> None:
    """A call that is imported or recorded late counts only where its own time does."""
    key = keys.get(tx, payer.owner_id) if payer.owner_id else None
    for before in budgets.standings(tx, payer, key):
        _count_against(tx, before, payer, rows)
    if key:
        if usd := sum(amount.usd for _, amount, _ in rows):
            keys.spend(tx, key.id, int(usd * 10**12))
        if "tokens" in key.rate_limits:
            recent = sum(amount.tokens for at, amount, _ in rows if at > now() - _MINUTE_MS)
            key_rates.fill(tx, key, key_rates.of(tx, key), "tokens", recent)


def _count_against(tx: Transaction, before: Standing, payer: Payer, rows: Sequence[Spent]) -> None:
    budget = before.budget
    start, _ = budget.period_at(now())
    total = sum((amount for at, amount, _ in rows if at >= start), Amount())
    calls = (amount for at, amount, is_one_call in rows if at >= start and is_one_call)
    if total == Amount():
        return
    if before.spent == Amount() and before.resets_at:
        budgets.forget_ended_periods(tx, budget)
    budgets.add(
        tx, budget, budget.account_of(payer.user_digest), total, reduce(Amount.at_least, calls, Amount())
    )
    after = replace(before, spent=before.spent + total)
    if after.state != before.state:
        _announce(tx, before, after, payer)


def _announce(tx: Transaction, before: Standing, after: Standing, payer: Payer) -> None:
    """A call that goes straight past the limit is announced as both. A key's own limit has no `budget` name."""
    budget = after.budget
    data = {
        "budget": None if budget.is_keys_own else budget.name,
        "key": keys.get(tx, budget.key_id).name if budget.key_id else None,
        "user_digest": (budget.account_of(payer.user_digest) or budget.user_digest).hex() or None,
        "spent_usd": usd_text(after.spent.usd),
        "max_usd": None if budget.max_usd is None else usd_text(budget.max_usd),
        "spent_tokens": None if budget.is_keys_own else after.spent.tokens,
        "max_tokens": budget.max_tokens,
        "resets_at": after.resets_at and after.resets_at // 1000,
    }
    if before.state == "ok":
        outbox.add(tx, "budget.warning", data)
    if after.state == "reached":
        outbox.add(tx, "budget.reached", data)
