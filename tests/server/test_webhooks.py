"""Webhooks: what is sent, as the `openai` SDK reads it, and what becomes of it when something fails."""

import hashlib
import json
import threading

import openai
import pytest
from openai.types import webhooks as openai_events

from respool.config import load_settings
from respool.errors import SetupError
from tests.recording.terminal import FakePi
from tests.scripted import Failure, Reply
from tests.support.forking import ForkedServer
from tests.support.helpers import eventually
from tests.support.native import Session, held_back, shell
from tests.support.network import ELSEWHERE, listening, write_certificate
from tests.support.receiver import SECRET, VARIABLES, Receiver, sdk

SENDER = "respool.sessions.node.webhook_sender"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("HOOK_SIGNING", SECRET)
    monkeypatch.setattr("respool.sessions.core.webhook_events.WITHDRAWAL_SECONDS", 0.5)
    for name, value in {"BACKOFF_SECONDS": (0.02, 60), "PAUSE_SECONDS": 0.02, "LOOK_SECONDS": 0.05}.items():
        monkeypatch.setattr(f"{SENDER}.{name}", value)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def server(serve, receiver):
    return serve(webhooks={"app": receiver.settings()})


def waiting(server):
    return server.rows("SELECT COUNT(*) FROM outbox")[0][0]


def all_events(server, receiver):
    eventually(lambda: not waiting(server))
    return receiver.events(0)


def metric(server, name, **labels):
    wanted = f"respool_webhook_{name}{{" + ",".join(
        f'{key}="{value}"' for key, value in sorted(labels.items())
    )
    [line] = [line for line in server.http.get("/metrics").text.splitlines() if line.startswith(wanted)]
    return float(line.split()[-1])


def test_a_budget_is_announced_once_as_it_nears_its_end_and_once_there(provider, serve, receiver):
    server = serve(webhooks={"app": receiver.settings(events=["budget.warning", "budget.reached"])})
    provider.fixed_usage = {"input_tokens": 290, "output_tokens": 10}
    server.do("/api/budgets", name="daily", user="*", max_tokens=1000, warn_at=0.5, period="day")
    for _ in range(4):
        server.ask("hi", user="Ada")
    all_events(server, receiver)
    sent = sorted(
        (json.loads(body) for *_, body in receiver.requests), key=lambda each: each["data"]["spent_tokens"]
    )
    assert [(each["type"], each["data"]["budget"], each["data"]["spent_tokens"]) for each in sent] == [
        ("budget.warning", "daily", 600),
        ("budget.reached", "daily", 1200),
    ]
    assert sent[0]["data"]["user_digest"] == hashlib.sha256(b"end user Ada").hexdigest()[:32]


def test_the_sdk_reads_each_ending_of_a_response(provider, server, receiver):
    provider.script(
        Reply("whole"), Reply("cut", finish="length"), Failure(500), Reply(gate=threading.Event())
    )
    made = [server.ask("private words", user="Ada")["id"] for _ in range(3)]
    made.append(server.sdk.responses.create(input="private words", background=True).id)
    provider.wait_for_requests(4)
    server.sdk.responses.cancel(made[-1])
    server.ask("not stored", store=False)

    events = all_events(server, receiver)
    assert sorted(event.data.id for event in events) == sorted(made)
    for event, (path, headers, body) in zip(events, receiver.requests, strict=True):
        response = server.sdk.responses.retrieve(event.data.id)
        shape = getattr(openai_events, f"Response{response.status.title()}WebhookEvent")
        assert (type(event), event.object, event.id) == (shape, "event", headers["webhook-id"])
        assert shape.model_validate_json(body).created_at >= response.created_at
        assert (path, event.data.background) == ("/hooks/?code=private", response.background)
        assert set(json.loads(body)["data"]) == {"id", "session_id", "reason", "background"}
        with pytest.raises(openai.InvalidWebhookSignatureError):
            sdk.webhooks.unwrap(body + b" ", headers)
    assert len({event.type for event in events}) == 4


def test_a_response_whose_id_nobody_heard_is_not_reported(provider, server, receiver):
    provider.script(Failure(400), Failure(503))
    assert server.post(input="refused").status_code == 400
    chat = {"model": "scripted", "messages": [{"role": "user", "content": "hi"}]}
    assert server.http.post("/v1/chat/completions", json=chat).status_code == 503
    kept = server.ask("hi")
    assert [event.data.id for event in all_events(server, receiver)] == [kept["id"]]


