"""What tells one file or folder from another without reading it, also after it has been renamed.

An inode's number is not enough: a file system gives it to the very next file once it is free.
"""

import ctypes
import os
import stat
import struct
from pathlib import Path

from respool.workspace.changes import FileNode, Kind, SkipReason

# Linux tells a file's time of birth only through statx, which the `os` module lacks before Python 3.15.
_statx = getattr(ctypes.CDLL(None), "statx", None)
_AT_SYMLINK_NOFOLLOW, _STATX_BTIME = 0x100, 0x800
_STATX = struct.Struct("=I76xqI164x")  # the fields that were filled, and the time of birth

_VERSION = struct.Struct(">3Q")  # size, time of the last write, and mode


def birth_ns(folder: int, name: str, status: os.stat_result) -> int | None:
    """When an entry of an open folder was made. None if its file system does not say."""
    if _statx is None:
        return round(getattr(status, "st_birthtime", 0) * 10**9) or None
    result = ctypes.create_string_buffer(_STATX.size)
    _statx(folder, os.fsencode(name), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, result)
    filled, seconds, nanoseconds = _STATX.unpack(result)
    return seconds * 10**9 + nanoseconds if filled & _STATX_BTIME else None


def not_covered(folder: int, name: str, status: os.stat_result, reason: SkipReason) -> FileNode:
    """The node of something that a snapshot leaves out."""
    # Any git command touches a `.git` folder, and what matters of that is in the repository's state.
    is_git = reason is SkipReason.GIT and stat.S_ISDIR(status.st_mode)
    modified_ns = 0 if is_git else status.st_mtime_ns
    version = b"" if is_git else _packed(status.st_size, modified_ns, status.st_mode)
    identity = _packed(status.st_ino, birth_ns(folder, name, status) or modified_ns)
    return FileNode(Kind.UNKNOWN, reason=reason, identity=identity, version=version)


def size_of(node: FileNode) -> int:
    """The size that a file which is not covered had. 0 for a folder, and where that was not recorded."""
    if len(node.version) != _VERSION.size:
        return 0
    size, _, mode = _VERSION.unpack(node.version)
    return int(size) if stat.S_ISREG(mode) else 0


def folder_id(path: Path) -> str | None:
    """A name for a folder that stays the same when it is moved. None if it is gone, or has no time of birth."""
    try:
        status = path.lstat()
    except OSError:
        return None
    born = birth_ns(-1, str(path.absolute()), status)
    return _packed(status.st_ino, born).hex() if born else None


def _packed(*numbers: int) -> bytes:
    return b"".join((number % 2**64).to_bytes(8) for number in numbers)
