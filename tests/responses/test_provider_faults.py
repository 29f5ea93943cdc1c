"""A provider that fails gives a failed response with the reason."""

import socket
import threading
import time
from itertools import product
from types import SimpleNamespace

import openai
import pytest

from respool.server.http import streaming, watching
from tests.doors.clients import ChatClient, MessagesClient
from tests.scripted import Call, Failure, Reply
from tests.support.native import Session
from tests.support.remnants import files_holding


def test_a_provider_that_is_down(serve, stream):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = serve(upstream=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        failed = server.ask("hi", stream=stream)
    assert (failed["status"], failed["usage"]) == ("failed", None)
    assert "cannot be reached" in failed["error"]["message"]
    assert server.usage()["calls"] == 0


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ({"cut_after": 2}, "ended before"),
        ({"cut_after": 2, "abort": True}, "connection broke"),
        ({"stall_after": 2}, "sent nothing for 1.5 seconds"),
        ({"error_after": (2, Failure(500, "the GPU fell over"))}, "the GPU fell over"),
    ],
)
def test_an_answer_that_breaks_off_is_kept_marked_and_not_retried(serve, provider, stream, ending, reason):
    server = serve(retries=3, stall_seconds=1.5 if "stall_after" in ending else 300)
    provider.script(Reply("one two three", chunk=4, delay=0.02, **ending))
    failed = server.ask("hi", stream=stream)
    assert (failed["status"], failed.text, failed["output"][0]["status"]) == (
        "failed",
        "one two ",
        "incomplete",
    )
    assert reason in failed["error"]["message"]
    assert (len(provider.requests), server.usage()["calls"], server.usage()["calls_without_usage"]) == (
        1,
        1,
        1,
    )


def test_passing_faults_are_retried(serve, provider, stream):
    server = serve(retries=3)
    provider.script(
        Failure(503, retry_after=0),
        Reply(abort=True),
        Reply("x", error_after=(0, Failure(529))),
        Reply("done"),
    )
    assert server.ask("hi", stream=stream).text == "done"
    assert server.usage()["calls"] == 1


@pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
def test_what_broke_off_unseen_after_reasoning_or_a_tools_name_is_retried(serve, provider, wire):
    server = serve(wire=wire, retries=1)
    thought = Reply("x", reasoning="Let me see.", cut_after=1)
    named = Reply(calls=[Call("weather", {"city": "Oslo"})], cut_after=0)
    asks = [
        lambda: server.ask("hi").text,
        lambda: Session.create(server).do("/runs", input="hi", wait=True)["output_text"],
        lambda: MessagesClient(server).say("hi", stream=True).text,
    ]
    streams = [
        lambda: server.ask("hi", stream=True).text,
        lambda: ChatClient(server).say("hi", stream=True).text,
    ]
    for broken, ask in [*product([thought, named], asks), *product([named], streams)]:
        provider.script(broken)
        assert ask() == "ok"
    provider.script(thought)
    assert server.ask("hi", stream=True)["status"] == "failed"


@pytest.mark.parametrize(("retry_seconds", "waits"), [(60, [0.5, 2, 8]), (5, [0.5, 2])])
def test_waits_grow_with_jitter_and_end_within_the_stated_time(
    serve, provider, monkeypatch, retry_seconds, waits
):
    monkeypatch.undo()
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr("respool.models.failover.asyncio", SimpleNamespace(sleep=sleep))
    provider.respond = lambda request: Failure(503)
    assert serve(retries=3, retry_seconds=retry_seconds).ask("hi")["status"] == "failed"
    assert all(least < seconds <= 1.25 * least for least, seconds in zip(waits, slept, strict=True))


def test_retries_are_bounded(serve, provider):
    provider.respond = lambda request: Failure(429, "Slow down.", retry_after=0)
    failed = serve(retries=2).ask("hi")
    assert (failed["error"]["code"], len(provider.requests)) == ("rate_limit_exceeded", 3)


def test_retry_after_is_honoured(serve, provider):
    arrivals = []

    def throttle_once(request):
        arrivals.append(time.monotonic())
        return Reply("ok") if arrivals[1:] else Failure(429, retry_after=1)

    provider.respond = throttle_once
    assert serve(retries=1).ask("hi").text == "ok"
    assert arrivals[1] - arrivals[0] >= 0.99


@pytest.mark.parametrize(
    "failure",
    [Failure(429, retry_after=3600), Failure(401, "bad key"), Failure(429, code="insufficient_quota")],
)
def test_what_waiting_cannot_mend_is_not_retried(serve, provider, failure):
    provider.script(failure)
    assert serve(retries=3).ask("hi")["status"] == "failed"
    assert len(provider.requests) == 1


def test_the_providers_key_is_sent_but_never_stored_or_shown(serve, provider):
    provider.key = "sk-very-secret"
    provider.script(Reply("ok"), Failure(401, "Incorrect key: sk-very-secret"))
    server = serve(upstream_key="sk-very-secret")
    assert server.ask("hi").text == "ok"
    assert server.ask("hi")["error"]["message"].endswith("Incorrect key: [key]")
    server.stop()
    assert not files_holding(server.data, "sk-very-secret")


def test_heartbeats_do_not_trouble_the_sdk(server, provider, monkeypatch):
    monkeypatch.setattr(streaming, "HEARTBEAT_SECONDS", 0.01)
    provider.respond = lambda request: Reply("abc", chunk=1, delay=0.1)
    raw = server.post(input="hi", stream=True).text
    assert ": keep-alive\n" in raw
    assert ": keep-alive\n\n" not in raw
    assert "\nid:" not in raw
    with server.sdk.responses.stream(model="scripted", input="hi") as events:
        assert events.get_final_response().output_text == "abc"


def test_a_failure_after_the_headers_still_ends_the_stream(server, provider, monkeypatch):
    monkeypatch.setattr(watching, "HOLD_HEADERS_SECONDS", 0)
    gate = threading.Event()
    provider.script(Reply("x", gate=gate, error_after=(0, Failure(500, "it broke"))))
    events = server.sdk.responses.create(input="hi", stream=True)
    created = next(events).response
    assert server.sdk.responses.retrieve(created.id).status == "in_progress"
    gate.set()
    with pytest.raises(openai.APIError, match="it broke"):
        list(events)
    assert server.sdk.responses.retrieve(created.id).status == "failed"
