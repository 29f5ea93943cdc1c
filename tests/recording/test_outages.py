"""The real hook and a real server, while the store is locked or the disk is full."""

import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from respool.recording.command import HookCommand
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from tests.recording.terminal import FakePi
from tests.rewind.support import prompts
from tests.support.disks import SmallDisk, needs_own_mounts
from tests.support.helpers import eventually
from tests.support.native import Session
from tests.support.server import ProcessServer


class HookedPi(FakePi):
    """Reports through the hook program, which must end well and quietly whatever happens."""

    def __init__(self, server, folder, data=None):
        super().__init__(server, folder)
        self.hook = HookCommand(sys.executable, "pi", data or server.data, None)

    def report(self, event):
        given = json.dumps(self.event(event))
        done = subprocess.run(self.hook.words, input=given, env={}, capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return {"context": None}

    def settle(self):
        [about] = eventually(lambda: self.server.get("/api/sessions")["data"])
        self.session = Session(self.server, about)
        super().settle()

    def assert_whole_with_a_gap(self):
        self.turn("echo 3 > c")
        self.die()
        assert prompts(self.session) == ["echo 1 > a", "echo 2 > b", "echo 3 > c"]
        assert [[each["code"] for each in run["warnings"]] for run in self.runs()] == [
            [],
            ["not_recorded"],
            [],
        ]
        assert self.server.usage()["calls"] == 6


@pytest.mark.sqlite_only
def test_a_locked_store(server, folder):
    pi = HookedPi(server, folder)
    pi.turn("echo 1 > a")
    with closing(sqlite3.connect(server.data / "respool.db")) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        pi.begin("echo 2 > b")
        assert "has locked the database" in (server.data / "hook-failure-pi.json").read_text()
    pi.answer()
    pi.assert_whole_with_a_gap()


@needs_own_mounts
def test_a_full_disk(provider, tmp_path, folder):
    disk = SmallDisk(tmp_path / "data", megabytes=8)
    flags = ("--upstream", provider.url, "--model", "scripted")
    with ProcessServer(tmp_path / "data", *flags, program=disk.program) as server:
        pi = HookedPi(server, folder, Path(f"/proc/{server.process.pid}/root{server.data}"))
        pi.turn("echo 1 > a")
        disk.fill(server)
        pi.turn("echo 2 > b")
        disk.free(server)
        pi.assert_whole_with_a_gap()


def test_an_outage_in_the_middle_of_a_turn_does_not_leave_it_open(server, folder, monkeypatch):
    write, failures = Database.write, []

    def fail(self, work, **options):
        failures.append(work)
        failed = asyncio.get_running_loop().create_future()
        failed.set_exception(StorageUnavailable("No space left on device"))
        return failed

    monkeypatch.setattr("respool.sessions.recording.recordings.RETRY_SECONDS", 0.01)
    pi = FakePi(server, folder)
    pi.begin("echo 1 > a")
    eventually(lambda: prompts(pi.session))
    monkeypatch.setattr(Database, "write", fail)
    pi.answer()
    pi.die()
    eventually(lambda: len(failures) > 1)
    monkeypatch.setattr(Database, "write", write)
    pi.settle()
    assert [(run["status"], run["output_text"]) for run in pi.runs()] == [("completed", "done")]
