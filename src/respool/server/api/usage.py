"""What model calls have used and cost."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from respool.server.api import refs
from respool.server.json_io import JsonRoute, runtime_of
from respool.sessions.usage import usage_report
from respool.store.ledger import Grouping, Total

router = APIRouter(prefix="/api", tags=["Usage"], route_class=JsonRoute)

Moment = Annotated[
    datetime | None, Query(description="An ISO date or time (UTC by default), or epoch seconds.")
]


class UsageTotal(BaseModel):
    calls: int
    input_tokens: int = Field(description="Without cached tokens.")
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int = Field(description="With reasoning.")
    reasoning_tokens: int
    cost_usd: str | None = Field(description="An exact decimal; null if no call has a price.")
    calls_without_usage: int = Field(description="Calls whose tokens are unknown, and not in these sums.")
    calls_without_price: int


class UsageGroup(UsageTotal):
    key: str | None


class UsageReport(BaseModel):
    total: UsageTotal
    groups: list[UsageGroup]


@router.get("/usage")
async def get_usage(
    request: Request,
    session: str | None = None,
    since: Moment = None,
    until: Moment = None,
    group_by: Grouping | None = None,
) -> UsageReport:
    """Totals from the ledger, which has one row for each real model call. `until` is exclusive."""
    session_uid = None if session is None else refs.session_uid(session)
    total, groups = await usage_report(runtime_of(request), session_uid, _ms(since), _ms(until), group_by)
    prefix = "ses_" if group_by == "session" else ""
    return UsageReport(
        total=_total(total),
        groups=[UsageGroup(key=key and prefix + key, **dict(_total(each))) for key, each in groups],
    )


def _ms(moment: datetime | None) -> int | None:
    return None if moment is None else round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def _total(total: Total) -> UsageTotal:
    return UsageTotal(
        calls=total.calls,
        input_tokens=total.usage.input,
        cache_read_tokens=total.usage.cache_read,
        cache_write_tokens=total.usage.cache_write,
        output_tokens=total.usage.output,
        reasoning_tokens=total.usage.reasoning,
        cost_usd=None if total.cost_usd is None else f"{total.cost_usd.normalize():f}",
        calls_without_usage=total.calls - total.calls_with_usage,
        calls_without_price=total.calls - total.calls_with_price,
    )