def test_an_approval_can_be_answered_from_its_event(provider, server, receiver, folder):
    session = Session.create(server, folder)
    provider.script(shell("echo ${HOOK_SIGNING:-withheld} > seen"))
    run = session.start("go")
    [asked] = receiver.events(1)
    assert (asked.type, asked.data.kind, asked.data.session_id) == ("approval.requested", "tool", session.id)
    server.do(f"/api/runs/{asked.data.id}/approvals", call_id=asked.data.call_id, decision="allow")
    ended = receiver.events(2)[1]
    assert (ended.type, ended.data.id, ended.data.recorded) == ("run.completed", run["id"], False)
    assert (folder / "seen").read_text() == "withheld\n"


def test_each_ending_of_a_run_is_reported_and_an_import_is_not(
    provider, server, receiver, session, cli, tmp_path
):
    running, _ = held_back(provider, session)
    queued = session.start("second")
    queued.stop()
    running.stop()
    provider.script(Failure(500))
    failed = session.say("third")
    expected = {
        (queued["id"], "run.stopped", "withdrawn"),
        (running["id"], "run.stopped", "stopped"),
        (failed["id"], "run.failed", "provider_unavailable"),
    }
    file = tmp_path / "session.jsonl"
    file.write_text(cli("export", session.id).out)
    server.http.delete(session.path).raise_for_status()
    cli("gc")
    cli("import", file)
    assert len(server.get("/api/sessions")["data"]) == 1
    told = [(event.data.id, event.type, event.data.reason) for event in all_events(server, receiver)]
    assert sorted(told) == sorted(expected)


def test_a_recorded_turn_says_that_it_is_one(server, receiver, folder):
    pi = FakePi(server, folder, "one")
    try:
        pi.turn("true")
        [event] = receiver.events(1)
        assert (event.type, event.data.id, event.data.recorded) == ("run.completed", pi.runs()[0]["id"], True)
    finally:
        pi.die()


def test_a_stuck_receiver_holds_up_nothing_and_its_backlog_is_bounded(serve, receiver, monkeypatch, caplog):
    monkeypatch.setattr(f"{SENDER}.MAX_BACKLOG", 5)
    monkeypatch.setattr(f"{SENDER}.AT_ONCE", 2)
    with Receiver() as stuck, Receiver() as choosy:
        stuck.gate.clear()
        hooks = {
            "stuck": stuck.settings(),
            "app": receiver.settings(),
            "runs": choosy.settings(events=["run.*"]),
        }
        server = serve(webhooks=hooks)
        made = []
        for count in range(1, 10):
            made.append(server.ask("hi")["id"])
            receiver.events(count)
        eventually(lambda: metric(server, "deliveries_total", webhook="stuck", outcome="overflowed") == 4)
        assert (len(stuck.requests), metric(server, "backlog", webhook="stuck")) == (2, 5)
        assert "Webhook stuck: over 5 events wait" in caplog.text
        stuck.gate.set()
        assert {event.data.id for event in all_events(server, stuck)} == {*made[:2], *made[4:]}
        assert choosy.requests == []


@pytest.mark.parametrize(
    ("status", "told"), [(500, "HTTP 500"), (307, "no redirect is followed"), (None, "did not answer within")]
)
def test_a_failure_is_retried_under_one_id_and_shown(
    server, receiver, cli, caplog, monkeypatch, status, told
):
    if status:
        receiver.status, receiver.reply_headers = status, {"Location": "/moved"}
    else:
        monkeypatch.setattr(f"{SENDER}.TIMEOUT_SECONDS", 0.1)
        receiver.gate.clear()
    server.ask("hi")
    eventually(lambda: metric(server, "deliveries_total", webhook="app", outcome="failed") == 2)
    printed = cli("doctor").out
    assert ("bad Webhook app\n    1 event waiting" in printed, told in printed, told in caplog.text) == (
        True,
    ) * 3
    shown = (
        printed
        + caplog.text
        + str(server.rows("SELECT * FROM outbox") + server.rows("SELECT * FROM webhooks"))
    )
    assert ("code=private" in shown, SECRET in shown) == (False, False)

    monkeypatch.setattr(f"{SENDER}.TIMEOUT_SECONDS", 15)
    receiver.status = 200
    receiver.gate.set()
    server.restart()  # which cuts the long pause short
    assert len(all_events(server, receiver)) == 3
    assert len({(path, headers["webhook-id"], body) for path, headers, body in receiver.requests}) == 1
    assert "ok  Webhook app" in cli("doctor").out


