"""A workspace as it is now, path by path. No link is followed, and a name matches only as it is spelled."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from respool.config.settings import Settings
from respool.errors import Conflict
from respool.workspace.changes import FileNode, Kind, SkipReason, join, split, unknown
from respool.workspace.identity import birth_ns, not_covered
from respool.workspace.reader import FOLDER_FLAGS, FileReader, LeftOut, closing_fd, explain_root, lstat


class Blocked(Exception):
    """Raised where `path` is no folder that we can enter. Without a `reason`, nothing is below it."""

    def __init__(self, path: str, reason: SkipReason | None) -> None:
        self.path, self.reason = path, reason


class Probe(NamedTuple):
    """Something on the disk that has not been read."""

    node: FileNode
    status: os.stat_result
    born_ns: int | None


class Disk:
    """An open workspace, read through folder descriptors."""

    def __init__(self, root: int, reader: FileReader) -> None:
        self._root, self._reader = root, reader
        self._names: dict[str, set[str]] = {}

    @contextmanager
    def folder(self, path: str) -> Iterator[int]:
        with ExitStack() as stack:
            fd, reached = self._root, ""
            for name in path.split("/") if path else ():
                reached = join(reached, name)
                fd = stack.enter_context(closing_fd(self._enter(fd, reached)))
            yield fd

    def read(self, fd: int, path: str) -> tuple[FileNode | None, bytes]:
        """What is at a path whose folder is open, and its bytes."""
        try:
            status = self.status(fd, path)
            if status is None:
                return None, b""
            if stat.S_ISDIR(status.st_mode):
                self._reader.refuse_own(status)
                return FileNode(Kind.FOLDER, stat.S_IMODE(status.st_mode)), b""
            return self._reader.read(fd, split(path)[1], status)
        except LeftOut as error:
            return unknown(error.reason), b""
        except OSError:
            return unknown(SkipReason.UNREADABLE), b""

    def status(self, fd: int, path: str) -> os.stat_result | None:
        """Where letter case does not count, `lstat` also finds a name that is spelled otherwise. This does not."""
        folder, name = split(path)
        status = lstat(fd, name)
        if status and name not in self._names.get(folder, ()):
            self._names[folder] = set(os.listdir(fd))
        return status if status and name in self._names[folder] else None

    def probe(self, path: str, reason: SkipReason | None = None) -> Probe | None:
        """What is at a path, without reading it. Its node is that of something left out for `reason`."""
        folder, name = split(path)
        with suppress(Blocked, OSError), self.folder(folder) as fd:
            if status := self.status(fd, path):
                node = not_covered(fd, name, status, reason or SkipReason.IGNORED)
                return Probe(node, status, birth_ns(fd, name, status))
        return None

    def contents(self, path: str) -> list[str]:
        with self.folder(path) as fd:
            return [join(path, name) for name in os.listdir(fd)]  # noqa: PTH208

    def was_written_in(self, path: str, since_ms: int, max_entries: int) -> bool:
        """Whether anything below a folder has changed since then, or it holds too much to tell."""
        seen = 0
        with suppress(Blocked, PermissionError), self.folder(path) as top:
            # Renaming a folder changes its ctime, and nothing in it.
            if os.fstat(top).st_mtime_ns // 10**6 > since_ms:
                return True
            for _, folders, files, fd in os.fwalk(dir_fd=top):
                seen += len(folders) + len(files)
                statuses = (lstat(fd, name) for name in (*folders, *files))
                if seen > max_entries or any(
                    each and each.st_ctime_ns // 10**6 > since_ms for each in statuses
                ):
                    return True
        return False

    def note(self, path: str, *, exists: bool) -> None:
        """Tell of a name that we have made or removed."""
        folder, name = split(path)
        names = self._names.setdefault(folder, set())
        if exists:
            names.add(name)
        else:
            names.discard(name)

    def _enter(self, fd: int, path: str) -> int:
        try:
            status = self.status(fd, path)
            if status and stat.S_ISDIR(status.st_mode):
                self._reader.refuse_own(status)
                return os.open(split(path)[1], FOLDER_FLAGS, dir_fd=fd)
        except LeftOut as error:
            raise Blocked(path, error.reason) from error
        except OSError as error:
            raise Blocked(path, SkipReason.UNREADABLE) from error
        raise Blocked(path, SkipReason.BEHIND_LINK if status and stat.S_ISLNK(status.st_mode) else None)


@contextmanager
def open_disk(root: Path, settings: Settings) -> Iterator[Disk]:
    reader = FileReader(settings)
    try:
        fd = reader.open_root(root)
    except (OSError, LeftOut) as error:
        raise Conflict(explain_root(root, error), code="workspace_unavailable") from error
    with closing_fd(fd):
        yield Disk(fd, reader)


def is_locked(mode: int) -> bool:
    """Whether a folder's mode keeps its owner from changing what is in it."""
    return mode & stat.S_IRWXU != stat.S_IRWXU
