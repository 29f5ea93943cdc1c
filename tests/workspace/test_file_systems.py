"""Permissions, as a user who is not root meets them, and file systems on which letter case does not count."""

import asyncio
import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from respool.workspace.changes import inverse
from tests.workspace.bench import Bench, refused

NOBODY = 65534
IS_ROOT = os.getuid() == 0


@pytest.fixture
def user():
    """A bench on which modes are enforced."""
    if IS_ROOT:
        os.setresuid(NOBODY, NOBODY, 0)
    try:
        with (
            tempfile.TemporaryDirectory() as home,
            asyncio.Runner() as runner,
            closing(Bench(Path(home).resolve(), runner)) as bench,
        ):
            yield bench
    finally:
        if IS_ROOT:
            os.setresuid(0, 0, 0)


@pytest.fixture
def caseless(monkeypatch):
    """Names in an open folder find an entry in any case, as on a Mac."""

    def existing(name, fd):
        if fd is None:
            return name
        return next((found for found in os.listdir(fd) if found.lower() == os.fsdecode(name).lower()), name)  # noqa: PTH208

    def folding(real):
        return lambda name, *args, **kw: real(existing(name, kw.get("dir_fd")), *args, **kw)

    for call in ("stat", "open", "unlink", "rmdir", "mkdir", "access"):
        monkeypatch.setattr(os, call, folding(getattr(os, call)))
    rename = os.rename
    monkeypatch.setattr(
        os, "rename", lambda old, new, **kw: rename(old, existing(new, kw.get("dst_dir_fd")), **kw)
    )


def test_what_cannot_be_read_is_listed_and_never_taken_for_deleted(user):
    user.write({"file": "1", "folder/a": "1", "rules/.gitignore": "secret", "rules/secret": "1"})
    before = user.take()
    user.write({"file": 0, "folder": 0, "rules/.gitignore": 0})
    after = user.take()
    assert dict(after.lacks) == {
        "file": "unreadable",
        "folder": "unreadable",
        "rules": "unreadable_ignore_file",
    }
    assert user.changes(before, after).changes == []


def test_a_snapshot_fails_if_the_top_ignore_file_cannot_be_read(user):
    user.write({".gitignore": "secret", "./.gitignore": 0})
    assert "unreadable ignore file" in user.take().error


def test_read_only_files_and_folders_are_restored_and_stay_read_only(user):
    user.write({"locked/a": "0", "locked/gone": "0", "./locked/a": 0o444, "locked": 0o555})
    start = user.state()
    edits = {"locked": 0o755, "locked/a": None, "./locked/a": "1", "locked/gone": None, "locked/new/b": "1"}
    turn = user.turn(edits | {"locked/new": 0o500, "./locked": 0o555})
    end = user.state()
    undo = user.rewind(turn)
    assert user.state() == start
    user.rewind(undo)
    assert user.state() == end


def test_a_folder_that_cannot_be_entered_is_refused(user):
    turn = user.turn({"folder/a": "1"})
    user.write({"folder": 0})
    with refused("path_unwritable", "folder cannot be opened"):
        user.rewind(turn, policy="overwrite")


def test_an_unwritable_folder_is_refused(bench, monkeypatch):
    bench.write({"a": "0"})
    turn = bench.turn({"a": None})
    monkeypatch.setattr(os, "access", lambda *args, **kw: False)  # making a real one takes a second user
    with refused("path_unwritable", "Cannot restore a: it is not writable"):
        bench.rewind(turn)


@pytest.mark.usefixtures("caseless")
@pytest.mark.parametrize(("old", "new"), [("README", "readme"), ("readme", "README"), ("Src/a", "src/a")])
def test_a_rename_that_changes_only_the_case_is_undone(bench, old, new):
    bench.write({old: "same"})
    start = bench.state()
    turn = bench.turn({old.split("/")[0]: None, new: "same"})
    end, moves = bench.state(), bench.plan(turn).moves
    bench.check(moves)
    for wanted, way in ((start, moves), (start, moves), (end, inverse(moves))):
        assert (bench.apply(way), bench.state()) == ([], wanted)


@pytest.mark.usefixtures("caseless")
def test_someone_elses_file_in_another_case_is_not_overwritten(bench):
    bench.write({"notes": "ours"})
    turn = bench.turn({"notes": None})
    bench.write({"NOTES": "theirs"})
    with refused("path_blocked", "differs only in case"):
        bench.rewind(turn)
    assert (bench.apply(bench.plan(turn).moves), bench.state()["NOTES"][2]) == (["notes"], b"theirs")


def test_an_export_that_would_merge_two_names_leaves_the_folder_empty(bench, request):
    bench.write({"a": "1", "A": "2"})
    snapshot = bench.take()
    request.getfixturevalue("caseless")
    with refused("path_blocked"):
        bench.run(bench.snapshots.export(snapshot.id, bench.home / "copy"))
    assert list((bench.home / "copy").iterdir()) == []
