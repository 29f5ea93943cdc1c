"""What differs between two snapshots. A path that either does not cover is never called a change."""

from collections.abc import Iterator

from respool.store.db.transaction import Transaction
from respool.workspace import trees
from respool.workspace.blocking_store import load
from respool.workspace.changes import Change, Delta, FileNode, Kind, is_folder, join


def between(tx: Transaction, from_id: int | None, to_id: int) -> Delta:
    """Without `from_id`, from an empty folder."""
    new, new_root = load(tx, to_id)
    old, old_root = (new, None) if from_id is None else load(tx, from_id)
    # What both lack looks the same in both, and may have changed all the same.
    changes, uncovered = [], {lack.path for lack in (*old.lacks, *new.lacks)}
    for change in _below(tx, "", old_root, new_root):
        if _is_unknown(change.before) or _is_unknown(change.after):
            uncovered.add(change.path)
        else:
            changes.append(change)
    return Delta(sorted(changes, key=lambda change: change.path), sorted(uncovered))


def _below(tx: Transaction, folder: str, old: bytes | None, new: bytes | None) -> Iterator[Change]:
    for name, before, after in _differing(tx, old, new):
        path = join(folder, name)
        if _plain(before) != _plain(after):
            yield Change(path, _plain(before), _plain(after))
        if not (_is_unknown(before) or _is_unknown(after)):
            yield from _below(tx, path, _listing(before), _listing(after))


def _differing(
    tx: Transaction, old: bytes | None, new: bytes | None
) -> Iterator[tuple[str, FileNode | None, FileNode | None]]:
    if old and new:
        yield from trees.differences(tx, old, new)
    elif old:
        yield from ((name, node, None) for name, node in trees.entries_of(tx, old).items())
    elif new:
        yield from ((name, None, node) for name, node in trees.entries_of(tx, new).items())


def _listing(node: FileNode | None) -> bytes | None:
    return node.hash if node and is_folder(node) else None


def _plain(node: FileNode | None) -> FileNode | None:
    """A folder apart from what is in it."""
    return node._replace(hash=b"") if node and is_folder(node) else node


def _is_unknown(node: FileNode | None) -> bool:
    return node is not None and node.kind is Kind.UNKNOWN
