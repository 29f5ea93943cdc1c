"""The prompt that stays, as a terminal emulator shows it."""

import threading
from types import SimpleNamespace

import pytest

from respool.cli.terminal.live import notices
from tests.cli.terminal import (
    CTRL_D,
    CTRL_S,
    DOWN,
    ESC,
    FOCUS_IN,
    FOCUS_OUT,
    PASTE_END,
    PASTE_START,
    SHIFT_TAB,
    UP,
)
from tests.cli.test_attachments import IMAGE
from tests.rewind.support import fill
from tests.runs.test_queue import said
from tests.scripted import Call, Reply
from tests.support.helpers import contents, png
from tests.support.native import Session, held_back, shell, write

LINES = [f"Line {number}." for number in range(30)]


@pytest.mark.parametrize("columns", [80, 40])
def test_typing_and_pasting_while_an_answer_streams(terminal, session, provider, folder, columns):
    gate = threading.Event()
    text = "\n\n".join([*LINES, "\x1b[2J\x1b]0;title\x07 The end."])
    touch = Call("shell", {"command": "touch made"})
    provider.script(Reply(text, [touch], chunk=10, delay=0.01, stall_after=28, gate=gate))
    model = "a-model-whose-name-is-too-long-to-fit"
    with terminal("chat", "-s", session.id, "-m", model, "--approval", "ask", size=(16, columns)) as chat:
        chat.say("go")
        chat.see("Line 1.")
        chat.press("typed ")
        chat.paste("one\r\ntwo\x1b[2J")
        chat.until(lambda: chat.message == "typed one\ntwo␛[2J")
        chat.press("\r")
        chat.see("queued: typed one two")
        chat.say("steer this", end=CTRL_S)
        chat.see("sending: steer this")
        chat.say("half", end="")
        chat.press(f"{PASTE_START} y\r")  # the approval comes in the middle of this paste

        gate.set()
        chat.see("Tab answers")
        chat.press(f"y{PASTE_END}es")
        chat.until(lambda: chat.message == "half y\nyes")
        assert not (folder / "made").exists()
        chat.press("\t")
        chat.answer("y")

        @chat.settles_on
        def both_runs_are_over():
            assert chat.shown.count("in context") == 2 and "Esc stops" not in chat.shown
            assert chat.message == "half y\nyes"
            assert [row for row in chat.rows if row.startswith("Line")] == LINES
            assert chat.shown.count("ctx") == 1
            assert "to-fit · " in chat.rows[-1] and " ctx · $?" in chat.rows[-1]
            assert "␛[2J␛]0;title␇ The end." in chat.rows

        assert b"\x1b[2J" not in chat.raw and b"\x1b]0;" not in chat.raw
    assert (folder / "made").exists()
    assert said(session) == ["go", "steer this", "typed one\ntwo␛[2J"]
    assert contents(provider.requests[1])[-1] == "steer this"


def test_taking_back_stopping_and_approvals_that_meet_keys(terminal, session, provider, folder):
    run, _ = held_back(provider, session)
    with terminal("chat", "-s", session.id, "--approval", "ask", size=(24, 80)) as chat:
        chat.see("Esc stops")
        chat.say("never mind")
        chat.see("queued: never mind")
        chat.press(UP)
        chat.until(lambda: chat.message == "never mind" and "queued" not in chat.shown)
        chat.press(f"{FOCUS_IN}{ESC}")
        chat.see("Stopped.")
        chat.until_idle()  # by then it has decided whether to ring
        assert (run.now()["status"], chat.message) == ("stopped", "never mind")
        assert b"\a" not in chat.raw

        chat.press(FOCUS_OUT)
        chat.say(" that", end="")
        provider.script(shell("touch made"))
        chat.press("\rand\tthis\r")  # a paste that the terminal does not mark
        chat.until(lambda: b"\a" in chat.raw and chat.is_asking(), "the bell and a question")
        assert said(session) == ["first", "never mind that\nand\tthis"]
        chat.paste("y")
        chat.until(lambda: chat.message == "y")
        # This Enter shows nothing, and text that was read along with it would make it part of a paste.
        chat.press(f"\r{SHIFT_TAB}")
        chat.until(lambda: chat.rows[-1].startswith("plan · "), "the key behind Enter")
        chat.press(SHIFT_TAB)
        chat.until(lambda: chat.rows[-1].startswith("scripted"), "the end of plan mode")
        chat.until(lambda: chat.message == "y" and not chat.is_asking())
        chat.press("es, and queue this\r")
        chat.see("queued: yes, and queue this")

        waiting = session.get()["active_run_id"]
        call_id = session.server.get(f"/api/runs/{waiting}")["pending_approvals"][0]["call_id"]
        session.server.do(f"/api/runs/{waiting}/approvals", call_id=call_id, decision="deny")
        chat.until(lambda: chat.raw.count(b"\a") == 2 and "Allow?" not in chat.shown, "the end")
        chat.say(CTRL_D, end="")
        assert chat.exit_status() == 0
    assert not (folder / "made").exists()
    assert chat.raw.rfind(b"\x1b[?1004l") > chat.raw.rfind(b"\x1b[?1004h")


