"""Which sessions hold which entries. A session holds all that leads to its head, its runs and its checkpoints."""

from dataclasses import dataclass

from respool.history.entries import Entry
from respool.history.sessions import Session
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, sessions
from respool.store.tables.entries import Ancestry, ancestry, line_of

_LINES_HELD = """
WITH RECURSIVE lines (first_id, last_id) AS (
    SELECT COALESCE(line_id, id), MAX(id) FROM entries WHERE id IN (
        SELECT head_id FROM sessions WHERE id = ?
        UNION ALL SELECT end_id FROM runs WHERE session_id = ?
        UNION ALL SELECT entry_id FROM checkpoints WHERE session_id = ?
    ) GROUP BY 1
    UNION
    SELECT COALESCE(fork.line_id, fork.id), fork.id
    FROM lines JOIN entries first ON first.id = lines.first_id JOIN entries fork ON fork.id = first.parent_id
)
SELECT first_id, MAX(last_id) FROM lines GROUP BY first_id"""

# Whether a session holds any entry of the table `below`.
HOLDS_BELOW = """id IN (
    SELECT id FROM sessions WHERE head_id IN (SELECT id FROM below)
    UNION ALL SELECT session_id FROM runs WHERE id IN (SELECT run_id FROM below)
    UNION ALL SELECT session_id FROM checkpoints WHERE entry_id IN (SELECT id FROM below)
)"""

_OLDEST_BELOW = f"""
WITH RECURSIVE below (id, run_id) AS (
    SELECT id, run_id FROM entries WHERE id = ?
    UNION ALL
    SELECT e.id, e.run_id FROM below JOIN entries e ON e.parent_id = below.id WHERE e.id <> ?
)
SELECT MIN(id) FROM sessions WHERE deleted_at IS NULL AND {{owned}} AND {HOLDS_BELOW}"""

_OF_RUN = """
SELECT sessions.id FROM runs JOIN sessions ON sessions.id = runs.session_id
WHERE runs.id = ? AND sessions.deleted_at IS NULL AND {owned}"""


def held_by(tx: Transaction, session_id: int) -> Ancestry:
    return Ancestry(dict(tx.rows(_LINES_HELD, session_id, session_id, session_id)))


@dataclass(frozen=True, slots=True)
class Heir:
    """A surviving fork of some session, with the history that it began with."""

    session: Session
    first_checkpoint_id: int
    path: Ancestry


def heirs(tx: Transaction, session_id: int) -> list[Heir]:
    found = []
    for fork in sessions.descendants(tx, session_id):
        if not fork.deleted_at:
            first = checkpoints.first(tx, fork.id)
            found.append(Heir(fork, first.id, ancestry(tx, first.entry_id)))
    return found


def survives(tx: Transaction, session_id: int) -> bool:
    return tx.row("SELECT 1 FROM sessions WHERE id = ? AND deleted_at IS NULL", session_id) is not None


class Holders:
    """Finds a surviving session of the caller's for each of some entries, which must come newest first."""

    def __init__(self, tx: Transaction, end_user: str | None = None) -> None:
        self._tx = tx
        self._of_user = [end_user] if end_user else []
        owned = tx.owns("sessions") + " AND sessions.end_user = ?" * len(self._of_user)
        self._of_run = _OF_RUN.format(owned=owned)
        self._oldest_below = _OLDEST_BELOW.format(owned=owned)
        # Where the last walk down each line began, and the session that it found. The next can stop there.
        self._walked: dict[int, tuple[int, int | None]] = {}

    def of(self, entry: Entry) -> int | None:
        """The session of the entry's run, or else the oldest that holds it."""
        return self._tx.value(self._of_run, entry.run_id, *self._of_user) or self._oldest(entry.id)

    def _oldest(self, entry_id: int) -> int | None:
        line_id = line_of(self._tx, entry_id)
        stop_id, oldest_further_down = self._walked.get(line_id, (0, None))
        found = self._tx.value(self._oldest_below, entry_id, stop_id, *self._of_user)
        oldest: int | None = min(filter(None, (found, oldest_further_down)), default=None)
        self._walked[line_id] = entry_id, oldest
        return oldest
