"""What a row of the ledger counts against: its key's total and rate limit, and the budgets that cover it."""

from collections.abc import Sequence

from respool.history.budgets import Amount, Budget, Payer, Standing, State
from respool.history.ids import now
from respool.history.keys import ApiKey
from respool.history.usage import usd_text
from respool.store.db.transaction import Transaction
from respool.store.tables import budgets, key_rates, keys, outbox

_NOTHING = Amount()
_MINUTE_MS = 60_000

# When a call was made, what it used, and whether it is one call and no imported total.
Spent = tuple[int, Amount, bool]


def count(tx: Transaction, payer: Payer, rows: Sequence[Spent]) -> None:
    """A call that is imported or recorded late counts only where its own time does."""
    key = keys.get(tx, payer.owner_id) if payer.owner_id else None
    for budget in budgets.covering(tx, payer, key):
        _count_against(tx, budget, payer, key, rows)
    if key:
        if usd := sum(amount.usd for _, amount, _ in rows):
            keys.spend(tx, key.id, int(usd * 10**12))
        if "tokens" in key.rate_limits:
            recent = sum(amount.tokens for at, amount, _ in rows if at > now() - _MINUTE_MS)
            key_rates.fill(tx, key, key_rates.of(tx, key), "tokens", recent)


def _count_against(
    tx: Transaction, budget: Budget, payer: Payer, key: ApiKey | None, rows: Sequence[Spent]
) -> None:
    start, end = budget.period_at(now())
    added = largest = _NOTHING
    for at, amount, is_one_call in rows:
        if at >= start:
            added += amount
            largest = largest.at_least(amount) if is_one_call else largest
    if added == _NOTHING:
        return
    spent = budgets.add(tx, budget, budget.account_of(payer.user_digest), added, largest)
    if end and spent == added:
        budgets.forget_ended_periods(tx, budget)
    if key and budget.is_keys_own:
        spent = Amount(key.spent_usd) + added
    if budget.state_at(spent) != "ok":
        before = budget.state_at(Amount(spent.usd - added.usd, spent.tokens - added.tokens))
        _announce(tx, before, Standing(budget, spent, largest, end), payer)


def _announce(tx: Transaction, before: State, after: Standing, payer: Payer) -> None:
    """A call that goes straight past the limit is announced as both. A key's own limit has no `budget` name."""
    if after.state == before:
        return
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
    if before == "ok":
        outbox.add(tx, "budget.warning", data)
    if after.state == "reached":
        outbox.add(tx, "budget.reached", data)
