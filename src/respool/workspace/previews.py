"""The patches of moves that have not been made. They show what would be overwritten, too."""

from collections.abc import Sequence

from respool.store.db.transaction import Transaction
from respool.workspace import trees
from respool.workspace.blocking_store import BlockingStore, load
from respool.workspace.changes import Change, Delta, FilePatch, Move
from respool.workspace.patches import Patcher


def patches(store: BlockingStore, moves: Sequence[Move], now_id: int | None) -> list[FilePatch]:
    """`now_id` is a snapshot of the folder as it is. It is needed if some moves overwrite what no run wrote."""
    changes = [Change(move.path, move.current, move.target) for move in moves]
    secret = {move.path for move in moves if move.is_secret}
    if now_id:
        secret |= store.read(lambda tx: _not_to_be_shown(tx, now_id, moves))
    return Patcher(store.content).patches(Delta(changes, [], secret=frozenset(secret)))


def _not_to_be_shown(tx: Transaction, snapshot_id: int, moves: Sequence[Move]) -> set[str]:
    """The paths that git has come to ignore, and those whose present content the snapshot lacks."""
    top = load(tx, snapshot_id)[1]
    hidden = set()
    for move in moves:
        if move.current and move.current.hash:
            node = trees.at_path(tx, top, move.path)
            if node is None or node.is_secret or node.hash != move.current.hash:
                hidden.add(move.path)
    return hidden
