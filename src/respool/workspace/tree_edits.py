"""A snapshot as the edits that make it from another: finding them, and making them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from respool.store.db.transaction import Transaction
from respool.workspace import trees
from respool.workspace.blocking_store import SnapshotWriter
from respool.workspace.changes import FileNode, is_folder, is_unknown, split

Edits = Mapping[str, FileNode | None]


class NoFolder(LookupError):
    """An edit is to a path whose folder is not there. Its argument is that folder."""


def edits_between(tx: Transaction, old: bytes | None, new: bytes) -> Iterator[tuple[str, FileNode | None]]:
    """What is at each path that differs. What was in a folder goes with it, and is not listed."""
    removed_folder = None
    for path, before, after in trees.differences(tx, old, new):
        if removed_folder and path.startswith(removed_folder):
            continue
        if before and is_folder(before):
            if after is None or not is_folder(after):
                removed_folder = f"{path}/"
            elif after.mode == before.mode:
                continue
        yield path, after
        if after and is_folder(after) and is_unknown(before):
            yield from ((each.path, each.after) for each in trees.differences(tx, None, after.hash, path))


@dataclass(slots=True)
class EditedTree:
    """The listings that some edits change, and by how many paths and bytes the tree grows."""

    listings: dict[str, trees.Entries]
    paths: int = 0
    size: int = 0

    def write(self, writer: SnapshotWriter) -> bytes:
        """Store the listings. Returns the hash of the top one."""
        for path in sorted(self.listings.keys() - {""}, reverse=True):
            folder, name = split(path)
            around = self.listings[folder]
            around[name] = around[name]._replace(hash=trees.build(writer, self.listings[path]).hash)
        return trees.build(writer, self.listings[""]).hash


def edited(tx: Transaction, root: bytes | None, edits: Edits) -> EditedTree:
    """A stored tree, or an empty one, with these edits. A folder that is there already keeps what is in it."""
    tree = EditedTree({"": trees.entries_of(tx, root) if root else {}})
    for path in sorted(edits):  # a folder sorts before what is in it
        folder, name = split(path)
        entries, node = _listing(tx, tree, folder), edits[path]
        old = entries.pop(name, None)
        if old and node and is_folder(old) and is_folder(node):
            entries[name] = old._replace(mode=node.mode)
            continue
        for each in _with_contents(tx, old):
            tree.paths -= 1
            tree.size -= each.size
        if node:
            entries[name] = node
            tree.paths += 1
            tree.size += node.size
        if is_folder(node):
            tree.listings[path] = {}
    return tree


def _listing(tx: Transaction, tree: EditedTree, path: str) -> trees.Entries:
    if path not in tree.listings:
        folder, name = split(path)
        node = _listing(tx, tree, folder).get(name)
        if node is None or not is_folder(node):
            raise NoFolder(path)
        tree.listings[path] = trees.entries_of(tx, node.hash)
    return tree.listings[path]


def _with_contents(tx: Transaction, node: FileNode | None) -> Iterator[FileNode]:
    if node:
        yield node
    if node and is_folder(node):
        for each in trees.entries_of(tx, node.hash).values():
            yield from _with_contents(tx, each)
