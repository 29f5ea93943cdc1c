"""A folder whose every change passes through here first, as `shim.c` reports it from below Python and SQLite."""

import ctypes
import os
import subprocess
import threading
from contextlib import contextmanager
from ctypes import CFUNCTYPE, c_char_p, c_int, c_long, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

from tests.faults.every_write.images import after_power_loss, image_of, put_back

_BEFORE = CFUNCTYPE(c_int, c_char_p, c_char_p, c_int, c_void_p, c_size_t, c_long)
_ON_A_FILE = ("write", "truncate", "chmod")


def build_shim(folder):
    """The library to name in `LD_PRELOAD`."""
    library = Path(folder, "shim.so")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("shim.c"), "-ldl"], check=True
    )
    return library


@dataclass(frozen=True)
class Write:
    """A system call that is about to change or sync something. Only a `write` has data."""

    call: str
    path: Path
    fd: int
    data: bytes
    offset: int

    def __str__(self):
        return f"{self.call} {self.path.name}"

    def tear(self, random):
        """Let some of its first bytes reach the file."""
        if self.data:
            offset = os.lseek(self.fd, 0, os.SEEK_CUR) if self.offset < 0 else self.offset
            os.pwrite(self.fd, self.data[: random.randrange(len(self.data))], offset)


class Disk:
    """It takes one write at a time, so an image that is made before one shows a single moment."""

    def __init__(self, root):
        self.root = root
        self._lock, self._synced, self._decide, self._raised = threading.Lock(), {}, None, []
        self._callbacks = _BEFORE(self._before), CFUNCTYPE(None)(self._lock.release)
        self._watch = ctypes.CDLL(None).watch

    def image(self):
        return image_of(self.root)

    def image_after_power_loss(self, random):
        return after_power_loss(self.image(), self._synced, random)

    def put_back(self, image):
        self._watch(b"", *self._callbacks)
        put_back(image, self.root)
        self._synced = {}

    def follow_syncs(self):
        """All that is there now counts as synced."""
        self._watch(os.fsencode(self.root), *self._callbacks)

    @contextmanager
    def deciding(self, decide):
        """`decide(write)` returns the error for a write, or None. It gets None for a write as the block ends."""
        self._decide = decide
        try:
            yield
        finally:
            with self._lock:
                self._decide = None
                decide(None)
        if self._raised:
            raise self._raised.pop()

    def _before(self, call, path, fd, data, size, offset):
        self._lock.acquire()
        try:
            write = Write(call.decode(), Path(os.fsdecode(path)), fd, ctypes.string_at(data, size), offset)
            if write.call != "sync":
                self._note_change(write)
            error = self._decide and self._decide(write)
            if write.call == "sync" and not error:
                self._synced.pop(os.fstat(fd).st_ino, None)
        except Exception as raised:  # noqa: BLE001 - it cannot pass through C, so `deciding` raises it
            self._raised.append(raised)
            return 0
        return error or 0

    def _note_change(self, write):
        path = write.path if write.call in _ON_A_FILE else write.path.parent
        if path.exists() and path.stat().st_ino not in self._synced:  # a temporary file has no name
            self._synced[path.stat().st_ino] = image_of(path)
