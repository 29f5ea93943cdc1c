"""The slash commands of an editor's thread."""

import pytest
from acp import RequestError

from tests.editors.editor import diffs, texts
from tests.rewind.support import git, repository
from tests.scripted import Reply
from tests.support.native import shell, write


@pytest.fixture
def editor(connect):
    return connect(approval="auto").new()


def turn(editor, provider, step):
    provider.script(step, Reply("done"))
    assert editor.say("change it") == "end_turn"


def test_undo_redo_and_rewind(editor, provider, folder):
    file = folder / "a"
    with pytest.raises(RequestError, match="no turn to take back"):
        editor.say("/undo")
    turn(editor, provider, write("a", "1\n"))
    turn(editor, provider, write("a", "2\n"))
    asked = editor.start("/undo").asked()
    assert texts(asked.call) == "```\ntake back change it\nrestore   a\n```"
    assert diffs(asked.call) == [(str(file), "2\n", "1\n")]
    asked.choose("Cancel")
    assert (editor.finish(), file.read_text()) == ("end_turn", "2\n")
    editor.say("/undo", choosing=["Undo"])
    assert file.read_text() == "1\n"
    editor.say("/REDO ", choosing=["Redo"])
    assert file.read_text() == "2\n"
    editor.say("/rewind")
    assert "  2  change it" in editor.text()
    editor.say("/rewind 1", choosing=["Only the files"])
    assert not file.exists()
    turn(editor, provider, write("b", "3\n"))
    assert [each["content"] for each in provider.requests[-1].messages].count("change it") == 3
    with pytest.raises(RequestError, match="Nothing was taken back"):
        editor.say("/redo")
    assert "outside this editor" not in editor.text()


def test_redo_outlasts_the_editor(editor, connect, provider, folder):
    file = folder / "a"
    for number in "123":
        turn(editor, provider, write("a", number))
    with pytest.raises(RequestError, match="takes nothing after it"):
        editor.say("/undo 2")
    editor.say("/rewind 1", choosing=["Rewind"])
    editor.say("/undo", choosing=["Redo"])
    editor.say("/undo", choosing=["Undo"])
    editor.say("/undo", choosing=["Only the conversation"])
    assert "outside this editor" not in editor.text()
    editor.close()
    later = connect().load(editor.id)
    later.say("/redo", choosing=["Redo"])
    assert file.read_text() == "2"
    later.say("/redo", choosing=["Redo"])
    assert file.read_text() == "3"
    with pytest.raises(RequestError, match="Nothing was taken back"):
        later.say("/redo")


def test_an_unused_session_is_not_the_latest_and_goes_when_it_is_closed(
    editor, connect, server, provider, folder, cli, monkeypatch
):
    turn(editor, provider, write("a", "1"))
    empty = connect().new()
    monkeypatch.chdir(folder)
    assert "change it" in cli("show", "--data", str(server.data)).out
    for each in (editor, empty):
        each.do("close_session", session_id=each.id)
    assert [each["id"] for each in server.get("/api/sessions")["data"]] == [editor.id]


def test_a_conflict_is_overwritten_only_as_it_was_shown(editor, provider, folder):
    file = folder / "a"
    file.write_text("0\n")
    turn(editor, provider, write("a", "1\n"))
    file.write_text("mine\n")
    editor.start("/undo").asked().choose("Undo")
    conflict = editor.asked()
    assert conflict.names == ["Skip those files", "Overwrite them", "Cancel"]
    assert diffs(conflict.call) == [(str(file), "mine\n", "0\n")]
    file.write_text("mine, and more\n")
    conflict.choose("Overwrite them")
    afresh = editor.asked()
    assert file.read_text() == "mine, and more\n"
    afresh.choose("Undo")
    editor.asked().choose("Overwrite them")
    assert (editor.finish(), file.read_text()) == ("end_turn", "0\n")


def test_git_can_go_back_too(editor, provider, folder):
    repository(folder, {"a": "0\n"})
    first = git(folder, "rev-parse", "HEAD").strip()
    turn(editor, provider, shell("echo 1 > a; git -c user.name=A -c user.email=a@example.com commit -am One"))
    editor.say("/undo", choosing=[f"Take git back too, to main at {first[:7]}"])
    assert (git(folder, "rev-parse", "HEAD").strip(), (folder / "a").read_text()) == (first, "0\n")


def test_fork_compact_and_model(editor, connect, provider, folder):
    provider.script(Reply("first"))
    editor.say("/etc/hosts is a path")
    for command in ("/fork", "/compact", "/model other"):
        assert editor.say(command) == "end_turn"
    assert "nothing to compact" in editor.text()
    assert "The model is other." in editor.text()
    (fork,) = {each.session_id for each in editor.do("list_sessions", cwd=str(folder)).sessions} - {editor.id}
    assert fork in editor.text()
    assert connect().load(fork).text() == "first"
    names = [each.name for each in editor.seen("available_commands_update")[-1].available_commands]
    assert names == ["undo", "redo", "rewind", "fork", "compact", "model"]
