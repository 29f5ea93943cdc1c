"""`respool run`."""

import sys

import pytest

from tests.cli.terminal import CTRL_C
from tests.scripted import Failure, Reply
from tests.support.helpers import contents
from tests.support.native import is_alive, pid_in, shell

pytestmark = pytest.mark.usefixtures("server", "here")


def test_only_the_answer_goes_to_standard_output(cli, provider, here):
    provider.script(shell("touch made", text="One moment."), Reply("**Done**"))
    done = cli("run", "--yes", "Make", "it")
    assert done.out == "**Done**\n"
    assert "touch made" in done.err
    assert (here / "made").exists()

    run = cli("run", "--continue", "--json", "And then?").json
    assert (run["status"], run["output_text"]) == ("completed", "ok")
    assert contents(provider.requests[-1])[1] == "Make it"


@pytest.mark.slow
def test_a_refused_prompt_leaves_no_session_for_a_rewind_to_pick(cli, server, serve):
    cli("run", "The real turn")
    server.stop()
    serve(model=None)
    assert "--model" in cli("run", "Refused", status=1).err
    assert "The real turn" in cli("rewind", "--dry-run").err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_standard_input_is_added_to_the_prompt(cli, provider, encoding):
    cli("run", "Review", input="é\r\nb\r\n".encode(encoding))
    assert contents(provider.requests[-1])[-1] == "Review\n\né\nb"


def test_the_exit_status_says_what_happened(cli, provider, here):
    provider.script(Failure(400, "out of tea"))
    assert "out of tea" in cli("run", "go", status=1).err
    assert (
        cli("run", "--json", "--agent", "nobody", "go", status=1).json["error"]["code"] == "agent_not_found"
    )
    assert "not text" in cli("run", input=b"\0\1", status=1).err
    cli("run", status=2)
    cli("run", "--max-cost", "nan", "go", status=2)

    provider.script(shell("touch made"))
    assert "respool chat --session" in cli("run", "go", status=3).err
    assert "waiting for an approval" in cli("run", "--continue", "go on", status=1).err
    assert not (here / "made").exists()

    provider.script(shell("true"), Reply("Half of", finish="length"))
    assert cli("run", "--yes", "--max-steps", 1, "--json", "go", status=4).json["reason"] == "step_limit"
    assert cli("run", "go", status=4).out == "Half of\n"


def test_ctrl_c_stops_the_run_and_its_processes(terminal, provider, here):
    provider.script(shell("echo $$ > ../pid; sleep 300"))
    with terminal("run", "--yes", "wait") as run:
        pid = pid_in(here.parent / "pid")
        run.press(CTRL_C)
        assert run.exit_status() == 130
    assert not is_alive(pid)


@pytest.mark.slow
def test_claude_code_without_its_extra_is_not_said_to_be_missing(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "claude_agent_sdk", None)
    refused = cli("run", "--agent", "claude", "Hello", status=1).err
    assert "needs its `claude` extra" in refused
    assert "pipx install --force '.[claude]'" in refused
