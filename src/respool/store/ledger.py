"""The ledger: one row for each real model call. It only grows."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from respool.history.ids import now
from respool.history.usage import Charge, Usage
from respool.store.transaction import Row, Transaction

Grouping = Literal["day", "model", "agent", "session", "purpose"]

MS_PER_DAY = 86_400_000

_GROUP_KEYS: dict[Grouping, str] = {
    "day": f"created_at / {MS_PER_DAY}",
    "model": "model",
    "agent": "agent",
    "session": "(SELECT uid FROM sessions WHERE sessions.id = ledger.session_id)",
    "purpose": "purpose",
}

# Costs are whole picodollars, so sums are exact. They are summed in two halves, which cannot overflow.
_SUMS = """
COUNT(*), COUNT(input_tokens), COUNT(cost_pico_usd),
SUM(cost_pico_usd / 1000000), SUM(cost_pico_usd % 1000000),
SUM(input_tokens), SUM(cache_read_tokens), SUM(cache_write_tokens), SUM(output_tokens), SUM(reasoning_tokens)"""


@dataclass(frozen=True, slots=True)
class Total:
    calls: int
    calls_with_usage: int
    calls_with_price: int
    cost_usd: Decimal | None
    usage: Usage


@dataclass(frozen=True, slots=True)
class Selection:
    session_id: int | None = None
    run_id: int | None = None
    purpose: str | None = None
    since: int | None = None
    until: int | None = None


def record(
    tx: Transaction,
    charges: Iterable[Charge],
    session_id: int | None,
    run_id: int | None,
    agent: str = "builtin",
) -> None:
    for charge in charges:
        usage = charge.usage
        tx.insert(
            "ledger",
            created_at=now(),
            session_id=session_id,
            run_id=run_id,
            agent=agent,
            model=charge.model,
            purpose=charge.purpose,
            input_tokens=usage and usage.input,
            cache_read_tokens=usage and usage.cache_read,
            cache_write_tokens=usage and usage.cache_write,
            output_tokens=usage and usage.output,
            reasoning_tokens=usage and usage.reasoning,
            cost_pico_usd=None if charge.cost_usd is None else round(charge.cost_usd.scaleb(12)),
        )


def total(tx: Transaction, selection: Selection) -> Total:
    where, values = _where(selection)
    return _total(tx.rows(f"SELECT {_SUMS} FROM ledger WHERE {where}", *values)[0])


def totals_by(
    tx: Transaction, selection: Selection, grouping: Grouping
) -> list[tuple[str | int | None, Total]]:
    where, values = _where(selection)
    sql = f"SELECT {_GROUP_KEYS[grouping]}, {_SUMS} FROM ledger WHERE {where} GROUP BY 1 ORDER BY 1"
    return [(row[0], _total(row[1:])) for row in tx.rows(sql, *values)]


def _where(selection: Selection) -> tuple[str, list[object]]:
    conditions = {
        "session_id = ?": selection.session_id,
        "run_id = ?": selection.run_id,
        "purpose = ?": selection.purpose,
        "created_at >= ?": selection.since,
        "created_at < ?": selection.until,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    return " AND ".join(given) or "TRUE", list(given.values())


def _total(row: Row) -> Total:
    calls, with_usage, with_price, micro_usd, pico_usd, *tokens = (int(value or 0) for value in row)
    cost = Decimal(micro_usd * 1_000_000 + pico_usd).scaleb(-12) if with_price else None
    return Total(calls, with_usage, with_price, cost, Usage(*tokens))
