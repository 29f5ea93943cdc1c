"""Makes snapshots: of a folder, of an earlier one with a path added, and of the two ends of some moves."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from respool.config.settings import Settings
from respool.errors import Conflict
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.tables.snapshots import Gone
from respool.workspace import trees
from respool.workspace.blocking_store import BlockingStore, SnapshotWriter, load
from respool.workspace.changes import (
    FileNode,
    GitMove,
    Kind,
    Move,
    Repositories,
    SkipReason,
    Snapshot,
    Step,
    ancestors,
    is_folder,
    split,
)
from respool.workspace.disk import Blocked, open_disk
from respool.workspace.git_survey import GitSurvey, WrongGuess
from respool.workspace.identity import folder_id
from respool.workspace.reader import FileReader, LeftOut, closing_fd, explain_root
from respool.workspace.stat_cache import StatCache, StatCaches
from respool.workspace.walk import Walk


def take(
    store: BlockingStore, settings: Settings, caches: StatCaches, root: Path, forced: Collection[str]
) -> Snapshot:
    try:
        snapshot, cache = _take(store, settings, root, forced, caches.get(root))
    except Gone:
        snapshot, cache = _take(store, settings, root, forced, StatCache())
    except StorageUnavailable:
        if not store.is_vital:
            raise
        return SnapshotWriter(store).fail("The disk was full.")
    caches.put(root, cache)
    return replace(snapshot, folder_id=folder_id(root))


def _take(
    store: BlockingStore,
    settings: Settings,
    root: Path,
    forced: Collection[str],
    cache: StatCache,
    *,
    may_guess: bool = True,
) -> tuple[Snapshot, StatCache]:
    reader = FileReader(settings)
    with store.writer() as writer, closing(GitSurvey(root, may_guess=may_guess)) as survey:
        walk = Walk(root, reader, writer, survey, settings.snapshots, forced, lambda: store.is_cancelled)
        try:
            with closing_fd(reader.open_root(root)) as fd:
                digest, top = walk.workspace(fd, cache.top)
            repositories = survey.finish()
        except WrongGuess:
            return _take(store, settings, root, forced, cache, may_guess=False)
        except (OSError, LeftOut) as error:
            return writer.fail(explain_root(root, error)), cache
        snapshot = writer.finish(digest, walk.lacks, cache.snapshot_id, repositories)
    return snapshot, StatCache(snapshot.id, top, walk.entries)


def amend(store: BlockingStore, settings: Settings, snapshot: Snapshot, root: Path, path: str) -> Snapshot:
    names = path.split("/")
    listings = store.read(lambda tx: _listings_down_to_ignored(tx, snapshot.id, names))
    if not listings:
        return snapshot
    names = names[: len(listings)]
    ignored = "/".join(names)
    with store.writer() as writer, closing(GitSurvey(root, may_guess=False)) as survey:
        reader = FileReader(settings)
        walk = Walk(root, reader, writer, survey, settings.snapshots, [path], lambda: store.is_cancelled)
        try:
            with open_disk(root, settings) as disk, disk.folder(split(ignored)[0]) as fd:
                node = walk.ignored_entry(fd, ignored, listings[-1][names[-1]].reason or SkipReason.IGNORED)
        except Blocked as blocked:
            if blocked.reason:
                return snapshot
            node = None
        except Conflict:  # the workspace is gone, so the path stays unknown
            return snapshot
        return writer.finish(
            _graft(writer, listings, names, node),
            (*snapshot.lacks, *walk.lacks),
            snapshot.id,
            snapshot.repositories,
        )


def _listings_down_to_ignored(tx: Transaction, snapshot_id: int, names: list[str]) -> list[trees.Entries]:
    """The listings from the top folder to the one with an ignored entry on this path; none if there is none."""
    hashes = [load(tx, snapshot_id)[1]]
    for name in names:
        node = trees.find(tx, hashes[-1], name)
        if node and node.reason and node.reason.is_ignored:
            return [trees.entries_of(tx, digest) for digest in hashes]
        if node is None or node.kind is not Kind.FOLDER:
            break
        hashes.append(node.hash)
    return []


def _graft(
    writer: SnapshotWriter, listings: list[trees.Entries], names: list[str], node: FileNode | None
) -> bytes:
    """The hash of the first listing, once `node` is at the end of `names`."""
    entries = listings[0]
    replaced = entries.pop(names[0])
    if len(names) > 1:
        node = replaced._replace(hash=_graft(writer, listings[1:], names[1:], node))
    if node:
        entries[names[0]] = node
    return trees.build(writer, entries).hash


def record(writer: SnapshotWriter, moves: Sequence[Move], git_moves: Sequence[GitMove] = ()) -> Step:
    """Two snapshots that differ by just these moves, and hold nothing else but the folders around them."""
    around = {folder: FileNode(Kind.FOLDER, 0o755) for move in moves for folder in ancestors(move.path)}
    currents = {move.path: _marked(move.current, move.is_secret) for move in moves}
    targets = {move.path: _marked(move.target, move.is_secret) for move in moves}
    before = write_nodes(writer, {**around, **currents}, {each.path: each.current for each in git_moves})
    after = write_nodes(writer, {**around, **targets}, {each.path: each.target for each in git_moves})
    return Step(before.id, after.id, git="rewind")


def write_nodes(
    writer: SnapshotWriter, nodes: dict[str, FileNode | None], repositories: Repositories
) -> Snapshot:
    """A snapshot of these paths, whose contents are stored already."""
    listings: dict[str, trees.Entries] = {}
    for path in sorted(nodes, reverse=True):
        if node := nodes[path]:
            if is_folder(node):
                node = node._replace(hash=trees.build(writer, listings.pop(path, {})).hash)
            folder, name = split(path)
            listings.setdefault(folder, {})[name] = node
    return writer.finish(trees.build(writer, listings.get("", {})).hash, repositories=repositories)


def _marked(node: FileNode | None, is_secret: bool) -> FileNode | None:
    return node._replace(is_secret=True) if node and node.hash and is_secret else node
