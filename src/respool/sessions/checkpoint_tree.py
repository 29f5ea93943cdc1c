"""How a session's checkpoints hang together, and where its forks leave them."""

from collections.abc import Sequence
from dataclasses import dataclass

from respool.history.checkpoints import Checkpoint
from respool.history.sessions import Session
from respool.sessions.lookup import session_named
from respool.sessions.runtime import Runtime
from respool.store import checkpoints, entries, sessions
from respool.store.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Tree:
    """Checkpoints are named by id. One whose parent is older than those that were asked for has none here."""

    parents: dict[int, int]
    forks: list[tuple[Session, int]]


async def checkpoint_tree(runtime: Runtime, session_uid: str, limit: int) -> Tree:
    """Of the last `limit` checkpoints."""

    def read(tx: Transaction) -> Tree:
        session = session_named(tx, session_uid)
        points = sorted(
            checkpoints.of(tx, session.id)[-limit:], key=lambda each: (each.entry_id or 0, each.id)
        )
        parents = {each.id: _nearest(tx, each, points[:index]) for index, each in enumerate(points)}
        forks = [
            (each, _nearest(tx, checkpoints.first(tx, each.id), points))
            for each in sessions.descendants(tx, session.id)
            if each.parent_id == session.id and not each.deleted_at
        ]
        return Tree(
            {child: parent for child, parent in parents.items() if parent},
            [(fork, point) for fork, point in forks if point],
        )

    return await runtime.db.read(read)


def _nearest(tx: Transaction, checkpoint: Checkpoint, candidates: Sequence[Checkpoint]) -> int | None:
    """The last of `candidates` that the checkpoint's history leads through."""
    path = entries.ancestry(tx, checkpoint.entry_id)
    return next((each.id for each in reversed(candidates) if path.holds(tx, each.entry_id)), None)
