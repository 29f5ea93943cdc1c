"""A restore is cut off before each of its system calls in turn."""

import errno
import os
from itertools import count

import pytest

from respool.errors import Conflict
from respool.workspace import restore
from respool.workspace.changes import decode_moves, encode_moves, inverse
from tests.workspace.bench import Link

WRITES = {"open", "write", "fchmod", "fsync", "rename", "unlink", "mkdir", "rmdir", "symlink"}
BEFORE = {"edit": "0", "file": "0", "tree/a/b": "0", "link": Link("0"), "locked/f": "0", "locked": 0o555}
EDITS = {
    "edit": "1",
    "file": {},
    "file/x": "1",
    "tree": "1",
    "link": Link("1"),
    "locked/f": "1",
    "new/x": "1",
    "new": 0o500,
}


class Crash(Exception):
    pass


class FailingOs:
    def __init__(self, calls, error):
        self.calls, self.error, self.log = calls, error, []

    def __getattr__(self, name):
        if name in WRITES:
            self.log.append(name)
            if len(self.log) == self.calls + 1:
                raise self.error
        return getattr(os, name)


@pytest.fixture
def rewind(bench):
    """The moves as a journal gives them back, and the states before and after them."""
    bench.write(BEFORE)
    target = bench.state()
    moves = bench.plan(bench.turn(EDITS)).moves
    bench.check(moves)
    return decode_moves(encode_moves(moves)), bench.state(), target


@pytest.mark.parametrize(
    "error", [Crash(), OSError(errno.ENOSPC, "No space left")], ids=["crash", "full disk"]
)
@pytest.mark.parametrize("is_finished", [True, False], ids=["finished", "undone"])
def test_a_restore_that_was_cut_off_anywhere_can_be(bench, rewind, monkeypatch, is_finished, error):
    moves, start, target = rewind
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    for calls in count():
        monkeypatch.setattr(restore, "os", FailingOs(calls, error))
        try:
            bench.apply(moves)
            break
        except (Crash, Conflict):
            monkeypatch.setattr(restore, "os", os)
        for path, node in bench.state().items():
            assert node[0] == "folder" or path.endswith(".tmp") or node in (start.get(path), target.get(path))
        if is_finished:
            assert (bench.apply(moves), bench.state()) == ([], target), calls
        assert (bench.apply(inverse(moves)), bench.state()) == ([], start), calls
    assert calls > 30


def test_each_file_is_on_disk_before_it_gets_its_name_and_each_folder_after(bench, monkeypatch):
    bench.write({"folder/a": "0"})
    moves = bench.plan(bench.turn({"folder/a": "1"})).moves
    monkeypatch.setattr(restore, "os", watched := FailingOs(100, None))
    bench.apply(moves)
    assert [call for call in watched.log if call != "fchmod"] == ["open", "write", "fsync", "rename", "fsync"]
