"""Totals of the ledger.

Sums by quarter of an hour spare a report from sorting every call. No row ever changes, so they cannot drift.
Whatever they do not cover is read from the ledger.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from decimal import Decimal
from operator import add
from typing import Literal

from respool.history import days
from respool.history.days import MS_PER_QUARTER_HOUR
from respool.history.usage import Usage
from respool.history.users import digest_of
from respool.store.db.transaction import Row, Transaction

Grouping = Literal["day", "model", "agent", "session", "purpose", "key", "user", "workspace"]

# The sums for all sessions cannot be grouped by these.
_DETAILS = {"session", "key", "user", "workspace"}
# What tells a grouping's rows apart, and what its groups are called, unless that is the column of its name.
_GROUPED_BY = {"session": "session_id", "key": "owner_id", "user": "user_digest, owner_id"}
_LABELS = {
    "session": "(SELECT uid FROM sessions WHERE sessions.id = selected.session_id)",
    "key": "(SELECT name FROM api_keys WHERE api_keys.id = selected.owner_id)",
    "user": "(SELECT name FROM end_users u WHERE u.digest = selected.user_digest AND u.owner_id = selected.owner_id)",
}
_WITH_WORKSPACE = """
LEFT JOIN (SELECT id, COALESCE(workspace, erased_workspace) AS workspace FROM sessions) AS folders
ON folders.id = selected.session_id"""

_ALL_SESSIONS = -1
_NO_USER = b""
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
_KEYS = "session_id, created_at, agent, model, purpose, owner_id, user_digest"

_SUMS = ", ".join(f"SUM({column})" for column in _MEASURES)

# The ledger, in the shape of the sums.
_ROWS = f"""
SELECT COALESCE(session_id, 0) AS session_id, created_at, agent, model, purpose, owner_id, user_digest,
    {", ".join(f"{value} AS {column}" for column, value in _MEASURES.items())}
FROM ledger"""

_SUMMED_ID = "(SELECT through_id FROM ledger_summed)"

_ADD_TO_SUMS = f"""
INSERT INTO ledger_sums
SELECT COALESCE(?, session_id), created_at - created_at % {MS_PER_QUARTER_HOUR}, agent, model, purpose,
    COALESCE(?, owner_id), COALESCE(?, user_digest, ?), {_SUMS}
FROM ({_ROWS} WHERE id > {_SUMMED_ID}) AS recent WHERE TRUE GROUP BY 1, 2, 3, 4, 5, 6, 7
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
    end_user: str | None = None


Group = tuple[list[str | None], LedgerTotal]


def total(tx: Transaction, selection: Selection) -> LedgerTotal:
    source, values = _source(tx, selection)
    return _total([value or 0 for value in tx.rows(f"SELECT {_SUMS} FROM {source}", *values)[0]])


def totals_by(
    tx: Transaction, selection: Selection, groupings: Sequence[Grouping], zone: tzinfo
) -> list[Group]:
    """In the order of their keys. A day's key is its ISO date in `zone`, and a session's is its uid.

    The others go by name. An end user or a workspace whose name has been erased has a label in its place.
    """
    source, values = _source(tx, selection, in_detail=not _DETAILS.isdisjoint(groupings))
    if "workspace" in groupings:
        source += _WITH_WORKSPACE
    day = {"day": _day(tx, selection, zone)} if "day" in groupings else {}
    by = ", ".join((_GROUPED_BY | day).get(each, each) for each in groupings)
    labels = ", ".join((_LABELS | day).get(each, each) for each in groupings)
    digest = "user_digest" if "user" in groupings else "NULL"
    rows = tx.rows(f"SELECT {labels}, {_SUMS}, {digest} FROM {source} GROUP BY {by} ORDER BY {by}", *values)
    if "user" in groupings or "workspace" in groupings:
        rows = _merged_by_name(tx, rows, groupings)
    return [_group(row, len(groupings)) for row in rows]


def keep_workspace(tx: Transaction, session_id: int) -> None:
    """Before a session's workspace is erased: keep its cost with that folder, by a digest of the path."""
    workspace = tx.value("SELECT workspace FROM sessions WHERE id = ?", session_id)
    if workspace:
        tx.update("sessions", session_id, erased_workspace=_workspace_label(workspace))


def update_sums(tx: Transaction) -> None:
    tx.run(_ADD_TO_SUMS, None, None, None, _NO_USER)
    tx.run(_ADD_TO_SUMS, _ALL_SESSIONS, 0, _NO_USER, _NO_USER)
    tx.run("UPDATE ledger_summed SET through_id = (SELECT MAX(id) FROM ledger)")


