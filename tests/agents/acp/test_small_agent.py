"""An agent that only the config names: what it may send, and how it may fail."""

import base64
import json
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from respool import Client
from respool.config import Settings
from tests.agents.bench import warnings_of
from tests.support.helpers import eventually, png
from tests.support.native import Session, error_of, is_alive, pid_in
from tests.support.server import TOKEN

PROGRAM = Path(__file__).with_name("small_agent.py")
CHOICES = [
    {"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")
]


def said(text, kind="message"):
    return {"sessionUpdate": f"agent_{kind}_chunk", "content": {"type": "text", "text": text}}


def call(id, status, **fields):
    return {"sessionUpdate": "tool_call", "toolCallId": id, "title": "A call", "status": status, **fields}


def ended(id, text, status="completed"):
    content = [{"type": "content", "content": {"type": "text", "text": text}}]
    return {"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, "content": content}


def asks(id, options=CHOICES, **fields):
    params = {"toolCall": {"toolCallId": id, **fields}, "options": options}
    return {"request": "session/request_permission", "params": params}


class Small:
    def __init__(self, serve, workspace, folder, own=None, **settings):
        self.folder, self.workspace = folder, workspace
        folder.mkdir()
        self.behave()
        command = [sys.executable, "-I", "-S", str(PROGRAM), str(folder)]
        self.server = serve(
            agents={"small": {"protocol": "acp", "command": command, **(own or {})}}, **settings
        )
        self.open()

    def open(self, **settings):
        self.session = Session.create(self.server, self.workspace, agent="small", **settings)
        return self.session

    def behave(self, **traits):
        (self.folder / "traits.json").write_text(json.dumps(traits))

    def script(self, *steps):
        (self.folder / "steps.json").write_text(json.dumps(steps))

    def say(self, input, *steps, session=None):
        self.script(*steps)
        return (session or self.session).say(input)

    def turn(self, number):
        return self.say(f"question-{number}", {"shell": f"touch {number}"}, said(f"answer-{number}"))

    def heard(self, key):
        lines = map(json.loads, (self.folder / "heard.jsonl").read_text().splitlines())
        return [line.get(key) or line["params"] for line in lines if key in line or line.get("method") == key]

    def remembered(self, session=None):
        """The warnings of one more run, and the turns that the agent's conversation then holds."""
        run = self.say("probe", session=session)
        text = "".join(self.heard("conversation")[-1])
        return warnings_of(run), [number for number in range(10) if f"question-{number}" in text]

    def chosen(self):
        return [each["result"]["outcome"].get("optionId") for each in self.heard("reply")]


@pytest.fixture
def start(serve, folder, tmp_path):
    return lambda **settings: Small(serve, folder, tmp_path / "agent", **settings)


@pytest.fixture
def small(start):
    return start()


def test_no_dropped_turn_reaches_the_agent(small):
    session, first = small.session, small.turn(1)
    small.turn(2)
    small.server.restart()
    assert small.remembered() == ([], [1, 2])

    fork = Session(small.server, session.do("/fork", checkpoint_id=first["checkpoint_id"]))
    small.say("/tidy", session=fork)
    assert small.heard("conversation")[-1] == ["/tidy"]
    assert small.remembered(fork) == (["handed_over"], [1])
    for scope, warnings in (("both", ["agent_starts_afresh"]), ("files", [])):
        assert warnings_of(session.rewind(first["checkpoint_id"], scope=scope, dry_run=True)) == warnings
    rewound = session.rewind(first["checkpoint_id"])
    assert [each.name for each in small.workspace.iterdir()] == ["1"]
    small.turn(3)
    assert small.remembered() == ([], [1, 3])

    undone = session.rewind(rewound["undo_checkpoint_id"])
    assert small.remembered() == (["handed_over"], [1, 2])
    session.rewind(undone["undo_checkpoint_id"])
    small.server.restart()
    assert small.remembered() == (["handed_over"], [1, 3])
    session.rewind(session.checkpoints()[0]["id"])
    assert small.remembered() == ([], [])


def test_a_conversation_is_resumed_only_if_it_reads_back(small):
    small.turn(1)
    [chat] = small.folder.glob("*.chat")
    before = chat.read_text()
    small.turn(2)
    chat.write_text(before)
    small.server.restart()
    assert small.remembered() == (["conversation_lost", "handed_over"], [1, 2])

    small.behave(loads=False)
    small.server.restart()
    assert small.remembered() == (["conversation_lost", "handed_over"], [1, 2])
    assert len(small.heard("session/load")) == 1


def test_text_thoughts_calls_plans_and_junk(small):
    plan = {
        "sessionUpdate": "plan",
        "entries": [{"content": "Look", "priority": "high", "status": "pending"}],
    }
    run = small.say(
        "Go.",
        {"print": 'Loading…\n[1, 2]\n{"broken": \n{"id": 2}'},
        {"sessionUpdate": "from_the_future"},
        {"request": "fs/read_text_file", "params": {"path": "a"}},
        said("Hm.", "thought"),
        plan,
        call("a", "in_progress", kind="read", rawInput={"path": "a"}),
        call("b", "in_progress", kind="execute", rawInput={"command": ["ls", "a b"]}),
        ended("b", "no such file", "failed"),
        ended("a", "x" * 100_000),
        call("a", "completed", kind="search", rawOutput={"hits": 0}),
        call("never", "pending"),
        said("Done \ud83d"),
        said("\ude00\0"),
    )
    assert (run["status"], run["output_text"][:6]) == ("completed", "Done 😀")
    assert warnings_of(run) == ["agent_update_unread"]
    assert small.session.outcomes() == ["ok", "ok", "error", "ok", "not_started"]
    assert [text[:14] for _, text in small.session.results()[:4:3]] == ["[pending] Look", '{"hits": 0}']
    assert "Hm." in json.dumps(small.session.entries("assistant")[0])
    assert small.heard("reply")[0]["error"]["code"] == -32601


def test_approvals_go_by_our_rules(start):
    small = start(tools={"rules": [{"tool": "shell", "prefix": "rm", "action": "deny"}]})
    old = "".join(f"{number % 10}\n" for number in range(40))
    (small.workspace / "a").write_text(old)
    edit = {"type": "diff", "path": str(small.workspace / "a"), "oldText": old}
    edit["newText"] = old[:40] + "new\n" + old[40:]
    added = {"type": "diff", "path": str(small.workspace / "b"), "newText": "b\n"}
    run = small.say(
        "Go.",
        asks("1", kind="execute", title="Clean up", rawInput={"command": "rm -r a"}),
        asks("2", CHOICES[:1], kind="execute", title="ls"),
        asks("3", kind="edit", content=[edit]),
        ended("3", "edited"),
        asks("4", kind="edit", content=[edit, added]),
        asks("5", kind="read", title="Read a secret"),
        asks("6", kind="switch_mode", content=ended("6", "The plan.")["content"]),
        ended("6", "accepted"),
    )
    patch = "@@ -18,6 +18,7 @@\n 7\n 8\n 9\n+new\n 0\n 1\n 2\n"
    assert [(each["path"], each["patch"]) for each in run.preview()["files"]] == [("a", patch)]
    run = run.answer("allow")
    assert [each["status"] for each in run.preview()["files"]] == ["modified", "added"]
    run = run.answer("deny").answer("deny")
    assert [(each["kind"], each["text"]) for each in run["pending_approvals"]] == [("plan", "The plan.")]
    run = run.answer("allow")
    assert small.chosen() == ["reject_once", None, "allow_once", "reject_once", "reject_once", "allow_once"]
    assert sorted(small.session.outcomes()) == ["denied", "denied", "denied", "not_started", "ok", "ok"]
    assert warnings_of(run) == ["reason_not_delivered", "agent_cannot_allow_once"]


def test_the_reason_for_a_denial_goes_with_the_next_message_once(small):
    plan = asks("2", kind="switch_mode", title="The plan."), ended("2", "Cancelled.", "failed")
    run = small.say("Go.", asks("1", kind="execute", title="make"), *plan, asks("3", kind="execute"))
    run = run.answer("deny", result="Use ninja.").answer("deny", result="Too long.").answer("deny")
    assert run["status"] == "completed"
    small.server.restart()
    for text in ("/tidy", "Go on.", "More."):
        small.say(text)
    _, command, told, later = small.heard("conversation")[-1]
    _, first, second, *rest = told.splitlines()
    assert (first, second.endswith(": Too long.")) == ('- shell {"command":"make"}: Use ninja.', True)
    assert (command, rest, later) == ("/tidy", ["", "Go on."], "More.")


def test_modes_commands_models_instructions_and_images(small):
    session = small.open(agent_mode="bold", model="Large", instructions="Be brief.")
    assert session.get("/agent") == {"modes": [], "mode": "bold", "commands": [], "models": []}
    data = base64.b64encode(png(2, 2)).decode()
    small.say("/tidy", {"sessionUpdate": "current_mode_update", "currentModeId": "careful"})
    small.say([{"type": "input_image", "image_url": f"data:image/png;base64,{data}"}])
    small.say("More.")
    command, first, second = small.heard("conversation")[-1]
    assert (command, "Be brief." in first, second) == ("/tidy", True, "More.")
    assert small.heard("session/prompt")[1]["prompt"][0]["data"] == data
    assert [each["modeId"] for each in small.heard("session/set_mode")] == ["bold"] * 3
    assert [(each["configId"], each["value"]) for each in small.heard("session/set_config_option")] == [
        ("brain", "l")
    ]
    with Client(small.server.url, token=TOKEN) as client:
        options = client.agent_options(small.open().id)
    assert (options.mode, [each.id for each in options.modes]) == ("careful", ["careful", "bold"])
    assert ([each.name for each in options.commands], [each.id for each in options.models]) == (
        ["tidy"],
        ["s", "l"],
    )

    small.server.http.patch(session.path, json={"agent_mode": "wild"})
    error = small.say("Go.", session=session)["error"]
    assert (error["code"], "careful, bold" in error["message"]) == ("mode_not_found", True)
    assert session.do("/fork", agent="builtin")["agent_mode"] is None
    refused = small.server.http.post("/api/sessions", json={"agent_mode": "bold"})
    assert error_of(refused) == (400, "modes_not_supported")


def test_a_planning_run_leaves_a_mode_that_may_not_ask(small):
    session = small.open(agent_mode="bold", approval="auto")
    small.say("Go.")
    small.script(asks("1", kind="execute", title="touch a"))
    session.say("Plan.", planning=True)
    assert [each["modeId"] for each in small.heard("session/set_mode")] == ["bold", "careful"]
    assert small.chosen() == ["reject_once"]

    small.behave(loads_in="bold")  # as one does that was left in it
    small.server.restart()
    small.script()
    session.say("Plan again.", planning=True)
    assert [each["modeId"] for each in small.heard("session/set_mode")[2:]] == ["careful"]


def test_the_end_of_plan_mode_is_no_argument_of_a_command(small):
    small.script(asks("1", kind="execute", title="touch a"))
    assert warnings_of(small.session.say("Plan.", planning=True)) == []
    for text in ("/tidy", "Go.", "More."):
        small.say(text)
    told = "Plan mode is off. You may make changes again.\nGo."
    assert small.heard("conversation")[-1][1:] == ["/tidy", told, "More."]


def test_usage_is_billed_as_reported_and_unknown_is_not_zero(small):
    def used(total, usd):
        cost = {
            "sessionUpdate": "usage_update",
            "used": 1,
            "size": 9,
            "cost": {"amount": usd, "currency": "USD"},
        }
        usage = {"inputTokens": 100, "cachedReadTokens": 30, "outputTokens": 10, "totalTokens": total}
        return cost, {"result": {"stopReason": "end_turn", "usage": usage}}

    small.say("The input includes the cache.", *used(110, 0.25))
    small.say("It does not.", *used(140, 0.75))
    small.say("Nothing is reported.", said("ok"))
    small.say("/tidy", said("tidied"))
    total = small.server.usage()
    assert (total["calls"], total["calls_without_usage"], total["cost_usd"]) == (3, 1, "0.75")
    assert (total["input_tokens"], total["cache_read_tokens"], total["output_tokens"]) == (170, 60, 20)


def test_each_failure_is_named_and_the_session_goes_on(small):
    def failure(*steps, **traits):
        small.behave(**traits)
        run = small.say("question-1", *steps)
        assert run["status"] == "failed"
        return run["error"]["code"], run["error"]["message"]

    code, message = failure(**{"session/new": {"error": {"code": -32000, "message": "No key."}}})
    assert (code, "Log in" in message, "No key." in message) == ("agent_not_logged_in", True, True)
    assert failure(initialize={"result": {"protocolVersion": 7}})[0] == "agent_unreadable"
    overloaded = {"error": {"code": -32603, "message": "Internal error", "data": {"details": "Overloaded."}}}
    assert failure(overloaded) == ("agent_error", "small failed: Overloaded.")
    assert failure({"error": "no object"})[0] == "agent_unreadable"
    dying = said("Half a"), call("a", "in_progress"), {"exit": "out of memory"}
    assert failure(*dying) == ("agent_exited", "small exited with code 1: out of memory")
    assert small.session.outcomes() == ["interrupted"]
    assert "Half a" in json.dumps(small.session.entries("assistant"))
    assert small.remembered() == ([], [1])


def test_an_agent_that_hangs_is_stopped_without_its_help(small, tmp_path, monkeypatch):
    monkeypatch.setattr("respool.agents.external.agent.STOP_SECONDS", 0.1)
    work = {"shell": f"setsid sleep 300 & echo $! > {tmp_path}/pid"}
    small.script(call("a", "in_progress", kind="execute"), work, {"hang": 300})
    run = small.session.start("question-1")
    tool = pid_in(tmp_path / "pid")
    eventually(lambda: small.session.entries("assistant"))
    assert (run.stop()["status"], is_alive(tool), small.session.outcomes()) == (
        "stopped",
        False,
        ["interrupted"],
    )
    assert small.remembered() == ([], [1])


def test_an_agent_that_never_starts_times_out(start):
    small = start(own={"start_seconds": 0.2})
    small.behave(ignores="initialize")
    assert small.say("Go.")["error"]["code"] == "agent_timeout"


def test_its_name_goes_wherever_an_agents_does(small, monkeypatch):
    server = small.server
    listed = {each["name"]: each for each in server.get("/api/agents")["data"]}
    assert listed["small"]["ready"] and {"gemini", "qwen"} < set(listed)
    assert server.do("/api/keys", name="a", agents=["small"])["agents"] == ["small"]
    refused = server.http.post("/api/keys", json={"name": "b", "agents": ["tiny"]})
    assert (refused.status_code, "qwen, small" in refused.text) == (400, True)

    first = small.turn(1)
    small.turn(2)
    monkeypatch.setattr("respool.agents.acp.driver.find_spec", lambda name: None)
    assert "'.[acp]'" in small.say("Go.")["error"]["message"]

    del server.settings["agents"]
    server.restart()
    assert small.session.get()["agent"] == "small"
    assert error_of(small.session.post("/runs", input="Go.")) == (400, "agent_not_found")
    assert small.session.do("/fork", agent="builtin")["agent"] == "builtin"
    small.session.rewind(first["checkpoint_id"])
    assert [each.name for each in small.workspace.iterdir()] == ["1"]


def test_a_presets_version_is_that_of_its_package(serve, tmp_path):
    package = tmp_path / "qwen-code"
    (package / "dist").mkdir(parents=True)
    (package / "package.json").write_text('{"name": "@qwen-code/qwen-code", "version": "1.2.3"}')
    (package / "dist/package.json").write_text('{"type": "module"}')
    (package / "dist/cli.js").touch(0o755)
    (tmp_path / "qwen").symlink_to(package / "dist/cli.js")
    listed = serve(agents={"qwen": {"command": [str(tmp_path / "qwen")]}}).get("/api/agents")["data"]
    assert [each["version"] for each in listed if each["name"] == "qwen"] == ["1.2.3"]


@pytest.mark.parametrize(
    ("agents", "advice"),
    [
        ({"mine": {"command": "mine"}}, 'needs `protocol = "acp"`'),
        ({"codex": {"protocol": "acp", "command": "mine"}}, "such as codex-acp"),
        ({"a/b": {"protocol": "acp", "command": "mine"}}, "letters, digits"),
        ({"qwen": {"sandbox": {"folders": [".qwen"]}}}, "must start with"),
    ],
)
def test_a_config_that_cannot_work_is_refused(agents, advice):
    with pytest.raises(ValidationError, match=advice):
        Settings(agents=agents)


@pytest.mark.sandbox
def test_a_sandbox_needs_its_folders(start, tmp_path):
    own, secret = tmp_path / "own", tmp_path / "secret"
    secret.write_text("SECRET")
    folders = {"folders": [str(own)], "read": [sys.base_prefix], "write": [str(tmp_path / "agent")]}
    small = start(own={"sandbox": folders})
    small.open(sandbox="workspace")
    run = small.say("Go.", {"shell": f"cat {secret} > seen; touch {own}/planted && touch worked"})
    assert (run["status"], (small.workspace / "seen").read_text()) == ("completed", "")
    assert ((small.workspace / "worked").exists(), (own / "planted").exists()) == (True, False)

    del small.server.settings["agents"]["small"]["sandbox"]
    small.server.restart()
    error = small.say("Go.")["error"]
    assert (error["code"], "[agents.small.sandbox]" in error["message"]) == ("sandbox_unavailable", True)
