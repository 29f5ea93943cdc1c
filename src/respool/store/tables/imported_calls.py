"""The model calls that came from agents' files, and how much of each has been billed."""

from dataclasses import astuple, dataclass
from decimal import Decimal

from respool.history.usage import Charge, Usage
from respool.store.db.transaction import Transaction

_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_AMOUNT = (*_TOKENS, "cost_usd")
_NOTE = f"""
INSERT INTO imported_calls (digest, owner, {", ".join(_AMOUNT)}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (digest, owner) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _AMOUNT)}"""
_MAX_COUNT = 10**12


@dataclass(frozen=True, slots=True)
class Amount:
    """What the ledger holds for one call, in all its rows. Its `usage` is all zeros if none was reported."""

    usage: Usage
    cost_usd: Decimal | None


def amounts_of(tx: Transaction, call: bytes) -> dict[bytes, Amount | None]:
    """By each owner that has claimed the call. None where it was imported before amounts were kept."""
    rows = tx.rows(f"SELECT owner, {', '.join(_AMOUNT)} FROM imported_calls WHERE digest = ?", call)
    return {
        bytes(owner): None if None in counts else Amount(Usage(*counts), cost and Decimal(cost))
        for owner, *counts, cost in rows
    }


def note(tx: Transaction, call: bytes, owner: bytes, amount: Amount) -> None:
    counts = [min(max(count, 0), _MAX_COUNT) for count in astuple(amount.usage)]
    tx.run(_NOTE, call, owner, *counts, None if amount.cost_usd is None else str(amount.cost_usd))


def of_claude_in_ledger(tx: Transaction, charge: Charge, since: int) -> list[Amount]:
    """The ledger's calls of Claude Code on the same model, from `since` until the time of `charge`."""
    counts = ", ".join(f"COALESCE({name}, 0)" for name in _TOKENS)
    sql = f"""SELECT cost_pico_usd, {counts} FROM ledger
        WHERE created_at BETWEEN ? AND ? AND agent = 'claude' AND model = ? AND calls = 1 AND {tx.owns("ledger")}"""
    rows = tx.rows(sql, since, charge.created_at, charge.model)
    return [Amount(Usage(*used), None if cost is None else Decimal(cost).scaleb(-12)) for cost, *used in rows]
