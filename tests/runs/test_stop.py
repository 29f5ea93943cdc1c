import sys
import threading
import time

import pytest

from tests.scripted import Failure, Reply
from tests.support.compacting import is_summary, say
from tests.support.helpers import contents, eventually
from tests.support.native import Session, error_of, held_back, in_a_tool, is_alive, pid_in, shell


def stop_and_go_on(provider, session, run):
    """Nothing starts behind the stop, not even queued input, and the session is still good."""
    queued = session.start("queued")
    assert run.stop()["status"] == "stopped"
    asked, kept = len(provider.requests), session.entries()
    time.sleep(0.3)
    assert (queued.wait()["held"], len(provider.requests), session.entries()) == (True, asked, kept)
    provider.respond = lambda request: Reply("ok")
    assert queued.resume()["status"] == "completed"
    assert not any(request.refused for request in provider.requests)


def test_before_the_first_byte(provider, session):
    run, _ = held_back(provider, session)
    stop_and_go_on(provider, session, run)
    provider.wait_for_disconnect(provider.requests[0])


def test_while_streaming_the_text_so_far_is_kept_and_marked(provider, session):
    provider.script(Reply("abcdefghij", chunk=2, stall_after=3))
    with session.watch() as watch:
        run, shown = session.start("go"), ""
        while shown != "abcdef":
            shown += watch.until("text.delta")[-1]["text"]
    stop_and_go_on(provider, session, run)
    session.server.restart()
    partial = session.entries("assistant")[0]
    assert (partial["text"], partial["stop"], run.now()["output_text"]) == ("abcdef", "stopped", "abcdef")


def test_in_a_tool_each_call_gets_its_true_outcome(provider, session, folder):
    provider.script(shell("true", "echo half; echo $$ > pid; sleep 300", "touch never"))
    run, pid = session.start("go"), pid_in(folder / "pid")
    stop_and_go_on(provider, session, run)
    assert session.outcomes() == ["ok", "interrupted", "not_started"]
    assert "half" in session.results()[1][1]
    assert not is_alive(pid)
    assert not (folder / "never").exists()


def test_while_waiting_for_an_approval(provider, server, folder):
    session = Session.create(server, folder)
    provider.script(shell("touch never"))
    run = session.say("go")
    stop_and_go_on(provider, session, run)
    assert (session.outcomes(), run.now()["pending_approvals"]) == (["not_started"], [])
    assert not (folder / "never").exists()


def test_while_backing_off(provider, serve):
    session = Session.create(serve(retries=3))
    provider.script(Failure(429, retry_after=30))
    run = session.start("go")
    provider.wait_for_requests(1)
    stop_and_go_on(provider, session, run)


def test_while_compacting(provider, serve):
    session = Session.create(serve(context_window=8000))
    never = threading.Event()
    provider.respond = lambda request: Reply("ok", gate=never if is_summary(request) else None)
    for turn in range(20):
        run = session.start(say(turn, 3000))
        if is_summary(provider.wait_for_requests(turn + 1)):
            break
        run.wait()
    assert is_summary(provider.requests[-1])
    stop_and_go_on(provider, session, run)
    assert say(turn, 3000) in [entry["text"] for entry in session.entries("user")]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers and `setsid`")
def test_every_descendant_ends_however_it_got_away(provider, session, folder):
    stubborn = "trap '' TERM; echo \\$\\$ > {}; while :; do sleep 1; done"
    provider.script(shell(f'sh -c "{stubborn.format("earlier")}" >/dev/null 2>&1 &'))
    run, pid = in_a_tool(provider, session, folder, f'(setsid sh -c "{stubborn.format("daemon")}" &)')
    pids = [pid, pid_in(folder / "earlier"), pid_in(folder / "daemon")]
    assert all(map(is_alive, pids))
    run.stop()
    assert not any(map(is_alive, pids))


def test_a_background_process_outlives_its_run_and_can_be_listed_and_ended(provider, session, folder):
    provider.script(shell("sleep 300 & echo $! > server"))
    run, pid = session.say("start the server"), pid_in(folder / "server")
    in_a_tool(provider, session, folder)[0].stop()
    [process] = session.get("/processes")["data"]
    assert (is_alive(pid), process["run_id"], process["pids"]) == (True, run["id"], [pid])
    assert session.server.http.delete(f"{session.path}/processes/{process['id']}").json()["data"] == []
    eventually(lambda: not is_alive(pid))


def test_a_stopped_run_can_be_resumed_once_and_a_finished_one_takes_no_controls(provider, session, folder):
    run, _ = in_a_tool(provider, session, folder)
    run.stop()
    resumed = run.resume()
    assert resumed["status"] == "completed"
    assert "cut short" in contents(provider.requests[-1])[-1]
    assert error_of(run.post("/stop")) == (409, "run_finished")
    assert error_of(run.post("/resume")) == error_of(resumed.post("/resume")) == (409, "run_not_resumable")
