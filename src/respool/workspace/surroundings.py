"""What the times of files tell at the end of a run: what changed beside its workspace, and what changed too late."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from respool.config.settings import Settings
from respool.workspace import git, ignoring
from respool.workspace.changes import ancestors, is_within, join, split
from respool.workspace.reader import FileReader, LeftOut

MAX_NAMED = 100
MAX_UNTRACKED_ENTRIES = 10_000


class _Entry(NamedTuple):
    path: str
    is_folder: bool
    changed_ns: int


def changed_outside(settings: Settings, root: Path, since_ms: int) -> list[str]:
    """Paths in the rest of the repository around `root` that have changed, as seen from the workspace.

    It looks into all folders that hold tracked files, and into so many others. It walks no dependencies.
    """
    top = git.top_around(root)
    if top is None or top == root or _is_ignored(settings, top, root):
        return []
    inside = root.relative_to(top).as_posix()
    tracked: dict[str, set[str]] = {folder: set() for folder in ("", *ancestors(inside))}
    for path in git.repository_at(top).tracked():
        if not is_within(path, inside):
            folder, name = split(path)
            tracked.setdefault(folder, set()).add(name)
    for folder in list(tracked):
        for around in ancestors(folder):
            tracked.setdefault(around, set())
    skipped = {inside, ".git", *tracked, os.path.relpath(settings.data, top)}
    rebuildable = ignoring.rules_of(settings.snapshots.rebuildable)

    def is_watched(path: str) -> bool:
        name = split(path)[1]
        return (
            path not in skipped
            and name != ".git"
            and not ignoring.is_ignored(rebuildable, name, is_folder=True)
        )

    since_ns = since_ms * 10**6
    beside = [each for folder in tracked for each in _entries(top, folder) if is_watched(each.path)]
    entries = [*beside, *islice(_below(top, beside, is_watched), MAX_UNTRACKED_ENTRIES)]
    changed = [each.path for each in entries if each.changed_ns >= since_ns]
    present = {each.path for each in beside}
    for folder, names in tracked.items():
        removed = [
            path for name in sorted(names) if (path := join(folder, name)) not in present and is_watched(path)
        ]
        if removed and _last_change_ns(top / folder) >= since_ns:
            changed += removed
    return sorted(os.path.relpath(top / path, root) for path in changed[:MAX_NAMED])


def changed_after(root: Path, paths: Iterable[str], moment_ms: int) -> list[str]:
    """Those of `paths` that were changed, or may have been removed, after a moment."""
    return [path for path in paths if _last_change_ns(root / path) > moment_ms * 10**6]


def _is_ignored(settings: Settings, top: Path, root: Path) -> bool:
    try:
        return ignoring.inherited(FileReader(settings), top, root, git.repository_at(top).excludes()) is None
    except (OSError, LeftOut):  # the snapshot has failed too, and says why
        return True


def _entries(top: Path, folder: str) -> Iterator[_Entry]:
    with suppress(OSError), os.scandir(top / folder) as entries:
        for entry in entries:
            status = entry.stat(follow_symlinks=False)
            yield _Entry(join(folder, entry.name), stat.S_ISDIR(status.st_mode), status.st_ctime_ns)


def _below(top: Path, entries: Iterable[_Entry], is_watched: Callable[[str], bool]) -> Iterator[_Entry]:
    """What is in those that are folders, nearest first."""
    waiting = deque(each.path for each in entries if each.is_folder)
    while waiting:
        for entry in _entries(top, waiting.popleft()):
            if is_watched(entry.path):
                yield entry
                if entry.is_folder:
                    waiting.append(entry.path)


def _last_change_ns(path: Path) -> int:
    """That of the path or, if it is gone, of the nearest folder around it."""
    for each in (path, *path.parents):
        with suppress(OSError):
            return each.lstat().st_ctime_ns
    return 0
