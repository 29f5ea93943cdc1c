"""A rewind fails, or its server dies, at each of its steps in turn."""

import asyncio
import errno
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from respool.store.db.database import Database
from respool.workspace import restore
from tests.rewind.support import prompts, state_of, turn
from tests.support.helpers import eventually

WRITES = {"write", "fsync", "rename", "unlink", "mkdir", "rmdir", "symlink"}


class Steps:
    """Calls `act` before one step of a rewind: a transaction, or a system call that changes the folder."""

    def __init__(self, monkeypatch, *, transactions=True):
        self.left, self.act = None, None
        monkeypatch.setattr(restore, "os", self)
        if transactions:
            write = Database.write
            monkeypatch.setattr(Database, "write", lambda *args, **kw: self.take() or write(*args, **kw))

    def arm(self, step, act):
        self.left, self.act = step + 1, act

    def take(self):
        if self.left:
            self.left -= 1
            if not self.left:
                self.act()

    def __getattr__(self, name):
        if name in WRITES:
            self.take()
        return getattr(os, name)


@pytest.fixture
def ends(provider, session, folder, monkeypatch):
    """The checkpoints before and after a turn, each with its files and its conversation."""
    monkeypatch.setattr("respool.sessions.node.lifecycle.keep_indexed", lambda runtime: asyncio.sleep(0))
    session.server.restart()
    commands = ["echo 1 > a; mkdir d; echo 1 > d/b", "echo 2 > a; rm -r d; ln -s a d; mkdir e"]
    return [
        (turn(provider, session, command)["checkpoint_id"], (state_of(folder), prompts(session)))
        for command in commands
    ]


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_after_a_crash_at_any_step_all_or_nothing_has_moved_and_a_retry_gets_there(
    session, folder, ends, monkeypatch
):
    """A copy of both folders, taken before a step, is what a crash at that step would have left."""
    (earlier_id, earlier), (later_id, later) = ends
    server, steps, wreck = session.server, Steps(monkeypatch), folder.with_name("wreck")

    def crash():
        subprocess.run(["cp", "-a", server.data, folder, wreck], check=True)

    outcomes = []
    for step in count():
        wreck.mkdir()
        steps.arm(step, crash)
        session.rewind(earlier_id)
        if steps.left:
            break
        server.stop()
        for place in (server.data, folder):
            shutil.rmtree(place)
            (wreck / place.name).rename(place)
        wreck.rmdir()
        server.start()
        outcomes.append([later, earlier].index((state_of(folder), prompts(session))))
        for target_id, target in ((earlier_id, earlier), (earlier_id, earlier), (later_id, later)):
            session.rewind(target_id)
            assert (state_of(folder), prompts(session)) == target, step
    assert outcomes == sorted(outcomes) and outcomes.count(0) > 12


def test_a_path_that_cannot_be_written_fails_at_once_and_moves_nothing(session, folder, ends, monkeypatch):
    (earlier_id, earlier), (_, later) = ends
    steps = Steps(monkeypatch, transactions=False)

    def refuse():
        raise OSError(errno.EROFS, "Read-only file system")

    for step in count():
        steps.arm(step, refuse)
        reply = session.post("/rewind", checkpoint_id=earlier_id)
        if steps.left:
            break
        assert (reply.status_code, "Read-only" in reply.json()["error"]["message"]) == (409, True)
        assert (state_of(folder), prompts(session)) == later, step
    assert (step > 6, (state_of(folder), prompts(session))) == (True, earlier)


def test_no_run_overtakes_a_rewind(provider, session, ends, monkeypatch):
    (earlier_id, earlier), _ = ends
    steps, go_on = Steps(monkeypatch, transactions=False), threading.Event()
    steps.arm(0, go_on.wait)
    with ThreadPoolExecutor() as pool:
        pool.submit(session.rewind, earlier_id)
        eventually(lambda: not steps.left)
        run = session.start("next")
        go_on.set()
    assert (run["status"], run.wait()["status"]) == ("queued", "completed")
    assert prompts(session) == [*earlier[1], "next"]
