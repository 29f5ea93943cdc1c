"""What it takes on macOS for a write to outlast a loss of power. Its `fcntl` is imitated."""

import errno
import fcntl
import os
import sqlite3

import pytest

from tests.scripted import Reply
from tests.support.native import shell, write

F_FULLFSYNC = 51


@pytest.fixture
def syncs(monkeypatch):
    """Each `fsync` and each flush of the drive, in order. The flush fails, as it does on a network share."""
    seen, real = [], fcntl.fcntl

    def control(fd, command, *rest):
        if command != F_FULLFSYNC:
            return real(fd, command, *rest)
        os.fstat(fd)
        seen.append("flush")
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append("fsync"))
    return seen


@pytest.mark.sqlite_only
def test_every_connection_to_the_database_flushes_the_drive(cli, tmp_path, monkeypatch, syncs):
    pragmas, connect = [], sqlite3.connect

    class Watched(sqlite3.Connection):
        def close(self):
            names = ("synchronous", "fullfsync", "checkpoint_fullfsync")
            if self.execute("PRAGMA database_list").fetchone()[2] == str(cli.data / "respool.db"):
                pragmas.append(tuple(self.execute(f"PRAGMA {name}").fetchone()[0] for name in names))
            super().close()

    monkeypatch.setattr(sqlite3, "connect", lambda *path, **more: connect(*path, **more, factory=Watched))
    cli("gc")
    assert set(pragmas) == {(2, 1, 1)}

    pragmas.clear()
    syncs.clear()
    cli("backup", tmp_path / "copy")
    assert (set(pragmas), syncs) == ({(2, 1, 1)}, ["fsync", "flush"])


def test_a_tool_flushes_its_file_and_a_rewind_flushes_once_for_all(provider, session, folder, cli, syncs):
    (folder / "sub").mkdir()
    for name in ("a", "b", "sub/c"):
        (folder / name).write_text("old")
    provider.script(write("a", "new"), shell("echo new | tee b sub/c"), Reply("Done."))
    session.say("Change them")
    assert syncs == ["fsync", "flush"] * 2  # the file, and then its name

    syncs.clear()
    cli("rewind", session.id, "--yes")
    assert ((folder / "sub/c").read_text(), syncs) == ("old", ["fsync"] * 5 + ["flush"])
