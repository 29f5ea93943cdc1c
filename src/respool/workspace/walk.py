"""One pass over a workspace, which stores what is new. An unchanged file costs one `lstat`."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import CancelledError
from itertools import repeat
from pathlib import Path

from respool.config.limits import SnapshotSettings
from respool.workspace import git, ignoring, stat_cache, trees
from respool.workspace.blocking_store import SnapshotWriter
from respool.workspace.changes import (
    FileNode,
    Kind,
    MissingPath,
    SkipReason,
    ancestors,
    join,
    split,
    unknown,
)
from respool.workspace.git_survey import GitSurvey
from respool.workspace.identity import not_covered
from respool.workspace.ignoring import Rules
from respool.workspace.reader import FOLDER_FLAGS, FileReader, LeftOut, lstat, stamp_of
from respool.workspace.stat_cache import BLANK, FolderCache, IgnoreScope, Seen, Stamp, settled_stamp

MAX_DEPTH = 100

_NO_NAMES: frozenset[str] = frozenset()
_UNSEEN: Seen = (None, FileNode(Kind.UNKNOWN))
# An ignored file as small as this is held even when others have used up the room for them.
_TINY_BYTES = 64 * 1024
# Tools put these into folders of theirs, whatever those are called.
_REBUILDABLE_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg")


class _Visit:
    """A folder that is being walked. `repository` is the path of the nearest one around it, if there is one."""

    __slots__ = ("cache", "fd", "folders", "ignored", "path", "repository", "scope", "trusted")

    def __init__(
        self, fd: int, path: str, scope: IgnoreScope, cache: FolderCache, repository: str | None
    ) -> None:
        self.fd, self.path, self.scope, self.cache, self.repository = fd, path, scope, cache, repository
        self.trusted = cache.seen if cache.scope == scope else {}  # with the verdicts of the ignore rules
        self.folders: dict[str, FolderCache] = {}
        self.ignored: dict[str, Stamp | None] = {}


class Walk:
    """Walks a workspace within the limits of a snapshot. It collects what it leaves out."""

    def __init__(
        self,
        root: Path,
        reader: FileReader,
        writer: SnapshotWriter,
        survey: GitSurvey,
        caps: SnapshotSettings,
        forced: Collection[str],
        is_cancelled: Callable[[], bool],
    ) -> None:
        self._root, self._reader, self._writer, self._is_cancelled = root, reader, writer, is_cancelled
        self._survey, self._caps = survey, caps
        self._forced = _names_by_folder(forced)
        self._rebuildable = ignoring.rules_of(caps.rebuildable)
        self._room = caps.max_total_bytes
        self._ignored_room = caps.max_ignored_total_bytes
        self._deadline = time.monotonic() + caps.max_seconds
        self._stamping_devices = stat_cache.devices_that_stamp_folders()
        self._way_in = ""  # from the top of a repository around the workspace
        self.entries = 0
        self.lacks: list[MissingPath] = []

    def workspace(self, fd: int, cache: FolderCache) -> tuple[bytes, FolderCache]:
        """The hash of the open workspace's listing, and what to remember of it."""
        rules, repository = self._surroundings()
        now = time.time_ns()
        return self._folder(fd, "", self._folder_stamp(os.fstat(fd), now), rules, None, cache, repository)

    def _surroundings(self) -> tuple[Rules, str | None]:
        """The ignore rules that the workspace inherits, and the path of the repository around it."""
        top = git.top_around(self._root)
        if top == self._root:
            return (), None
        excludes = git.repository_at(top or self._root).excludes()
        rules = ignoring.inherited(self._reader, top, self._root, excludes) if top else None
        if top is None or rules is None:
            # The user's own ignore file counts without a repository too, as in a copy of one.
            return (() if top else ignoring.from_files(excludes)), None
        self._way_in = self._root.relative_to(top).as_posix()
        path = os.path.relpath(top, self._root)
        self._survey.note(path)
        return rules, path

    def ignored_entry(self, fd: int, path: str, reason: SkipReason) -> FileNode | None:
        """An entry of an open folder that was left out for `reason`, with only the forced paths in it covered."""
        folder, name = split(path)
        seen = self._look(
            _Visit(fd, folder, IgnoreScope(None, self._forced[folder], reason), BLANK, None), name
        )
        return seen[1] if seen else None

    def _folder(
        self,
        fd: int,
        path: str,
        stamp: Stamp | None,
        rules: Rules | None,
        skip: SkipReason | None,
        cache: FolderCache,
        repository: str | None,
    ) -> tuple[bytes, FolderCache]:
        has_same_names = stamp is not None and stamp == cache.stamp
        names = cache.seen if has_same_names else sorted(os.listdir(fd))
        if self.entries + len(names) > self._caps.max_files:
            raise LeftOut(SkipReason.TOO_MANY_FILES)
        self.entries += len(names)
        if rules is not None:
            excludes: list[bytes] = []
            if ".git" in names:
                repository, excludes = path, self._survey.note(path).excludes()
            rules = ignoring.with_own(rules, self._reader, fd, names, excludes)
        visit = _Visit(
            fd, path, IgnoreScope(rules, self._forced.get(path, _NO_NAMES), skip), cache, repository
        )
        if has_same_names and visit.trusted:
            news = self._look_at_all(visit, visit.trusted.items())
        else:
            known = map(visit.trusted.get, names, repeat(_UNSEEN))
            news = self._look_at_all(visit, zip(names, known, strict=True))
            news |= dict.fromkeys(cache.seen.keys() - names)
        seen, tree = self._updated(cache, news) if news or not cache.tree else (cache.seen, cache.tree)
        if len(seen) < len(names):  # one went while we looked
            stamp = None
        fresh = FolderCache(stamp, visit.scope, seen, visit.folders, tree, visit.ignored)
        # Keeping the old objects spares the garbage collector, which is slow over thousands of folders.
        return tree.hash, fresh if news or fresh != cache else cache

    def _look_at_all(self, visit: _Visit, entries: Iterable[tuple[str, Seen]]) -> dict[str, Seen | None]:
        """The entries that are not as the cache has them. This loop is nearly all of a snapshot's time."""
        news = {}
        fd, status_of = visit.fd, os.lstat
        for name, (stamp, node) in entries:
            if stamp and node.size <= self._room:
                try:
                    if stamp_of(status_of(name, dir_fd=fd)) == stamp:
                        self._room -= node.size
                        continue
                except OSError:
                    pass  # the closer look says what is wrong
            found = self._look(visit, name)
            if found != visit.cache.seen.get(name):
                news[name] = found
        return news

    def _updated(
        self, cache: FolderCache, news: dict[str, Seen | None]
    ) -> tuple[dict[str, Seen], trees.Tree]:
        """A folder's entries with the news, where `None` is one that has gone, and their stored listing."""
        seen = cache.seen.copy()
        edits: dict[str, FileNode | None] = {}
        for name, found in news.items():
            if found is None:
                del seen[name]
                edits[name] = None
                continue
            if name not in seen or seen[name][1] != found[1]:
                edits[name] = found[1]
            seen[name] = found
        if not news.keys() <= cache.seen.keys():
            seen = {name: seen[name] for name in sorted(seen)}
        if cache.tree:
            return seen, trees.update(self._writer, cache.tree, edits)
        return seen, trees.build(self._writer, {name: node for name, (_, node) in seen.items()})

    def _look(self, visit: _Visit, name: str) -> Seen | None:
        status = None
        try:
            self._check_time()
            now = time.time_ns()
            status = lstat(visit.fd, name)
            if status is None:
                return None
            if name.lower() == ".git":
                raise LeftOut(SkipReason.GIT)
            if self._is_ignored(visit, name, stat.S_ISDIR(status.st_mode)):
                visit.ignored[name] = settled_stamp(status, now)
                return None, self._ignored(visit, name, status, now)
            if stat.S_ISDIR(status.st_mode):
                rules = ignoring.descend(visit.scope.rules or (), name)
                return None, self._subfolder(visit, name, status, now, rules, None)
            return settled_stamp(status, now), self._file(visit, name, status)
        except FileNotFoundError:
            return None
        except (OSError, LeftOut) as error:
            reason = error.reason if isinstance(error, LeftOut) else SkipReason.UNREADABLE
            if not reason.is_on_purpose:
                self.lacks.append(MissingPath(join(visit.path, name), reason))
            if status is None or reason in (SkipReason.OWN_DATA, SkipReason.SPECIAL):
                return None, unknown(reason)
            return None, not_covered(visit.fd, name, status, reason)

    def _is_ignored(self, visit: _Visit, name: str, is_a_folder: bool) -> bool:
        if is_a_folder and visit.trusted and name in visit.cache.folders:
            return name in visit.cache.ignored
        return visit.scope.rules is None or ignoring.is_ignored(visit.scope.rules, name, is_a_folder)

    def _ignored(self, visit: _Visit, name: str, status: os.stat_result, now: int) -> FileNode:
        """What the ignore rules match is held if git tracks it, if a file tool wrote it, or if it is small."""
        is_tracked = self._is_tracked(visit, name)
        skip = visit.scope.skip or self._reason_not_to_hold(visit, name, status)
        if skip and not (is_tracked or name in visit.scope.forced):
            raise LeftOut(skip)
        if stat.S_ISDIR(status.st_mode):
            return self._subfolder(visit, name, status, now, None, skip)
        node = self._file(visit, name, status)
        if is_tracked:
            return node
        self._ignored_room -= node.size
        return node._replace(is_secret=True)

    def _reason_not_to_hold(self, visit: _Visit, name: str, status: os.stat_result) -> SkipReason | None:
        caps, is_a_folder = self._caps, stat.S_ISDIR(status.st_mode)
        if ignoring.is_ignored(self._rebuildable, name, is_a_folder):
            return SkipReason.REBUILDABLE
        if not is_a_folder:
            limit = min(
                caps.max_ignored_file_bytes, caps.max_file_bytes, max(self._ignored_room, _TINY_BYTES)
            )
            return None if caps.hold_ignored and status.st_size <= limit else SkipReason.IGNORED
        folder = self._root / visit.path / name
        if any(os.path.lexists(folder / mark) for mark in _REBUILDABLE_MARKS):
            return SkipReason.REBUILDABLE
        is_counted = visit.scope.rules is None  # with the ignored folder that it is in
        return None if caps.hold_ignored and (is_counted or self._is_small(folder)) else SkipReason.IGNORED

    def _is_small(self, folder: Path) -> bool:
        """Whether a folder holds few enough entries. It stops counting at the limit."""
        room, waiting = self._caps.max_ignored_folder_files, [str(folder)]
        while waiting:
            try:
                with os.scandir(waiting.pop()) as entries:
                    for entry in entries:
                        room -= 1
                        if room < 0:
                            return False
                        is_entered = entry.is_dir(follow_symlinks=False) and entry.name != ".git"
                        if is_entered and not ignoring.is_ignored(self._rebuildable, entry.name, True):
                            waiting.append(entry.path)
            except OSError:
                return False
        return True

    def _is_tracked(self, visit: _Visit, name: str) -> bool:
        top = visit.repository
        if top is None:
            return False
        path = join(visit.path, name)
        is_around = top.partition("/")[0] == ".."
        return self._survey.is_tracked(
            top, join(self._way_in, path) if is_around else path.removeprefix(f"{top}/")
        )

    def _subfolder(
        self,
        visit: _Visit,
        name: str,
        status: os.stat_result,
        now: int,
        rules: Rules | None,
        skip: SkipReason | None,
    ) -> FileNode:
        path = join(visit.path, name)
        self._reader.refuse_own(status)
        if path.count("/") >= MAX_DEPTH:
            raise LeftOut(SkipReason.TOO_DEEP)
        stamp, cache = self._folder_stamp(status, now), visit.cache.folders.get(name, BLANK)
        fd = os.open(name, FOLDER_FLAGS, dir_fd=visit.fd)
        try:
            digest, visit.folders[name] = self._folder(fd, path, stamp, rules, skip, cache, visit.repository)
        finally:
            os.close(fd)
        return FileNode(Kind.FOLDER, stat.S_IMODE(status.st_mode), 0, digest)

    def _folder_stamp(self, status: os.stat_result, now: int) -> Stamp | None:
        """What shows later that a folder still has the same names, if anything can."""
        if status.st_dev not in self._stamping_devices:
            return None
        stamp = settled_stamp(status, now)
        return stamp and (*stamp, status.st_dev)

    def _file(self, visit: _Visit, name: str, status: os.stat_result) -> FileNode:
        self._reader.admit(status)
        if status.st_size > self._room:
            raise LeftOut(SkipReason.TOO_MANY_BYTES)
        stamp, node = visit.cache.seen.get(name, (None, None))
        if not (node and node.hash and (stamp or visit.cache.ignored.get(name)) == stamp_of(status)):
            stored = node and node.hash
            node, data = self._reader.read(visit.fd, name, status)
            if node.hash != stored:
                self._writer.add(data, digest=node.hash)
        self._room -= node.size
        return node._replace(is_secret=False) if node.is_secret else node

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
