import codecs
import re

import pytest

from tests.scripted import Call, Failure, Reply
from tests.support.helpers import contents, image, png
from tests.support.native import Session, error_of, shell, write


def tool_names(request):
    return [tool["function"]["name"] for tool in request.body["tools"]]


def test_the_agent_works_until_the_model_stops_calling_tools(provider, session, folder):
    provider.script(write("hello.py", "print(6 * 7)"), shell("python3 hello.py"), Reply("It prints 42."))
    run = session.say("Write a program and run it.")
    assert (run["status"], run["output_text"], run["error"]) == ("completed", "It prints 42.", None)
    assert (folder / "hello.py").read_text() == "print(6 * 7)"
    assert contents(provider.requests[-1])[-1].strip() == "42"
    kinds = [entry["kind"] for entry in session.entries()]
    assert kinds == ["user", "assistant", "tool_result", "assistant", "tool_result", "assistant"]
    assert session.server.usage(session=session.id)["calls"] == 3


def test_each_request_extends_the_last_also_across_a_restart(provider, session):
    provider.script(shell("echo one"), Reply("a"), shell("echo two"), Reply("b"))
    session.say("first")
    session.server.restart()
    session.say("second")
    for earlier, later in zip(provider.requests, provider.requests[1:], strict=False):
        assert later.messages[: len(earlier.messages)] == earlier.messages
        assert later.body["tools"] == earlier.body["tools"]


def test_file_and_shell_tools_need_a_workspace(provider, server, session):
    session.say("hi")
    Session.create(server, instructions="Talk like a pirate.").say("hi")
    with_folder, without = provider.requests
    assert tool_names(with_folder) == ["read", "write", "edit", "shell", *tool_names(without), "delegate"]
    assert tool_names(without) == ["history_search", "history_read"]
    assert contents(without)[0] == "Talk like a pirate."


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("AGENTS.md", b"Use tabs.\nNo emoji.\n"),
        ("agents.md", codecs.BOM_UTF8 + b"Use tabs.\r\nNo emoji.\r\n\r\n"),
        ("Agents.MD", "Use tabs.\r\nNo emoji.".encode("utf-16")),
    ],
)
def test_the_model_gets_the_projects_notes_however_they_were_saved(provider, session, folder, name, data):
    (folder / name).write_bytes(data)
    session.say("hi")
    assert contents(provider.requests[0])[0].endswith(":\n\nUse tabs.\nNo emoji.")


def test_notes_that_lead_out_of_the_workspace_are_not_read(provider, session, folder, tmp_path):
    (tmp_path / "private").write_text("the combination is 1234")
    (folder / "AGENTS.md").symlink_to(tmp_path / "private")
    session.say("hi")
    assert "1234" not in contents(provider.requests[0])[0]


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (Call("teleport", {}), "teleport"),
        (Call("shell", {"cmd": "touch ran"}), "command"),
        (Call("shell", {"command": ["touch", "ran"]}), "string"),
        (Call("shell", '{"command": "touch ran"'), "JSON"),
    ],
)
def test_a_bad_call_gets_an_error_that_the_model_reads_and_never_runs(
    provider, session, folder, call, complaint
):
    provider.script(Reply(calls=[call]), Reply("Sorry."))
    assert session.say("go")["output_text"] == "Sorry."
    assert session.outcomes() == ["error"]
    assert complaint in contents(provider.requests[-1])[-1]
    assert not list(folder.iterdir())


def test_a_call_that_the_output_limit_cut_off_never_runs(provider, session, folder):
    provider.script(Reply(calls=[Call("shell", {"command": "touch ran"})], finish="length"))
    run = session.say("go")
    assert (run["status"], run["reason"], session.outcomes()) == (
        "completed",
        "max_output_tokens",
        ["not_started"],
    )
    assert not list(folder.iterdir())


def test_a_large_output_is_stored_whole_and_the_model_can_open_it(provider, session):
    provider.script(shell("seq 1 200000"), Reply("done"))
    session.say("count")
    shown = contents(provider.requests[-1])[-1]
    assert len(shown) < 41_000
    assert session.results()[0][1].split() == [str(n) for n in range(1, 200001)]
    handle = re.search(r"handle (\w+)", shown)[1]
    provider.script(Reply(calls=[Call("history_read", {"id": handle, "offset": 600_000})]), Reply("done"))
    session.say("look in the middle")
    assert "\n101700\n" in contents(provider.requests[-1])[-1]


