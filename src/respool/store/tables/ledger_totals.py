"""Totals of the ledger.

Sums by quarter of an hour spare a report from sorting every call. No row ever changes, so they cannot drift.
Whatever they do not cover is read from the ledger.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from decimal import Decimal
from typing import Literal

from respool.history import days
from respool.history.days import MS_PER_QUARTER_HOUR
from respool.history.usage import Usage
from respool.store.db.transaction import Row, Transaction

Grouping = Literal["day", "model", "agent", "session", "purpose"]

_ALL_SESSIONS = -1
_END_OF_TIME = MS_PER_QUARTER_HOUR * 2**40

TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
# What each column of the sums is for one row of the ledger.
_MEASURES = {
    "calls": "COALESCE(calls, 1)",
    "calls_with_usage": "CASE WHEN input_tokens IS NULL THEN 0 ELSE COALESCE(calls, 1) END",
    "calls_with_price": "CASE WHEN cost_pico_usd IS NULL THEN 0 ELSE COALESCE(calls, 1) END",
    "uncounted": "CASE WHEN calls IS NULL THEN 1 ELSE 0 END",
    # Costs are whole picodollars, so sums are exact. They are summed in two halves, which cannot overflow.
    "micro_usd": "COALESCE(cost_pico_usd / 1000000, 0)",
    "pico_usd": "COALESCE(cost_pico_usd % 1000000, 0)",
    **{column: f"COALESCE({column}, 0)" for column in TOKENS},
}
_KEYS = "session_id, created_at, agent, model, purpose"

_SUMS = ", ".join(f"SUM({column})" for column in _MEASURES)

# The ledger, in the shape of the sums.
_ROWS = f"""
SELECT COALESCE(session_id, 0) AS session_id, created_at, agent, model, purpose,
    {", ".join(f"{value} AS {column}" for column, value in _MEASURES.items())}
FROM ledger"""

_SUMMED_ID = "(SELECT through_id FROM ledger_summed)"

_ADD_TO_SUMS = f"""
INSERT INTO ledger_sums
SELECT COALESCE(?, session_id), created_at - created_at % {MS_PER_QUARTER_HOUR}, agent, model, purpose, {_SUMS}
FROM ({_ROWS} WHERE id > {_SUMMED_ID}) AS recent WHERE TRUE GROUP BY 1, 2, 3, 4, 5
ON CONFLICT ({_KEYS}) DO UPDATE
SET {", ".join(f"{column} = ledger_sums.{column} + excluded.{column}" for column in _MEASURES)}"""


@dataclass(frozen=True, slots=True)
class LedgerTotal:
    """A sum of ledger rows. `uncounted` ones stand for an unknown number of calls, and count as one each."""

    calls: int
    calls_with_usage: int
    calls_with_price: int
    uncounted: int
    cost_usd: Decimal | None
    usage: Usage


@dataclass(frozen=True, slots=True)
class Selection:
    """Which rows of the ledger to sum. None matches anything."""

    session_id: int | None = None
    run_id: int | None = None
    purpose: str | None = None
    since: int | None = None
    until: int | None = None


Group = tuple[list[str | None], LedgerTotal]


def total(tx: Transaction, selection: Selection) -> LedgerTotal:
    source, values = _source(tx, selection)
    return _total([value or 0 for value in tx.rows(f"SELECT {_SUMS} FROM {source}", *values)[0]])


def totals_by(
    tx: Transaction, selection: Selection, groupings: Sequence[Grouping], zone: tzinfo
) -> list[Group]:
    """In the order of their keys. A day's key is its ISO date in `zone`, and a session's is its uid."""
    source, values = _source(tx, selection, by_session="session" in groupings)
    columns = {"session": "session_id", "day": _day(tx, selection, zone) if "day" in groupings else ""}
    by = ", ".join(columns.get(grouping, grouping) for grouping in groupings)
    uid = "(SELECT uid FROM sessions WHERE sessions.id = selected.session_id)"
    labels = ", ".join(uid if each == "session" else columns.get(each, each) for each in groupings)
    rows = tx.rows(f"SELECT {labels}, {_SUMS} FROM {source} GROUP BY {by} ORDER BY {by}", *values)
    return [_group(row, len(groupings)) for row in rows]


def _source(tx: Transaction, selection: Selection, *, by_session: bool = False) -> tuple[str, list[object]]:
    if tx.caller.owner_id is None and selection == Selection(since=selection.since, until=selection.until):
        summed = _summed_query(selection.since, selection.until, by_session=by_session)
        return f"({summed}) AS selected", []
    conditions = {
        "ledger.session_id = ?": selection.session_id,
        "run_id = ?": selection.run_id,
        "purpose = ?": selection.purpose,
        "created_at >= ?": selection.since,
        "created_at < ?": selection.until,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    return f"({_ROWS} WHERE {' AND '.join([tx.owns('ledger'), *given])}) AS selected", list(given.values())


def _day(tx: Transaction, selection: Selection, zone: tzinfo) -> str:
    """An expression for a row's day in `zone`, counted from the epoch."""
    source, values = _source(tx, selection)
    utc_days = tx.column(f"SELECT DISTINCT created_at / {days.MS_PER_DAY} FROM {source}", *values)
    offsets = days.offsets(zone, utc_days) or {0: 0}
    cases = (f"WHEN created_at >= {start} THEN {offset}" for start, offset in reversed(offsets.items()))
    return f"(created_at + CASE {' '.join(cases)} END) / {days.MS_PER_DAY}"


def _group(row: Row, key_count: int) -> Group:
    labels = [days.iso_date(key) if isinstance(key, int) else key for key in row[:key_count]]
    return labels, _total(row[key_count:])


def _total(sums: Sequence[int]) -> LedgerTotal:
    calls, with_usage, with_price, uncounted, micro_usd, pico_usd, *tokens = map(int, sums)
    has_cost = with_price or micro_usd or pico_usd  # a row with a call's growth counts as no call
    cost = Decimal(micro_usd * 1_000_000 + pico_usd).scaleb(-12) if has_cost else None
    return LedgerTotal(calls, with_usage, with_price, uncounted, cost, Usage(*tokens))


def update_sums(tx: Transaction) -> None:
    for session_id in (None, _ALL_SESSIONS):
        tx.run(_ADD_TO_SUMS, session_id)
    tx.run("UPDATE ledger_summed SET through_id = (SELECT MAX(id) FROM ledger)")


def _summed_query(since: int | None, until: int | None, *, by_session: bool) -> str:
    """A query whose rows add up to the calls in this time. It takes no values."""
    since = since or 0
    until = _END_OF_TIME if until is None else until
    start, end = since + -since % MS_PER_QUARTER_HOUR, until - until % MS_PER_QUARTER_HOUR
    whose = f"session_id {'>' if by_session else '='} {_ALL_SESSIONS}"
    in_time, in_whole_quarters = _time_range(since, until), _time_range(start, end)
    parts = [
        f"SELECT {_KEYS}, {', '.join(_MEASURES)} FROM ledger_sums WHERE {whose} AND {in_whole_quarters}",
        f"{_ROWS} WHERE id > {_SUMMED_ID} AND {in_time}",
    ]
    if (start, end) != (since, until):
        parts.append(f"{_ROWS} WHERE NOT ({in_whole_quarters}) AND {in_time} AND id <= {_SUMMED_ID}")
    return " UNION ALL ".join(parts)


def _time_range(since: int, until: int) -> str:
    return f"created_at >= {since:d} AND created_at < {until:d}"
