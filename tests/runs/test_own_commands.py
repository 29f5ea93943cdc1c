"""A person's own command, in a session of the built-in agent."""

import pytest

from tests.support.helpers import eventually
from tests.support.native import Run, Session, error_of, held_back, is_alive, pid_in


def command(session, line, **body):
    return Run(session.server, session.do("/commands", command=line, **body))


def test_a_command_needs_no_model_and_no_approval_and_rewinds(provider, server, folder):
    session = Session.create(server, folder)
    run = command(session, "echo 1 > a; cat a; exit 3", wait=True)
    assert (run["status"], run["own_command"], run["model"]) == ("completed", True, None)
    assert run["output_text"] == "1\n\nThe command failed with exit code 3."
    assert [each["kind"] for each in session.entries()] == ["user", "assistant", "tool_result"]
    assert (session.get()["title"], session.outcomes()) == ("!echo 1 > a; cat a; exit 3", ["error"])
    assert (provider.requests, server.usage()["calls"]) == ([], 0)

    session.rewind(session.checkpoints()[0]["id"])
    assert (list(folder.iterdir()), run.now()["rolled_back"]) == ([], True)


@pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
def test_the_model_sees_it_on_every_wire(provider, serve, folder, wire):
    session = Session.create(serve(wire=wire), folder)
    for _ in range(2):
        command(session, "echo $((6 * 7))-said", wait=True)
        assert session.say("what did it say?")["status"] == "completed"
    assert provider.requests[-1].text.count("42-said") == 2
    assert not any(request.refused for request in provider.requests)


def test_it_queues_runs_once_for_a_key_and_can_be_edited(provider, session, folder):
    _, gate = held_back(provider, session)
    key = {"Idempotency-Key": "once"}
    first, again = (session.post("/commands", key, command="echo typo >> log").json() for _ in range(2))
    assert (first["status"], again["id"]) == ("queued", first["id"])
    run = Run(session.server, first)
    assert session.server.http.patch(run.path, json={"text": "please do"}).status_code == 400
    assert session.server.http.patch(run.path, json={"text": "!echo ran >> log"}).status_code == 200
    gate.set()
    assert (run.wait()["status"], (folder / "log").read_text()) == ("completed", "ran\n")


def test_it_streams_takes_no_steering_and_stops(session, folder):
    with session.watch(progress=True) as watch:
        run = command(session, "echo begun; echo $$ > pid; sleep 300")
        assert "begun" in str(watch.until("output.updated")[-1])
    steering = session.start("hello", mode="steer")
    assert (run.stop()["status"], is_alive(pid_in(folder / "pid"))) == ("stopped", False)
    assert (session.outcomes(), "begun" in run.now()["output_text"]) == (["interrupted"], True)
    command(session, "true", wait=True)
    assert steering.now()["held"]


def test_what_may_not_run_is_refused_at_once(serve, with_key, folder):
    rules = [{"tool": "shell", "prefix": "rm", "action": "deny"}, {"tool": "shell", "action": "ask"}]
    server = serve(tools={"rules": rules})
    session = Session.create(server, folder)
    assert error_of(session.post("/commands", command="ls; rm a")) == (403, "command_denied")
    assert error_of(session.post("/commands", command=" ")) == (400, "empty_input")
    assert error_of(session.post("/commands", command="true;" * 5000 + "rm a")) == (400, "command_too_long")
    assert error_of(Session.create(server).post("/commands", command="ls")) == (400, "no_workspace")
    assert command(session, "ls", wait=True)["status"] == "completed"

    reader = with_key(server, "reader", workspaces=[str(folder)], tools=["read"])
    assert error_of(Session.create(reader, folder).post("/commands", command="ls")) == (
        403,
        "tool_not_allowed",
    )


def test_a_spent_budget_does_not_hold_it_back(session):
    session.server.do("/api/budgets", name="tiny", max_tokens=1)
    session.say("spend it")
    assert session.post("/runs", input="more").is_error
    assert command(session, "true", wait=True)["status"] == "completed"
    busy, held, other = (command(session, line) for line in ("sleep 300", "true", "true"))
    busy.stop()
    assert (held.resume()["status"], other.now()["held"]) == ("completed", True)


def test_a_long_output_is_cut_to_a_small_window(provider, serve, folder):
    session = Session.create(serve(context_window=8000), folder)
    command(session, "seq 20000", wait=True)
    assert session.say("what did it say?")["status"] == "completed"
    [request] = provider.requests
    assert ("19999" in request.text, session.entries("compaction")) == (True, [])


def test_an_export_keeps_the_kind_of_each_run(cli, server, session, tmp_path):
    def kinds():
        return [
            (run["planning"], run["own_command"], run["output_text"]) for run in session.get("/runs")["data"]
        ]

    session.say("think", planning=True)
    command(session, "echo said", wait=True)
    before = kinds()
    cli("export", session.id, "-o", tmp_path / "a.jsonl")
    server.http.delete(session.path).raise_for_status()
    server.do("/api/gc")
    cli("import", tmp_path / "a.jsonl")
    [imported] = server.get("/api/sessions")["data"]
    session = Session(server, imported)
    assert kinds() == before
    assert [kind[:2] for kind in before] == [(False, True), (True, False)]


def test_after_kill_9_it_is_not_run_again(process, folder):
    session = Session.create(process, folder)
    run = command(session, "echo ran >> log; echo $$ > pid; sleep 300")
    pid = pid_in(folder / "pid")
    process.restart()
    eventually(lambda: not is_alive(pid))
    assert (run.now()["status"], session.outcomes()) == ("interrupted", ["unknown"])
    assert error_of(run.post("/resume")) == (409, "run_not_resumable")
    assert ((folder / "log").read_text(), process.usage()["calls"]) == ("ran\n", 0)
