"""With the real command, and real signals."""

import os
import signal
import subprocess
import sys

import pytest

from respool.workspace.temp_files import temp_file_for as draft_for
from tests.scripted import Call, Reply
from tests.support.helpers import contents, eventually
from tests.support.native import Session, held_back, in_a_tool, is_alive, pid_in, shell, write


def test_after_kill_9_each_call_has_its_true_outcome_and_none_runs_again(provider, process, folder):
    session = Session.create(process, folder, approval="auto")
    slow = "echo ran >> log; sleep 300 & echo $! > pid; wait"
    provider.script(shell("echo finished", slow, "touch never"))
    run, pid = session.start("go"), pid_in(folder / "pid")
    queued = session.start("queued")
    process.restart()
    eventually(lambda: not is_alive(pid))
    assert (run.now()["status"], queued.now()["held"]) == ("interrupted", True)
    assert session.outcomes() == ["ok", "unknown", "not_started"]

    assert run.resume()["status"] == queued.wait()["status"] == "completed"
    assert "finished\n" in contents(provider.requests[-1])
    assert not any(request.refused for request in provider.requests)
    assert ((folder / "log").read_text(), (folder / "never").exists()) == ("ran\n", False)


def test_a_pending_approval_and_the_queue_behind_it_survive_kill_9(provider, process, folder):
    session = Session.create(process, folder)
    provider.script(shell("echo ran >> log"))
    run, queued = session.say("go"), session.start("queued")
    process.restart()
    assert run.now()["pending_approvals"] == run["pending_approvals"]
    assert run.answer()["status"] == queued.wait()["status"] == "completed"
    assert ((folder / "log").read_text(), process.usage()["calls"]) == ("ran\n", 3)


def test_sigterm_lets_a_short_run_finish_and_interrupts_a_long_one(provider, process, folder):
    process.environment["RESPOOL_DRAIN_SECONDS"] = "2"
    process.restart()
    working = Session.create(process, folder, approval="auto")
    long, pid = in_a_tool(provider, working, folder)
    short, gate = held_back(provider, Session.create(process))
    process.process.send_signal(signal.SIGTERM)
    gate.set()
    assert (process.wait(), is_alive(pid)) == (0, False)
    assert "Traceback" not in process.log
    process.start()
    assert (short.now()["status"], long.now()["status"]) == ("completed", "interrupted")
    assert working.outcomes() == ["interrupted"]


def test_a_watcher_misses_nothing_across_kill_9(provider, process):
    session = Session.create(process)
    with session.watch() as watch:
        session.say("one")
        seen = [event for event in watch.until("run.finished") if "seq" in event]
    held_back(provider, session)
    process.restart()
    with session.watch({"Last-Event-ID": str(seen[-1]["seq"])}) as watch:
        seen += watch.until("run.finished")
    assert [event["seq"] for event in seen] == list(range(1, session.get("/entries")["cursor"] + 1))
    assert seen[-1]["status"] == "interrupted"


@pytest.mark.skipif(sys.platform != "linux", reason="SQLite locks other bytes elsewhere")
@pytest.mark.sqlite_only
def test_tools_and_snapshots_never_drop_the_locks_on_the_database(provider, process, tmp_path):
    """Closing any descriptor of a file drops all of a process's locks on it."""
    database = process.data / "respool.db"
    os.link(database, tmp_path / "hard")
    (tmp_path / "soft").symlink_to(database)
    session = Session.create(process, tmp_path, approval="auto")
    provider.script(
        Reply(calls=[Call("read", {"path": path}) for path in ("data/respool.db", "hard", "soft")])
    )
    session.say("go")
    assert session.outcomes() == ["error"] * 3
    lock = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB, 510, 2**30 + 2)"
    assert (
        "BlockingIOError"
        in subprocess.run([sys.executable, "-c", lock, database], capture_output=True, text=True).stderr
    )


def test_a_file_that_a_crash_left_half_written_is_removed(process, provider, folder):
    session = Session.create(process, folder, approval="auto")
    provider.script(write("note", "whole"))
    session.say("write")
    run, _ = in_a_tool(provider, session, folder)
    draft_for(folder / "note").write_text("half")
    (folder / ".respool-mine.tmp").touch()
    process.restart()
    assert run.wait()["status"] == "interrupted"
    assert sorted(path.name for path in folder.iterdir()) == [".respool-mine.tmp", "note"]
