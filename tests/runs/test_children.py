"""Child sessions. The provider's script runs in order: the parent's call, the child's steps, the parent again."""

import pytest

from tests.scripted import Call, Failure, Reply
from tests.support.helpers import contents, eventually
from tests.support.native import Run, Session, error_of, is_alive, pid_in, shell, write

PRICED = {"scripted": {"price": {"input": 1_000_000, "output": 0}}}  # a dollar a token


def delegate(*tasks, **reply):
    return Reply(calls=[Call("delegate", {"task": task}) for task in tasks], **reply)


def children_of(session):
    listed = session.server.get("/api/sessions", child_of=session.id)["data"]
    return [Session(session.server, each) for each in reversed(listed)]


def run_of(child):
    return Run(child.server, child.get("/runs")["data"][0])


def tool_names(request):
    return [tool["function"]["name"] for tool in request.body["tools"]]


def test_a_child_starts_afresh_answers_and_stays_out_of_the_list(provider, server, folder):
    session = Session.create(server, folder, approval="auto", user="ada", instructions="Be terse.")
    provider.script(delegate("Count the moons."), shell("echo two"), Reply("Two moons."), Reply("It is two."))
    run = session.say("The password is swordfish.")
    [child] = children_of(session)
    assert run["output_text"] == "It is two."
    assert session.results() == [("ok", f"[Child session {child.id}]\nTwo moons.")]

    parents, childs, *_, last = provider.requests
    assert contents(childs)[1:] == ["Count the moons."]
    assert contents(childs)[0].startswith(contents(parents)[0])
    assert [*tool_names(childs), "delegate"] == tool_names(parents)
    assert last.messages[:2] == parents.messages

    seen, [call] = child.get(), session.entries("assistant")[0]["calls"]
    assert seen["child_of"] == {"session_id": session.id, "run_id": run["id"], "call_id": call["call_id"]}
    assert (seen["user"], seen["workspace"], seen["title"]) == ("ada", str(folder), "Count the moons.")
    assert (child.results(), run_of(child)["status"]) == ([("ok", "two\n")], "completed")
    assert [each["id"] for each in server.get("/api/sessions", workspace=str(folder))["data"]] == [session.id]
    assert [each["id"] for each in server.get("/api/sessions", id_prefix=child.id[:12])["data"]] == [child.id]

    assert error_of(child.post("/runs", input="more")) == (409, "child_session")
    assert error_of(child.post("/commands", command="ls")) == (409, "child_session")
    assert Session(server, child.do("/fork")).say("more")["status"] == "completed"


def test_its_approvals_are_the_parents_and_its_changes_rewind_with_the_parents_turn(provider, server, folder):
    session = Session.create(server, folder)
    provider.script(
        delegate("Write notes."),
        write("notes", "one\n"),
        shell("touch never"),
        shell("touch made"),
        Reply("Done."),
    )
    run = session.say("go")
    [asked] = run["pending_approvals"]
    assert (asked["name"], "Write notes." in asked["text"]) == ("write", True)
    (folder / "mine").write_text("typed while it waited")
    preview = run.preview()
    assert "+one" in preview["files"][0]["patch"]
    run = run.answer(plan=preview["plan"]).answer("deny").answer(always=True)
    [child] = children_of(session)
    assert (run["status"], child.outcomes()) == ("completed", ["ok", "denied", "ok"])
    assert [rule["prefix"] for rule in session.get()["granted"]] == [["touch"]]

    [turn] = server.http.get("/api/why", params={"path": str(folder / "notes")}).json()["turns"]
    assert (turn["session_id"], turn["run_id"]) == (session.id, run["id"])
    session.rewind(session.checkpoints()[0]["id"])
    assert [each.name for each in folder.iterdir()] == ["mine"]


def test_a_child_has_only_its_parents_tools_and_rules(provider, serve, folder, with_key):
    server = serve(tools={"rules": [{"tool": "shell", "prefix": "touch", "action": "deny"}]})
    holder = with_key(server, "dev", workspaces=[str(folder)], tools=["shell", "delegate"], max_runs=1)
    session = Session.create(holder, folder, approval="auto")
    provider.script(delegate("Try."), write("a", ""), shell("touch b"), delegate("Deeper."), Reply("No way."))
    assert session.say("go")["status"] == "completed"
    [child] = children_of(session)
    assert (child.outcomes(), list(folder.iterdir())) == (["error", "denied", "error"], [])

    stranger = with_key(server, "other", workspaces=[str(folder)], tools=["shell"])
    assert stranger.get("/api/sessions", child_of=session.id)["data"] == []
    Session.create(stranger, folder).say("hi")
    assert "delegate" not in tool_names(provider.requests[-1])


