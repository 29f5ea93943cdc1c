"""Reports from the ledger."""

from datetime import UTC, datetime

from respool.sessions.lookup import session_named
from respool.sessions.runtime import Runtime
from respool.store import ledger
from respool.store.ledger import Grouping, Total
from respool.store.transaction import Transaction

Report = tuple[Total, list[tuple[str | None, Total]]]


async def usage_report(
    runtime: Runtime, session_uid: str | None, since: int | None, until: int | None, grouping: Grouping | None
) -> Report:
    def report(tx: Transaction) -> Report:
        session_id = None if session_uid is None else session_named(tx, session_uid, "session").id
        selection = ledger.Selection(session_id, since=since, until=until)
        groups = ledger.totals_by(tx, selection, grouping) if grouping else []
        return ledger.total(tx, selection), [(_label(key), total) for key, total in groups]

    return await runtime.db.read(report)


def _label(key: str | int | None) -> str | None:
    """Days come back from the ledger as numbers."""
    if isinstance(key, int):
        return datetime.fromtimestamp(key * ledger.MS_PER_DAY / 1000, UTC).date().isoformat()
    return key
