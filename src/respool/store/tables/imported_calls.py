"""The model calls that came from agents' files, and how much of each has been billed."""

from collections.abc import Collection
from decimal import Decimal

from respool.history.immutable import immutable
from respool.history.usage import Charge, Usage
from respool.store.db.transaction import Row, Transaction, marks

_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_AMOUNT = (*_TOKENS, "cost_usd")
_TABLE = f"imported_calls (digest, owner, {', '.join(_AMOUNT)})"
_REPLACING = (
    f"ON CONFLICT (digest, owner) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _AMOUNT)}"
)
_KEYS_AT_ONCE = 500
_MAX_COUNT = 10**12


@immutable
class Amount:
    """What the ledger holds for one call, in all its rows. Its `usage` is all zeros if none was reported."""

    usage: Usage
    cost_usd: Decimal | None


class Amounts:
    """The amounts of some calls. They are read together, changed here, and then saved together."""

    def __init__(self, tx: Transaction, calls: Collection[bytes]) -> None:
        self._tx = tx
        self._by_call: dict[bytes, dict[bytes, Amount | None]] = {call: {} for call in calls}
        self._changed: dict[tuple[bytes, bytes], Amount] = {}
        keys = list(self._by_call)
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = keys[start : start + _KEYS_AT_ONCE]
            sql = f"SELECT digest, owner, {', '.join(_AMOUNT)} FROM imported_calls WHERE digest IN ({marks(len(some))})"
            for call, owner, *counts, cost in tx.rows(sql, *some):
                amount = None if None in counts else Amount(Usage(*counts), cost and Decimal(cost))
                self._by_call[bytes(call)][bytes(owner)] = amount

    def of(self, call: bytes) -> dict[bytes, Amount | None]:
        """By each owner that has claimed the call. None where it was imported before amounts were kept."""
        return dict(self._by_call[call])

    def note(self, call: bytes, owner: bytes, amount: Amount) -> None:
        self._by_call[call][owner] = self._changed[call, owner] = amount

    def save(self) -> None:
        self._tx.insert_all(
            _TABLE, [(*key, *_columns(each)) for key, each in self._changed.items()], _REPLACING
        )


def _columns(amount: Amount) -> Row:
    counts = [min(max(count, 0), _MAX_COUNT) for count in amount.usage.counts]
    return *counts, None if amount.cost_usd is None else str(amount.cost_usd)


def of_claude_in_ledger(tx: Transaction, charge: Charge, since: int) -> list[Amount]:
    """The ledger's calls of Claude Code on the same model, from `since` until the time of `charge`."""
    counts = ", ".join(f"COALESCE({name}, 0)" for name in _TOKENS)
    sql = f"""SELECT cost_pico_usd, {counts} FROM ledger
        WHERE created_at BETWEEN ? AND ? AND agent = 'claude' AND model = ? AND calls = 1 AND {tx.owns("ledger")}"""
    rows = tx.rows(sql, since, charge.created_at, charge.model)
    return [Amount(Usage(*used), None if cost is None else Decimal(cost).scaleb(-12)) for cost, *used in rows]
