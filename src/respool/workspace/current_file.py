"""One file as it is on the disk now, and whether git ignores it."""

import os
from dataclasses import dataclass
from pathlib import Path

from respool.config.settings import Settings
from respool.workspace import git, ignoring
from respool.workspace.changes import FileNode, split, unknown
from respool.workspace.disk import Blocked, open_disk
from respool.workspace.reader import FOLDER_FLAGS, FileReader, LeftOut, closing_fd


@dataclass(frozen=True, slots=True)
class CurrentFile:
    """`node` is None if nothing is there. `matches_ignore_rules` may hold of a file that git tracks too."""

    node: FileNode | None = None
    data: bytes = b""
    matches_ignore_rules: bool = False
    is_tracked: bool = False


def read_current(settings: Settings, path: Path, workspaces: list[Path]) -> CurrentFile:
    """Read a path in some workspaces, which are given from the outermost in. No link is followed. This blocks."""
    root = next(filter(os.path.isdir, reversed(workspaces)), None)
    if root is None:
        return CurrentFile()
    relative = path.relative_to(root).as_posix()
    try:
        with open_disk(root, settings) as disk, disk.folder(split(relative)[0]) as fd:
            node, data = disk.read(fd, relative)
    except Blocked as blocked:
        return CurrentFile(unknown(blocked.reason) if blocked.reason else None)
    top = git.top_around(path.parent)
    is_tracked = top is not None and git.holds(git.repository_at(top).tracked(), str(path.relative_to(top)))
    # As in a snapshot, a repository that ignores a workspace whole, such as one of dotfiles, has no say in it.
    is_governed = top is not None and (top.is_relative_to(root) or not _matches(settings, top, root))
    starts = workspaces
    if top:
        starts = [top if is_governed else root]
    return CurrentFile(node, data, any(_matches(settings, each, path) for each in starts), is_tracked)


def _matches(settings: Settings, top: Path, path: Path) -> bool:
    """Rules that cannot be read might guard a secret, so they count as matching."""
    if ".git" in (name.lower() for name in path.relative_to(top).parts):
        return True
    reader, excludes = FileReader(settings), git.repository_at(top).excludes()
    names = [".git", ".gitignore"] if path.parent == top else [".gitignore"]
    try:
        rules = ignoring.inherited(reader, top, path.parent, excludes)
        if rules is None:
            return True
        with closing_fd(os.open(path.parent, FOLDER_FLAGS)) as fd:
            rules = ignoring.with_own(rules, reader, fd, names, excludes)
    except (OSError, LeftOut):
        return True
    return ignoring.is_ignored(rules, path.name, is_folder=path.is_dir() and not path.is_symlink())