def _merged_by_name(tx: Transaction, rows: list[Row], groupings: Sequence[Grouping]) -> list[Row]:
    """One user's rows come apart by key, and one folder's by whether their sessions have been erased."""
    paths = _paths_by_label(tx) if "workspace" in groupings else {}
    count = len(groupings)
    merged: dict[Row, Row] = {}
    for row in rows:
        named, sums, user_digest = dict(zip(groupings, row, strict=False)), row[count:-1], row[-1]
        if user_digest and named["user"] is None:
            named["user"] = erased_label(user_digest)
        if named.get("workspace") in paths:
            named["workspace"] = paths[named["workspace"]]
        labels = tuple(named.values())
        merged[labels] = tuple(map(add, merged[labels], sums)) if labels in merged else sums
    in_order = sorted(merged, key=lambda labels: [(each is not None, each) for each in labels])
    return [labels + merged[labels] for labels in in_order]


def _paths_by_label(tx: Transaction) -> dict[str, str]:
    """The folders that the caller's sessions still name."""
    sql = f"SELECT DISTINCT workspace FROM sessions WHERE workspace IS NOT NULL AND {tx.owns('sessions')}"
    return {_workspace_label(path): path for path in tx.column(sql)}


def _workspace_label(path: str) -> str:
    return erased_label(hashlib.sha256(f"workspace {path}".encode()).digest())


def erased_label(digest: bytes) -> str:
    return f"erased:{digest[:6].hex()}"


def _source(tx: Transaction, selection: Selection, *, in_detail: bool = False) -> tuple[str, list[object]]:
    if selection == Selection(since=selection.since, until=selection.until):
        summed = _summed_query(tx, selection.since, selection.until, in_detail=in_detail)
        return f"({summed}) AS selected", []
    conditions = {
        "ledger.session_id = ?": selection.session_id,
        "run_id = ?": selection.run_id,
        "purpose = ?": selection.purpose,
        "user_digest = ?": None if selection.end_user is None else digest_of(selection.end_user),
        "created_at >= ?": selection.since,
        "created_at < ?": selection.until,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    return f"({_ROWS} WHERE {' AND '.join([_is_owned(tx), *given])}) AS selected", list(given.values())


def _is_owned(tx: Transaction) -> str:
    """A condition that SQLite answers from no index. One key may own every row, so any other index is better."""
    return f"({tx.owns('ledger')}) IS TRUE"


def _day(tx: Transaction, selection: Selection, zone: tzinfo) -> str:
    """An expression for a row's day in `zone`, counted from the epoch."""
    source, values = _source(tx, selection)
    utc_days = tx.column(f"SELECT DISTINCT created_at / {days.MS_PER_DAY} FROM {source}", *values)
    offsets = days.offsets(zone, utc_days) or {0: 0}
    cases = (f"WHEN created_at >= {start} THEN {offset}" for start, offset in reversed(offsets.items()))
    return f"(created_at + CASE {' '.join(cases)} END) / {days.MS_PER_DAY}"


def _group(row: Row, key_count: int) -> Group:
    labels = [days.iso_date(key) if isinstance(key, int) else key for key in row[:key_count]]
    return labels, _total(row[key_count : key_count + len(_MEASURES)])


def dollars(micro_usd: int, pico_usd: int) -> Decimal:
    """A sum of costs, which is kept in two columns because one would overflow."""
    return Decimal(micro_usd * 1_000_000 + pico_usd).scaleb(-12)


def _total(sums: Sequence[int]) -> LedgerTotal:
    calls, with_usage, with_price, uncounted, micro_usd, pico_usd, *tokens = map(int, sums)
    has_cost = with_price or micro_usd or pico_usd  # a row with a call's growth counts as no call
    cost = dollars(micro_usd, pico_usd) if has_cost else None
    return LedgerTotal(calls, with_usage, with_price, uncounted, cost, Usage(*tokens))


def _summed_query(tx: Transaction, since: int | None, until: int | None, *, in_detail: bool) -> str:
    """A query whose rows add up to the calls in this time. It takes no values."""
    since = since or 0
    until = _END_OF_TIME if until is None else until
    start, end = since + -since % MS_PER_QUARTER_HOUR, until - until % MS_PER_QUARTER_HOUR
    if tx.caller.owner_id is None:
        whose = f"session_id {'>' if in_detail else '='} {_ALL_SESSIONS}"
    else:
        whose = tx.owns("ledger_sums")
    in_time, in_whole_quarters = _time_range(since, until), _time_range(start, end)
    parts = [
        f"SELECT {_KEYS}, {', '.join(_MEASURES)} FROM ledger_sums WHERE {whose} AND {in_whole_quarters}",
        f"{_ROWS} WHERE id > {_SUMMED_ID} AND {in_time} AND {_is_owned(tx)}",
    ]
    if (start, end) != (since, until):
        at_edges = f"NOT ({in_whole_quarters}) AND {in_time}"
        parts.append(f"{_ROWS} WHERE {at_edges} AND id <= {_SUMMED_ID} AND {tx.owns('ledger')}")
    return " UNION ALL ".join(parts)


def _time_range(since: int, until: int) -> str:
    return f"created_at >= {since:d} AND created_at < {until:d}"
