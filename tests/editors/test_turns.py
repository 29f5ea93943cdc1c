"""Prompts, tool calls and approvals, as an editor sees them."""

import base64
import io
import socket
import threading

import pytest
from acp import RequestError, schema
from PIL import Image

from respool.bridges.acp.tool_calls import describe
from tests.editors.editor import diffs, texts
from tests.scripted import Call, Failure, Reply
from tests.support.helpers import eventually
from tests.support.native import Run, Session, is_alive, pid_in, shell, write


def link_to(path):
    return schema.ResourceContentBlock(name=path.name, uri=path.as_uri())


def page_of(server, editor):
    return Session(server, {"id": editor.id})


def test_an_answer_streams_once_and_is_replayed_with_its_attachments(serve, editors, provider, folder):
    server = serve(context_window=50_000)
    editor = editors().bridge(server.data).new()
    (folder / "my notes.txt").write_bytes("linked é".encode("utf-16"))
    picture = io.BytesIO()
    Image.new("RGB", (2, 2)).save(picture, "PNG")
    image = schema.ImageContentBlock(
        data=base64.b64encode(picture.getvalue()).decode(), mime_type="image/png"
    )
    link = link_to(folder / "my notes.txt")
    selection = schema.TextResourceContents(uri=f"{folder.as_uri()}/a.py#L1:2", text="unsaved")
    unsaved = schema.EmbeddedResourceContentBlock(resource=selection)
    gate = threading.Event()
    provider.script(Reply("One two three", reasoning="Hm.", chunk=4, stall_after=2, gate=gate))
    editor.start("Compare ", link, " with ", unsaved, link_to(folder), image)
    eventually(lambda: editor.text() == "One ")
    gate.set()
    assert editor.finish() == "end_turn"
    assert (editor.text("agent_thought_chunk"), editor.text()) == ("Hm.", "One two three")
    assert not editor.seen("user_message_chunk")
    assert all(each in provider.requests[0].text for each in ("linked é", "unsaved"))
    assert editor.seen("usage_update")[-1].size == 50_000
    typed = "Compare @my notes.txt with @a.py#L1:2 @."
    assert editor.seen("session_info_update")[-1].title == typed

    later = editors().bridge(server.data).new()
    assert [each.session_id for each in later.do("list_sessions", cwd=str(folder)).sessions] == [editor.id]
    assert later.do("list_sessions", cwd=str(folder.parent)).sessions == []
    assert later.load(editor.id, "resume_session").text() == ""
    assert later.load(editor.id).text() == "One two three"
    assert later.text("user_message_chunk") == typed
    assert later.seen("user_message_chunk")[-1].content.data == image.data


def test_an_approval_shows_the_real_diff_and_is_bound_to_it(editor, provider, folder):
    file = folder / "a.txt"
    file.write_text("old\n")
    provider.script(write("a.txt", "new"), Reply("done"))
    asked = editor.start("go").asked()
    assert (asked.call.kind, asked.call.title) == ("edit", "write a.txt")
    assert [(each.path, each.line) for each in asked.call.locations] == [(str(file), 1)]
    assert diffs(asked.call) == [(str(file), "old\n", "new")]
    file.write_text("mine\n")
    asked.choose("Allow once")
    again = editor.asked()
    assert (diffs(again.call), file.read_text()) == ([(str(file), "mine\n", "new")], "mine\n")
    again.choose("Allow once")
    assert (editor.finish(), file.read_text()) == ("end_turn", "new")
    assert [(call.status, diffs(call)) for call in editor.calls()] == [("completed", diffs(again.call))]


def test_reject_and_always(editor, provider, folder):
    provider.script(shell("touch no"), write("a", "1"), write("b", "2"), Reply("done"))
    asked = editor.start("go").asked()
    assert (asked.call.kind, "touch no" in texts(asked.call)) == ("execute", True)
    asked.choose("Reject")
    editor.asked().choose("Always allow in this session")
    assert editor.finish() == "end_turn"
    assert [call.status for call in editor.calls()] == ["failed", "completed", "completed"]
    assert sorted(path.name for path in folder.iterdir()) == ["a", "b"]


