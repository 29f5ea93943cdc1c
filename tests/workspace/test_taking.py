import asyncio
import os
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from respool.workspace import reader, walk
from respool.workspace import stat_cache as memory
from respool.workspace.changes import MissingPath as Lack
from respool.workspace.changes import SkipReason as Reason
from respool.workspace.changes import shown
from respool.workspace.git import Repository
from respool.workspace.git_survey import GitSurvey
from tests.workspace.bench import Bench, Link, git, needs_git, state, write

ODD_NAMES = ["a b", "-x", "tab\tand\nline", 'q"\\', "é", "e\u0301", "😀", os.fsdecode(b"\xff\xfe"), "n" * 255]

pytestmark = pytest.mark.usefixtures("trusting")


@pytest.fixture
def opened(monkeypatch):
    names, real_open = [], os.open
    monkeypatch.setattr(
        os, "open", lambda name, *args, **kw: names.append(name) or real_open(name, *args, **kw)
    )
    return names


def test_a_snapshot_holds_exact_bytes_modes_links_empty_folders_and_odd_names(bench):
    bench.write({"crlf": b"a\r\nb", "bytes": bytes(range(256)), "empty": "", "hollow/inner": {}, "run": "#!"})
    bench.write(
        {"run": 0o4751, "hollow": 0o700, "crlf": 0o400, "dangling": Link("no/where"), "loop": Link(".")}
    )
    bench.write({f"odd/{name}": "x" for name in ODD_NAMES})
    snapshot = bench.take()
    assert (snapshot.status, snapshot.lacks, snapshot.error) == ("whole", (), None)
    assert bench.exported(snapshot) == bench.state()
    assert bench.run(bench.snapshots.get(snapshot.id)) == snapshot


def test_a_name_that_is_not_utf8_is_shown_as_valid_text():
    assert shown(os.fsdecode("é/".encode() + b"\xff")) == "é/\\xff"


def test_the_same_state_has_the_same_id_however_it_came_about(bench):
    bench.write({f"f{n}": str(n) for n in range(10)})
    small = bench.take()
    extra = [f"g{n}" for n in range(300)]
    bench.write(dict.fromkeys(extra, "g"))
    large = bench.take()
    bench.write(dict.fromkeys(extra[:200]))
    middle = bench.take()
    assert [change.path for change in bench.changes(large, middle).changes] == sorted(extra[:200])
    bench.write(dict.fromkeys(extra))
    assert bench.take() == small
    bench.write(dict.fromkeys(extra[200:], "g"))
    bench.restart()
    assert bench.take() == middle


def test_unchanged_files_are_neither_read_nor_stored_again(bench, opened):
    bench.write({f"folder/{n}": str(n) for n in range(1000)})
    bench.take()
    size = bench.count("SUM(size) FROM blobs")
    bench.write({"folder/7": "new"})
    opened.clear()
    bench.take()
    assert opened == [bench.root, "folder", "7"]
    assert bench.count("SUM(size) FROM blobs") - size < 2000


def test_copies_of_a_large_file_are_stored_once(bench):
    image = os.urandom(2**20)
    for turn in range(5):
        bench.turn({f"copy{turn}": image})
    assert bench.count("SUM(LENGTH(data)) FROM blobs") < 1.01 * len(image)


