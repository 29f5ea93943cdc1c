"""Running bridges: their config, their key and lease, the server's child processes, and the command."""

import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from respool import Client
from respool.cli import bridge as command
from respool.config import Settings, load_settings
from respool.errors import SetupError
from respool.processes.environment import agent_environment, child_environment
from respool.sessions.manage import deliveries as use_cases
from respool.sessions.node import bridges as supervising
from tests.chat_server.support import refusal, to
from tests.chats.slack_stand_in import SlackStandIn
from tests.scripted import Reply
from tests.support.forking import ForkedServer
from tests.support.helpers import eventually
from tests.support.native import Session, is_alive
from tests.support.server import TOKEN, ThreadServer

# These bridges end before they connect. Even so, none is given a real address.
NOWHERE = {"api_url": "http://127.0.0.1:9"}


@pytest.fixture
def configure(tmp_path):
    def save(text):
        (tmp_path / "config.toml").write_text(text)
        return tmp_path / "config.toml"

    return save


@pytest.fixture
def child(monkeypatch):
    """Has the server run some lines of Python as its bridge."""

    def use(code):
        start = "import json, os, sys; orders = json.loads(input()); "
        monkeypatch.setattr(supervising, "COMMAND", (sys.executable, "-S", "-c", start + code))

    return use


def state(server):
    (bridge,) = server.get("/api/bridges")["data"]
    return bridge


def test_a_chat_gets_the_first_rule_that_fits_over_the_bridges_settings(configure):
    bridge = load_settings(
        configure("""
        [bridges.Telegram]
        allow = [7, "8"]
        model = "small"
        models = ["other"]
        budget = { max-usd = 0.1, period = "Day" }
        [[bridges.Telegram.rules]]
        chat = -1001
        agent = "codex"
        workspace = "/code"
        [[bridges.Telegram.rules]]
        chat = "-*"
        model = "large"
        """)
    ).bridges["telegram"]
    chats = [bridge.for_chat(each) for each in ("-1001", "-1002", "7")]
    assert [(each.agent, each.model) for each in chats] == [
        ("codex", "small"),
        (None, "large"),
        (None, "small"),
    ]
    assert {str(each.budget.max_usd) for each in chats} == {"0.1"}
    assert bridge.allow == ("7", "8")
    granted = bridge.needs
    assert (granted["workspaces"], granted["agents"]) == (["/code"], ["codex"])
    assert granted["models"] == ["large", "other", "small"]


def test_a_bad_config_is_refused_with_its_cause(configure):
    guarded = 'approval = "auto"\nsandbox = "workspace"\n'
    for lines, cause in {
        'approval = "auto"': "would let a chat run any command",
        guarded + 'rules = [{ chat = "-*", sandbox = "off" }]': "in the rule for -\\* would let",
        'agent = "codex"': "needs a `workspace`",
        'allow = ["*"]': "one sender's id",
        'token_env = "123:secret"': "name of the variable",
        'budget = { period = "day" }': "needs `max_usd`",
    }.items():
        with pytest.raises(SetupError, match=cause) as caught:
            load_settings(configure(f"[bridges.telegram]\n{lines}"))
        assert "123:secret" not in caught.value.message
    assert load_settings(configure(f"[bridges.telegram]\n{guarded}")).bridges


def test_a_bridges_tokens_reach_no_tool_and_no_agent():
    settings = Settings(bridges={"slack": {"token_env": "BOT"}}, tools={"pass_env": ["*"]})
    variables = {"BOT": "a", "SLACK_APP_TOKEN": "b", "EDITOR": "vi"}
    assert (
        agent_environment(settings, variables) == child_environment(settings, variables) == {"EDITOR": "vi"}
    )


