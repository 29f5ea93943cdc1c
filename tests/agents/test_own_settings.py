"""An agent works with its terminal's environment and its own settings, under Respool's rules and limits."""

import json
import os
import shlex
from unittest import mock

import pytest

from respool.client.local import LocalClient
from respool.store.folder import address_in
from tests.agents.bench import warnings_of
from tests.agents.setups import real
from tests.scripted import Reply

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(300)]

RULES = {"rules": [{"tool": "shell", "prefix": "touch secret", "action": "deny"}]}


def terminal(bench, **variables):
    address = address_in(bench.server.data)
    with mock.patch.dict(os.environ, variables):
        return LocalClient(address.url, address.secret)


def change_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def asked(run):
    return [each["command"] or each["name"].lower() for each in run["pending_approvals"]]


def meter(session):
    context = session.get("/context")
    return context["tokens"], context["reported"]


@pytest.mark.parametrize("agent", [real("claude"), real("opencode")])
def test_the_allow_list_spares_a_question_and_lifts_no_denial(agent, bench_for):
    bench = bench_for(agent, tools=RULES)
    if agent == "claude":
        permissions = {"allow": ["Bash(touch:*)", "Edit(docs/**)"], "defaultMode": "default"}
        change_json(bench.home / ".claude/settings.json", permissions=permissions)
    else:
        own = {"build": {"permission": {"edit": {"*/docs/*": "allow"}}}}
        config = bench.home / ".config/opencode/opencode.json"
        change_json(config, permission={"bash": {"touch *": "allow"}}, agent=own)
    bench.provider.script(
        bench.shell("touch 1.txt"),
        bench.shell("touch secret"),
        bench.write("docs/a.md", "a"),
        bench.shell("touch 2.txt && rm 1.txt"),
        bench.write("3.txt", "3"),
        Reply(calls=[bench.setup.question("Which colour?", ["red", "teal"])]),
        Reply("done", input_tokens=11_000),
    )
    run = bench.open("ask").say("go")
    assert asked(run) == ["touch 2.txt && rm 1.txt"]
    run = run.answer("deny")
    assert asked(run) == ["write"]
    assert run.answer("deny").answer("deny", result="Ask Ada.")["output_text"] == "done"
    assert bench.session.outcomes()[:5] == ["ok", "denied", "ok", "denied", "denied"]
    assert sorted(path.name for path in bench.folder.iterdir()) == ["1.txt", "docs"]
    assert "They said: Ask Ada." in bench.provider.requests[-1].text
    assert meter(bench.session) == (11_000, True)


def test_codex_logs_in_and_writes_as_in_the_terminal_that_asks(bench_for, tmp_path):
    bench = bench_for("codex", tools=RULES)
    elsewhere = (bench.home / ".codex").rename(tmp_path / "codex-home")
    config = elsewhere / "config.toml"
    chosen = config.read_text().replace("MOCK_API_KEY", "MOCK_KEY").replace("sandbox_mode =", "# ")
    config.write_text(chosen)
    rules = elsewhere / "rules/default.rules"
    rules.parent.mkdir()
    rules.write_text('prefix_rule(pattern=["touch"], decision="allow")\n')
    session = bench.open("ask")
    with terminal(bench, CODEX_HOME=str(elsewhere), MOCK_KEY="dummy") as client:
        refused = client.create_run(session.id, "go", wait=True).error
    assert refused.code == "agent_rules_conflict"
    rules.write_text(rules.read_text() + refused.message.partition(".rules: ")[2])

    commands = ["touch 1.txt", "touch secret", "sleep 1; echo x > 2.txt"]
    bench.provider.script(
        *map(bench.shell, commands), bench.write("3.txt", "3"), Reply("done", input_tokens=11_000)
    )
    run = session.say("go")  # as from the page
    assert asked(run) == commands[2:]
    assert run.answer("allow").answer("deny")["output_text"] == "done"
    assert (session.outcomes(), bench.files()) == (["ok", "denied", "ok", "denied"], [1, 2])
    assert (meter(session), config.read_text()) == ((11_000, True), chosen)

    bench.server.restart()
    with terminal(bench, CODEX_HOME=str(elsewhere), MOCK_KEY="dummy") as client:
        assert client.fork(session.id).resume_command


