"""`/v1/embeddings` passes requests and replies through, and bills each call."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import openai
import pytest

from tests.scripted import Failure, Raw, Reply
from tests.scripted.embeddings import vector
from tests.support.native import error_of

PRICED = {"embedder": {"price": {"input": "1000", "output": "0"}}}


def embed(server, **body):
    return server.http.post("/v1/embeddings", json={"model": "embedder", "input": "a heron"} | body)


def raw(body):
    return Raw([body.encode()], "application/json")


@pytest.mark.parametrize("wire", ["chat", "responses"])
def test_the_sdk_gets_the_providers_vectors_and_the_call_is_billed(serve, provider, wire):
    server = serve(wire=wire, aliases={"small": "text-embedding-3-small"})
    made = server.sdk.embeddings.create(
        model="small",
        input=["a heron", "a stork"],
        dimensions=4,
        encoding_format="float",
        extra_body={"task": "query"},
    )
    assert [each.embedding for each in made.data] == [vector("a heron", 4), vector("a stork", 4)]
    assert provider.requests[-1].body == {
        "model": "text-embedding-3-small",
        "input": ["a heron", "a stork"],
        "dimensions": 4,
        "encoding_format": "float",
        "task": "query",
    }
    # Left to itself, the SDK asks for base64.
    with openai.OpenAI(base_url=server.sdk.base_url, api_key=server.sdk.api_key) as sdk:
        assert sdk.embeddings.create(model="small", input=[5, 6, 7]).data[0].embedding == vector([5, 6, 7])
    [group] = server.get("/api/usage", group_by="purpose,model")["groups"]
    assert (group["purpose"], group["model"], group["calls"]) == ("embedding", "text-embedding-3-small", 2)
    assert group["input_tokens"] == provider.billed.input_tokens == 7
    assert Decimal(group["cost_usd"]) == 7 * Decimal("0.02") / 10**6
    assert server.stored() == {"ledger": 2}


@pytest.mark.parametrize("numbers", [3, 100_000], ids=["small", "large"])
def test_a_reply_comes_back_byte_for_byte_wherever_its_usage_is(serve, provider, numbers):
    server = serve(models=PRICED)
    data = f'"data": [{{"embedding": [{", ".join(["1.50e-1"] * numbers)}]}}]'
    for reply in (
        f'{{{data},\n "usage" : {{"details": {{"a": 1}}, "prompt_tokens": 10}}}}',
        f'{{"model": "usage", "usage": {{"total_tokens": 5}}, {data}}}',
        f"{{{data}}}",
    ):
        provider.script(raw(reply))
        assert embed(server).text == reply
    total = server.usage()
    assert (total["calls"], total["input_tokens"], total["calls_without_usage"]) == (3, 15, 1)
    assert Decimal(total["cost_usd"]) == Decimal("0.015")


def test_an_unknown_price_is_not_zero(server):
    assert embed(server).status_code == 200
    total = server.usage()
    assert (total["cost_usd"], total["calls_without_price"]) == (None, 1)


def test_passing_faults_are_retried_and_a_cut_reply_is_billed_as_unknown(serve, provider):
    server = serve(retries=2)
    provider.script(Failure(429, retry_after=0), Reply(cut_after=0, abort=True))
    assert embed(server).json()["data"][0]["embedding"] == vector("a heron")
    total = server.usage()
    assert (len(provider.requests), total["calls"], total["calls_without_usage"]) == (3, 2, 1)


def test_a_providers_error_has_a_real_status_and_no_key(serve, provider):
    server = serve(upstream_key="sk-of-the-operator")
    for step, expected in [
        (Failure(400, "too odd"), (400, "provider_rejected")),
        (Failure(400, "The maximum context length is 8192 tokens"), (400, "context_length_exceeded")),
        (Failure(401, "Incorrect API key: sk-of-the-operator"), (502, "provider_denied")),
        (Failure(404, code="model_not_found"), (404, "model_not_found")),
        (Failure(413), (413, "request_too_large")),
        (Failure(429), (429, "rate_limit_exceeded")),
        (Failure(503), (503, "provider_unavailable")),
        (raw(json.dumps({"error": {"code": 429, "message": "slow down"}})), (429, "rate_limit_exceeded")),
    ]:
        provider.script(step)
        reply = embed(server)
        assert error_of(reply) == expected
        assert "sk-of-the-operator" not in reply.text
    assert provider.requests[-1].headers["authorization"] == "Bearer sk-of-the-operator"
    assert server.usage()["calls"] == 0
    provider.script(raw("<html>Welcome</html>"))
    assert error_of(embed(server)) == (502, "provider_cut_off")


def test_what_cannot_give_embeddings_is_refused_unasked(serve, provider):
    providers = {"claude": {"url": provider.url, "wire": "anthropic"}}
    server = serve(upstream=None, model="claude/any", providers=providers, aliases={"own": "local/default"})
    for model in ("claude/any", "own"):
        assert error_of(embed(server, model=model)) == (400, "embeddings_not_supported")
    for body, param in [
        ({"input": "hi"}, "model"),
        ({"model": 1, "input": ""}, "model"),
        ({"model": "m"}, "input"),
    ]:
        assert server.http.post("/v1/embeddings", json=body).json()["error"]["param"] == param
    assert provider.requests == []


def test_a_keys_funds_and_its_limit_on_runs_hold(serve, provider, with_key):
    server = serve(models=PRICED)
    holder, gate = with_key(server, "app", max_usd="0.003", max_runs=1), threading.Event()
    provider.script(Reply(gate=gate))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(embed, holder)
        provider.wait_for_requests(1)
        refused = embed(holder)
        gate.set()
    assert (first.result().status_code, error_of(refused)) == (200, (429, "too_many_runs"))
    assert embed(holder).status_code == 200
    assert error_of(embed(holder)) == (429, "insufficient_quota")
    assert (len(provider.requests), Decimal(holder.usage()["cost_usd"])) == (2, Decimal("0.004"))
