"""The only way from the file tools to the disk. Everything here blocks, and runs through `on_disk`."""

import asyncio
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from respool import durability
from respool.processes.sandbox import git_folders
from respool.processes.sandbox.policy import Access
from respool.safe_paths import open_real, real_folder
from respool.text import clean, one_line
from respool.tools.base import ToolError
from respool.tools.scope import ToolContext
from respool.workspace.temp_files import temp_file_for

T = TypeVar("T")

MAX_FILE_BYTES = 32 * 2**20
PATH = {"type": "string", "minLength": 1, "maxLength": 4096, "description": "Relative to the workspace."}


async def on_disk(name: str, work: Callable[[], T]) -> T:
    """Do `work` in a thread, and blame its faults on the path that the model called `name`."""
    try:
        return await asyncio.to_thread(work)
    except OSError as error:
        raise ToolError(f"{one_line(name, 200)}: {error.strerror}.") from None
    except FileRefused as error:
        raise ToolError(f"{one_line(name, 200)} {error}.") from None


class FileRefused(Exception):
    """A file cannot be used as asked. The message completes a sentence that starts with the path."""


def locate(scope: ToolContext, name: str, *, to_write: bool = False) -> Path:
    """As `locate_in`, and within the bounds of the session's sandbox."""
    path = locate_in(scope.workspace, scope.settings.data, name)
    access = scope.sandbox.view(scope.environment()).access(path) if scope.sandbox else Access.WRITE
    if access is Access.NONE:
        raise FileRefused("is hidden by the sandbox")
    if (
        to_write
        and scope.sandbox
        and (access is Access.READ or git_folders.may_be_setting(scope.sandbox.top, path))
    ):
        raise FileRefused("is read-only in the sandbox")
    return path


def locate_in(folder: Path, data: Path, name: str) -> Path:
    """Where `name` really leads, which need not exist yet. Opens nothing."""
    workspace = Path(os.path.realpath(folder, strict=True))
    path = Path(os.path.realpath(workspace / clean(name)))
    # At a loop of links `realpath` gives up, and leaves the rest of the path unresolved.
    if any(step.is_symlink() for step in (path, *path.parents)):
        raise FileRefused("leads through a loop of symbolic links")
    if not path.is_relative_to(workspace):
        raise FileRefused("is outside the workspace")
    if _is_in_data_folder(path, data):
        raise FileRefused("belongs to the server's data folder, which tools may not open")
    return path


def _is_in_data_folder(path: Path, data: Path) -> bool:
    """Whether `path` is the server's, by inode, so that neither a hard link nor another letter case hides it.

    Merely opening and closing the database would drop SQLite's locks on it.
    """
    if any(_are_same(step, data) for step in (path, *path.parents)):
        return True
    if not path.is_file() or path.stat().st_nlink == 1:
        return False
    return any(_are_same(path, Path(folder, name)) for folder, _, names in os.walk(data) for name in names)


def _are_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except (FileNotFoundError, NotADirectoryError):
        return False


def load(path: Path) -> bytes:
    _need_regular(path.lstat())
    # A command may have made it a FIFO since we looked, or any part of its path a link.
    with os.fdopen(open_real(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        _need_regular(status)
        if status.st_size > MAX_FILE_BYTES:
            raise FileRefused(f"is larger than {MAX_FILE_BYTES // 2**20} MiB. Use the shell for it")
        return file.read(MAX_FILE_BYTES)


def writable(path: Path) -> os.stat_result | None:
    """The status of the file that writing to `path` would replace, if there is one."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    _need_regular(status)
    if not os.access(path, os.W_OK):
        raise FileRefused("is read-only")
    return status


def save(path: Path, data: bytes) -> None:
    """Replace a file atomically: readers, and whoever comes after a crash, see the old one or the new one."""
    old = writable(path)
    draft = temp_file_for(path).name
    with real_folder(path.parent, makes_folders=True) as folder:
        descriptor = os.open(
            draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666, dir_fd=folder
        )
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                if old:
                    with suppress(PermissionError):
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
                durability.sync(descriptor)
            os.rename(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            with suppress(OSError):  # the file is saved, and some file systems cannot sync a folder
                durability.sync(folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def _need_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise FileRefused("is a folder")
    if not stat.S_ISREG(status.st_mode):
        raise FileRefused("is a pipe, socket or device, not a file")