def test_the_key_follows_the_config_but_not_against_its_operator(server, operator, folder):
    def issue(**grants):
        return operator.issue_bridge_key("telegram", "me", grants)

    def key():
        return server.get("/api/keys")["data"][-1]

    first = issue(tools=["read"], workspaces=[str(folder)], models=["other"])
    with Client(server.url, first.secret) as client:
        assert client.create_run(client.create_session().id, "hi", wait=True).status == "completed"
        named = client.create_session(model="costly")
        assert refusal(client.create_run, named.id, "hi") == "model_not_allowed"
        server.http.patch("/api/keys/bridge-telegram", json={"tools": [], "max_usd": "3"}).raise_for_status()
        assert [issue(tools=["read", "shell"]).kept for _ in range(2)] == [["tools"]] * 2
        assert refusal(client.list_sessions) == "invalid_api_key"
    assert [key()[each] for each in ("tools", "max_usd", "workspaces", "models")] == [[], "3", [], None]

    server.http.delete("/api/keys/bridge-telegram").raise_for_status()
    assert refusal(issue) == "key_revoked"
    server.do("/api/keys", name="bridge-telegram-2")
    assert (issue(tools=["read"]).name, key()["tools"]) == ("bridge-telegram-2", ["read"])


def test_a_lease_keeps_a_second_bridge_out_until_its_holder_disconnects(server, operator):
    body = b'{"holder": "first", "wait": true}'
    head = (
        f"PUT /api/bridges/slack/lease HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {TOKEN}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with closing(socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])))) as first:
        first.sendall(head.encode() + body)
        eventually(lambda: server.get("/api/bridges")["data"])
        assert refusal(operator.renew_bridge_lease, "slack", "second") == "bridge_running"
        assert refusal(operator.issue_bridge_key, "slack", "second", {}) == "bridge_running"
    eventually(lambda: not server.get("/api/bridges")["data"])
    operator.renew_bridge_lease("slack", "second")


def test_another_bot_starts_its_message_ids_afresh(bridge):
    session, runs = bridge.create_session(), []
    for bot in ("1", "1", "2"):
        bridge.renew_bridge_lease("telegram", "me", bot=bot)
        runs.append(bridge.create_run(session.id, "hi", deliver=to("1"), wait=True).id)
    assert runs[0] == runs[1] != runs[2]


def test_a_bridge_that_keeps_crashing_is_given_up_and_the_server_goes_on(
    serve, child, cli, monkeypatch, caplog
):
    monkeypatch.setattr(supervising, "RESTART_SECONDS", (0, 0))
    os.environ.update(TELEGRAM_BOT_TOKEN="1:hush", OPENAI_API_KEY="sk-hush")
    child("sys.exit(f\"at {os.environ['TELEGRAM_BOT_TOKEN']} with {os.environ.get('OPENAI_API_KEY')}\")")
    server = serve(bridges={"telegram": NOWHERE})
    eventually(lambda: "given up" in (state(server)["problem"] or ""))

    assert caplog.text.count("Bridge telegram: at $TELEGRAM_BOT_TOKEN with None") == 3
    assert "hush" not in caplog.text
    assert "bad Bridge telegram\n    It keeps ending, now with status 1" in cli("doctor").out
    assert server.ask("still there?")["status"] == "completed"


def test_a_missing_token_or_folder_is_reported_once(serve, monkeypatch):
    monkeypatch.delenv("SLACK_BOT_TOKEN", raising=False)
    server = serve(bridges={"slack": NOWHERE, "telegram": NOWHERE | {"workspace": "/"}})

    def problems():
        found = [each["problem"] for each in server.get("/api/bridges")["data"]]
        return found if all(found) else None

    slack, telegram = eventually(problems, 60)
    assert (
        slack
        == "It is off until the server is restarted. The bridge to slack needs its token in SLACK_BOT_TOKEN."
    )
    assert telegram.startswith("It cannot start.") and "--workspace-root" in telegram


def test_serve_answers_a_chat_and_its_bridge_does_not_outlive_it(
    provider, configure, cli, database, tmp_path
):
    with SlackStandIn() as app:
        ann = app.person("Ann")
        config = configure(f'[bridges.slack]\napi_url = "{app.url}"')
        flags = ("--upstream", provider.url, "--model", "scripted", "--config", str(config))
        with ForkedServer(tmp_path / "data", *flags, database=database, **app.environment) as server:
            app.wait(lambda: app.is_connected, 90)
            app.say(app.direct(ann), ann, "Who is there?")
            (pairing,) = eventually(lambda: server.get("/api/pairings")["data"])
            app.wait_for_text(app.direct(ann), pairing["code"])
            assert pairing["code"] in cli("bridge", "pairings").out
            assert f"Paired slack sender {ann.id}" in cli("bridge", "pair", pairing["code"]).out

            provider.script(Reply("Respool is here."))
            app.say(app.direct(ann), ann, "And now?")
            app.wait_for_text(app.direct(ann), "Respool is here.")
            assert cli("bridge", "unpair", "slack", ann.id, "--json").json["sender"] == ann.id
            below = psutil.Process(server.process.pid).children()
            (bridge,) = [each for each in below if "respool.bridges.child" in each.cmdline()]
        eventually(lambda: not is_alive(bridge.pid))


def test_the_command_checks_runs_refuses_a_second_and_ends_with_its_token(
    server, provider, configure, cli, monkeypatch
):
    monkeypatch.setattr(command, "PATIENCE_SECONDS", 0)
    with SlackStandIn() as app, ThreadPoolExecutor(1) as pool:
        ann = app.person("Ann")
        config = configure(f'[bridges.slack]\napi_url = "{app.url}"\nallow = ["{ann.id}"]')
        assert (
            "bad slack: "
            in cli("bridge", "--check", "--config", config, env={"SLACK_BOT_TOKEN": ""}, status=1).out
        )
        os.environ.update(app.environment)
        assert "ok  slack: " in cli("bridge", "slack", "--check", "--config", config).out

        def talk():
            try:
                app.wait(lambda: app.is_connected)
                provider.script(Reply("Hello, Ann."))
                app.say(app.direct(ann), ann, "Hello?")
                app.wait_for_text(app.direct(ann), "Hello, Ann.")
                return server.http.put("/api/bridges/slack/key", json={"holder": "second"}).status_code
            finally:
                app.revoke()

        second = pool.submit(talk)
        ended = cli("bridge", "--config", config, status=1)
        assert second.result() == 409
        assert "The slack bridge is off." in ended.err

        eventually(lambda: not any(each["running"] for each in server.get("/api/bridges")["data"]))
        monkeypatch.setattr("respool.sessions.manage.bridges.BRIEF_LEASE_MS", 10**6)
        server.http.put("/api/bridges/slack/lease", json={"holder": "other"}).raise_for_status()
        assert "already running" in cli("bridge", "--config", config, status=1).err


@pytest.mark.postgres
def test_of_two_nodes_one_runs_the_bridge_and_each_wakes_the_others_waits(
    provider, cluster, child, tmp_path, monkeypatch, caplog
):
    child("sys.stdin.read()")
    monkeypatch.setattr(supervising, "STANDBY_SECONDS", 0.05)
    monkeypatch.setattr(use_cases, "WAIT_SECONDS", 1000)  # so that only a commit ends the wait
    settings = {"database": cluster.new_store(), "upstream": provider.url, "model": "scripted"}
    settings["bridges"] = {"telegram": NOWHERE}

    def holder():
        return b.rows("SELECT holder FROM bridges")[0][0]

    with ThreadServer(tmp_path / "a", **settings) as a:
        eventually(lambda: state(a)["running"])
        with ThreadServer(tmp_path / "b", **settings) as b, ThreadPoolExecutor(1) as pool:
            first = holder()
            waiting = pool.submit(b.get, "/api/deliveries", bridge="telegram", wait=True)
            run = Session.create(a).say("hi", deliver=to())
            assert [each["run_id"] for each in waiting.result()["data"]] == [run["id"]]
            eventually(lambda: "This one waits" in caplog.text)
            assert holder() == first
            a.stop()
            eventually(lambda: holder() not in (first, None))
