"""`respool chat`, in a terminal."""

import re
import threading

from tests.cli.terminal import CTRL_C, CTRL_D
from tests.scripted import Reply
from tests.support.helpers import contents
from tests.support.native import is_alive, pid_in, shell, write


def test_with_no_server_running_approve_stop_rewind_undo_and_continue(terminal, provider, folder):
    gate = threading.Event()
    provider.script(
        write("notes.txt", "one\n"),
        Reply("It is **written**.\n\nAnd that is all.", chunk=10, stall_after=2, gate=gate),
        shell("echo half > half.txt; echo $$ > ../pid; sleep 300"),
    )
    with terminal("chat") as chat:
        chat.say("Write the notes")
        chat.expect("create notes.txt")
        assert list(folder.iterdir()) == []
        chat.answer("y")
        chat.expect("It is written.")  # while the model is still at it
        gate.set()
        chat.expect("1 file changed")

        chat.say("Take your time")
        chat.expect("sleep 300")
        chat.answer("y")
        pid = pid_in(folder.parent / "pid")
        chat.press(CTRL_C)
        chat.expect("Stopped.")
        assert not is_alive(pid)

        chat.say("/diff")
        chat.expect("+half")
        chat.say("/rewind")
        chat.see("2  Take your time")
        chat.answer("1")
        chat.expect("delete    half.txt")
        chat.answer("y")
        chat.expect("2 files changed")
        assert list(folder.iterdir()) == []

        chat.until(lambda: chat.message == "Write the notes")
        chat.say("/undo")  # in the place of the message that was put back at the prompt
        chat.answer("y")
        chat.expect("2 files changed")
        assert sorted(path.name for path in folder.iterdir()) == ["half.txt", "notes.txt"]
        chat.say("/undo")
        chat.answer("y")
        chat.expect("1 file changed")
        chat.until(lambda: chat.message == "Take your time")
        chat.say(", but hurry")
        chat.expect("tokens in context")
        chat.say(CTRL_D, end="")
        assert chat.exit_status() == 0
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
    assert contents(provider.requests[-1])[-2:] == [
        "It is **written**.\n\nAnd that is all.",
        "Take your time, but hurry",
    ]
    assert re.search(rb"\x1b\[(?:\d+;)*3[1-6]m", chat.raw)

    with terminal("chat", "--continue", NO_COLOR="1") as chat:
        chat.expect("Take your time, but hurry")
        chat.say("/quit")
        assert chat.exit_status() == 0
    assert not re.search(rb"\x1b\[(?:\d+;)*[349][0-8][;m]", chat.raw)


def test_denying_the_other_commands_and_text_that_cannot_command_the_terminal(
    terminal, server, provider, folder
):
    provider.script(shell("touch made"), Reply("\x1b]0;title\x07" + "word " * 300), shell("touch made"))
    with terminal("chat") as chat:
        chat.say("go")
        chat.answer("Ask the cat")
        chat.expect("denied")
        chat.expect("tokens in context")
        chat.say("again")
        chat.answer(CTRL_C, end="")
        chat.expect("Stopped.")
        for line, printed in [
            (CTRL_C, "Ctrl-D or /quit leaves"),
            ("/nothing", "There is no command /nothing"),
            ("/help", "/compact"),
            ("/usage", "Calls"),
            ("/compact", "Compacted from"),
            ("/fork", "a fork of"),
            ("/model another", "The model is now another"),
            ("/etc/hosts is odd", "tokens in context"),
            ("/new", "This is a new session"),
        ]:
            chat.say(line, end="" if line == CTRL_C else "\r")
            chat.expect(printed)
        chat.say(CTRL_D, end="")
        assert chat.exit_status() == 0
    assert b"\x1b]0;" not in chat.raw
    assert not (folder / "made").exists()
    assert "Ask the cat" in contents(provider.requests[1])[-1]
    assert [each["model"] for each in server.get("/api/sessions")["data"]] == ["another", "scripted"]


def test_with_no_model_the_installed_agents_are_offered_first(terminal, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "codex").write_text("#!/bin/sh\necho codex-cli 99.0.0\n")
    (programs / "codex").chmod(0o755)
    unconfigured = {"RESPOOL_UPSTREAM": None, "RESPOOL_MODEL": None, "PATH": str(programs)}
    with terminal("chat", **unconfigured) as chat:
        chat.expect("1. Codex 99.0.0")
        chat.answer("")
        chat.see("codex · ")
        with terminal("chat", "--agent", "pi", **unconfigured) as other:
            other.expect("Install it with")
            assert other.exit_status() == 1


def test_a_destructive_command_asks(terminal, session, provider, folder):
    provider.script(write("notes.txt", "one\n"))
    session.say("Write the notes")
    for answer, status in [("n", 1), ("y", 0)]:
        with terminal("rewind") as rewind:
            rewind.expect("delete    notes.txt")
            rewind.expect("Rewind? [y/N]")
            assert (folder / "notes.txt").exists()
            rewind.press(f"{answer}\n")
            assert rewind.exit_status() == status
    assert not (folder / "notes.txt").exists()
