import time

import pytest

from tests.scripted import Call, Reply
from tests.support.helpers import contents
from tests.support.native import Session, error_of, shell, write


@pytest.fixture
def asking(server, folder):
    return Session.create(server, folder)


def test_reading_is_free_and_writing_waits(provider, asking, folder):
    (folder / "a").write_text("1")
    provider.script(Reply(calls=[Call("read", {"path": "a"})]), write("b", "2"))
    run = asking.say("go")
    assert (run["status"], asking.get()["status"]) == ("waiting", "waiting")
    assert [approval["name"] for approval in run["pending_approvals"]] == ["write"]
    assert not (folder / "b").exists()
    assert run.answer()["status"] == "completed"
    assert ((folder / "b").read_text(), asking.outcomes()) == ("2", ["ok", "ok"])


@pytest.mark.parametrize(("decision", "outcome"), [("deny", "denied"), ("allow", "ok")])
def test_an_answer_in_words_reaches_the_model_and_the_tool_never_runs(
    provider, asking, folder, decision, outcome
):
    provider.script(shell("touch ran"))
    assert asking.say("go").answer(decision, result="I did it myself.")["status"] == "completed"
    assert "I did it myself." in contents(provider.requests[-1])[-1]
    assert (asking.outcomes(), list(folder.iterdir())) == ([outcome], [])


def test_allowing_once_asks_again_and_allowing_always_covers_only_like_commands(provider, asking):
    provider.script(shell("touch a"), shell("touch a"), shell("touch a"), shell("touch a && rm a"))
    run = asking.say("go").answer().answer(always=True)
    assert [approval["command"] for approval in run["pending_approvals"]] == ["touch a && rm a"]
    run.answer("deny")
    assert asking.outcomes() == ["ok", "ok", "ok", "denied"]

    asking.server.http.patch(asking.path, json={"granted": []})
    provider.script(shell("touch a"))
    assert asking.say("again")["status"] == "waiting"


@pytest.mark.parametrize(
    ("command", "ends_as"),
    [("echo a", ["ok"]), ("echo a; touch b", []), ("echo 'a", []), ("echo a | rm -rf x", ["denied"])],
)
def test_the_strictest_part_of_a_command_decides(provider, serve, folder, command, ends_as):
    rules = [
        {"tool": "shell", "prefix": "echo", "action": "allow"},
        {"tool": "shell", "prefix": "rm", "action": "deny"},
    ]
    session = Session.create(serve(tools={"rules": rules}), folder)
    provider.script(shell(command))
    assert session.say("go")["status"] == ("completed" if ends_as else "waiting")
    assert session.outcomes() == ends_as


def test_an_answer_needs_a_call_that_is_pending(provider, asking):
    provider.script(shell("true"))
    run = asking.say("go")
    call_id = run["pending_approvals"][0]["call_id"]
    assert error_of(run.post("/approvals", call_id="other", decision="allow")) == (409, "not_pending")
    assert run.post("/approvals", call_id=call_id, decision="deny", always=True).status_code == 400
    run.answer()
    assert error_of(run.post("/approvals", call_id=call_id, decision="allow")) == (409, "run_finished")


def test_waiting_does_not_use_up_the_time_limit(provider, asking):
    provider.script(Reply(calls=[Call("write", {"path": "a", "content": ""})]))
    run = asking.say("go", limits={"seconds": 3})
    time.sleep(3.1)
    assert run.answer()["status"] == "completed"