def test_many_large_outputs_of_one_step_fit_a_small_window(provider, serve, folder):
    provider.window = 8000
    session = Session.create(serve(context_window=8000), folder, approval="auto")
    provider.script(shell(*["seq 1 9000"] * 12), Reply("done"))
    assert session.say("count")["status"] == "completed"
    assert [request.refused for request in provider.requests] == [None, None]


def test_a_long_run_is_compacted_between_its_steps_and_keeps_its_task(provider, serve, folder):
    provider.window, steps = 6000, iter(range(40))

    def respond(request):
        if "tools" not in request.body:
            return Reply("A summary.")
        return Reply("done") if next(steps, None) is None else shell("seq 1 50", text="Thinking aloud. " * 40)

    provider.respond = respond
    session = Session.create(serve(context_window=6000), folder, approval="auto")
    assert session.say("Count, and never touch the moon.")["output_text"] == "done"
    assert len(session.entries("compaction")) >= 2
    assert not any(request.refused for request in provider.requests)
    assert "never touch the moon" in str(provider.requests[-1].messages)


def test_the_shell_gets_none_of_the_servers_secrets(provider, process, folder):
    provider.script(shell("env"), Reply("done"))
    session = Session.create(process, folder, approval="auto")
    session.say("go")
    [(outcome, printed)] = session.results()
    assert (outcome, "PATH=" in printed, "test-token" in printed) == ("ok", True, False)


@pytest.mark.sqlite_only
def test_the_agent_cannot_open_the_data_folder_inside_its_workspace(provider, server, tmp_path):
    provider.script(
        Reply(calls=[Call("read", {"path": "data/respool.db"})]), write("data/respool.db", ""), Reply("no")
    )
    session = Session.create(server, tmp_path, approval="auto")
    session.say("go")
    assert session.outcomes() == ["error", "error"]
    assert server.rows("PRAGMA integrity_check") == [("ok",)]


def test_an_image_waits_in_the_queue_and_reaches_the_model(provider, session):
    parts = [{"type": "input_text", "text": "Which?"}, image(png(2, 2)), image(png(3, 3))]
    session.say(parts)
    sent = contents(provider.requests[0])[-1]
    assert [part["image_url"]["url"] for part in sent[1:]] == [part["image_url"] for part in parts[1:]]


def test_a_failed_run_keeps_its_entries_and_says_why(provider, session):
    provider.script(shell("echo hi"), Failure(500, "the provider is down"))
    run = session.say("go")
    assert (run["status"], "the provider is down" in run["error"]["message"]) == ("failed", True)
    assert session.outcomes() == ["ok"]
    assert run.resume()["status"] == "completed"


def test_input_that_is_empty_or_cannot_fit_is_refused_and_not_stored(serve):
    session = Session.create(serve(context_window=4000))
    assert error_of(session.post("/runs", input=" \n")) == (400, "empty_input")
    assert error_of(session.post("/runs", input="word " * 10_000)) == (400, "context_length_exceeded")
    assert error_of(session.post("/runs", input="hi", wiat=True)) == (400, "invalid_value")
    assert session.get("/runs")["data"] == []


def test_a_native_run_carries_on_a_chain_of_responses(provider, server):
    provider.script(Reply(calls=[Call("weather", {})]))
    asked = server.ask("Weather?", tools=[{"type": "function", "name": "weather"}])
    session = Session(server, {"id": asked.session})
    assert session.say("Never mind.")["status"] == "completed"
    assert session.outcomes() == ["unanswered"]


@pytest.mark.parametrize(
    ("limits", "reason", "calls"),
    [
        ({"steps": 3}, "step_limit", 3),
        ({"tokens": 2000}, "token_limit", 2),
        ({"cost_usd": "0.0035"}, "cost_limit", 4),
    ],
)
def test_a_limit_ends_the_run_with_its_reason_and_the_session_goes_on(
    provider, serve, folder, limits, reason, calls
):
    server = serve(models={"scripted": {"price": {"input": 1, "output": 1}}})
    session = Session.create(server, folder, approval="auto")
    provider.script(
        *[Reply(calls=[Call("shell", {"command": "true"})], input_tokens=990, output_tokens=10)] * calls
    )
    run = session.say("go", limits=limits)
    assert (run["status"], run["error"]["code"], len(provider.requests)) == ("stopped", reason, calls)
    assert session.outcomes() == ["ok"] * calls
    assert session.say("and now?")["status"] == "completed"


def test_the_time_limit_ends_a_tool(provider, server, folder):
    provider.script(shell("sleep 60"))
    session = Session.create(server, folder, approval="auto", limits={"seconds": 3})
    assert session.say("go")["reason"] == "time_limit"
    assert session.outcomes() == ["interrupted"]
