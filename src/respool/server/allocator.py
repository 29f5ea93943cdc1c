"""Tunes glibc's allocator for a server whose requests grow a little with every turn.

Left alone, it maps fresh pages for any buffer that is larger than all before it, and each page then faults.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED_BYTES = 8 * 2**20
_KEPT_FREE_BYTES = 16 * 2**20


def reuse_freed_buffers() -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)
