"""The base of the next merge: a fork's files where they were merged, and the old base where they were not."""

from collections.abc import Collection

from respool.workspace import trees
from respool.workspace.blocking_store import BlockingStore, SnapshotWriter, load
from respool.workspace.changes import Change, FileNode, SkipReason, ancestors, is_folder, join


def advance(store: BlockingStore, base_id: int, theirs_id: int, skipped: Collection[str]) -> int:
    """The id of the new base. What no snapshot holds was not merged either, so it goes on differing."""
    unheld = store.read(lambda tx: trees.compare(tx, base_id, theirs_id)).unheld
    left = {*skipped, *(change.path for change in unheld if not _is_rebuildable(change))}
    base, old_root = store.read(lambda tx: load(tx, base_id))
    _, new_root = store.read(lambda tx: load(tx, theirs_id))
    with store.writer() as writer:
        root = _Mixer(store, writer, left).listing("", old_root, new_root)
        # A merge brings no commits along, so the repositories are still those of the old base.
        return writer.finish(root, base.lacks, base_id, base.repositories).id


def _is_rebuildable(change: Change) -> bool:
    node = change.after or change.before
    return node is not None and node.reason is SkipReason.REBUILDABLE


class _Mixer:
    """Stores a tree that is the new one, but for the paths in `left`, which are as in the old one."""

    def __init__(self, store: BlockingStore, writer: SnapshotWriter, left: set[str]) -> None:
        self._store, self._writer, self._left = store, writer, left
        self._around = {folder for path in left for folder in ancestors(path)}

    def listing(self, folder: str, old_hash: bytes | None, new_hash: bytes | None) -> bytes:
        old, new = self._entries(old_hash), self._entries(new_hash)
        mixed: trees.Entries = {}
        for name in old.keys() | new.keys():
            if node := self._node(join(folder, name), old.get(name), new.get(name)):
                mixed[name] = node
        return trees.build(self._writer, mixed).hash

    def _node(self, path: str, old: FileNode | None, new: FileNode | None) -> FileNode | None:
        is_left = path in self._left
        if not is_left and path not in self._around:
            return new
        if is_left and not (is_folder(old) and is_folder(new)):
            return old
        # A folder that the fork removed stays for the sake of what is left in it.
        folder = old if is_left or not is_folder(new) else new
        if folder is None or not is_folder(folder):
            return old
        return folder._replace(hash=self.listing(path, _listing_of(old), _listing_of(new)))

    def _entries(self, digest: bytes | None) -> trees.Entries:
        if digest is None:
            return {}
        return self._store.read(lambda tx: trees.entries_of(tx, digest))


def _listing_of(node: FileNode | None) -> bytes | None:
    return node.hash if node and is_folder(node) else None
