"""Which ignore files are in force in a folder, and what they say."""

import os
import stat
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from respool.workspace.changes import Reason
from respool.workspace.patterns import parse
from respool.workspace.reader import FOLDER_FLAGS, FileReader, LeftOut, closing_fd, lstat

MAX_IGNORE_FILE_BYTES = 2**18


class IgnoreFile(NamedTuple):
    text: bytes
    below: bytes  # the way from the file's folder to the one in question, with a final slash


Rules = tuple[IgnoreFile, ...]  # the file that takes precedence comes first


def is_ignored(rules: Rules, name: str, is_folder: bool) -> bool:
    raw = os.fsencode(name) + b"/"
    for text, below in rules:
        for regex, ignores, is_for_folders, is_anchored in parse(text):
            if (is_folder or not is_for_folders) and regex.fullmatch(below + raw if is_anchored else raw):
                return ignores
    return False


def descend(rules: Rules, name: str) -> Rules:
    return tuple([IgnoreFile(text, below + os.fsencode(name) + b"/") for text, below in rules])


def with_own(rules: Rules, reader: FileReader, folder: int, names: list[str]) -> Rules:
    """Add a folder's own ignore files to those it inherits. A repository inherits none."""
    if ".git" in names:
        rules = _read(reader, folder, ".git", "info", "exclude")
    return _read(reader, folder, ".gitignore") + rules if ".gitignore" in names else rules


def inherited(reader: FileReader, root: Path) -> Rules:
    """The rules of a repository around the workspace, unless they ignore the workspace itself."""
    top = next((folder for folder in (root, *root.parents) if os.path.lexists(folder / ".git")), root)
    rules: Rules = ()
    names = [".git", ".gitignore"]
    for name in root.relative_to(top).parts:
        try:
            with closing_fd(os.open(top, os.O_RDONLY | os.O_DIRECTORY)) as folder:
                rules = with_own(rules, reader, folder, names)
        except PermissionError:
            return ()
        if is_ignored(rules, name, is_folder=True):
            return ()
        top, rules, names = top / name, descend(rules, name), [".gitignore"]
    return rules


def _read(reader: FileReader, folder: int, *path: str) -> Rules:
    """Like git, this follows no link. Rules that cannot be read might guard secrets, so that is a fault."""
    try:
        with ExitStack() as stack:
            for name in path[:-1]:
                status = lstat(folder, name)
                if not (status and stat.S_ISDIR(status.st_mode)):
                    return ()
                folder = stack.enter_context(closing_fd(os.open(name, FOLDER_FLAGS, dir_fd=folder)))
            status = lstat(folder, path[-1])
            if not (status and stat.S_ISREG(status.st_mode)):
                return ()
            _, text = reader.with_limit(MAX_IGNORE_FILE_BYTES).read(folder, path[-1], status)
            return (IgnoreFile(text, b""),)
    except (OSError, LeftOut) as error:
        raise LeftOut(Reason.UNREADABLE_RULES) from error
