"""What the times of files tell at the end of a run: what changed beside its workspace, and what changed too late."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from respool.config.settings import Settings
from respool.workspace import git, ignoring
from respool.workspace.changes import ancestors, is_within, join, split
from respool.workspace.reader import FileReader, LeftOut

MAX_NAMED = 100


def changed_outside(settings: Settings, root: Path, since_ms: int) -> list[str]:
    """Paths in the rest of the repository around `root` that have changed, as seen from the workspace.

    It looks into the folders that hold tracked files, so it walks no dependencies.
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
    changed = (
        path
        for folder, names in tracked.items()
        for path in _changed_in(top, folder, names, since_ms * 10**6)
        if path not in skipped and not ignoring.is_ignored(rebuildable, split(path)[1], is_folder=True)
    )
    return sorted(os.path.relpath(top / path, root) for path in islice(changed, MAX_NAMED))


def changed_after(root: Path, paths: Iterable[str], moment_ms: int) -> list[str]:
    """Those of `paths` that were changed, or may have been removed, after a moment."""
    return [path for path in paths if _last_change_ns(root / path) > moment_ms * 10**6]


def _is_ignored(settings: Settings, top: Path, root: Path) -> bool:
    try:
        return ignoring.inherited(FileReader(settings), top, root, git.repository_at(top).excludes()) is None
    except (OSError, LeftOut):  # the snapshot has failed too, and says why
        return True


def _changed_in(top: Path, folder: str, tracked: set[str], since_ns: int) -> Iterator[str]:
    present = set()
    with suppress(OSError), os.scandir(top / folder) as entries:
        for entry in entries:
            present.add(entry.name)
            if entry.stat(follow_symlinks=False).st_ctime_ns >= since_ns:
                yield join(folder, entry.name)
    if tracked - present and _last_change_ns(top / folder) >= since_ns:
        yield from (join(folder, name) for name in sorted(tracked - present))


def _last_change_ns(path: Path) -> int:
    """That of the path or, if it is gone, of the nearest folder around it."""
    for each in (path, *path.parents):
        with suppress(OSError):
            return each.lstat().st_ctime_ns
    return 0
