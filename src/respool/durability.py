"""Makes what was written outlast a loss of power."""

import fcntl
import os
from contextlib import suppress


def sync(fd: int) -> None:
    """Wait until a file or a folder is in permanent storage."""
    os.fsync(fd)
    flush_drive(fd)


def flush_drive(fd: int) -> None:
    """Empty the cache of the drive that holds `fd`, which `fsync` does not do on macOS.

    It is slow, and covers all that was synced to that drive before. So one call can follow many files.
    """
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):  # network and FUSE file systems lack it, and each has its own error for that
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
