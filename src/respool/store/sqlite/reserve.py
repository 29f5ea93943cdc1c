"""Disk space that is set aside, so that runs can still be stopped and sessions deleted when the disk is full."""

import os
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from respool.store.db.errors import StorageUnavailable

RESERVE_BYTES = 2 * 2**20


class Reserve:
    """The space is a file without a name, which the system takes back when the server ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._holding: ExitStack | None = None
        self._is_owed = False
        with suppress(OSError):  # a server on a nearly full disk is more use than none
            self._take()

    def release(self) -> bool:
        """Give the space to the file system. False if there is none to give."""
        if self._holding is None:
            return False
        self._holding.close()
        self._holding, self._is_owed = None, True
        return True

    def restore(self) -> None:
        """New work has to wait until space that was released can be set aside again."""
        if self._is_owed:
            try:
                self._take()
            except OSError as error:
                raise StorageUnavailable(error.strerror) from None

    def _take(self) -> None:
        with ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile(dir=self._folder))
            file.write(os.urandom(RESERVE_BYTES))  # zeros would take no room where files are compressed
            file.flush()
            self._holding, self._is_owed = stack.pop_all(), False
