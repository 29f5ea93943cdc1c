"""One pass over a workspace, which stores what is new. An unchanged file costs one `lstat`."""

import os
import stat
import time
from collections.abc import Callable, Collection
from concurrent.futures import CancelledError

from respool.config.limits import SnapshotSettings
from respool.workspace import ignoring, trees
from respool.workspace.blocking_store import SnapshotWriter
from respool.workspace.changes import (
    FileNode,
    Kind,
    MissingPath,
    SkipReason,
    ancestors,
    is_folder,
    join,
    split,
    unknown,
)
from respool.workspace.ignoring import Rules
from respool.workspace.reader import FOLDER_FLAGS, FileReader, LeftOut, lstat, stamp_of
from respool.workspace.stat_cache import BLANK, FolderCache, IgnoreScope, Seen, settled_stamp

MAX_DEPTH = 100

_NO_NAMES: frozenset[str] = frozenset()


class _Visit:
    """A folder that is being walked."""

    __slots__ = ("cache", "fd", "folders", "path", "scope", "trusted")

    def __init__(self, fd: int, path: str, scope: IgnoreScope, cache: FolderCache) -> None:
        self.fd, self.path, self.scope, self.cache = fd, path, scope, cache
        self.trusted = cache.seen if cache.scope == scope else {}  # with the verdicts of the ignore rules
        self.folders: dict[str, FolderCache] = {}


class Walk:
    """Walks a workspace within the limits of a snapshot, and collects what it has to leave out."""

    def __init__(
        self,
        reader: FileReader,
        writer: SnapshotWriter,
        caps: SnapshotSettings,
        forced: Collection[str],
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._reader, self._writer, self._is_cancelled = reader, writer, is_cancelled
        self._forced = _names_by_folder(forced)
        self._max_entries = caps.max_files
        self._room = caps.max_total_bytes
        self._deadline = time.monotonic() + caps.max_seconds
        self.entries = 0
        self.lacks: list[MissingPath] = []

    def folder(
        self, fd: int, path: str, rules: Rules | None, cache: FolderCache
    ) -> tuple[bytes, FolderCache]:
        """The hash of an open folder's listing, and what to remember of it."""
        names = sorted(os.listdir(fd))
        if self.entries + len(names) > self._max_entries:
            raise LeftOut(SkipReason.TOO_MANY_FILES)
        self.entries += len(names)
        if rules is not None:
            rules = ignoring.with_own(rules, self._reader, fd, names)
        visit = _Visit(fd, path, IgnoreScope(rules, self._forced.get(path, _NO_NAMES)), cache)
        seen, edits = self._look_at_all(visit, names)
        if cache.tree is None:
            tree = trees.build(self._writer, edits)
        else:
            removals = dict.fromkeys(cache.seen.keys() - seen.keys())
            tree = trees.update(self._writer, cache.tree, {**edits, **removals})
        return tree.hash, FolderCache(visit.scope, seen, visit.folders, tree)

    def ignored_entry(self, fd: int, path: str) -> FileNode | None:
        """An ignored entry of an open folder, with only the forced paths in it covered."""
        folder, name = split(path)
        seen = self._look(_Visit(fd, folder, IgnoreScope(None, self._forced[folder]), BLANK), name)
        return seen[1] if seen else None

    def _look_at_all(self, visit: _Visit, names: list[str]) -> tuple[dict[str, Seen], dict[str, FileNode]]:
        """All entries, and those that are new or changed. This loop is nearly all of a snapshot's time."""
        seen, edits = {}, {}
        fd, cached, status_of = visit.fd, visit.trusted.get, os.stat
        for name in names:
            known = cached(name)
            if known and known[0] and (size := known[1].size) <= self._room:
                try:
                    if stamp_of(status_of(name, dir_fd=fd, follow_symlinks=False)) == known[0]:
                        seen[name] = known
                        self._room -= size
                        continue
                except OSError:
                    pass  # the closer look says what is wrong
            if found := self._look(visit, name):
                seen[name] = found
                if found[1] != visit.cache.seen.get(name, (None, None))[1]:
                    edits[name] = found[1]
        return seen, edits

    def _look(self, visit: _Visit, name: str) -> Seen | None:
        try:
            self._check_time()
            now = time.time_ns()
            status = lstat(visit.fd, name)
            if status is None:
                return None
            if reason := self._reason_to_skip(visit, name, stat.S_ISDIR(status.st_mode)):
                return stamp_of(status), unknown(reason)
            if stat.S_ISDIR(status.st_mode):
                return None, self._subfolder(visit, name, status)
            return settled_stamp(status, now), self._file(visit, name, status)
        except FileNotFoundError:
            return None
        except (OSError, LeftOut) as error:
            reason = error.reason if isinstance(error, LeftOut) else SkipReason.UNREADABLE
            if not reason.is_on_purpose:
                self.lacks.append(MissingPath(join(visit.path, name), reason))
            return None, unknown(reason)

    def _reason_to_skip(self, visit: _Visit, name: str, is_a_folder: bool) -> SkipReason | None:
        if is_a_folder and (known := visit.trusted.get(name)) and is_folder(known[1]):
            return None
        if name.lower() == ".git":
            return SkipReason.GIT
        rules, forced = visit.scope
        if name not in forced and (rules is None or ignoring.is_ignored(rules, name, is_a_folder)):
            return SkipReason.IGNORED
        return None

    def _subfolder(self, visit: _Visit, name: str, status: os.stat_result) -> FileNode:
        path = join(visit.path, name)
        rules, forced = visit.scope
        self._reader.refuse_own(status)
        if path.count("/") >= MAX_DEPTH:
            raise LeftOut(SkipReason.TOO_DEEP)
        if rules:
            is_only_forced = name in forced and ignoring.is_ignored(rules, name, is_folder=True)
            rules = None if is_only_forced else ignoring.descend(rules, name)
        fd = os.open(name, FOLDER_FLAGS, dir_fd=visit.fd)
        try:
            digest, visit.folders[name] = self.folder(fd, path, rules, visit.cache.folders.get(name, BLANK))
        finally:
            os.close(fd)
        return FileNode(Kind.FOLDER, stat.S_IMODE(status.st_mode), 0, digest)

    def _file(self, visit: _Visit, name: str, status: os.stat_result) -> FileNode:
        self._reader.admit(status)
        if status.st_size > self._room:
            raise LeftOut(SkipReason.TOO_MANY_BYTES)
        stamp, node = visit.cache.seen.get(name, (None, None))
        if not (node and node.hash and stamp == stamp_of(status)):
            stored = node and node.hash
            node, data = self._reader.read(visit.fd, name, status)
            if node.hash != stored:
                self._writer.add(data, digest=node.hash)
        self._room -= node.size
        return node

    def _check_time(self) -> None:
        if self._is_cancelled():
            raise CancelledError
        if time.monotonic() > self._deadline:
            raise LeftOut(SkipReason.OUT_OF_TIME)


def _names_by_folder(paths: Collection[str]) -> dict[str, frozenset[str]]:
    """For each folder, the names in it that are among the paths or lead to one."""
    names: dict[str, set[str]] = {}
    for path in paths:
        for folder, name in map(split, (path, *ancestors(path))):
            names.setdefault(folder, set()).add(name)
    return {folder: frozenset(found) for folder, found in names.items()}
