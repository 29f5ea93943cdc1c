"""How much of its rate limits each key has in use. Every node sees the same."""

from respool.history.ids import now
from respool.history.keys import ApiKey
from respool.history.rates import Bucket, RateKind, Rates
from respool.store.db.transaction import Transaction

_SAVE = """
INSERT INTO key_rates VALUES (?, ?, ?, ?) ON CONFLICT (key_id) DO UPDATE
SET requests = excluded.requests, tokens = excluded.tokens, measured_at = excluded.measured_at"""


def of(tx: Transaction, key: ApiKey) -> Rates:
    """As they are now. Empty for a key without such limits."""
    if not (limits := key.rate_limits):
        return {}
    row = tx.row("SELECT requests, tokens, measured_at FROM key_rates WHERE key_id = ?", key.id)
    requests, tokens, measured_at = row or (0, 0, 0)
    levels, seconds = {"requests": requests, "tokens": tokens}, (now() - measured_at) / 1000
    return {kind: Bucket(limit, levels[kind]).drained(seconds) for kind, limit in limits.items()}


def fill(tx: Transaction, key: ApiKey, rates: Rates, kind: RateKind, amount: int) -> None:
    """Add to one of the `rates` that were just read, if the key has that one."""
    if kind in rates:
        rates[kind] = rates[kind].filled(amount)
        levels = (float(rates[each].level if each in rates else 0) for each in ("requests", "tokens"))
        tx.run(_SAVE, key.id, *levels, now())
