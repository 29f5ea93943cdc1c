"""What each agent shows while it works, and what its model hears of a denial."""

import json
import threading

import pytest

from tests.agents.bench import PATIENCE, warnings_of
from tests.scripted import Call, Failure, Reply
from tests.support.gates import waiting_for
from tests.support.helpers import eventually

WITH_LIVE_OUTPUT = ("pi", "codex", "opencode")


def let_it_retry(bench):
    """The setups turn retries off."""
    if bench.agent == "pi":
        path = bench.home / ".pi/agent/settings.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"retry": {"baseDelayMs": 700}}))
    elif bench.agent == "codex":
        path = bench.home / ".codex/config.toml"
        path.write_text(path.read_text().replace("stream_max_retries = 0", "stream_max_retries = 3"))
    elif bench.agent == "claude":
        path = bench.home / ".claude/settings.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"env": {"CLAUDE_CODE_MAX_RETRIES": "3"}}))


def test_output_a_retry_and_the_reason_for_a_denial(external_agent, tmp_path):
    bench, provider = external_agent, external_agent.provider
    let_it_retry(bench)
    session, gate = bench.open("ask"), tmp_path / "gate"
    provider.script(  # Codex reports nothing of a command's first moment
        bench.shell(
            f"touch 1.txt; sleep 0.5; printf 'half\\r\\033[32mwhole\\033[0m\\n'; {waiting_for(gate)}"
        ),
        bench.shell("touch 2.txt"),
        bench.write("3.txt", "three\n"),
        Failure(503, "Try later"),
        Reply("done", chunk=1, delay=0.1),
    )
    run = session.say("question-1")
    with session.watch(progress=True) as watch:
        run.post("/approvals", call_id=run["pending_approvals"][0]["call_id"], decision="allow")
        if bench.agent in WITH_LIVE_OUTPUT:
            shown = watch.until("output.updated")[-1]
            assert (shown["text"], shown["command"][:11]) == ("whole", "touch 1.txt")
        gate.touch()
        watch.until("approval.requested")

        run = run.wait().answer("deny", result="Not that: use the café folder.")
        assert "Not that: use the café folder." in provider.requests[2].text
        run = run.answer("deny", result="No files today.")
        assert "No files today." in provider.requests[3].text
        events = watch.until("run.finished")

    assert (run["output_text"], warnings_of(run), bench.files()) == ("done", ["agent_retried"], [1])
    assert session.outcomes() == ["ok", "denied", "denied"]
    assert len(session.entries("user")) == 1
    retry, ended = [event for event in events if event["type"].startswith("retry.")]
    assert (retry["attempt"], ended["type"]) == (1, "retry.ended")
    assert retry["max_attempts"] == (None if bench.agent == "opencode" else 3)
    assert (retry["seconds"] is None) == (bench.agent == "codex")
    assert ("503" if bench.agent == "claude" else "Try later") in retry["reason"]
    assert "{" not in retry["reason"]
    assert not any(request.refused for request in provider.requests)


@pytest.mark.real_agents
def test_a_command_that_codex_leaves_running_goes_on_showing(bench_for, tmp_path):
    bench, gate, answer = bench_for("codex"), tmp_path / "gate", threading.Event()
    command = f"{waiting_for(gate)}; echo late; {waiting_for(gate.with_name('end'))}"
    call = Call("exec_command", {"cmd": command, "yield_time_ms": 250})
    bench.provider.script(Reply(calls=[call]), Reply("done", gate=answer))
    with bench.session.watch(progress=True) as watch:
        run = bench.session.start("question-1")
        eventually(bench.session.outcomes, PATIENCE)
        gate.touch()
        assert watch.until("output.updated")[-1]["text"] == "late"
        gate.with_name("end").touch()
        watch.until("output.ended")
        answer.set()
        assert run.wait()["output_text"] == "done"