def test_a_file_a_command_a_plan_and_another_session(terminal, server, provider, project):
    fill(project, {"docs/my notes.md": "Buy milk.\n", "node_modules/notes.js": ""})
    (project / "a shot.png").write_bytes(png(2, 2))
    for title in ("Old parser work", "Old docs work", "Newer"):
        Session.create(server, project, title=title).say(f"About {title}")
    with terminal("chat", "--plan", "--approval", "auto", size=(24, 60)) as chat:
        chat.say("Read @notes", end="")
        chat.see("my notes.md")
        chat.until(lambda: chat.rows[-1].startswith("plan · scripted"))
        assert "notes.js" not in chat.shown
        provider.script(write("early", "x"), Reply("First this."), write("late", "x"), Reply("Done."))
        chat.press("\t\r")
        chat.until(lambda: chat.message == 'Read @"docs/my notes.md"')
        chat.paste("a\\ shot.png")
        chat.press("\r")
        chat.see("[image]\n  [docs/my notes.md]")
        chat.answer("y")
        chat.see("1 file changed")
        assert "data:image/png" in str(provider.requests[3].body)
        assert "Buy milk." in str(provider.requests[3].body) and "Buy milk." not in chat.shown
        assert ((project / "early").exists(), (project / "late").exists()) == (False, True)
        chat.until(lambda: chat.rows[-1].startswith("scripted"), "the end of plan mode")

        asked = len(provider.requests)
        chat.say("!seq 101 110 | tee counted")
        chat.until(lambda: chat.shown.count("1 file changed") == 2)
        assert "\n101\n102\n" in chat.shown and len(provider.requests) == asked
        chat.say("/undo")
        chat.answer("y")
        chat.until(lambda: chat.message == "!seq 101 110 | tee counted")
        assert not (project / "counted").exists()

        chat.say("/resume")
        chat.answer("old", end="")
        chat.until(lambda: "Old docs work" in chat.shown and "Newer" not in chat.shown)
        chat.press(f"{DOWN}\r{SHIFT_TAB}")
        chat.see("About Old parser work")
        chat.until(lambda: chat.rows[-1].startswith("plan · "))


def test_an_approval_gives_back_what_only_a_message_has_a_use_for(terminal, session, provider, folder):
    provider.script(shell("touch made"))
    session.server.http.patch(session.path, json={"approval": "ask"})
    run = session.say("go")
    with terminal("chat", "-s", session.id, size=(24, 40)) as chat:
        chat.answer("/usage\r", end="")
        chat.until(lambda: chat.shown.count("┌ shell") == 2)
        assert "Cache write" in chat.shown
        chat.answer("y\rand\tso on\r", end="")  # a paste that the terminal does not mark
        chat.see("queued: y and so on")
        chat.answer("be brief", end=CTRL_S)
        chat.see("sending: be brief")
        assert run.now()["status"] == "waiting"

        chat.answer("y", end="")
        chat.see("instead: y")
        run.answer("deny")
        chat.until(lambda: chat.shown.count("in context") == 2)
        assert "answered elsewhere" in chat.shown
        chat.press(f"\r{SHIFT_TAB}")
        chat.see("plan · ")
        chat.press("ou see")
        chat.until(lambda: chat.message == "you see")
        chat.terminate()
        chat.see("Not sent: you see")
    assert said(session) == ["go", "be brief", "y\nand\tso on"]
    assert not (folder / "made").exists()


def test_a_plan_from_another_client_is_taken_back_whole_and_outlasts_a_command(terminal, session, provider):
    run, _ = held_back(provider, session)
    session.start([{"type": "input_text", "text": "![a logo](x)"}, IMAGE], planning=True)
    run.stop()
    with terminal("chat", "-s", session.id) as chat:
        chat.see("left in plan mode")
        chat.see("on hold: ")
        chat.press(UP)
        chat.until(lambda: chat.message.startswith("![a logo](x) @attached-"))
        draft = chat.message
        chat.press("\r")
        chat.answer("/model\r", end="")
        chat.see("The model is")
        chat.answer("n")
        assert len(provider.requests[1].images) == 1

        chat.say("/undo")
        chat.answer("y")
        chat.until(lambda: chat.message == draft)
        session.rewind(session.checkpoints()[0]["id"])
        chat.see("rewound from elsewhere")
        assert chat.shown.count("rewound from elsewhere") == 1


def test_a_dumb_terminal_takes_a_turn_at_a_time(terminal, session, provider, folder):
    with terminal("chat", "-s", session.id, term="dumb") as chat:
        chat.expect("Ctrl-D leaves")
        chat.press(f"!touch made\nhello\n{CTRL_D}")
        assert chat.exit_status() == 0
    assert b"\x1b" not in chat.raw
    assert (folder / "made").exists() and said(session) == ["!touch made", "hello"]


def test_from_a_pipe_no_line_runs_a_command_or_reads_a_file(cli, session, folder):
    (folder / "key").write_text("secret")
    cli("chat", "-s", session.id, input="!touch made\nsee @key\n/help\n")
    assert said(session) == ["!touch made", "see @key"]
    assert not (folder / "made").exists()


def test_without_focus_reports_only_a_long_pause_means_that_nobody_looks(monkeypatch):
    sent = []
    monkeypatch.setattr(notices, "notify", lambda title, body: sent.append(body))
    prompt = SimpleNamespace(has_focus=None, idle_seconds=1)
    watcher = notices.Notices(prompt)
    for event, body in [(watcher.ended, "seen"), (watcher.waits, "left waiting")]:
        prompt.idle_seconds, before = 1, [*sent]
        event("Title", body)
        assert sent == before
        prompt.idle_seconds = notices.AWAY_SECONDS
        watcher.tick()
        watcher.tick()
    watcher.ended("Title", "took long")
    assert sent == ["left waiting", "took long"]