def test_an_edit_that_keeps_the_size_and_the_modification_time_is_seen(bench):
    bench.write({"a": "one"})
    before, status = bench.take(), (bench.root / "a").stat()
    while (bench.root / "a").stat().st_ctime_ns == status.st_ctime_ns:
        bench.write({"a": "two"})
        os.utime(bench.root / "a", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert bench.take() != before


def test_an_edit_within_the_same_tick_is_seen(bench, monkeypatch):
    monkeypatch.undo()
    bench.write({"a": "one"})
    now = time.time_ns()
    monkeypatch.setattr(time, "time_ns", lambda: now - 10**9)
    for module in (memory, walk):
        monkeypatch.setattr(module, "stamp_of", lambda status: (status.st_mode, status.st_size))
    bench.take()
    bench.write({"a": "two"})
    assert bench.exported(bench.take()) == bench.state()


def test_names_that_come_and_go_are_seen_though_the_folders_time_is_set_back(bench):
    bench.write({"folder/old": "1", "folder/kept": "1"})
    bench.take()
    status = (bench.root / "folder").stat()
    bench.write({"folder/old": None, "folder/new": "1"})
    os.utime(bench.root / "folder", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert bench.exported(bench.take()) == bench.state()


@pytest.mark.parametrize("cause", ["the same tick", "the file system"])
def test_a_new_name_is_seen_where_its_folders_stamp_stays(bench, monkeypatch, cause):
    if cause == "the same tick":
        monkeypatch.setattr(memory, "_FINE_TICK_NS", 3600 * 10**9)
    else:
        monkeypatch.setattr(memory, "_STAMPING_FOLDERS", set())
    monkeypatch.setattr(memory, "stamp_of", lambda status: (status.st_mode,))
    bench.write({"folder/a": "1"})
    bench.take()
    bench.write({"folder/b": "1", "c": "1"})
    assert bench.exported(bench.take()) == bench.state()


def test_the_limit_on_bytes_cuts_at_the_same_name_with_and_without_the_stat_cache(bench):
    bench.restart(max_total_bytes=25)
    bench.write({"b": "b" * 10, "c": "c" * 10})
    bench.take()
    bench.write({"a": "a" * 10})
    cached = [bench.take(), bench.take()]
    bench.restart(max_total_bytes=25)
    assert cached == [bench.take()] * 2
    assert bench.covered(cached[0]) == {"a", "b"}


def test_only_a_folder_whose_names_have_changed_is_listed_again(bench, monkeypatch):
    if bench.root.stat().st_dev not in memory.devices_that_stamp_folders():
        pytest.skip("this file system is not known to stamp folders")
    bench.write({"edited/a": "1", "grown/b": "1"})
    bench.take()
    bench.write({"edited/a": "2", "grown/c": "1"})
    listings, real_listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda fd: listings.append(real_listdir(fd)) or listings[-1])
    bench.take()
    assert [sorted(names) for names in listings] == [["b", "c"]]


@needs_git
def test_an_ignored_file_is_covered_once_git_tracks_it_however_late_git_answers(bench, monkeypatch):
    bench.restart(hold_ignored=False)
    bench.write({".gitignore": "*.log", "a.log": "1"})
    git(bench.root, "init")
    assert bench.covered(bench.take()) == {".gitignore"}
    git(bench.root, "add", "--force", "a.log")
    has_walked, state_of, finish = threading.Event(), Repository.state, GitSurvey.finish
    monkeypatch.setattr(Repository, "state", lambda self: has_walked.wait(60) and state_of(self))
    monkeypatch.setattr(GitSurvey, "finish", lambda self: has_walked.set() or finish(self))
    assert bench.covered(bench.take()) == {".gitignore", "a.log"}
    git(bench.root, "rm", "--cached", "a.log")
    assert bench.covered(bench.take()) == {".gitignore"}


@needs_git
def test_nested_repositories_are_covered_and_no_git_folder_is_touched(bench, opened):
    bench.write({"a": "1", "nested/b": "1", "module/.git": "gitdir: ../.git/modules/m", "module/c": "1"})
    git(bench.root, "init")
    git(bench.root / "nested", "init")
    bench.write({".git/index.lock": ""})
    start = bench.state()
    turn = bench.turn({"a": "2", "nested/b": "2", "module/c": None})
    assert set(opened) == {bench.root, ".git", "info", "exclude", "nested", "module", "a", "b", "c"}
    bench.rewind(turn)
    assert bench.state() == start


def test_the_data_folder_and_links_to_the_database_are_never_opened(tmp_path, opened):
    with asyncio.Runner() as runner, closing(Bench(tmp_path, runner, data="work/data")) as bench:
        bench.write({"a": "1"})
        os.link(bench.data / "respool.db", bench.root / "copy.db")
        opened.clear()
        snapshot = bench.take(["data/respool.db", "copy.db"])
        assert opened == [bench.root, "a"]
        assert (snapshot.status, bench.covered(snapshot)) == ("whole", {"a"})
        assert bench.run(bench.snapshots.take(bench.data)).status == "failed"

        # SQLite's shared lock, which any close of the file would have dropped, still keeps others out.
        lock = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        other = subprocess.run([sys.executable, "-c", lock, bench.root / "copy.db"], capture_output=True)
        assert b"BlockingIOError" in other.stderr


def test_a_huge_file_is_listed_as_lacking_and_a_pipe_is_passed_over(bench):
    bench.write({"a": "1", "huge": "small at first"})
    before = bench.take()
    os.truncate(bench.root / "huge", 5 * 2**30)
    os.mkfifo(bench.root / "pipe")
    after = bench.take()
    assert (after.status, after.lacks) == ("partial", (Lack("huge", Reason.TOO_LARGE),))
    assert bench.changes(before, after).changes == []
    assert bench.changes(before, after).uncovered == ["huge", "pipe"]
    assert bench.changes(after, after).uncovered == ["huge"]


@pytest.mark.parametrize(
    ("caps", "lacks"),
    [
        ({"max_files": 4}, {"c": "too_many_files"}),
        ({"max_total_bytes": 5}, {"c/2": "too_many_bytes"}),
        ({"max_file_bytes": 1}, {"c/1": "too_large", "c/2": "too_large"}),
        ({"max_seconds": 1e-9}, dict.fromkeys("abc", "out_of_time")),
    ],
)
def test_what_goes_over_a_cap_is_listed(bench, caps, lacks):
    bench.write({"a": "1", "b": "2", "c/1": "33", "c/2": "44"})
    bench.restart(**caps)
    snapshot = bench.take()
    assert (snapshot.status, dict(snapshot.lacks)) == ("partial", lacks)
    assert bench.take() == snapshot


def test_the_byte_cap_also_counts_files_that_were_seen_before(bench):
    bench.restart(max_total_bytes=3)
    bench.write({"b": "22"})
    bench.take()
    bench.write({"a": "11"})
    assert dict(bench.take().lacks) == {"b": "too_many_bytes"}


def test_folders_nested_too_deeply_are_listed(bench):
    bench.write({"d/" * 120 + "file": "1", "d/" * 99 + "file": "1"})
    snapshot = bench.take()
    assert dict(snapshot.lacks) == {"d/" * 100 + "d": "too_deep"}
    assert bench.covered(snapshot) == {"d/" * 99 + "file"}


def test_a_file_that_changes_whenever_it_is_read_is_listed(bench, monkeypatch):
    def read_and_grow(*arguments, real=os.pread):
        with (bench.root / "log").open("a") as log:
            log.write("more")
        return real(*arguments)

    bench.write({"log": "1"})
    monkeypatch.setattr(reader.os, "pread", read_and_grow)
    assert dict(bench.take().lacks) == {"log": "still_changing"}


@pytest.mark.parametrize("replacement", [None, "a file", Link(".")])
def test_without_its_folder_a_snapshot_fails_and_is_not_the_last_one(bench, replacement):
    before = bench.take()
    write(bench.home, {"work": replacement})
    snapshot = bench.take()
    assert (snapshot.status, snapshot.id != before.id) == ("failed", True)
    assert str(bench.root) in snapshot.error


def test_snapshots_taken_at_once_agree(bench):
    async def take_many():
        return await asyncio.gather(*(bench.snapshots.take(bench.root) for _ in range(6)))

    bench.write({f"{n % 7}/{n}": str(n) for n in range(600)})
    (snapshot,) = set(bench.run(take_many()))
    assert bench.exported(snapshot) == state(bench.root)