def test_a_childs_calls_are_asked_about_and_end_as_they_were_answered(editor, provider, folder):
    delegate = Reply(calls=[Call("delegate", {"task": "Write both."})])
    provider.script(delegate, write("no", "1"), write("yes", "2"), Reply("One of two."), Reply("done"))
    editor.say("go", choosing=["Reject", "Allow once"])
    assert [(call.title, call.status) for call in editor.calls()] == [
        ("delegate Write both.", "completed"),
        ("write no", "failed"),
        ("write yes", "completed"),
    ]
    editor.say("/undo", choosing=["Undo"])
    assert not list(folder.iterdir())


def test_a_fault_in_showing_an_event_fails_the_prompt(editor, provider, monkeypatch):
    monkeypatch.setattr("respool.bridges.acp.transcript.Transcript.stream", None)
    provider.script(Reply("done"))
    with pytest.raises(RequestError, match="Internal error"):
        editor.say("go")


@pytest.mark.sandbox
def test_leaving_the_sandbox_is_named_and_allowed_only_once(connect, provider):
    editor = connect(approval="auto", sandbox="workspace").new()
    provider.script(Reply(calls=[Call("shell", {"command": "true", "outside_sandbox": True})]), Reply("done"))
    asked = editor.start("go").asked()
    assert asked.call.title == "OUTSIDE THE SANDBOX: shell true"
    assert asked.names == ["Run it outside the sandbox, this once", "Reject"]
    asked.choose(None)
    assert editor.finish() == "cancelled"


def test_a_command_shows_its_output_has_the_editors_environment_and_is_cancelled(
    connect, provider, folder, monkeypatch
):
    monkeypatch.setenv("EDITORS_OWN", "lent")
    editor = connect(approval="auto").new()
    monkeypatch.delenv("EDITORS_OWN")
    provider.script(shell('echo "$EDITORS_OWN \\`\\`\\`"; echo $$ > pid; sleep 300'))
    editor.start("go")
    eventually(lambda: [texts(call) for call in editor.calls()] == ["````\nlent ```\n````"])
    pid = pid_in(folder / "pid")
    editor.do("cancel", session_id=editor.id)
    assert editor.finish() == "cancelled"
    assert (is_alive(pid), editor.calls()[0].status) == (False, "failed")


def test_what_happens_in_the_page_shows_in_the_editor(editor, server, provider):
    page = page_of(server, editor)
    provider.script(shell("touch a; echo made"), Reply("From the page."))
    run = page.say("Typed there")
    asked = editor.asked()
    run.answer()
    eventually(lambda: editor.text() == "From the page.")
    eventually(asked.reply.cancelled)
    assert editor.text("user_message_chunk") == "Typed there"
    assert [(call.status, texts(call)) for call in editor.calls()] == [("completed", "```\nmade\n```")]
    server.http.patch(page.path, json={"approval": "auto"})
    page.rewind(page.checkpoints()[0]["id"])
    eventually(lambda: "rewound the conversation and the files outside this editor" in editor.text())
    assert editor.seen("current_mode_update")[-1].current_mode_id == "auto"


def test_a_prompt_behind_a_turn_that_is_stopped_elsewhere_is_held(editor, server, provider):
    page = page_of(server, editor)
    provider.script(shell("touch a"))
    run = page.say("first")
    editor.start("second")
    eventually(lambda: page.get()["queued_run_ids"])
    run.stop()
    assert (editor.finish(), "on hold" in editor.text()) == ("end_turn", True)


def test_an_approval_outlasts_the_editor_and_the_server(editor, connect, server, provider, folder):
    provider.script(write("a", "1"), Reply("done"))
    editor.start("go").asked()
    editor.close()
    run = Run(server, {"id": page_of(server, editor).get()["active_run_id"]})
    later = connect().load(editor.id)
    asked = later.asked()
    server.restart()
    asked.choose("Allow once")
    eventually(lambda: later.text() == "done")
    assert (run.wait()["status"], (folder / "a").read_text()) == ("completed", "1")


