"""`respool approve`, and the terminal that asked first."""

import shlex

import pytest

from tests.cli.test_sandbox import LEAVE
from tests.scripted import Reply
from tests.support.native import Session, shell, write

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def session(server, folder):
    return Session.create(server, folder)


def test_an_answer_holds_only_for_what_was_shown(cli, session, provider, here):
    (here / "a").write_text("one\n")
    provider.script(write("a", "two\x1b[2J\n"), shell("touch made"), Reply("finished"))
    session.say("go")
    unanswered = cli("approve", status=1)
    assert "  -one\n  +two␛[2J\n" in unanswered.out
    advised = shlex.split(unanswered.err.partition("To answer this: respool ")[2])

    (here / "a").write_text("mine\n")
    assert cli(*advised, "--json", status=1).json["error"]["code"] == "plan_changed"
    assert (here / "a").read_text() == "mine\n"

    plan = cli("approve", "--dry-run", "--json").json["plan"]
    allowed = cli("approve", "--yes", f"--plan={plan}", "--wait")
    assert "-mine" in allowed.err
    assert allowed.out == "Allowed. The run waits for another answer.\n"
    assert (here / "a").read_text() == "two\x1b[2J\n"
    cli("approve", "--yes", f"--plan={plan}", status=1)  # the next call was never shown
    assert not (here / "made").exists()


def test_flags_deny_with_a_reason_or_allow_always(cli, session, provider, here):
    provider.script(shell("touch a"), shell("echo > b"), write("c", ""), write("d", ""), Reply("finished"))
    run = session.say("go")
    cli("approve", "--yes", "--deny", status=2)
    assert "asks no question" in cli("approve", "--answer", "1", status=1).err
    assert "touch a" in cli("approve", "--yes", "--call", "other", status=1).err
    cli("approve", run["id"], "--reason", "Not that one", "--wait")
    assert "only be allowed once" in cli("approve", "--always", status=1).err
    cli("approve", session.id, "--deny", "--wait")
    assert cli("approve", "--project", "--wait", "--json").json["status"] == "completed"
    assert "Not that one" in session.results()[0][1]
    assert sorted(path.name for path in here.iterdir()) == ["c", "d"]
    assert "every call of write" in cli("allowed").out
    assert "completed" in cli("approve", run["id"], status=1).err


@pytest.mark.sandbox
def test_leaving_the_sandbox_takes_its_own_flag_and_a_look_first(cli, server, provider, here):
    provider.script(LEAVE, Reply("finished"))
    Session.create(server, here, sandbox="workspace").say("go")
    shown = cli("approve", "--dry-run")
    assert "OUTSIDE THE SANDBOX" in shown.out
    advised = shlex.split(shown.err.partition("To answer this: respool ")[2])
    cli("approve", "--outside-sandbox", status=1)
    cli(*(word.replace("--outside-sandbox", "--yes") for word in advised), status=1)
    assert not (here.parent / "outside").exists()
    cli(*advised, "--wait")
    assert (here.parent / "outside").exists()


def test_one_terminal_answers_what_another_asks(terminal, cli, server, session, provider, here):
    provider.script(shell("touch other"), write("a", "two\n"), shell("touch b"), shell("touch c"))
    other = session.say("another")
    with terminal("run", "--notify-after=0", "go", RESPOOL_NOTIFY="osc9") as run:
        run.expect("Allow?")
        with terminal("approve") as approve:
            approve.answer("1")
            approve.expect("+two")
            (here / "a").write_text("mine\n")
            approve.answer("y")
            approve.expect("-mine")
            approve.answer("y")
            assert approve.exit_status() == 0
        run.expect("settled elsewhere")
        run.expect("│ touch b")
        run.answer("y")  # its keyboard still works
        run.expect("│ touch c")
        cli("stop", server.get("/api/sessions")["data"][0]["id"])
        assert run.exit_status() == 4
    assert {path.name: path.read_text() for path in here.iterdir()} == {"a": "two\n", "b": ""}
    assert other.now()["status"] == "waiting"
    assert b"\x1b]9;respool run: Waits for you: touch b\x1b\\\a" in run.raw
    assert b"\x1b]9;respool run: Stopped.\x1b\\\a" in run.raw
