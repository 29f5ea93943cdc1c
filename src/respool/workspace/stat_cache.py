"""The stat cache: what the last snapshot of each workspace saw. Losing it costs time and nothing else."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from respool.workspace.changes import FileNode, SkipReason
from respool.workspace.ignoring import Rules
from respool.workspace.reader import stamp_of
from respool.workspace.trees import Tree

MAX_ENTRIES = 250_000
MAX_WORKSPACES = 64

_SECOND_NS = 10**9
_FINE_TICK_NS = _SECOND_NS // 20  # kernels stamp files from a clock that moves every 1 to 16 ms
_COARSE_TICK_NS = 2 * _SECOND_NS + _FINE_TICK_NS  # FAT counts in twos
# These give a folder a new change time with every name that comes or goes. FAT and many remote ones do not.
_STAMPING_FOLDERS = {b"btrfs", b"ext4", b"f2fs", b"tmpfs", b"xfs", b"zfs"}

Stamp = tuple[int, ...]
Seen = tuple[Stamp | None, FileNode]  # without a stamp, the node has to be looked at again


class IgnoreScope(NamedTuple):
    """All that decides which of a folder's names are covered."""

    rules: Rules | None  # None inside an ignored folder
    forced: frozenset[str]
    skip: SkipReason | None = None  # inside an ignored folder that is not held, why not


class FolderCache(NamedTuple):
    """What a snapshot saw in one folder."""

    stamp: Stamp | None  # of the folder itself; without one, it has to be listed again
    scope: IgnoreScope | None
    seen: dict[str, Seen]  # in the order of the names
    folders: dict[str, "FolderCache"]
    tree: Tree | None
    # Git may begin to track an ignored name at any time, so its stamp is here, where only a closer look finds it.
    ignored: dict[str, Stamp | None]


BLANK = FolderCache(None, None, {}, {}, None, {})


class StatCache(NamedTuple):
    """What a snapshot saw in one workspace."""

    snapshot_id: int | None = None  # the cache is good only while this snapshot keeps its blobs
    top: FolderCache = BLANK
    entries: int = 0


def settled_stamp(status: os.stat_result, read_at_ns: int) -> Stamp | None:
    """The stamp, unless the file is so fresh that another edit could get the same one."""
    changed_at = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = _FINE_TICK_NS if status.st_ctime_ns % _SECOND_NS else _COARSE_TICK_NS
    return stamp_of(status) if changed_at + tick < read_at_ns else None


def devices_that_stamp_folders() -> set[int]:
    """The devices on which a folder with the same stamp has the same names. Only Linux tells."""
    devices = set()
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
            mount, _, file_system = line.partition(b" - ")
            if file_system.partition(b" ")[0] in _STAMPING_FOLDERS:
                major, minor = mount.split()[2].split(b":")
                devices.add(os.makedev(int(major), int(minor)))
    return devices


class StatCaches:
    """The caches of the workspaces that were used last. A cache never changes, so threads can share it."""

    def __init__(self) -> None:
        self._by_root: dict[Path, StatCache] = {}
        self._lock = threading.Lock()

    def get(self, root: Path) -> StatCache:
        with self._lock:
            return self._by_root.get(root, StatCache())

    def put(self, root: Path, cache: StatCache) -> None:
        with self._lock:
            self._by_root.pop(root, None)
            self._by_root[root] = cache
            while len(self._by_root) > 1 and self._is_full():
                del self._by_root[next(iter(self._by_root))]

    def _is_full(self) -> bool:
        entries = sum(cache.entries for cache in self._by_root.values())
        return entries > MAX_ENTRIES or len(self._by_root) > MAX_WORKSPACES
