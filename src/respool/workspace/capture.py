"""Makes snapshots: of a folder, of an earlier one with a path added, and of the two ends of some moves."""

from collections.abc import Collection, Sequence
from pathlib import Path

from respool.config.settings import Settings
from respool.errors import Conflict
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.tables.snapshots import Gone
from respool.workspace import ignoring, trees
from respool.workspace.blocking_store import Draft, Vault, load
from respool.workspace.changes import (
    FileNode,
    Kind,
    Move,
    Reason,
    Snapshot,
    Step,
    ancestors,
    is_folder,
    split,
)
from respool.workspace.disk import Blocked, open_disk
from respool.workspace.memory import Memories, Memory
from respool.workspace.reader import LeftOut, Reader, closing_fd, explain_root
from respool.workspace.walk import Walk


def take(
    vault: Vault, settings: Settings, memories: Memories, root: Path, forced: Collection[str]
) -> Snapshot:
    try:
        snapshot, memory = _take(vault, settings, root, forced, memories.recall(root))
    except Gone:
        snapshot, memory = _take(vault, settings, root, forced, Memory())
    except StorageUnavailable:
        if not vault.is_vital:
            raise
        return Draft(vault).fail("The disk was full.")
    memories.keep(root, memory)
    return snapshot


def _take(
    vault: Vault, settings: Settings, root: Path, forced: Collection[str], memory: Memory
) -> tuple[Snapshot, Memory]:
    reader = Reader(settings)
    with vault.draft() as draft:
        walk = Walk(reader, draft, settings.snapshots, forced, lambda: vault.is_cancelled)
        try:
            with closing_fd(reader.open_root(root)) as fd:
                digest, top = walk.folder(fd, "", ignoring.inherited(reader, root), memory.top)
        except (OSError, LeftOut) as error:
            return draft.fail(explain_root(root, error)), memory
        snapshot = draft.finish(digest, walk.lacks, builds_on=memory.snapshot_id)
    return snapshot, Memory(snapshot.id, top, walk.entries)


def amend(vault: Vault, settings: Settings, snapshot: Snapshot, root: Path, path: str) -> Snapshot:
    names = path.split("/")
    listings = vault.read(lambda tx: _listings_down_to_ignored(tx, snapshot.id, names))
    if not listings:
        return snapshot
    names = names[: len(listings)]
    ignored = "/".join(names)
    with vault.draft() as draft:
        walk = Walk(Reader(settings), draft, settings.snapshots, [path], lambda: vault.is_cancelled)
        try:
            with open_disk(root, settings) as disk, disk.folder(split(ignored)[0]) as fd:
                node = walk.ignored_entry(fd, ignored)
        except Blocked as blocked:
            if blocked.reason:
                return snapshot
            node = None
        except Conflict:  # the workspace is gone, so the path stays unknown
            return snapshot
        return draft.finish(_graft(draft, listings, names, node), (*snapshot.lacks, *walk.lacks), snapshot.id)


def _listings_down_to_ignored(tx: Transaction, snapshot_id: int, names: list[str]) -> list[trees.Entries]:
    """The listings from the top folder to the one with an ignored entry on this path; none if there is none."""
    hashes = [load(tx, snapshot_id)[1]]
    for name in names:
        node = trees.find(tx, hashes[-1], name)
        if node and node.reason is Reason.IGNORED:
            return [trees.entries_of(tx, digest) for digest in hashes]
        if node is None or node.kind is not Kind.FOLDER:
            break
        hashes.append(node.hash)
    return []


def _graft(draft: Draft, listings: list[trees.Entries], names: list[str], node: FileNode | None) -> bytes:
    """The hash of the first listing, once `node` is at the end of `names`."""
    entries = listings[0]
    replaced = entries.pop(names[0])
    if len(names) > 1:
        node = replaced._replace(hash=_graft(draft, listings[1:], names[1:], node))
    if node:
        entries[names[0]] = node
    return trees.build(draft, entries).hash


def record(draft: Draft, moves: Sequence[Move]) -> Step:
    """Two snapshots that differ by just these moves, and hold nothing else but the folders around them."""
    around = {folder: FileNode(Kind.FOLDER, 0o755) for move in moves for folder in ancestors(move.path)}
    before = _store(draft, {**around, **{move.path: move.current for move in moves}})
    after = _store(draft, {**around, **{move.path: move.target for move in moves}})
    return Step(before.id, after.id)


def _store(draft: Draft, nodes: dict[str, FileNode | None]) -> Snapshot:
    listings: dict[str, trees.Entries] = {}
    for path in sorted(nodes, reverse=True):
        if node := nodes[path]:
            if is_folder(node):
                node = node._replace(hash=trees.build(draft, listings.pop(path, {})).hash)
            folder, name = split(path)
            listings.setdefault(folder, {})[name] = node
    return draft.finish(trees.build(draft, listings.get("", {})).hash)
