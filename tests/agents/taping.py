"""The story that each agent's tape holds, and how a tape is made fit to keep."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import respool
from tests.agents.setups import HERE
from tests.scripted import Reply
from tests.support.helpers import eventually

FIXED_USAGE = {"input_tokens": 1000, "cached": 600, "output_tokens": 10}
# What agents say of themselves: their tools, commands, models and prompts.
_CATALOGUES = {
    *("agents", "models", "tools", "toolsAdded", "skills", "slash_commands", "sections", "plugins"),
    *(
        "available_output_styles",
        "terminal_slash_commands",
        "capabilities",
        "instructionSources",
        "sourceInfo",
    ),
}
_LONGEST_KEPT_WORDS = 7
_CHATTER = ("plugin.added", "catalog.updated", "server.heartbeat", "file.watcher.updated")


def tape_of(agent):
    return HERE / agent / "tape.jsonl"


def steps_of(agent):
    return [json.loads(line) for line in tape_of(agent).read_text().splitlines()]


def stand_in(agent, mode, tape, root, *program):
    """The server's settings that put the stand-in in the agent's place."""
    command = [sys.executable, "-P", str(HERE / "tape.py"), mode, str(tape), str(root), *program]
    env = {"PYTHONPATH": str(Path(respool.__file__).parents[1])}  # another checkout may be the installed one
    return {"agents": {agent: {"command": command, "env": env, "idle_seconds": 600}}}


def write_tape(path, steps):
    path.write_text("".join(json.dumps(step, separators=(",", ":")) + "\n" for step in steps))
    return path


def first_turn(bench):
    """A command is allowed, and a write is denied."""
    thinking = Reply("Looking.", [bench.setup.shell("echo seen")], reasoning="Hmm.", chunk=4)
    writing = replace(bench.write("2.txt", "two\n"), text="Writing.")
    steps = (thinking, writing, Reply("All done.", chunk=4))
    bench.provider.rules = "local"  # which takes its reasoning back
    bench.provider.fixed_usage = FIXED_USAGE
    bench.provider.script(*steps)
    return bench.open("ask").say("question-1")


def second_turn(bench):
    """It is stopped while it waits for an approval."""
    bench.provider.script(bench.shell("touch 3.txt"))
    return bench.session.say("question-2")


def tell_story(bench):
    run = first_turn(bench)
    assert run["pending_approvals"][0]["command"] == "echo seen", run
    run = run.answer("allow")
    assert run["status"] == "waiting", run
    first = run.answer("deny")
    run = second_turn(bench)
    eventually(lambda: run.now()["pending_approvals"])
    return first, run.stop()


def fit_to_keep(raw, bench):
    """Without the agent's own words or anything of this machine, and with the files that its driver reads."""
    text = without_path(raw.read_text(), bench.folder.parent)
    steps = [json.loads(line) for line in text.splitlines()]
    said = [_stripped(step) if step.keys() & {"stdout", "event", "reply"} else step for step in steps]
    kept = [step for step in said if step.get("event", {}).get("type") not in _CHATTER]
    return _with_claude_files(kept, bench.home) if bench.agent == "claude" else kept


def without_path(text, path):
    """Agents also spell it with dashes, in the names of their folders."""
    return re.sub("[^a-zA-Z0-9]".join(re.findall("[a-zA-Z0-9]+", str(path))), "root", text)


def _stripped(value, name=None):
    if name == "commands":
        return [{"name": each["name"]} for each in value if each["name"].startswith("respool")]
    if isinstance(value, dict):
        return {name: _stripped(each, name) for name, each in value.items() if name not in _CATALOGUES}
    if isinstance(value, list):
        return [_stripped(each) for each in value]
    is_private = name in ("userAgent", "serverName", "installationId", "auto", "messaging_socket_path")
    if isinstance(value, str) and (is_private or len(value.split()) > _LONGEST_KEPT_WORDS):
        return "…"
    return value


def _with_claude_files(steps, home):
    """Before each result, the file holds the rows that have been announced so far."""
    [path] = home.glob(".claude/projects/*/*.jsonl")
    name, rows, merged = str(Path("<root>/home/.claude/projects/project", path.name)), [], []
    for step in steps:
        said = step.get("stdout", {})
        if said.get("type") in ("user", "assistant"):
            rows.append({"type": said["type"], "uuid": said["uuid"]})
        if said.get("type") == "result":
            merged.append({"file": [name, rows[:]]})
        merged.append(step)
    return merged
