"""A file system that can really be filled."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

_OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]

needs_own_mounts = pytest.mark.skipif(
    not shutil.which("unshare")
    or subprocess.run([*_OWN_MOUNTS, "true"], capture_output=True).returncode != 0,
    reason="needs a mount namespace, for a file system that can really be filled",
)


class SmallDisk:
    """It is mounted at `data`, for a server that is started with `program`."""

    def __init__(self, data, megabytes):
        data.mkdir()
        mount = f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && exec "$@"'
        self.program = [*_OWN_MOUNTS, "sh", "-c", mount, str(data), sys.executable, "-m", "respool"]

    def fill(self, server, leaving=0):
        with suppress(OSError), self._filler(server).open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**16))
        os.truncate(self._filler(server), max(self._filler(server).stat().st_size - leaving, 0))

    def free(self, server):
        self._filler(server).unlink()

    def _filler(self, server):
        return Path(f"/proc/{server.process.pid}/root{server.data}/filler")