def test_pi_is_found_and_restarted_by_the_terminals_environment(bench_for):
    bench = bench_for("pi")
    session, path = bench.session, os.environ["PATH"]
    os.environ["PATH"] = os.defpath
    printing = 'echo "$PPID,$GH_TOKEN,$AWS_BEARER_TOKEN_OF_A_TEST,$RESPOOL_DRIVEN,$RESPOOL_TOKEN"'
    usual = {"PATH": path, "AWS_BEARER_TOKEN_OF_A_TEST": "aws", "RESPOOL_TOKEN": "ours"}
    for number, (token, level) in enumerate([("a", "1"), ("a", "2"), ("b", "2")]):
        bench.provider.script(bench.shell(printing), Reply("done", input_tokens=11_000 + number))
        with terminal(bench, GH_TOKEN=token, SHLVL=level, OLDPWD=f"/{level}", **usual) as client:
            assert client.create_run(session.id, "go " * 500, wait=True).status == "completed"
    pids, seen = zip(*(text.strip().split(",", 1) for _, text in session.results()), strict=True)
    assert seen == ("a,aws,1,", "a,aws,1,", "b,aws,1,")
    assert pids[0] == pids[1] != pids[2]

    assert meter(session) == (11_002, True)
    session.rewind(session.checkpoints()[-2]["id"])
    assert meter(session) == (11_001, True)
    fork = type(session)(bench.server, session.do("/fork"))
    assert meter(fork) == (11_001, True)
    fork.do("/compact")
    tokens, is_reported = meter(fork)
    assert (1000 < tokens < 11_001, is_reported) == (True, False)

    bench.provider.script(Reply(calls=[bench.setup.question("Which colour?", ["red"])]), Reply("noted"))
    run = session.say("go", limits={"cost_usd": 1}).answer("deny", result="Ask Ada.")
    assert (run["output_text"], warnings_of(run)) == ("noted", ["cost_unknown"])
    assert "They said: Ask Ada." in bench.provider.requests[-1].text


def test_the_cost_that_claude_code_reports_holds_a_limit(bench_for):
    bench = bench_for("claude")
    session = bench.open(model="house-model-7")
    calls = [bench.setup.shell(f"touch {number}.txt") for number in range(8)]
    for first in (0, 4):  # the second run must not be charged for the first
        steps = [Reply(calls=[call], input_tokens=100_000) for call in calls[first : first + 4]]
        bench.provider.respond = lambda request, steps=steps: steps.pop(0) if steps else Reply("done")
        run = session.say("go", limits={"cost_usd": 0.55})
        assert (run["status"], run["error"]["code"], warnings_of(run)) == ("stopped", "cost_limit", [])
    assert (bench.files(), bench.server.usage()["cost_usd"]) == ([0, 1, 4, 5], None)


def test_a_provider_key_does_not_replace_claude_codes_subscription(bench_for, tmp_path):
    """The program is a stand-in: with a login, the real one would call its vendor."""
    seen = tmp_path / "seen"
    script = (
        f'[ "$0" = --version ] && echo 999.0.0 || echo "key=$ANTHROPIC_API_KEY" >> {shlex.quote(str(seen))}'
    )
    bench = bench_for("claude", agents={"claude": {"command": ["sh", "-c", script]}})
    subscribed = {"oauthAccount": {"emailAddress": "ada@example.com"}}
    for state in ({}, subscribed, subscribed | {"customApiKeyResponses": {"approved": ["dummy"]}}):
        (bench.home / ".claude.json").write_text(json.dumps(state))
        bench.session.say("go")
    assert seen.read_text().split() == ["key=dummy", "key=", "key=dummy"]