def test_retry_after_is_kept_to_and_an_old_event_is_given_up(server, receiver, monkeypatch, caplog):
    receiver.status, receiver.reply_headers = 429, {"Retry-After": "40"}
    server.ask("hi")
    [(pause,)] = eventually(lambda: server.rows("SELECT due_at - created_at FROM outbox WHERE failures = 1"))
    assert pause >= 40_000
    monkeypatch.setattr(f"{SENDER}.GIVE_UP_SECONDS", 0)
    server.restart()
    eventually(lambda: metric(server, "deliveries_total", webhook="app", outcome="expired") == 1)
    assert (waiting(server), f"{receiver.events(2)[0].id} is given up" in caplog.text) == (0, True)


def test_nothing_is_lost_to_kill_9_or_to_a_command_without_the_config(
    provider, database, receiver, cli, tmp_path
):
    flags = ("--upstream", provider.url, "--model", "scripted")
    hooks = json.dumps({"app": receiver.settings()})
    receiver.gate.clear()
    with ForkedServer(
        tmp_path / "data", *flags, database=database, RESPOOL_WEBHOOKS=hooks, **VARIABLES
    ) as server:
        done = server.ask("hi")
        receiver.events(1)
        session = Session.create(server)
        cut, _ = held_back(provider, session)
        server.stop()
        receiver.gate.set()
        cli("sessions")  # on SQLite, this ends the run that the server left
        assert len(receiver.requests) == 1
        server.start()
        first, *later = receiver.events(3)
        assert {(event.type, event.data.id) for event in later} == {
            ("response.completed", done["id"]),
            ("run.interrupted", cut["id"]),
        }
        assert first.id in {event.id for event in later}


def test_nothing_is_written_for_a_webhook_that_has_left_the_config(server, receiver, cli):
    receiver.status = 500
    server.ask("hi")
    del server.settings["webhooks"]
    server.restart()
    server.ask("hi")
    assert (waiting(server), server.rows("SELECT * FROM webhooks")) == (1, [])
    assert "The config no longer has it" in cli("doctor").out


def test_either_secret_verifies_while_one_replaces_the_other(serve, receiver, monkeypatch):
    newer = "whsec_" + "A" * 32
    monkeypatch.setenv("HOOK_SIGNING", f"{newer} {SECRET}")
    serve(webhooks={"app": receiver.settings()}).ask("hi")
    [event], [(_, headers, body)] = receiver.events(1), receiver.requests
    assert sdk.webhooks.unwrap(body, headers, secret=newer) == event


@pytest.mark.parametrize("is_trusted", [True, False])
def test_the_proxy_and_the_certificates_are_those_of_other_calls(serve, tmp_path, monkeypatch, is_trusted):
    own, other = write_certificate(tmp_path / "own.pem"), write_certificate(tmp_path / "other.pem")
    with listening(own) as site, listening() as proxy:
        monkeypatch.setenv("SSL_CERT_FILE", str(own if is_trusted else other))
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "other.test")
        address = f"{ELSEWHERE}:{site.server_port}"
        server = serve(webhooks={"app": {"url": f"https://{address}/in", "secret_env": "HOOK_SIGNING"}})
        server.ask("hi")
        if is_trusted:
            assert eventually(lambda: site.seen) == ["/in"]
        else:
            assert "is not trusted" in eventually(lambda: server.do("/api/doctor")["webhooks"][0]["error"])
        assert proxy.seen[0] == address


@pytest.mark.parametrize("secret", ["", "A" * 32, "whsec_c2hvcnQ=", "whsec_" + "é" * 32])
def test_a_server_does_not_start_without_a_good_secret(cli, receiver, provider, secret):
    variables = {"RESPOOL_WEBHOOKS": json.dumps({"app": receiver.settings()}), "HOOK_SIGNING": secret}
    cli("sessions", env=variables)  # a command needs none
    flags = ("--port", 0, "--upstream", provider.url)
    assert (
        "Set HOOK_SIGNING to the secret of the webhook `app`"
        in cli("serve", *flags, env=variables, status=1).err
    )


@pytest.mark.parametrize(
    ("setting", "told"),
    [
        ({"url": "app.example.com"}, "must be a URL"),
        ({"url": "https://app..example.com"}, "must be a URL"),
        ({"url": "https://me:hidden@app.example.com"}, "no password"),
        ({"secret_env": "whsec_hidden"}, "name of the variable"),
        ({"events": ["response.done"]}, "response.completed"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, setting, told):
    (tmp_path / "empty.toml").touch()
    hook = {"url": "https://app.example.com", "secret_env": "HOOK_SIGNING"} | setting
    with pytest.raises(SetupError, match=f"`webhooks.app.{next(iter(setting))}.*{told}") as raised:
        load_settings(tmp_path / "empty.toml", webhooks={"app": hook})
    assert "hidden" not in raised.value.message
