"""Finds, before anything is changed, every reason that it can why some moves would fail or lose bytes."""

import os
import stat
import unicodedata
from collections.abc import Sequence

from respool.errors import Conflict
from respool.workspace.blocking_store import BlockingStore, SnapshotWriter
from respool.workspace.changes import Move, SkipReason, is_folder, shown, split
from respool.workspace.disk import Blocked, Disk, is_locked
from respool.workspace.reader import lstat


def check(disk: Disk, store: BlockingStore, writer: SnapshotWriter, moves: Sequence[Move]) -> None:
    """Raise unless the moves can be made. The bytes that they would destroy go into `writer`."""
    folders = {move.path for move in moves if is_folder(move.target)}
    removed = {move.path for move in moves if move.target is None}
    freed = set(map(_folded, removed))
    for move in moves:
        if move.target and move.target.hash:
            store.content(move.path, move.target.hash)
        folder, name = split(move.path)
        try:
            with disk.folder(folder) as fd:
                _keep_current(disk, writer, fd, move)
                _check_writable(fd, move)
                if move.current is None and lstat(fd, name) and _folded(move.path) not in freed:
                    raise refusal(move.path, "a name that differs only in case is in the way", "path_blocked")
            removes_folder = is_folder(move.current) and not is_folder(move.target)
            if removes_folder and set(disk.contents(move.path)) - removed:
                raise refusal(move.path, "it is a folder that holds other files", "path_blocked")
        except Blocked as blocked:
            if move.current or not {blocked.path, folder} <= folders:
                raise _no_way(move.path, blocked) from None


def refusal(path: str, cause: str, code: str) -> Conflict:
    error = Conflict(f"Cannot restore {shown(path)}: {cause}.", code=code)
    error.details["path"] = shown(path)
    return error


def _no_way(path: str, blocked: Blocked) -> Conflict:
    if blocked.reason is SkipReason.BEHIND_LINK:
        cause = f"{shown(blocked.path)} is now a symbolic link, which is not followed"
        return refusal(path, cause, "path_blocked")
    if blocked.reason:
        return refusal(path, f"the folder {shown(blocked.path)} cannot be opened", "path_unwritable")
    return refusal(path, f"{shown(blocked.path)} is no longer a folder", "path_blocked")


def _keep_current(disk: Disk, writer: SnapshotWriter, fd: int, move: Move) -> None:
    if move.current and move.current.identity:
        return  # it is only renamed, and only if it is still the same
    node, data = disk.read(fd, move.path)
    if node and node.reason:
        cause = f"what is there now cannot be saved first ({node.reason.replace('_', ' ')}). Move it away"
        raise refusal(move.path, cause, "would_lose_data")
    if node != move.current:
        raise refusal(move.path, "it has just changed. Try again", "workspace_changed")
    if node and node.hash:
        writer.add(data, digest=node.hash)


def _check_writable(fd: int, move: Move) -> None:
    name = split(move.path)[1]
    around = os.fstat(fd)
    status = lstat(fd, name) if move.current else None
    if os.fstatvfs(fd).f_flag & os.ST_RDONLY:
        raise refusal(move.path, "the file system is read-only", "path_unwritable")
    if status and is_folder(move.current) and is_folder(move.target):
        is_allowed = _is_ours(status)
    else:
        can_unlock = _is_ours(around) and is_locked(around.st_mode) and os.geteuid() != 0
        is_guarded = status and around.st_mode & stat.S_ISVTX and not (_is_ours(around) or _is_ours(status))
        is_allowed = (os.access(".", os.W_OK | os.X_OK, dir_fd=fd) or can_unlock) and not is_guarded
    if not is_allowed or (status and _is_immutable(fd, name, status)):
        raise refusal(move.path, "it is not writable", "path_unwritable")


def _is_ours(status: os.stat_result) -> bool:
    return os.geteuid() in (0, status.st_uid)


def _is_immutable(fd: int, name: str, status: os.stat_result) -> bool:
    """Whether writing is refused although the mode allows it."""
    should_be_writable = os.geteuid() == 0 or (_is_ours(status) and bool(status.st_mode & stat.S_IWUSR))
    return should_be_writable and not stat.S_ISLNK(status.st_mode) and not os.access(name, os.W_OK, dir_fd=fd)


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()
