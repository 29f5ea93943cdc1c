"""The sandbox in the terminal."""

import pytest

from tests.cli.terminal import CTRL_D
from tests.scripted import Call, Reply
from tests.support.native import shell

pytestmark = pytest.mark.sandbox

LEAVE = Reply(calls=[Call("shell", {"command": "touch ../outside", "outside_sandbox": True})])


@pytest.mark.parametrize("unattended", [["--yes"], ["--approval", "auto"]])
def test_an_unattended_run_is_told_of_a_block_and_neither_leaves_nor_waits(
    server, provider, cli, here, unattended
):
    provider.script(shell("touch ../outside"), LEAVE, Reply("I cannot."))
    done = cli("run", "--sandbox", "workspace", *unattended, "Go")
    assert (done.out, (here.parent / "outside").exists()) == ("I cannot.\n", False)
    assert "Denied a command outside the sandbox" in done.err
    assert "A command ran into the sandbox" in done.err


def test_the_flag_changes_a_session_or_a_fork_and_auto_without_it_is_mentioned_once(server, cli, here):
    def mentions(*flags):
        return cli("run", *flags, "Go").err.count("--sandbox workspace")

    assert [mentions("--approval", "auto"), mentions("-c"), mentions("--approval=auto", "--sandbox=off")] == [
        1,
        0,
        0,
    ]
    assert mentions("-c", "--approval=auto", "--sandbox=offline") == 0
    forks = [cli("fork", "--json", *flags).json["sandbox"] for flags in ([], ["--sandbox", "workspace"])]
    assert forks == ["offline", "workspace"]


def test_a_chat_lets_one_command_out_and_its_undo_says_so(terminal, provider, folder):
    provider.script(LEAVE, Reply("Done."))
    with terminal("chat", "--approval", "auto", RESPOOL_SANDBOX="offline") as chat:
        chat.expect("sandbox: offline")
        for typed, answer in (
            ("/sandbox on", "Give one of"),
            ("/sandbox Workspace", "now workspace"),
            ("/new", "new session"),
            ("/sandbox", "is workspace"),
        ):
            chat.say(typed)
            chat.expect(answer)
        chat.say("Go")
        chat.expect("OUTSIDE THE SANDBOX")
        chat.answer("a")
        chat.expect("only be allowed once")
        assert not (folder.parent / "outside").exists()
        chat.answer("y")
        chat.expect("tokens in context")
        assert (folder.parent / "outside").exists()
        chat.say("/undo")
        chat.expect("allowed to run outside the sandbox")
        chat.answer("n")
        chat.say(CTRL_D, end="")
        assert chat.exit_status() == 0