@pytest.mark.sandbox
def test_a_child_is_in_its_parents_sandbox(provider, server, folder, tmp_path):
    (tmp_path / "outside").write_text("hidden")
    session = Session.create(server, folder, approval="auto", sandbox="workspace")
    provider.script(delegate("Look."), shell(f"cat {tmp_path}/outside"))
    session.say("go")
    assert children_of(session)[0].outcomes() == ["error"]


@pytest.mark.parametrize("limit", ["cost_limit", "spending_limit", "step_limit"])
def test_what_a_child_uses_is_its_parents_and_is_billed_once(provider, serve, folder, with_key, limit):
    server = serve(models=PRICED)
    budget = {"max_usd": "25"} if limit == "spending_limit" else {}
    holder = with_key(server, "dev", workspaces=[str(folder)], tools=["*"], **budget)
    limits = {"cost_limit": {"cost_usd": "25"}, "step_limit": {"steps": 3}}.get(limit, {})
    session = Session.create(holder, folder, approval="auto", limits=limits)
    step = Reply(calls=[Call("read", {"path": "."})], input_tokens=10)
    provider.script(delegate("Go on for ever.", input_tokens=10), step, step, step)
    run = session.say("go")
    assert (run["status"], run["reason"], session.outcomes()) == ("stopped", limit, ["error"])
    assert len(provider.requests) == 3
    assert server.usage() == server.usage(session=session.id)
    groups = server.get("/api/usage", session=session.id, group_by="purpose")["groups"]
    assert {each["purpose"]: float(each["cost_usd"]) for each in groups} == {"turn": 10, "child": 20}


def test_a_failure_and_the_bound_on_children_are_errors_that_the_parent_reads(provider, serve, folder):
    session = Session.create(serve(tools={"max_children": 1}), folder)
    provider.script(delegate(" ", "First.", "Second."), Failure(400, "out of order"), Reply("Alone, then."))
    assert session.say("go")["output_text"] == "Alone, then."
    blank, failed, refused = session.results()
    assert (session.outcomes(), len(children_of(session))) == (["error"] * 3, 1)
    assert ("blank" in blank[1], "out of order" in failed[1], "as many" in refused[1]) == (True, True, True)
    provider.script(delegate("A new turn counts afresh."))
    session.say("again")
    assert session.outcomes()[-1] == "ok"


@pytest.mark.parametrize("how", ["parent", "child", "rewind"])
def test_progress_shows_and_stop_is_a_barrier(provider, session, folder, tmp_path, how):
    note = tmp_path / "pid"
    provider.script(
        delegate("Wait."),
        shell(f"sleep 300 & echo $! > {note}.left", f"echo $$ > {note}; sleep 300", "touch never"),
    )
    with session.watch(progress=True) as watch:
        run, pid = session.start("go"), pid_in(note)
        if how == "parent":
            while "sleep 300" not in (shown := watch.until("output.updated")[-1])["text"]:
                pass
            assert shown["call_id"] == session.entries("assistant")[0]["calls"][0]["call_id"]
    [child] = children_of(session)
    if how == "rewind":
        session.rewind(session.checkpoints()[0]["id"], stop=True)
    else:
        (run if how == "parent" else run_of(child)).stop()
        assert session.outcomes() == ["interrupted"]
    assert not is_alive(pid) and not is_alive(pid_in(tmp_path / "pid.left"))
    assert (run.now()["status"], run_of(child)["status"]) == ("stopped", "stopped")
    assert (child.outcomes(), len(provider.requests)) == (["ok", "interrupted", "not_started"], 2)


