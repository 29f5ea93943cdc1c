"""Sums of the ledger by quarter of an hour, so that a report need not sort every call.

The ledger never changes, so they cannot drift from it. Whatever they do not cover is read from the ledger.
"""

from respool.history.days import MS_PER_QUARTER_HOUR
from respool.store.db.transaction import Transaction

_ALL_SESSIONS = -1
_END_OF_TIME = MS_PER_QUARTER_HOUR * 2**40

_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
# What each column of the sums is for one row of the ledger.
_MEASURES = {
    "calls": "COALESCE(calls, 1)",
    "calls_with_usage": "CASE WHEN input_tokens IS NULL THEN 0 ELSE COALESCE(calls, 1) END",
    "calls_with_price": "CASE WHEN cost_pico_usd IS NULL THEN 0 ELSE COALESCE(calls, 1) END",
    "uncounted": "CASE WHEN calls IS NULL THEN 1 ELSE 0 END",
    # Costs are whole picodollars, so sums are exact. They are summed in two halves, which cannot overflow.
    "micro_usd": "COALESCE(cost_pico_usd / 1000000, 0)",
    "pico_usd": "COALESCE(cost_pico_usd % 1000000, 0)",
    **{column: f"COALESCE({column}, 0)" for column in _TOKENS},
}
_KEYS = "session_id, created_at, agent, model, purpose"

SUMS = ", ".join(f"SUM({column})" for column in _MEASURES)

# The ledger, in the shape of the sums.
ROWS = f"""
SELECT COALESCE(session_id, 0) AS session_id, created_at, agent, model, purpose,
    {", ".join(f"{value} AS {column}" for column, value in _MEASURES.items())}
FROM ledger"""

_SUMMED_ID = "(SELECT through_id FROM ledger_summed)"

_ADD = f"""
INSERT INTO ledger_sums
SELECT COALESCE(?, session_id), created_at - created_at % {MS_PER_QUARTER_HOUR}, agent, model, purpose, {SUMS}
FROM ({ROWS} WHERE id > {_SUMMED_ID}) AS recent WHERE TRUE GROUP BY 1, 2, 3, 4, 5
ON CONFLICT ({_KEYS}) DO UPDATE
SET {", ".join(f"{column} = ledger_sums.{column} + excluded.{column}" for column in _MEASURES)}"""


def catch_up(tx: Transaction) -> None:
    for session_id in (None, _ALL_SESSIONS):
        tx.run(_ADD, session_id)
    tx.run("UPDATE ledger_summed SET through_id = (SELECT MAX(id) FROM ledger)")


def between(since: int | None, until: int | None, *, by_session: bool) -> str:
    """A query whose rows add up to the calls in this time. It takes no values."""
    since, until = since or 0, _END_OF_TIME if until is None else until
    start, end = since + -since % MS_PER_QUARTER_HOUR, until - until % MS_PER_QUARTER_HOUR
    whose = f"session_id {'>' if by_session else '='} {_ALL_SESSIONS}"
    in_time, in_whole_quarters = _span(since, until), _span(start, end)
    parts = [
        f"SELECT {_KEYS}, {', '.join(_MEASURES)} FROM ledger_sums WHERE {whose} AND {in_whole_quarters}",
        f"{ROWS} WHERE id > {_SUMMED_ID} AND {in_time}",
    ]
    if (start, end) != (since, until):
        parts.append(f"{ROWS} WHERE NOT ({in_whole_quarters}) AND {in_time} AND id <= {_SUMMED_ID}")
    return " UNION ALL ".join(parts)


def _span(since: int, until: int) -> str:
    return f"created_at >= {since:d} AND created_at < {until:d}"
