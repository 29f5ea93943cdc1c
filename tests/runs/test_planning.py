"""Plan mode, with the built-in agent."""

from tests.scripted import Call, Reply
from tests.support.helpers import contents
from tests.support.native import Session, held_back, shell, write


def told(request):
    """What the model has been told of plan mode, in order."""
    texts = [each for each in contents(request) if str(each).startswith("<developer>\nPlan mode")]
    return ["on" if "is on" in each else "off" for each in texts]


def test_a_planning_run_reads_and_changes_nothing_whatever_is_allowed(provider, serve, folder):
    rules = [{"tool": "write", "action": "allow"}, {"tool": "shell", "prefix": "cat", "action": "deny"}]
    session = Session.create(serve(tools={"rules": rules}), folder)
    provider.script(shell("touch a"))
    session.say("first").answer(always=True)
    session.server.http.patch(session.path, json={"approval": "auto"})
    before = provider.requests[-1]

    provider.script(
        write("b", "2"),
        shell("touch c", "ls > d", "ls | wc -l", "cat a"),
        Reply(calls=[Call("read", {"path": "a"})]),
        Reply("The plan."),
    )
    run = session.say("think", planning=True)
    assert (run["status"], run["planning"], run["output_text"]) == ("completed", True, "The plan.")
    assert session.outcomes()[1:] == ["denied", "denied", "denied", "ok", "denied", "ok"]
    assert "Plan mode is on" in session.results()[1][1]
    assert [path.name for path in folder.iterdir()] == ["a"]
    planned = provider.requests[-1]
    assert (planned.messages[: len(before.messages)], planned.body["tools"]) == (
        before.messages,
        before.body["tools"],
    )

    provider.script(write("b", "2"))
    assert session.say("do it")["planning"] is False
    session.say("thanks")
    assert ((folder / "b").read_text(), told(provider.requests[-1])) == ("2", ["on", "off"])


def test_steering_does_not_leave_a_planning_run_even_if_it_comes_too_late(provider, session, folder):
    provider.script(Reply(stall_after=0))
    run = session.start("think", planning=True)
    provider.wait_for_requests(1)
    assert session.start("write it", mode="steer")["id"] == run["id"]
    run.stop()
    late = session.get("/runs")["data"][0]
    assert (late["held"], late["planning"], late["pending_input"]) == (True, True, ["write it"])

    provider.script(write("a", "1"))
    assert run.resume()["planning"] is True
    assert (session.outcomes(), list(folder.iterdir())) == (["denied"], [])


def test_input_for_planning_does_not_steer_a_run_that_may_write(provider, session, folder):
    run, gate = held_back(provider, session)
    planning = session.start("only think", mode="steer", planning=True)
    assert planning["id"] != run["id"]
    provider.script(write("a", "1"))
    gate.set()
    assert (planning.wait()["planning"], session.outcomes(), list(folder.iterdir())) == (True, ["denied"], [])


def test_a_compaction_keeps_the_task_and_the_model_still_hears_that_planning_is_over(provider, serve, folder):
    session = Session.create(serve(context_window=8000), folder, approval="auto")
    (folder / "a").write_text("some words\n" * 150)
    steps = [shell("cat a", text="I think. " * 300)] * 12
    provider.respond = lambda request: steps.pop() if steps and request.body.get("tools") else Reply("done")
    assert session.say("A long task. " * 250, planning=True)["status"] == "completed"
    assert session.entries("compaction")
    assert "A long task." in provider.requests[-1].text
    session.say("do it")
    assert told(provider.requests[-1]) == ["off"]


def test_input_behind_a_rewind_can_plan(provider, session, folder):
    session.say("first")
    provider.script(write("a", "1"))
    rewound = session.rewind(session.checkpoints()[0]["id"], input="think", planning=True)
    assert session.server.get(f"/api/runs/{rewound['run_id']}", wait=True)["planning"] is True
    assert (session.outcomes(), list(folder.iterdir())) == (["denied"], [])


def test_planning_survives_kill_9_in_a_waiting_run_and_in_the_queue(provider, process, folder):
    session = Session.create(process, folder)
    provider.script(shell("ls", "touch a"), Reply("plan"), write("b", "2"))
    run, queued = session.say("think", planning=True), session.start("more", planning=True)
    process.restart()
    assert run.answer()["status"] == queued.wait()["status"] == "completed"
    assert (session.outcomes(), list(folder.iterdir())) == (["ok", "denied", "denied"], [])
    assert told(provider.requests[-1]) == ["on", "on"]
