"""`respool run` with more than one `--agent`."""

import os
import re
from pathlib import Path
from unittest import mock

import pytest

from tests.agents.bench import PROGRAMS, environment_for
from tests.agents.setups import setup_of
from tests.cli.terminal import CTRL_C
from tests.rewind.support import git
from tests.scripted import Reply
from tests.support.helpers import eventually
from tests.support.native import is_alive, shell

pytestmark = pytest.mark.usefixtures("project")

TWO = ("--agent", "builtin", "--agent", "builtin")


def each_runs(provider, command):
    """Each agent runs a command and then answers, in whatever order they ask."""
    provider.respond = lambda request: (
        Reply("Done.") if request.messages[-1]["role"] == "tool" else shell(command)
    )


def row(output, name):
    line = next(line for line in output.splitlines() if line.startswith(name))
    return re.split(r"\s{2,}", line)[1:]


def test_they_work_at_once_and_are_shown_side_by_side(cli, server, provider, project, tmp_path):
    (tmp_path / "met").mkdir()
    meet = f"touch {tmp_path}/met/$$; until [ $(ls {tmp_path}/met | wc -l) = 2 ]; do sleep 0.05; done"
    each_runs(provider, f"{meet}; git branch --show-current > branch.txt; echo KEY=$((6 * 7000)) > .env")
    done = cli("run", *TWO, "--yes", "Name your branch")

    assert row(done.out, "Status") == ["completed"] * 2
    assert row(done.out, "Cost") == ["unknown"] * 2
    assert row(done.out, "Changed") == ["2 files"] * 2
    assert "42000" not in done.out
    branches = re.search(r"^\+(respool/\w+) +\+(respool/\w+)$", done.out, re.MULTILINE).groups()
    assert git(project, "status", "--short") == ""

    last = done.err.splitlines()[-1].split()
    assert last[:2] == ["respool", "merge"]
    cli(*last[1:3], "--yes")
    assert (project / "branch.txt").read_text() == f"{branches[1]}\n"


def test_one_that_fails_does_not_lose_the_others(cli, serve, provider, tmp_path):
    server = serve(agents={"pi": {"command": [str(tmp_path / "missing")]}})
    each_runs(provider, "echo new > new.txt")
    body = cli("run", "--agent", "pi", "--agent", "builtin", "--yes", "--json", "go", status=1).json
    pi, builtin = body["data"]
    assert pi["error"] or pi["run"]["status"] == "failed"
    assert (builtin["run"]["status"], builtin["usage"]["calls"]) == ("completed", 2)
    assert [each["path"] for each in builtin["diff"]["data"]] == ["new.txt"]
    assert {each["session"]["parent_id"] for each in body["data"]} == {body["session_id"]}
    assert server.get(f"/api/sessions/{body['session_id']}")["title"] == "go"

    said = cli("run", "--agent", "pi", "--agent", "builtin", "--yes", "go", status=1)
    assert (row(said.out, "Status")[1], "\npi: " in said.err) == ("completed", True)


def test_an_unknown_agent_leaves_nothing_behind(cli, server, project):
    assert "nobody" in cli("run", "--agent", "builtin", "--agent", "nobody", "go", status=1).err
    assert server.get("/api/sessions")["data"] == []
    assert git(project, "branch", "--format=%(refname:short)") == "main"


def test_they_can_go_on_from_a_session(cli, server, provider, session):
    session.say("Remember the teapot")
    body = cli("run", "--continue", *TWO, "--model", "another", "--json", "go").json
    assert body["session_id"] == session.id
    assert [("teapot" in each.text, each.model) for each in provider.requests[1:]] == [(True, "another")] * 2
    assert session.get()["model"] == "scripted"


def test_without_a_terminal_an_approval_waits(cli, server, provider):
    each_runs(provider, "touch made")
    done = cli("run", *TWO, "go", status=3)
    assert row(done.out, "Status") == ["waiting"] * 2
    assert done.err.count("respool chat --session") == 2


def test_a_terminal_is_asked_for_each_by_name(terminal, server, provider):
    each_runs(provider, "touch made")
    with terminal("run", *TWO, "go") as run:
        run.answer("y")
        run.answer("n")
        run.expect("respool merge")
        assert run.exit_status() == 0
    assert sorted(re.findall(r"┌ (builtin \d): shell", run.text)) == ["builtin 1", "builtin 2"]
    forks = [each for each in server.get("/api/sessions")["data"] if each["worktree"]]
    assert sorted(Path(each["workspace"], "made").exists() for each in forks) == [False, True]


def test_ctrl_c_stops_all(terminal, server, provider, tmp_path):
    (tmp_path / "pids").mkdir()
    each_runs(provider, f"touch {tmp_path}/pids/$$; sleep 300")
    with terminal("run", *TWO, "--yes", "wait") as run:
        run.expect("At work")
        eventually(lambda: len(list((tmp_path / "pids").iterdir())) == 2)
        run.press(CTRL_C)
        run.expect("respool merge")
        assert run.exit_status() == 130
    assert [is_alive(int(path.name)) for path in (tmp_path / "pids").iterdir()] == [False, False]


@pytest.mark.real_agents
@pytest.mark.skipif(not PROGRAMS, reason="needs the real agents: see scripts/install-agents")
@pytest.mark.timeout(300)
def test_the_real_pi_and_codex(cli, serve, provider, project, tmp_path):
    def respond(request):
        agent = "codex" if request.wire == "responses" else "pi"
        command = f"echo {agent} > who.txt"
        return (
            Reply(f"I am {agent}.")
            if command in request.text
            else Reply(calls=[setup_of(agent).shell(command)])
        )

    provider.respond = respond
    environment = {"RESPOOL_CONFIG": os.devnull}
    for agent in ("pi", "codex"):
        environment |= environment_for(agent, tmp_path / "home", provider.url)
    with mock.patch.dict(os.environ, environment, clear=True):
        server = serve()
        done = cli("run", "--agent", "pi", "--agent", "codex", "--yes", "Sign your name")
        assert row(done.out, "I am pi.") == ["I am codex."]
        assert row(done.out, "+pi") == ["+codex"]
        cli(*done.err.splitlines()[-1].split()[1:3], "--yes")
        server.stop()
    assert (project / "who.txt").read_text() == "codex\n"
