"""Reports from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from respool.errors import NotFound
from respool.sessions.core.zones import zone_named
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import ledger, ledger_totals
from respool.store.tables.ledger_totals import Group, Grouping, LedgerTotal


@dataclass(frozen=True, slots=True)
class UsageQuery:
    """What to sum, and by what. Days, and times that name no zone of their own, are in `zone`."""

    session_uid: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    groupings: Sequence[Grouping] = ()
    zone: str = "UTC"
    end_user: str | None = None


@dataclass(frozen=True, slots=True)
class UsageSummary:
    total: LedgerTotal
    groups: list[Group]


async def usage_report(db: Database, question: UsageQuery) -> UsageSummary:
    def report(tx: Transaction) -> UsageSummary:
        zone = zone_named(question.zone)
        selection = ledger_totals.Selection(
            _session_id(tx, question.session_uid),
            since=_ms(question.since, zone),
            until=_ms(question.until, zone),
            end_user=question.end_user,
        )
        groups = (
            ledger_totals.totals_by(tx, selection, question.groupings, zone) if question.groupings else []
        )
        return UsageSummary(ledger_totals.total(tx, selection), groups)

    return await db.read(report)


def _session_id(tx: Transaction, uid: str | None) -> int | None:
    if uid is None:
        return None
    if session_id := ledger.billed_session_id(tx, uid):
        return session_id
    raise NotFound("There is no session with this id.", param="session", code="session_not_found")


def _ms(moment: datetime | None, zone: tzinfo) -> int | None:
    return None if moment is None else round(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * 1000)
