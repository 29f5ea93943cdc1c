"""The report of an erasure: what goes, and what is beyond its reach. It holds ids and counts, and never text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from respool.history.erasure import Secret
from respool.history.query import MAX_QUERY_CHARACTERS, Query
from respool.history.runs import Notice
from respool.history.searchable import full_text
from respool.history.sessions import Session
from respool.sessions.erasing.changes import Changes, Loss
from respool.sessions.runs.agent_position import files_of
from respool.store.db.transaction import Transaction
from respool.store.search.candidates import candidates
from respool.store.tables import checkpoints, erasures, sessions
from respool.store.tables.holders import Holders

Beyond = Literal[
    "other_entries",
    "uploads",
    "agent_files",
    "workspace",
    "snapshots",
    "database_files",
    "page_remnants",
    "log",
    "backups",
    "provider",
]

# How many of the search index's candidates are read, to name other sessions' entries.
_MAX_CANDIDATES = 200

_MESSAGES: dict[Beyond, str] = {
    "other_entries": "Entries of other sessions hold this text too. Erase it from each.",
    "uploads": "Uploaded files have the same bytes. Delete them through /v1/files.",
    "agent_files": "The agent keeps its own copy, and sends it to its model if that conversation goes on.",
    "workspace": "Files in a workspace are left as they are.",
    "snapshots": "Snapshots of these sessions may hold it, if it ever was in a file. `snapshots` drops them.",
    "database_files": "PostgreSQL keeps old rows until its vacuum, and in its write-ahead log and replicas.",
    "page_remnants": "The database is too large to rebuild now. Rarely, SQLite leaves a stray copy of a short row "
    "inside a page. To be sure, serve a copy that `respool backup` has made.",
    "log": "A long read, such as a backup, keeps the database's log in use. It is emptied once that ends.",
    "backups": "Backups and exports that were made before, clients' own copies and a trace collector still hold it.",
    "provider": "What was sent to a model's provider stays with it. If it was a credential, revoke it.",
}


@dataclass(frozen=True, slots=True)
class Unreachable:
    """A place that may still hold what was erased. `names` are paths, or the ids of entries, files or sessions."""

    kind: Beyond
    names: list[str] = field(default_factory=list)

    @property
    def message(self) -> str:
        return _MESSAGES[self.kind]


@dataclass(frozen=True, slots=True)
class ErasedEntry:
    id: int
    kind: str
    loss: Loss


@dataclass(frozen=True, slots=True)
class Erased:
    """What an erasure did, or in a dry run would do. Sessions go by their uids, and `records` counts by name."""

    entries: list[ErasedEntry]
    records: dict[str, int]
    sessions: list[str]
    deleted_sessions: list[str]
    snapshots_dropped: list[str]
    unreachable: list[Unreachable]
    warnings: list[Notice]
    plan: str | None = None


def report_of(
    tx: Transaction,
    changes: Changes,
    *,
    deleted: list[Session],
    losing_files: list[Session],
    secret: Secret | None,
    others: dict[str, int],
    warnings: list[Notice],
) -> Erased:
    """`others` counts what goes besides the cells of `changes`."""
    changed = [
        sessions.get(tx, each) for each in changes.session_ids if each not in {one.id for one in deleted}
    ]
    found: dict[Beyond, list[str]] = {
        "other_entries": list(_elsewhere(tx, secret, changes)) if secret else [],
        "uploads": erasures.uploads_holding(tx, {name for each in changes.rewrites for name in each.dropped}),
        "agent_files": _agent_files(tx, [*changed, *deleted]),
        "workspace": sorted({each.workspace for each in (*changed, *deleted) if each.workspace}),
        "snapshots": _keeping_snapshots(
            tx, [*changed, *deleted], {each.id for each in (*deleted, *losing_files)}
        ),
    }
    always: list[Beyond] = ["database_files"] if tx.dialect == "postgres" else []
    always += ["backups", "provider"]
    return Erased(
        [ErasedEntry(each.entry_id, each.body.kind, each.loss) for each in changes.rewrites],
        dict(Counter(cell.name for cell in changes.cells) + Counter(others)),
        [each.uid for each in changed],
        [each.uid for each in deleted],
        [each.uid for each in losing_files],
        [*(Unreachable(kind, names) for kind, names in found.items() if names), *map(Unreachable, always)],
        warnings,
    )


def _elsewhere(tx: Transaction, secret: Secret, changes: Changes) -> Iterator[str]:
    """The caller's other entries that a search for the text finds."""
    changed, holders = {each.entry_id for each in changes.rewrites}, Holders(tx)
    start = secret.text.strip()
    if len(start) > MAX_QUERY_CHARACTERS:
        start = start[:MAX_QUERY_CHARACTERS].rsplit(maxsplit=1)[0]
    others = (each for each in candidates(tx, Query(start), None, None) if each.id not in changed)
    for entry in islice(others, _MAX_CANDIDATES):
        if secret.is_in(full_text(entry.body)) and holders.of(entry):
            yield str(entry.id)


def _agent_files(tx: Transaction, some: list[Session]) -> list[str]:
    points = [point.position for each in some for point in checkpoints.of(tx, each.id)]
    known = files_of([*points, *(each.position for each in some)])
    sources = {f"the transcript of {each.imported_from}" for each in some if each.imported_from}
    return [*known, *sorted(sources)]


def _keeping_snapshots(tx: Transaction, some: list[Session], losing: set[int]) -> list[str]:
    """Every session in a folder has snapshots of all of it."""
    folders = {each.workspace for each in some if each.workspace}
    nearby = [*some, *(other for folder in folders for other in sessions.working_under(tx, folder))]
    return sorted({each.uid for each in nearby if each.snapshot_id and each.id not in losing})
