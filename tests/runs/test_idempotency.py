from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.native import Session, error_of, held_back, shell

ONCE = {"Idempotency-Key": "once"}


def thrice(server, path, **body):
    """Two copies together, and a third after a restart."""
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: server.do(path, ONCE, **body), range(2)))
    server.restart()
    return [*replies, server.do(path, ONCE, **body)]


@pytest.mark.parametrize("path", ["/api/sessions", "{}/reset", "{}/fork"])
def test_one_session_is_made(session, path):
    replies = thrice(session.server, path.format(session.path))
    assert replies[0] == replies[1] == replies[2]
    assert len(session.server.get("/api/sessions", archived="any")["data"]) == 2


def test_one_run_is_made_and_a_changed_body_is_refused(provider, session):
    replies = thrice(session.server, f"{session.path}/runs", input="hi", wait=True)
    assert (replies[0], len(provider.requests)) == (replies[2], 1)
    assert session.post("/runs", ONCE, input="bye", wait=True).status_code == 409
    assert Session.create(session.server).post("/runs", ONCE, input="hi", wait=True).status_code == 409


def test_a_repeated_stop_is_no_error(provider, session):
    run, _ = held_back(provider, session)
    assert [reply["status"] for reply in thrice(session.server, f"{run.path}/stop")] == ["stopped"] * 3
    assert error_of(run.post("/stop")) == (409, "run_finished")


def test_a_repeated_approval_runs_the_tool_once(provider, server, folder):
    provider.script(shell("echo ran >> log"))
    run = Session.create(server, folder).say("go")
    thrice(
        server,
        f"{run.path}/approvals",
        call_id=run["pending_approvals"][0]["call_id"],
        decision="allow",
        wait=True,
    )
    assert (folder / "log").read_text() == "ran\n"


def test_a_repeated_rewind_does_not_take_back_later_turns(session):
    body = {"checkpoint_id": session.checkpoints()[0]["id"]}
    session.say("discarded")
    first, *others = thrice(session.server, f"{session.path}/rewind", **body)
    session.say("kept")
    assert [*others, session.do("/rewind", headers=ONCE, **body)] == [first] * 3
    assert [entry["text"] for entry in session.entries("user")] == ["kept"]
