"""With `provider_errors = "http"`, an outage is an HTTP error that clients retry."""

import openai
import pytest

from respool.server.http import watching
from tests.scripted import Call, Failure, Reply

HTTP = {"Respool-Provider-Errors": "http"}


def test_each_outage_has_its_status_and_says_when_to_come_back(serve, provider, stream):
    server = serve(provider_errors="http")
    expected = [
        (Failure(429, retry_after=7), 429, "7"),
        (Failure(500), 502, "1"),
        (Failure(503), 503, "1"),
        (Failure(529), 503, "1"),
        (Failure(402), 429, "60"),
        (Failure(401), 502, "60"),
        (Reply("x", error_after=(0, Failure(500))), 502, "1"),
        (Failure(400), 400, None),
    ]
    for failure, status, retry_after in expected:
        provider.script(failure)
        reply = server.post(input="hi", stream=stream)
        assert (reply.status_code, reply.headers.get("retry-after")) == (status, retry_after), failure

    server.stop()
    provider.script(Reply("x", stall_after=0))
    reply = serve(provider_errors="http", stall_seconds=0.3).post(input="hi", stream=stream)
    assert (reply.status_code, reply.headers.get("retry-after")) == (504, "1")


def test_the_header_decides_for_one_request(serve, provider):
    provider.respond = lambda request: Failure(503)
    server = serve()
    statuses = [
        server.post({"Respool-Provider-Errors": each}, input="hi").status_code for each in ("", "HTTP", "yes")
    ]
    assert statuses == [200, 503, 400]
    server.stop()
    failed = serve(provider_errors="http").ask("hi", headers={"Respool-Provider-Errors": "failed"})
    assert failed["status"] == "failed"


def test_the_sdks_retry_runs_again_and_the_chain_neither_forks_nor_doubles(server, provider):
    first = server.ask("one")
    provider.script(Reply("broken", chunk=2, cut_after=1), Reply("whole"))
    sdk = server.sdk.with_options(max_retries=1, default_headers=HTTP | {"Idempotency-Key": "k"})
    for _ in range(2):
        assert sdk.responses.create(input="two", previous_response_id=first["id"]).output_text == "whole"
    assert [each["text"] for each in server.entries(first.session)] == ["one", "ok", "two", "whole"]
    assert len(provider.requests) == 3


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", {"input": "hi"}),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "hi"}]}),
    ],
)
def test_a_key_whose_attempt_was_billed_runs_again(server, provider, path, body):
    provider.script(Reply("x", cut_after=0))
    replies = [server.http.post(path, json=body, headers=HTTP | {"Idempotency-Key": "k"}) for _ in range(2)]
    assert ([each.status_code for each in replies], server.usage()["calls"]) == ([502, 200], 2)


def test_a_streams_headers_wait_for_the_retries(serve, provider, monkeypatch):
    monkeypatch.setattr(watching, "HOLD_HEADERS_SECONDS", 0.2)
    provider.script(Reply("x", error_after=(0, Failure(500))), Failure(503, retry_after=0.5), Failure(429))
    with pytest.raises(openai.RateLimitError):
        serve(retries=2).sdk.responses.create(input="hi", stream=True, extra_headers=HTTP)


def test_a_response_whose_tool_has_run_here_is_not_offered_for_a_retry(server, provider):
    provider.script(Reply(calls=[Call("history_search", {"query": "x"})]), Failure(503))
    tools = [{"type": "mcp", "server_label": "respool"}]
    for _ in range(2):
        failed = server.ask("hi", tools=tools, headers=HTTP | {"Idempotency-Key": "k"})
        assert (failed["status"], failed["output"][0]["type"]) == ("failed", "mcp_call")
    assert len(provider.requests) == 2