def test_after_kill_9_the_call_has_one_outcome_and_never_runs_again(provider, process, folder, tmp_path):
    """Three parents: one whose child is in a command, one whose child asks, and one whose child calls the model."""
    working = Session.create(process, folder, approval="auto")
    provider.script(delegate("Work."), shell("echo ran >> log", f"echo $$ > {tmp_path}/pid; sleep 300"))
    runs, pid = [working.start("go")], pid_in(tmp_path / "pid")
    (tmp_path / "other").mkdir()
    asking, thinking = (
        Session.create(process, tmp_path / "other"),
        Session.create(process, tmp_path / "other"),
    )
    provider.script(delegate("Ask."), shell("touch never"), delegate("Think."), Reply("Hm", stall_after=0))
    runs += [asking.say("go"), thinking.start("go")]
    provider.wait_for_requests(6)
    process.restart()
    eventually(lambda: not is_alive(pid))

    for session, run, outcomes in zip(
        (working, asking, thinking), runs, (["ok", "unknown"], ["not_started"], []), strict=True
    ):
        [child] = children_of(session)
        assert (run.now()["status"], run.now()["pending_approvals"]) == ("interrupted", [])
        assert (run_of(child)["status"], child.outcomes()) == ("interrupted", outcomes)
        assert process.usage(session=session.id)["calls"] == 2
        assert run.resume()["status"] == "completed"
        assert (session.outcomes(), len(children_of(session))) == (["unknown"], 1)
    assert ((folder / "log").read_text(), list((tmp_path / "other").iterdir())) == ("ran\n", [])
    assert not any(request.refused for request in provider.requests)
    working.rewind(working.checkpoints()[0]["id"])
    assert not (folder / "log").exists()


def test_a_server_that_stops_ends_a_child_that_waits(provider, server, folder):
    session = Session.create(server, folder)
    provider.script(delegate("Ask."), shell("touch never"))
    run = session.say("go")
    server.restart()
    assert (run.now()["status"], session.outcomes()) == ("interrupted", ["interrupted"])
    assert children_of(session)[0].outcomes() == ["not_started"]


def test_erasing_reaches_from_the_parent_to_the_child_and_back(provider, server, session):
    provider.script(
        delegate("Use hunter2 and tango7."), shell("echo hunter2"), Reply("Used hunter2 and tango7.")
    )
    session.say("go")
    [child] = children_of(session)
    for holder, word in ((session, "hunter2"), (child, "tango7")):
        server.do(f"/api/entries/{holder.entries()[0]['id']}/erase", text=word)
        assert word not in str([each.entries() + each.results() + [each.get()] for each in (session, child)])
    server.do(f"/api/entries/{session.entries('assistant')[0]['id']}/erase")
    assert "Use " not in str([child.entries("user"), child.get()])
    server.do(f"/api/entries/{session.entries('tool_result')[0]['id']}/erase")
    assert server.get("/api/search", q="Used")["data"] == []
    report = server.do(f"/api/entries/{child.entries('tool_result')[0]['id']}/erase", dry_run=True)
    assert "parent_entries_kept" in [each["code"] for each in report["warnings"]]


def test_erasing_an_end_user_reaches_a_child_from_before_they_were_named(provider, server, session):
    provider.script(delegate("Find the zebra."), Reply("Striped."))
    session.say("go")
    fork = Session(server, children_of(session)[0].do("/fork"))
    server.http.patch(session.path, json={"user": "ada"}).raise_for_status()
    server.http.delete("/api/users/ada").raise_for_status()
    assert "zebra" not in str([fork.entries(), fork.get()])


def test_a_child_goes_with_its_parent_and_never_without_it(provider, serve, folder):
    server = serve(retention={"max_sessions": 1})
    old, kept, deleted = sessions = [Session.create(server, folder) for _ in range(3)]
    for session in sessions:
        provider.script(delegate("Find the zebra."), Reply("Striped."))
        session.say("go")
    children = [children_of(session)[0] for session in sessions]
    spent = server.usage()
    exported = server.http.get(f"{kept.path}/export").text
    assert (children[1].id in exported, exported.count('"purpose":"child"')) == (True, 1)

    server.http.delete(deleted.path).raise_for_status()
    removed = server.do("/api/gc", enforce=True)["removed"]
    assert [each["session_id"] for each in removed if each["reason"] == "max_sessions"] == [old.id]
    assert [server.http.get(each.path).status_code for each in children] == [404, 200, 404]
    assert {hit["session_id"] for hit in server.get("/api/search", q="zebra")["data"]} == {
        kept.id,
        children[1].id,
    }
    assert server.usage() == spent


def test_a_child_changes_nothing_while_its_parent_plans(provider, session, folder):
    provider.script(delegate("Look."), write("a", ""), shell("touch b", "ls"), Reply("Empty."))
    assert session.say("plan", planning=True)["status"] == "completed"
    assert (children_of(session)[0].outcomes(), list(folder.iterdir())) == (["denied", "denied", "ok"], [])
    assert "Plan mode is on for this turn" in provider.requests[1].text
    assert run_of(children_of(session)[0])["planning"] is True