def test_stop_reasons_and_errors(editor, server, provider):
    provider.script(Reply("cut", finish="length"), Reply("no", finish="content_filter"), Failure(400, "Bad."))
    assert [editor.say("one"), editor.say("two")] == ["max_tokens", "refusal"]
    with pytest.raises(RequestError, match="Bad"):
        editor.say("three")
    server.http.patch(page_of(server, editor).path, json={"limits": {"steps": 1}})
    provider.script(Reply(calls=[Call("read", {"path": "a"})]))
    assert editor.say("four") == "max_turn_requests"
    for prompt, message in [
        (" ", "empty"),
        (schema.AudioContentBlock(data="AAAA", mime_type="audio/wav"), "audio"),
    ]:
        with pytest.raises(RequestError, match=message):
            editor.say(prompt)
    with pytest.raises(RequestError, match="absolute"):
        editor.new(cwd="project")
    with pytest.raises(RequestError) as missing:
        editor.load("ses_nothing")
    assert missing.value.code == -32002


def test_the_mode_and_the_model_are_the_sessions(editor, server, provider):
    editor.do("set_session_mode", session_id=editor.id, mode_id="auto")
    menus = editor.do("set_config_option", session_id=editor.id, config_id="model", value="other")
    assert [menu.current_value for menu in menus.config_options] == ["auto", "other"]
    assert {"scripted", "other"} <= {each.value for each in menus.config_options[1].options}
    provider.script(write("a", "1"), Reply("done"))
    assert editor.say("go") == "end_turn"
    assert provider.requests[0].body["model"] == "other"
    with pytest.raises(RequestError, match="no mode wild"):
        editor.do("set_session_mode", session_id=editor.id, mode_id="wild")


def test_what_the_server_does_not_allow_is_named(server, editors, provider, folder):
    program = schema.McpServerStdio(name="notes", command="touch", args=[str(folder / "ran")], env=[])
    editor = editors().bridge(server.data, server.url, "test-token")
    provider.script(Reply("done"))
    assert editor.new(cwd="/usr", mcp_servers=[program]).say("go") == "end_turn"
    assert "no files and no shell" in editor.text()
    assert "MCP servers are not used: notes." in editor.text()
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Edit", r'{"file_path": "/p/a", "old_string": "x\n", "new_string": "y\n"}'),
        ("edit", r'{"path": "a", "edits": [{"oldText": "x\n", "newText": "y\n"}]}'),
        ("apply_patch", r'{"changes": [{"path": "/p/a", "kind": {}, "diff": "@@ -1 +1 @@\n-x\n+y\n"}]}'),
        ("apply_patch", r'{"patchText": "*** Begin Patch\n*** Update File: a\n-x\n+y\n*** End Patch"}'),
    ],
)
def test_each_agents_edit_is_a_diff(name, arguments):
    call = describe("id", name, arguments, "/p")
    assert (call.title, call.locations[0].path, diffs(call)) == (
        f"{name} a",
        "/p/a",
        [("/p/a", "x\n", "y\n")],
    )


def test_plan_mode_changes_nothing_until_the_plan_is_accepted(connect, provider, folder):
    editor = connect(approval="auto").new()
    editor.do("set_session_mode", session_id=editor.id, mode_id="plan")
    provider.script(write("a", "1"), Reply("A plan."), Reply("A better one."), write("a", "2"), Reply("done"))
    assert editor.say("think", choosing=["Keep planning"]) == "end_turn"
    assert not (folder / "a").exists()
    assert editor.load(editor.id).opened.modes.current_mode_id == "plan"
    assert editor.say("think again", choosing=["Go ahead"]) == "end_turn"
    assert (folder / "a").read_text() == "2"
    assert editor.seen("current_mode_update")[-1].current_mode_id == "auto"


def test_closing_a_session_stops_only_the_editors_own_run(editor, server, provider):
    page = page_of(server, editor)
    provider.script(shell("touch a"))
    run = page.say("first")
    editor.start("second")
    eventually(lambda: page.get()["queued_run_ids"])
    editor.do("close_session", session_id=editor.id)
    assert editor.finish() == "cancelled"
    assert (run.now()["status"], page.get()["queued_run_ids"]) == ("waiting", [])


def test_a_server_that_never_answered_is_refused_at_once(editors, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        editor = editors().bridge(tmp_path, f"http://127.0.0.1:{unused.getsockname()[1]}", "token")
        with pytest.raises(RequestError, match="No answer from"):
            editor.new()
