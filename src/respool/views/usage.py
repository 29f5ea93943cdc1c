"""What model calls have used and cost, as JSON or CSV."""

import asyncio
import csv
import io
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Literal, get_args

import orjson
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from respool.errors import InvalidRequest
from respool.history.usage import usd_text
from respool.sessions.manage.usage import UsageQuery, UsageSummary, usage_report
from respool.store.db.database import Database
from respool.store.tables.ledger_totals import Group, Grouping, LedgerTotal
from respool.views import ids

GROUPINGS: dict[str, Grouping] = {name: name for name in get_args(Grouping)}
_FORMULA_STARTS = ("=", "+", "-", "@")

_Time = Annotated[
    datetime | None, Field(description="An ISO date or time (in `tz` by default), or epoch seconds.")
]


class ReportQuery(BaseModel):
    session: str | None = None
    user: ids.UserFilter = None
    since: _Time = None
    until: _Time = None
    group_by: list[str] | None = Field(
        None, description=f"Any of {', '.join(GROUPINGS)}: repeated, or joined by commas."
    )
    tz: str = Field("UTC", description="The IANA time zone in which days begin.")
    format: Literal["json", "csv"] = "json"


class UsageTotal(TypedDict):
    calls: int
    input_tokens: Annotated[int, Field(description="Without cached tokens.")]
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: Annotated[int, Field(description="With reasoning.")]
    reasoning_tokens: int
    cost_usd: Annotated[str | None, Field(description="An exact decimal; null if no call has a price.")]
    calls_without_usage: Annotated[int, Field(description="Their tokens are unknown, and not in these sums.")]
    calls_without_price: int
    totals_without_count: Annotated[
        int, Field(description="Imported totals of an unknown number of calls. Each is one of `calls`.")
    ]


class UsageGroup(UsageTotal, total=False):
    key: Annotated[
        str | None,
        Field(description="The API key's name, null for the token. With a single grouping, its value."),
    ]
    day: str
    model: str
    agent: str
    session: str | None
    purpose: str
    user: Annotated[str | None, Field(description="`erased:` and a digest, once the name has been erased.")]
    workspace: Annotated[
        str | None, Field(description="`erased:` and a digest, once no session has the path.")
    ]


async def report_text(db: Database, query: ReportQuery) -> bytes:
    """The report, in the query's format."""
    session_uid = None if query.session is None else ids.session_uid(query.session)
    groupings = _groupings(query.group_by or [])
    report = await usage_report(
        db, UsageQuery(session_uid, query.since, query.until, groupings, query.tz, query.user)
    )
    render = _csv if query.format == "csv" else _json
    return await asyncio.to_thread(render, report, groupings)


def _groupings(values: list[str]) -> list[Grouping]:
    names = dict.fromkeys(name.lower() for value in values for name in value.replace(",", " ").split())
    if not names.keys() <= GROUPINGS.keys():
        message = f"`group_by` takes any of: {', '.join(GROUPINGS)}."
        raise InvalidRequest(message, param="group_by", code="invalid_value")
    return [GROUPINGS[name] for name in names]


def _json(report: UsageSummary, groupings: Sequence[Grouping]) -> bytes:
    groups = [_group(group, groupings) for group in report.groups]
    if len(groupings) == 1:
        groups = [{"key": group[groupings[0]], **group} for group in groups]
    return orjson.dumps({"total": _total(report.total), "groups": groups})


def _csv(report: UsageSummary, groupings: Sequence[Grouping]) -> bytes:
    """CSV that is safe in a spreadsheet. The total is left out beside groups, so that a column adds up to it."""
    rows = [_group(group, groupings) for group in report.groups] if groupings else [_total(report.total)]
    table = io.StringIO()
    # All text is quoted, since some spreadsheets would start a new cell at a semicolon or a tab.
    writer = csv.writer(table, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*groupings, *UsageTotal.__annotations__])
    writer.writerows(map(_escape_formula, row.values()) for row in rows)
    return table.getvalue().encode()


def _group(group: Group, groupings: Sequence[Grouping]) -> Mapping[str, object]:
    keys, total = group
    named: dict[str, str | None] = dict(zip(groupings, keys, strict=True))
    if uid := named.get("session"):
        named["session"] = ids.session_ref(uid)
    return {**named, **_total(total)}


def _total(total: LedgerTotal) -> UsageTotal:
    return {
        "calls": total.calls,
        "input_tokens": total.usage.input,
        "cache_read_tokens": total.usage.cache_read,
        "cache_write_tokens": total.usage.cache_write,
        "output_tokens": total.usage.output,
        "reasoning_tokens": total.usage.reasoning,
        "cost_usd": None if total.cost_usd is None else usd_text(total.cost_usd),
        "calls_without_usage": total.calls - total.calls_with_usage,
        "calls_without_price": total.calls - total.calls_with_price,
        "totals_without_count": total.uncounted,
    }


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and cell:
        first = unicodedata.normalize("NFKC", cell[0])
        if first in _FORMULA_STARTS or first.isspace() or not first.isprintable():
            return f"'{cell}"
    return cell
