"""Reads one thing from a folder: whole, without following links, and never Respool's own files."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from operator import attrgetter
from pathlib import Path

from respool.config.settings import Settings
from respool.workspace.changes import FileNode, Kind, SkipReason, shown

# If none of these has changed, neither has the file. No program can set the change time back.
stamp_of = attrgetter("st_mode", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

_FILE_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a pipe put in the file's place must not block us
_OWN_FILES = ("", "respool.db", "respool.db-wal", "respool.db-shm", "token", "lock", "generation")
_ATTEMPTS = 3


class LeftOut(Exception):
    """Raised for a path that a snapshot does not cover."""

    def __init__(self, reason: SkipReason) -> None:
        self.reason = reason


class FileReader:
    """Reads files and links within the size limit, and refuses Respool's own."""

    def __init__(self, settings: Settings) -> None:
        self._max_bytes = settings.snapshots.max_file_bytes
        # Known by identity, to catch hard links: closing any handle on the database drops SQLite's locks.
        self._own = set()
        for path in (*(settings.data / name for name in _OWN_FILES), settings.worktrees):
            with suppress(OSError):
                status = path.stat()
                self._own.add((status.st_dev, status.st_ino))

    def refuse_own(self, status: os.stat_result) -> None:
        if (status.st_dev, status.st_ino) in self._own:
            raise LeftOut(SkipReason.OWN_DATA)

    def admit(self, status: os.stat_result) -> None:
        """Raise `LeftOut` unless this is a file or link that may be read."""
        self.refuse_own(status)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            raise LeftOut(SkipReason.SPECIAL)
        if status.st_size > self._max_bytes:
            raise LeftOut(SkipReason.TOO_LARGE)

    def read(self, folder: int, name: str, status: os.stat_result) -> tuple[FileNode, bytes]:
        """A file's bytes or a link's target. `status` is what `lstat` has just said."""
        self.admit(status)
        if stat.S_ISLNK(status.st_mode):
            kind, mode = Kind.LINK, 0
            data = os.readlink(os.fsencode(name), dir_fd=folder)
        else:
            with closing_fd(os.open(name, _FILE_FLAGS, dir_fd=folder)) as file:
                mode, data = self._read_at_rest(file)
            kind = Kind.FILE
        return FileNode(kind, mode, len(data), hashlib.sha256(data).digest()), data

    def with_limit(self, max_bytes: int) -> "FileReader":
        reader = copy(self)
        reader._max_bytes = max_bytes
        return reader

    def open_root(self, root: Path) -> int:
        self.refuse_own(root.lstat())
        return os.open(root, FOLDER_FLAGS)

    def _read_at_rest(self, file: int) -> tuple[int, bytes]:
        for _ in range(_ATTEMPTS):
            before = os.fstat(file)
            self.admit(before)
            data = os.pread(file, before.st_size + 1, 0)
            if len(data) == before.st_size and stamp_of(os.fstat(file)) == stamp_of(before):
                return stat.S_IMODE(before.st_mode), data
        raise LeftOut(SkipReason.CHANGING)


def lstat(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


@contextmanager
def closing_fd(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def explain_root(root: Path, error: OSError | LeftOut) -> str:
    """Why a workspace cannot be used."""
    if isinstance(error, LeftOut):
        cause = error.reason.replace("_", " ")
    else:
        cause = "it is a symbolic link" if os.path.islink(root) else str(error.strerror)  # noqa: PTH114
    return f"Cannot read the workspace {shown(str(root))}: {cause}."
