"""Budgets, and a key's limits on its rate and its models."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal
from itertools import cycle

import pytest

from respool.history.budgets import Budget
from respool.sessions.core import spending
from tests.doors.clients import CLIENTS
from tests.responses.test_background import until_delta
from tests.scripted import Call, Failure, Reply
from tests.support.compacting import answer_with, chain
from tests.support.helpers import eventually
from tests.support.native import Run, Session, error_of

PRICE = {"input": 2, "output": 10}
CALL = {"input_tokens": 100_000, "output_tokens": 100}  # $0.201
CALL_USD = Decimal("0.201")
SPENT = (429, "insufficient_quota")
SEARCH = Reply(calls=[Call("history_search", {"query": "x"})])


@pytest.fixture
def provider(provider):
    provider.fixed_usage = CALL
    return provider


@pytest.fixture
def server(serve):
    return serve(models={"scripted": {"price": PRICE}})


def budget(server, name="b", **fields):
    return server.do("/api/budgets", name=name, **fields)


def ask_until_refused(server, number):
    """Each client has a way of its own to ask. Returns the refusal."""
    door, store = list(CLIENTS)[number % 3], bool(number % 2)
    client = CLIENTS[door](server)
    client.history = [{"role": "user", "content": f"I am {number}."}]
    while (reply := client.post(**{"store": store} if door == "responses" else {})).status_code == 200:
        pass
    return error_of(reply)


def crowd(servers, size):
    with ThreadPoolExecutor(size) as pool:
        return set(pool.map(ask_until_refused, cycle(servers), range(size)))


def test_30_requests_at_once_hold_a_keys_own_limit(server, with_key, provider):
    provider.respond = lambda request: Reply("ok", chunk=1, delay=0.05)
    assert crowd([with_key(server, "ci", max_usd="1")], 30) == {SPENT}
    assert Decimal(server.usage()["cost_usd"]) == 5 * CALL_USD
    assert server.rows("SELECT * FROM budget_holds") == []


@pytest.mark.postgres
def test_50_clients_on_two_nodes_end_within_one_call_of_their_budget(node, cluster, provider):
    provider.fixed_usage = {"input_tokens": 5000, "output_tokens": 300}  # $0.013
    provider.respond = lambda request: Reply("ok", chunk=1, delay=0.05)
    store, models = cluster.new_store(), '{"scripted": {"price": {"input": 2, "output": 10}}}'
    with node("a", store, RESPOOL_MODELS=models) as first, node("b", store, RESPOOL_MODELS=models) as second:
        budget(first, max_usd="1")
        assert crowd([first, second], 50) == {SPENT}
        spent = second.get("/api/budgets/b")["spent_usd"]
        assert spent == first.usage()["cost_usd"] == "1.001"


def test_a_budget_covers_the_calls_that_match_all_it_names(server, with_key, folder, tmp_path):
    holder = with_key(server, "ci")
    (folder / "below").mkdir()
    (tmp_path / "project2").mkdir()
    holder.ask("before there are budgets", user="ann")
    for name, fields in {
        "server": {},
        "key": {"key": "ci"},
        "ann": {"user": "ann"},
        "anns-key": {"key": "ci", "user": "ann"},
        "each": {"user": "*"},
        "folder": {"workspace": str(folder)},
    }.items():
        budget(server, name, max_tokens=10**9, **fields)
    holder.ask("hi", store=False)
    server.ask("hi", safety_identifier="ann", store=False)
    server.do("/v1/embeddings", model="scripted", input="hi", user="bob")
    for workspace in (folder / "below", tmp_path / "project2"):
        Session.create(server, workspace).do("/runs", input="hi", wait=True)
    found = server.get("/api/budgets")["data"]
    calls = {each["name"]: round(each["spent_tokens"] / 100_000) for each in found}
    assert calls == {"server": 6, "key": 2, "ann": 2, "anns-key": 1, "each": 2, "folder": 1}
    assert found[0]["spent_usd"] == server.usage()["cost_usd"]
    assert server.get("/api/budgets/each", user="bob")["spent_tokens"] == 100_000


def test_each_user_is_warned_then_refused_by_themselves_until_the_limit_is_raised(server, provider):
    budget(server, user="*", max_usd="0.5", warn_at=0.5, period="day", tz="asia/tokyo")
    assert [server.ask("hi", user="ann").warnings for _ in range(3)] == [[], [], ["budget_warning"]]
    refused = server.post(input="hi", user="ann")
    assert (error_of(refused), refused.headers["x-should-retry"]) == (SPENT, "false")
    assert "the budget b of $0.5 a day, which starts afresh at" in refused.json()["error"]["message"]
    assert (
        error_of(server.http.post("/v1/embeddings", json={"model": "scripted", "input": "x", "user": "ann"}))
        == SPENT
    )
    server.ask("hi", user="bob")
    assert server.http.patch("/api/budgets/b", json={"max_usd": "0.7"}).json()["state"] == "warning"
    server.ask("hi", user="ann")
    server.http.delete("/api/budgets/b")
    server.ask("hi", user="ann")
    assert len(provider.requests) == 6


def test_a_new_period_starts_afresh(server, monkeypatch):
    ends = budget(server, max_tokens=1, period="week")["resets_at"]
    server.ask("hi")
    assert error_of(server.post(input="hi")) == SPENT
    monkeypatch.setattr("time.time_ns", lambda: ends * 10**9)
    server.ask("hi")
    assert server.get("/api/budgets/b")["spent_tokens"] == 100_100


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ("day", "2026-03-29T00:00+01:00", "2026-03-30T00:00+02:00"),
        ("week", "2026-03-23T00:00+01:00", "2026-03-30T00:00+02:00"),
        ("month", "2026-03-01T00:00+01:00", "2026-04-01T00:00+02:00"),
    ],
)
def test_periods_follow_their_zone_through_a_change_of_the_clocks(period, start, end):
    start, end = (round(datetime.fromisoformat(each).timestamp() * 1000) for each in (start, end))
    wanted = Budget(1, "b", period=period, tz="Europe/Berlin")
    assert wanted.period_at(start) == wanted.period_at(end - 1) == (start, end)


def test_a_native_run_pauses_at_the_limit_and_goes_on(server, provider):
    budget(server, max_usd="0.3")
    provider.script(SEARCH, SEARCH, Reply("done"))
    session = Session.create(server)
    run = session.do("/runs", input="go", wait=True)
    assert (run["status"], run["reason"], len(provider.requests)) == ("stopped", "spending_limit", 2)
    assert "the budget b of $0.3" in run["error"]["message"]
    for path in (f"/api/runs/{run['id']}/resume", f"{session.path}/compact"):
        assert error_of(server.http.post(path, json={})) == SPENT
    session.do("/compact", dry_run=True)
    server.http.patch("/api/budgets/b", json={"max_usd": "1"})
    assert Run(server, server.do(f"/api/runs/{run['id']}/resume")).wait()["output_text"] == "done"


def test_a_hold_makes_others_wait_and_goes_however_its_call_ends(server, provider, folder, monkeypatch):
    monkeypatch.setattr(spending, "PATIENCE_SECONDS", 0.1)
    budget(server, max_usd="0.01")
    provider.script(Failure(500), Reply("never", gate=threading.Event()))
    assert server.ask("fails")["status"] == "failed"
    first = server.ask("is cancelled", background=True)
    provider.wait_for_requests(2)
    refused = server.post(input="hi")
    assert (error_of(refused), "retry-after" in refused.headers) == ((429, "rate_limit_exceeded"), True)
    waiting = Session.create(server).start("waits")
    server.do(f"/v1/responses/{first['id']}/cancel")
    assert waiting.wait()["status"] == "completed"


@pytest.mark.parametrize(("wire", "store"), [("chat", True), ("anthropic", False), ("responses", True)])
def test_leaving_a_stream_before_its_usage_is_no_way_round_a_limit(serve, with_key, provider, wire, store):
    server = serve(wire=wire, models={"scripted": {"price": PRICE}})
    holder, provider.fixed_usage = with_key(server, "ci", max_usd="0.01"), None
    budget(server, max_tokens=10**9)
    provider.script(Reply("word" * 2001, chunk=8000, stall_after=1))
    with holder.sdk.responses.create(input="hi", stream=True, store=store) as stream:
        until_delta(stream)
    eventually(lambda: server.usage()["calls"])
    assert 2000 < server.get("/api/budgets/b")["spent_tokens"] < 2100
    assert (error_of(holder.post(input="hi")), server.usage()["output_tokens"] < 10) == (SPENT, True)


def test_a_call_on_terms_without_a_price_counts_at_the_standard_one(serve, provider, monkeypatch):
    server = serve(wire="anthropic", model="claude-haiku-4-5")
    provider.fixed_usage = None
    fast = {"usage": {"input_tokens": 100_000, "output_tokens": 1, "speed": "fast"}}
    monkeypatch.setattr("tests.scripted.anthropic.usage_field", lambda usage: fast)
    provider.script(Reply("ok", output_tokens=1000))
    budget(server, max_usd="1")
    server.ask("hi")
    assert (server.usage()["cost_usd"], server.get("/api/budgets/b")["spent_usd"]) == (None, "0.105")


def test_each_choice_of_a_chat_is_held_for(server, provider):
    budget(server, max_tokens=10**9)
    gate = threading.Event()
    provider.script(Reply("ok", gate=gate))
    body = {"model": "scripted", "messages": [{"role": "user", "content": "hi"}], "max_tokens": 9000, "n": 50}
    with ThreadPoolExecutor() as pool:
        pool.submit(server.http.post, "/v1/chat/completions", json=body)
        provider.wait_for_requests(1)
        [(held,)] = server.rows("SELECT tokens FROM budget_holds")
        gate.set()
    assert held > 50 * 9000


def test_a_response_that_is_not_stored_is_for_the_user_of_its_chain(server):
    budget(server, user="*", max_usd="0.3")
    first = server.ask("hi", user="ann")
    server.ask("again", first, store=False)
    assert error_of(server.post(input="more", previous_response_id=first["id"], store=False)) == SPENT
    assert server.usage(user="ann")["calls"] == 2


def test_a_run_that_waits_for_a_person_holds_nothing(server, provider, folder):
    budget(server, max_usd="0.3")
    provider.script(Reply(calls=[Call("shell", {"command": "touch x"})]))
    assert Session.create(server, folder).do("/runs", input="go", wait=True)["status"] == "waiting"
    assert server.ask("hi").text == "ok"


def test_a_dead_servers_holds_are_gone(process, provider):
    budget(process, max_tokens=1000)
    provider.script(Reply("never", gate=threading.Event()))
    Session.create(process).start("dies")
    provider.wait_for_requests(1)
    assert process.rows("SELECT holder FROM budget_holds")
    process.restart()
    eventually(lambda: process.post(input="hi").status_code == 200)


def test_summaries_count(serve, provider):
    server = serve(context_window=4000)
    provider.fixed_usage = None
    answer_with(provider)
    budget(server, max_tokens=10**9)
    last = chain(server, 16)
    server.do(f"/api/sessions/{last.session}/compact")
    billed = provider.billed
    assert (billed.calls > 17, server.rows("SELECT * FROM budget_holds")) == (True, [])
    assert server.get("/api/budgets/b")["spent_tokens"] == billed.input_tokens + billed.output_tokens


def test_a_model_without_a_price(server, with_key, provider):
    holder = with_key(server, "ci", max_usd="1")
    assert holder.ask("hi", model="unpriced").warnings == ["model_not_priced"]
    budget(server, "tokens", max_tokens=10**9)
    server.ask("hi", model="unpriced")
    budget(server, max_usd="1")
    refused = holder.post(input="hi", model="unpriced")
    assert (error_of(refused), '[models."unpriced"]' in refused.json()["error"]["message"]) == (
        (400, "model_not_priced"),
        True,
    )
    run = Session.create(server, model="unpriced").do("/runs", input="hi", wait=True)
    assert (run["error"]["code"], len(provider.requests)) == ("model_not_priced", 2)


def test_a_fallback_without_a_price_is_no_way_round_a_budget(serve, provider):
    server = serve(
        models={"scripted": {"price": PRICE, "fallbacks": ["unpriced", "priced"]}, "priced": {"price": PRICE}}
    )
    budget(server, max_usd="1")
    provider.script(Failure(503))
    assert server.ask("hi")["model"] == "priced"


def test_bad_budgets(server, with_key):
    budget(server, "taken", max_usd=1)
    for fields, param in [
        ({}, "max_usd"),
        ({"max_usd": "-1"}, "max_usd"),
        ({"max_usd": "NaN"}, "max_usd"),
        ({"max_usd": 1, "tz": "Mars/Olympus"}, "tz"),
        ({"max_usd": 1, "key": "nobody"}, "key"),
        ({"max_usd": 1, "workspace": "relative"}, "workspace"),
        ({"max_usd": 1, "name": "taken"}, "name"),
    ]:
        assert server.http.post("/api/budgets", json={"name": "b"} | fields).json()["error"]["param"] == param
    assert server.http.patch("/api/budgets/taken", json={"max_usd": None}).status_code == 400
    assert with_key(server, "ci").http.get("/api/budgets").status_code == 403
