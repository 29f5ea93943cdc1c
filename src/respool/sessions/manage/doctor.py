"""Checking the stored data, in short reads beside the server's other work."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from respool.errors import Conflict
from respool.store.db.database import Database
from respool.store.db.errors import Damaged
from respool.store.db.transaction import Transaction
from respool.store.gc import integrity
from respool.store.search import indexing, word_index
from respool.store.sqlite import maintenance
from respool.store.tables import outbox
from respool.workspace import trees

MAX_FAULTS = 20

_damaged_blobs = partial(integrity.damaged_blobs, path_of=trees.path_of)


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    faults: list[str]


@dataclass(frozen=True, slots=True)
class WebhookState:
    """A webhook's backlog. `oldest_at` is in seconds, and `error` says why an event that still waits has failed."""

    name: str
    configured: bool
    waiting: int
    oldest_at: int | None
    error: str | None


async def examine(db: Database, *, rebuilds_index: bool) -> list[Check]:
    if rebuilds_index:
        await indexing.rebuild(db)
    examinations: dict[str, Callable[[], Awaitable[list[str]]]] = {
        "database": db.faults,
        "references": partial(db.read, integrity.broken_references),
        "entries": partial(_scan, db, integrity.damaged_entries),
        "blobs": partial(_scan, db, _damaged_blobs),
        "search index": partial(_index_faults, db),
    }
    checks = []
    for name, examination in examinations.items():
        try:
            faults = await examination()
        except Damaged as error:
            faults = [error.message]
        checks.append(Check(name, faults[:MAX_FAULTS]))
    return checks


async def webhook_states(db: Database, configured: Iterable[str]) -> list[WebhookState]:
    """Also of webhooks that have left the config, while events wait for them. A backlog is no damage."""

    def read(tx: Transaction) -> list[WebhookState]:
        known = {*configured, *outbox.stored_subscriptions(tx)}
        states = []
        for name in sorted({*known, *outbox.names(tx)}):
            oldest_at = outbox.oldest_at(tx, name)
            waiting, error = outbox.count(tx, name), outbox.last_error(tx, name)
            states.append(WebhookState(name, name in known, waiting, oldest_at and oldest_at // 1000, error))
        return states

    return await db.read_slowly(read)


def require_sound(backup: Path) -> None:
    """Refuse a backup with damaged files, so that it never replaces an older one that is whole. This blocks."""

    def check(tx: Transaction) -> None:
        after: int | None = 0
        while after is not None:
            after, faults = _damaged_blobs(tx, after)
            if faults:
                advice = "`respool doctor` lists all that is damaged."
                raise Conflict(f"No backup was made. {faults[0]} {advice}", code="snapshot_damaged")

    maintenance.read_copy(backup, check)


async def _scan(db: Database, scan: integrity.Scan) -> list[str]:
    faults: list[str] = []
    after: int | None = 0
    while after is not None and len(faults) < MAX_FAULTS:
        after, found = await db.read(partial(scan, after=after))
        faults += found
    return faults


async def _index_faults(db: Database) -> list[str]:
    try:
        await db.write(lambda tx: word_index.of(tx).check(), is_vital=True)
    except Damaged:
        return ["It is damaged. `respool doctor --rebuild-index` makes a new one, and loses nothing."]
    return []
