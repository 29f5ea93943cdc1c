"""How a fork in a folder of its own stands to the session that it would be merged into."""

import json
from dataclasses import dataclass

from respool.history.sessions import Session
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, sessions, spans


@dataclass(frozen=True, slots=True)
class Lineage:
    """`first` took the fork's folder, from `parent`. What differs from the snapshot `base_id` is not merged yet.

    There is no `parent` for a session that is no fork, and no `base_id` once clean-up has dropped it.
    """

    first: Session
    parent: Session | None
    base_id: int | None


def lineage_of(tx: Transaction, fork: Session) -> Lineage:
    first, parent = fork, None
    for ancestor in sessions.ancestors(tx, fork):
        if ancestor.deleted_at or ancestor.workspace != fork.workspace:
            parent = ancestor
            break
        first = ancestor
    while parent and parent.successor_id and parent.successor_id != first.id:
        parent = sessions.get(tx, parent.successor_id)
    start = checkpoints.first(tx, first.id)
    merged_id = spans.last_merged(tx, first.id, parent.span_id) if parent else None
    return Lineage(first, parent, merged_id or (start.snapshot_id if start.reason == "start" else None))


def outside_changes(tx: Transaction, fork: Session) -> list[str]:
    """What the fork's runs changed beside its workspace, which no merge brings along."""
    return sorted({path for each in spans.outside_of(tx, fork.id) for path in json.loads(each)})
