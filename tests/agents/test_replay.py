"""Each real driver against recorded traffic, with no agent installed. `scripts/record-agents` renews it."""

import json
import time

import pytest

from respool.agents.external import program
from respool.agents.registry import driver_of
from respool.config import Settings
from tests.agents.bench import PROGRAMS
from tests.agents.setups import IS_RECORDING, names
from tests.agents.taping import (
    first_turn,
    fit_to_keep,
    stand_in,
    steps_of,
    tape_of,
    tell_story,
    write_tape,
)
from tests.support.helpers import eventually
from tests.support.native import Session

every_agent = pytest.mark.parametrize("agent", names())


@pytest.fixture
def replaying(bench_for, tmp_path):
    def start(agent, steps=None):
        tape = write_tape(tmp_path / "tape.jsonl", steps_of(agent) if steps is None else steps)
        return bench_for(agent, **stand_in(agent, "replay", tape, tmp_path))

    return start


def check_story(bench):
    first, second = tell_story(bench)
    assert (first["status"], first["output_text"], first["warnings"]) == ("completed", "All done.", [])
    assert (second["status"], bench.processes()) == ("stopped", [])
    step = bench.session.entries("assistant")[0]
    assert (step["reasoning"], step["text"]) == ("Hmm.", "Looking.")
    assert "echo seen" in step["calls"][0]["arguments"]
    assert bench.session.outcomes() == ["ok", "denied", "not_started"]
    assert "seen" in bench.session.results()[0][1]
    assert bench.session.get()["resume_command"]
    total = bench.server.usage()
    reported = total["calls"] - total["calls_without_usage"]
    assert (total["calls"], reported >= 3) == (4, True)
    assert (total["input_tokens"], total["cache_read_tokens"]) == (400 * reported, 600 * reported)


@pytest.mark.real_agents
@every_agent
def test_the_real_agent_tells_the_story_of_its_tape(agent, bench_for, tmp_path):
    raw, [real] = tmp_path / "raw.jsonl", driver_of(Settings(), agent).find(str(PROGRAMS))
    bench = bench_for(agent, **stand_in(agent, "record", raw, tmp_path, real))
    check_story(bench)
    if IS_RECORDING:
        write_tape(tape_of(agent), fit_to_keep(raw, bench))


@every_agent
def test_recorded_traffic_becomes_entries_approvals_and_usage(agent, replaying):
    check_story(replaying(agent))


@pytest.mark.slow
@every_agent
def test_noise_huge_lines_and_unknown_events_are_passed_over(agent, replaying):
    channel = "event" if agent == "opencode" else "stdout"
    odd = [
        {"print": "npm warn: \x1b[31mnot JSON {"},
        {"print": "[1, 2]"},
        {channel: {"type": "from_the_future", "method": "from/the/future", "properties": {"a": "\u2028"}}},
    ]
    steps = [each for step in steps_of(agent) for each in ([step, *odd] if channel in step else [step])]
    steps.insert(len(steps) // 2, {"stdout": {"type": "huge", "method": "huge", "text": "x" * 5_000_000}})
    check_story(replaying(agent, steps))


@pytest.mark.slow
@every_agent
def test_a_line_separator_in_text_does_not_end_a_line(agent, replaying):
    steps = json.loads(json.dumps(steps_of(agent)).replace('"All ', '"All\\u2028'))
    run = first_turn(replaying(agent, steps)).answer("allow").answer("deny")
    assert run["output_text"] == "All\u2028done."


def until_text(agent):
    """The tape up to the first piece of the first answer."""
    steps = steps_of(agent)
    return steps[: next(n for n, step in enumerate(steps) if '"Look"' in json.dumps(step)) + 1]


def assert_session_is_usable(bench, tmp_path):
    write_tape(tmp_path / "tape.jsonl", steps_of(bench.agent))
    bench.session.rewind(bench.session.checkpoints()[0]["id"])
    assert bench.session.say("question-1")["status"] == "waiting"


@pytest.mark.parametrize("agent", ["pi", "claude"])
def test_a_crash_keeps_the_text_and_gives_the_last_words(agent, replaying, tmp_path):
    bench = replaying(agent, [*until_text(agent), {"exit": "out of memory"}])
    run = first_turn(bench)
    assert (run["status"], run["error"]["code"], run["output_text"]) == ("failed", "agent_exited", "Look")
    assert "out of memory" in run["error"]["message"]
    assert_session_is_usable(bench, tmp_path)


def test_a_line_over_the_limit_fails_only_the_run(replaying, tmp_path, monkeypatch):
    monkeypatch.setattr(program, "MAX_LINE_BYTES", 2**20)
    bench = replaying("pi", [*until_text("pi"), {"print": "x" * 2**21}])
    assert first_turn(bench)["error"]["code"] == "agent_line_too_long"
    assert_session_is_usable(bench, tmp_path)


@pytest.mark.parametrize("has_started", [False, True], ids=["starting", "streaming"])
def test_stop_needs_no_help_from_the_agent(has_started, replaying, tmp_path):
    bench = replaying("pi", until_text("pi") if has_started else steps_of("pi")[:1])
    session = bench.open("ask")
    with session.watch() as events:
        run = session.start("question-1")
        events.until("text.delta") if has_started else eventually(bench.processes)
    assert Session.create(bench.server).say("meanwhile")["status"] == "completed"
    began = time.monotonic()
    assert (run.stop()["status"], bench.processes()) == ("stopped", [])
    assert time.monotonic() - began < 25, "the stand-in gave up first"
    assert_session_is_usable(bench, tmp_path)


@pytest.mark.parametrize(
    ("script", "code", "advice"),
    [
        (None, "agent_not_installed", "npm install -g"),
        ("echo 0.74.2", "agent_too_old", "Get 1.10.0 or later"),
        ("echo SyntaxError >&2; exit 1", "agent_broken", "SyntaxError"),
    ],
)
def test_an_agent_that_cannot_run_says_what_to_do(script, code, advice, serve, folder, tmp_path):
    pi = tmp_path / "pi"
    if script:
        pi.write_text(f"#!/bin/sh\n{script}\n")
        pi.chmod(0o755)
    server = serve(agents={"pi": {"command": [str(pi)]}})
    session = Session.create(server, folder, agent="pi")
    error = session.say("hello")["error"]
    assert (error["code"], advice in error["message"]) == (code, True)
    listed = next(each for each in server.get("/api/agents")["data"] if each["name"] == "pi")
    assert (listed["ready"], listed["advice"]) == (False, error["message"])
    assert session.get()["status"] == "idle"
