"""The tombstones that are in force on a path, or in a session."""

from respool.history.entries import Entry
from respool.history.removals import Removals
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, holders, sessions
from respool.store.tables.entries import Ancestry

_ON_LINE = "SELECT id FROM entries WHERE kind = 'tombstone' AND COALESCE(line_id, id) = ? AND id <= ?"


def on(tx: Transaction, path: Ancestry) -> Removals:
    found = (entry_id for line in path.reach.items() for entry_id in tx.column(_ON_LINE, *line))
    return Removals(entries.get_all(tx, found))


def uncompacted_path(tx: Transaction, tip_id: int) -> list[Entry]:
    """What a context is built from: it reaches back past each compaction that a tombstone has voided."""
    path = entries.uncompacted_path(tx, tip_id)
    while True:
        removals = Removals(path)
        last = next((entry for entry in reversed(path) if entry.body.kind == "compaction"), None)
        if not (last and last.parent_id and removals.voids(last)):
            return removals.surviving(path)
        path = entries.uncompacted_path(tx, last.parent_id) + [each for each in path if each.id > last.id]


class Survivors:
    """Finds what tombstones have left of entries, in the sessions that hold them."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._has_any = tx.row("SELECT 1 FROM entries WHERE kind = 'tombstone' LIMIT 1") is not None
        self._known: dict[int, tuple[Ancestry, Removals, Removals]] = {}

    def of(self, entry: Entry, session_id: int) -> Entry | None:
        """A rewind past a tombstone brings its items back. One past the items leaves them deleted."""
        if not self._has_any:
            return entry
        tx = self._tx
        if session_id not in self._known:
            path = entries.ancestry(tx, sessions.get(tx, session_id).head_id)
            self._known[session_id] = path, on(tx, path), on(tx, holders.held_by(tx, session_id))
        path, on_path, on_any_branch = self._known[session_id]
        return (on_path if path.holds(tx, entry.id) else on_any_branch).left_of(entry)
