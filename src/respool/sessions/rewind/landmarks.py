"""What a reader wants to know where a turn or a compaction begins: how it went, and the way back to before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from respool.history.entries import Compaction, Entry, Mask
from respool.history.runs import Run
from respool.history.sessions import Session
from respool.sessions.core.lookups import entry_named, session_named
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.rewind.diffs import changes_of
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, entries, runs, sessions
from respool.workspace.changes import is_folder


@dataclass(frozen=True, slots=True)
class Landmark:
    """The start of a turn or a compaction. `before_id` is the checkpoint of the state before, if there is one."""

    entry_id: int
    before_id: int | None
    run: Run | None
    changed_files: int = 0


async def landmarks(
    db: Database, workspaces: Workspaces, session_uid: str, entry_refs: Sequence[str]
) -> list[Landmark]:
    def read(tx: Transaction) -> list[Landmark]:
        session = session_named(tx, session_uid)
        family = [session, *sessions.ancestors(tx, session)]
        return [_landmark(tx, family, entry_named(tx, ref, "entry")) for ref in entry_refs]

    return [await _with_files(db, workspaces, each) for each in await db.read(read)]


def _landmark(tx: Transaction, family: list[Session], entry: Entry) -> Landmark:
    run = runs.by_id(tx, [entry.run_id]).get(entry.run_id or 0)
    places = [entry.parent_id]
    if run and not isinstance(entry.body, Compaction):
        places.insert(0, run.start_id)  # a compaction may lie between the start of a run and its input
        places += _before_compactions(tx, run.start_id)
    found = (
        checkpoints.standing_at(tx, each.id, place, entry.created_at) for place in places for each in family
    )
    return Landmark(entry.id, next(filter(None, found), None), run)


def _before_compactions(tx: Transaction, entry_id: int | None) -> Iterator[int | None]:
    """A compaction that someone asked for between two turns has a checkpoint before it, and none behind it."""
    while (entry := entries.find(tx, entry_id)) and isinstance(entry.body, Compaction | Mask):
        entry_id = entry.parent_id
        yield entry_id


async def _with_files(db: Database, workspaces: Workspaces, landmark: Landmark) -> Landmark:
    run = landmark.run
    if run is None or run.is_response or not run.status.is_final:
        return landmark
    changes = (await changes_of(db, workspaces, run.id)).changes
    count = sum(any(node and not is_folder(node) for node in (each.before, each.after)) for each in changes)
    return replace(landmark, changed_files=count)
