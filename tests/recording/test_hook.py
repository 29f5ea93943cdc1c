"""The hook program, run as an agent runs it: by the line that `respool enable` wrote, through a shell."""

import json
import os
import signal
import subprocess
import sys

import pytest

from respool.store.folder import address_in
from tests.agents.setups import names, real
from tests.recording.programs import Program
from tests.recording.stand_in import StandIn
from tests.scripted import Call, Reply
from tests.support.commands import Commands
from tests.support.helpers import eventually
from tests.support.native import is_alive


@pytest.fixture
def cli(cli, home, tmp_path):
    return Commands(tmp_path / 'it\'s "my" $data')


@pytest.fixture
def stand_in(cli):
    with StandIn(cli.data) as stand_in:
        yield stand_in


@pytest.fixture
def fire(cli, home, folder):
    """Runs a hook, which must end well and quietly. Returns what it printed."""
    cli("enable", "--agent", "claude", "--agent", "codex", "--yes")

    def run(name, *, agent="claude", variables=None, raw=None, **fields):
        file = home / {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}[agent]
        line = json.loads(file.read_text())["hooks"][name][0]["hooks"][0]["command"]
        event = {
            "hook_event_name": name,
            "session_id": "s",
            "transcript_path": "/t.jsonl",
            "cwd": str(folder),
        }
        done = subprocess.run(
            ["/bin/sh", "-c", line],
            input=raw or json.dumps(event | {"prompt": "hello"} | fields),
            env={"HOME": str(home), "PATH": os.defpath} | (variables or {}),
            cwd=folder,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout or "null")

    return run


def failure_in(cli):
    return json.loads((cli.data / "hook-failure-claude.json").read_text())


def test_a_prompt_reaches_the_server_whatever_the_project_holds_and_gets_its_context(fire, stand_in, folder):
    (folder / "json.py").write_text("raise SystemExit(1)")
    stand_in.answer = {"session_id": "ses_1", "context": "a.txt was put back"}
    variables = {"CLAUDE_PROJECT_DIR": "/project", "PYTHONPATH": str(folder), "http_proxy": "not a proxy"}
    printed = fire("UserPromptSubmit", prompt="é" * 3000, variables=variables)
    assert printed["hookSpecificOutput"]["additionalContext"] == "a.txt was put back"
    [event] = stand_in.events
    assert event.pop("deadline") - event.pop("at") == pytest.approx(10_000, abs=1)
    assert event == {
        "agent": "claude",
        "event": "prompt",
        "session": "s",
        "file": "/t.jsonl",
        "cwd": "/project",
        "pid": os.getpid(),
        "prompt": "é" * 2000,
    }


def test_events_arrive_in_order_and_those_of_children_and_driven_agents_do_not(fire, stand_in):
    fire("UserPromptSubmit", agent_id="child")
    fire("UserPromptSubmit", variables={"RESPOOL_DRIVEN": "1"})
    fire("SessionStart", source="compact")
    for name in ("SessionStart", "Stop", "Interrupt", "PostCompact", "SessionEnd"):
        assert fire(name, agent="codex") is None
    eventually(lambda: len(stand_in.events) == 5)
    seen = [(each["event"], each.get("is_interrupted")) for each in stand_in.events]
    assert seen == [("start", None), ("stop", False), ("stop", True), ("note", None), ("end", None)]


def test_after_a_failure_a_hung_server_holds_a_prompt_only_briefly(fire, stand_in, cli):
    stand_in.status, stand_in.answer = 503, {"error": {"message": "The disk is full."}}
    assert fire("UserPromptSubmit") is None
    assert failure_in(cli)["reason"] == "The server answered 503: The disk is full."
    stand_in.status, stand_in.answer = 200, {"session_id": None, "context": None}
    stand_in.gate.clear()
    assert fire("UserPromptSubmit") is None
    assert failure_in(cli)["reason"] == "The server did not answer within 1 s."
    stand_in.gate.set()
    eventually(lambda: fire("Stop") or failure_in(cli)["is_over"])


def test_start_does_not_hold_the_agent_but_keeps_the_server_alive(fire, stand_in):
    stand_in.gate.clear()
    fire("SessionStart")
    eventually(lambda: stand_in.events)
    assert not stand_in.is_unused()
    stand_in.gate.set()
    eventually(stand_in.is_unused)


def test_doctor_shows_the_last_failure(fire, cli):
    assert fire("Stop", raw="not JSON") is None
    assert "bad Recording Claude Code\n    Last failure" in cli("doctor").out


def test_the_agent_sees_no_error_without_a_usable_folder_or_without_respool(fire, cli, monkeypatch):
    cli.data.write_text("not a folder")
    assert fire("UserPromptSubmit") is None
    monkeypatch.setattr(sys, "executable", "/gone/python")
    cli("enable", "--agent", "claude", "--yes")
    assert fire("UserPromptSubmit") is None


def test_with_no_server_a_hook_starts_one_that_outlives_it(fire, cli):
    fire("SessionStart")
    pid = eventually(lambda: address_in(cli.data), 90).pid
    try:
        assert os.getsid(pid) == pid
    finally:
        os.kill(pid, signal.SIGTERM)
        eventually(lambda: not is_alive(pid))


def test_undo_takes_the_place_of_the_prompt_and_rewinds_that_sessions_files(
    fire, stand_in, server, session, provider, folder
):
    assert "no turn" in fire("UserPromptSubmit", prompt="/respool-undo")["reason"]
    provider.script(Reply(calls=[Call("write", {"path": "a.txt", "content": "the agent's"})]))
    session.say("write it")
    stand_in.behind, stand_in.answer = server, {"session_id": session.id, "context": None}

    (folder / "a.txt").write_text("mine")
    assert "a.txt" in fire("UserPromptSubmit", prompt="/respool-undo")["reason"]
    assert (folder / "a.txt").read_text() == "mine"

    (folder / "a.txt").write_text("the agent's")
    printed = fire("UserPromptSubmit", agent="codex", prompt="respool-undo\n")
    assert (printed["decision"], "a.txt" in printed["reason"]) == ("block", True)
    assert not (folder / "a.txt").exists()
    assert {each["event"] for each in stand_in.events} == {"note"}


@pytest.mark.parametrize("agent", [real(name) for name in names()])
def test_a_real_agent_reports_its_turn_and_gives_its_model_the_context(
    agent, cli, stand_in, provider, home, folder
):
    program = Program(agent, home, folder, provider.url)
    cli("enable", "--agent", agent, "--yes")
    stand_in.answer = {"session_id": "ses_1", "context": "a.txt was put back"}
    program.run("question-1")
    eventually(lambda: stand_in.events[-1]["event"] == "end")
    start, prompt, stop, _ = stand_in.events
    assert (start["event"], prompt["prompt"], stop["is_interrupted"]) == ("start", "question-1", False)
    assert (stop["cwd"], os.path.exists(stop["file"])) == (str(folder), True)  # noqa: PTH110
    assert any("a.txt was put back" in each.text for each in provider.requests if each.body.get("tools"))


@pytest.mark.real_agents
def test_only_the_user_makes_codex_trust_the_hooks(cli, provider, home, folder):
    program = Program("codex", home, folder, provider.url)

    def warnings():
        return cli("enable", "--agent", "codex", "--yes", "--json", env=program.environment).json["warnings"]

    assert warnings()[0].startswith("Codex runs a hook only once you have trusted it")
    with StandIn(cli.data), program.terminal():
        assert warnings() == []
