"""A key's limits on its rate, and on its models."""

from time import time_ns

import pytest

from tests.doors.clients import CLIENTS
from tests.scripted import Call, Reply
from tests.support.helpers import eventually
from tests.support.native import Session, error_of

TOO_FAST = (429, "rate_limit_exceeded")
NOT_ALLOWED = (403, "model_not_allowed")


def rates(reply, kind):
    return [reply.headers[f"x-ratelimit-{each}-{kind}"] for each in ("limit", "remaining", "reset")]


def pass_time(monkeypatch, seconds):
    monkeypatch.setattr("time.time_ns", lambda: time_ns() + seconds * 10**9)


def test_requests_a_minute_through_every_way_in(server, with_key, provider, monkeypatch):
    holder = with_key(server, "ci", requests_per_minute=6)
    session = Session.create(holder)
    clients = [CLIENTS[door](holder) for door in ("chat", "messages")]
    for client in clients:
        client.history = [{"role": "user", "content": "hi"}]
    ways = [
        lambda: holder.post(input="hi", stream=True),
        lambda: holder.post(input="hi", store=False),
        *(client.post for client in clients),
        lambda: holder.http.post("/v1/embeddings", json={"model": "scripted", "input": "hi"}),
        lambda: session.post("/runs", input="hi", wait=True),
    ]
    assert [rates(ask(), "requests")[:2] for ask in ways] == [["6", str(left)] for left in reversed(range(6))]
    for refused in (ask() for ask in ways):
        assert (error_of(refused), rates(refused, "requests")[1]) == (TOO_FAST, "0")
        assert 1 <= int(refused.headers["retry-after"]) <= 10
    assert (len(provider.requests), "x-ratelimit-limit-requests" in server.post(input="hi").headers) == (
        6,
        False,
    )
    pass_time(monkeypatch, 10)
    assert [holder.post(input="hi").status_code for _ in range(2)] == [200, 429]


def test_tokens_a_minute(server, with_key, provider, monkeypatch):
    provider.fixed_usage = {"input_tokens": 700, "output_tokens": 50}
    holder = with_key(server, "ci", tokens_per_minute=1000)
    holder.ask("one")
    assert 250 <= int(rates(holder.post(input="two"), "tokens")[1]) < 400
    refused = holder.post(input="three")
    assert (error_of(refused), 20 < int(refused.headers["retry-after"]) <= 31) == (TOO_FAST, True)
    pass_time(monkeypatch, 31)
    holder.ask("three")


def test_a_native_run_waits_for_its_keys_tokens(server, with_key, provider, monkeypatch):
    provider.script(Reply(calls=[Call("history_search", {"query": "x"})], input_tokens=2000))
    session = Session.create(with_key(server, "ci", tokens_per_minute=1000))
    run = session.start("go")
    eventually(lambda: server.entries(session.id, "tool_result"))
    assert (run.now()["status"], len(provider.requests)) == ("running", 1)
    pass_time(monkeypatch, 70)
    assert run.wait()["status"] == "completed"


@pytest.mark.postgres
def test_a_rate_holds_across_nodes(nodes):
    key = {"Authorization": f"Bearer {nodes[0].do('/api/keys', name='ci', requests_per_minute=3)['secret']}"}
    assert [each.post(key, input="hi").status_code for each in nodes * 3] == [200] * 3 + [429] * 3


def test_a_list_of_models(serve, with_key, provider):
    provider.models = ("scripted", "small-1", "large")
    server = serve(aliases={"fast": "quick"})
    holder = with_key(server, "ci", models=["small-*", "fast"])
    assert [each["id"] for each in holder.get("/v1/models")["data"]] == ["fast", "small-1"]
    for model in ("small-2", "fast", "quick"):
        holder.ask("hi", model=model)
    assert Session.create(holder, model="fast").do("/runs", input="hi", wait=True)["status"] == "completed"
    refusals = [
        holder.post(input="hi"),
        holder.post(input="hi", model="large", store=False),
        holder.http.post("/v1/responses/compact", json={"input": "hi", "model": "large"}),
        holder.http.post("/v1/embeddings", json={"input": "hi", "model": "large"}),
        Session.create(holder, model="large").post("/runs", input="hi"),
        Session.create(holder, model="large").post("/compact"),
    ]
    assert ({*map(error_of, refusals)}, len(provider.requests)) == ({NOT_ALLOWED}, 4)


def test_a_key_with_a_list_cannot_have_the_provider_ask_other_models(server, with_key, provider):
    holder = with_key(server, "ci", models=["scripted"])
    body = {"model": "scripted", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
    advisor = {"type": "advisor_20260301", "name": "advisor", "model": "large"}
    for path, fields in [
        ("/v1/chat/completions", {"models": ["large"]}),
        ("/v1/messages", {"fallbacks": [{"model": "large"}]}),
        ("/v1/messages", {"tools": [advisor]}),
    ]:
        refused = holder.http.post(path, json=body | fields)
        assert (refused.status_code, f"`{next(iter(fields))}`" in refused.text) == (403, True)
    assert provider.requests == []
    server.do("/v1/chat/completions", **body, models=["large"])
