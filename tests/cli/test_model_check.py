"""`respool doctor --model`."""

import socket
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection

import pytest

from tests.scripted import Call, Failure, Reply
from tests.support.helpers import eventually
from tests.support.server import TOKEN

KEY = "sk-dummy-key"
CALL = Reply(calls=[Call("get_weather", {"city": "Paris"})], reasoning="The tool knows.")
OK, TOLD, SAW = Reply("OK"), Reply("It is 41 degrees."), Reply("Green and yellow.")
HIT = Reply("OK", cached=4096)
ALL_WELL = (OK, CALL, TOLD, SAW, OK, HIT)


@pytest.fixture
def doctor(cli, provider):
    """The command with no server and no config."""

    def run(*flags, status=0, **variables):
        environment = {"RESPOOL_UPSTREAM": provider.url, "RESPOOL_UPSTREAM_KEY": KEY} | variables
        return cli("doctor", "--model", "scripted", *flags, status=status, env=environment)

    return run


def accepted(provider):
    """Without those that taught us the provider's dialect."""
    return [request for request in provider.requests if not request.refused]


def statuses(report):
    return [check["status"] for check in report["checks"]]


@pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
def test_a_model_that_can_do_everything_leaves_only_its_bill(serve, provider, cli, wire):
    server = serve(
        wire=wire, models={"scripted": {"context_window": 50_000, "price": {"input": 1, "output": 2}}}
    )
    provider.script(*ALL_WELL)
    report = cli("doctor", "--model", "scripted", "--json").json
    assert statuses(report) == ["ok"] * 4
    facts = [report[name] for name in ("ok", "wire", "url", "context_window", "has_price")]
    assert facts == [True, wire, provider.url, 50_000, True]

    _, _, result, picture, first, second = accepted(provider)
    assert ("41 degrees" in result.text, len(picture.images)) == (True, 1)
    assert second.text.startswith(first.text)
    assert len(first.system.split()) > 4096  # a word is at least a token
    assert (b"cache_control" in first.raw) == (wire == "anthropic")

    billed = provider.billed
    assert (report["calls"], report["tokens"]) == (6, billed.prompt_tokens + billed.output_tokens)
    cost = Decimal(billed.prompt_tokens + 2 * billed.output_tokens) / 10**6
    assert Decimal(report["cost_usd"]) == Decimal(server.usage()["cost_usd"]) == cost
    assert server.stored() == {"ledger": 6}


def test_a_model_without_images_or_a_cache_is_usable(doctor, provider):
    provider.script(OK, CALL, TOLD, Failure(400, f"No images for {KEY}\x1b[2J"), OK, OK)
    printed = doctor().out
    assert "bad images\n    The provider of scripted failed: No images for [key]␛[2J" in printed
    assert "bad cache\n    A second turn read 0 of its" in printed
    assert ("Window  unknown" in printed, "Price   unknown" in printed) == (True, True)
    assert "The model is usable. Cost of this check: unknown (5 calls" in printed


def test_each_way_of_failing_is_told_apart(serve, provider, cli):
    serve(retries=10)
    down, blind = Failure(503, "Overloaded"), Reply("I see no image.")
    for steps, words, expected, is_usable in [
        ([Failure(401, "Bad key")], "Bad key", "failed skipped skipped skipped", False),
        ([Failure(404, "No such model")], "No such model", "failed skipped skipped skipped", False),
        ([Failure(429, "Slow down", retry_after=30)], "Slow down", "failed skipped skipped skipped", False),
        ([down], "Overloaded", "failed skipped skipped skipped", False),
        ([Reply(reasoning="Hm", finish="length")], "ran out of", "failed skipped skipped skipped", False),
        ([OK, Reply("No idea"), SAW, OK, HIT], 'none: it answered "No idea"', "ok failed ok ok", False),
        ([OK, Reply(calls=[Call("get_weather", "{")]), SAW, OK, HIT], "not fit", "ok failed ok ok", False),
        ([OK, CALL, Failure(400, "Bad role"), SAW, OK, HIT], "result failed", "ok failed ok ok", False),
        ([OK, CALL, CALL, SAW, OK, HIT], "did not use the result", "ok failed ok ok", False),
        ([OK, CALL, TOLD, blind, OK, HIT], "I see no image", "ok ok failed ok", True),
        ([OK, CALL, TOLD, SAW, OK, Reply("OK", cached=3)], "read 3 of", "ok ok ok failed", True),
        ([OK, CALL, TOLD, SAW, OK, Reply("OK", usage=False)], "no token counts", "ok ok ok failed", True),
    ]:
        provider.reset()
        provider.script(*steps)
        report = cli("doctor", "--model", "scripted", "--json", status=0 if is_usable else 1).json
        assert (statuses(report), len(accepted(provider))) == (expected.split(), len(steps)), report
        assert any(words in check["detail"] for check in report["checks"]), report


def test_a_provider_that_cannot_be_reached(doctor):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        printed = doctor(status=1, RESPOOL_UPSTREAM=f"http://127.0.0.1:{unused.getsockname()[1]}/v1").out
    assert ("cannot be reached" in printed, "(0 calls" in printed) == (True, True)


def test_a_silent_provider_is_given_up_on_and_may_have_billed(server, provider):
    provider.script(Reply("Never ends", chunk=1, stall_after=1))
    report = server.do("/api/doctor/model", model="scripted", timeout_seconds=1.5)
    assert "at the timeout of 1.5 s" in report["checks"][0]["detail"]
    assert (report["ok"], report["cost_usd"], server.stored()) == (False, None, {"ledger": 1})


def test_a_check_ends_when_its_client_leaves(server, provider):
    provider.script(OK, Reply("Never ends", chunk=1, stall_after=1))
    with closing(HTTPConnection(server.url.removeprefix("http://"))) as client:
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        client.request("POST", "/api/doctor/model", '{"model": "scripted"}', headers)
        stalled = provider.wait_for_requests(2)
    provider.wait_for_disconnect(stalled)
    eventually(lambda: server.stored() == {"ledger": 2})
    assert len(provider.requests) == 2


def test_a_preset_needs_only_its_key_and_a_local_model_only_its_name(cli, provider):
    moved = {"RESPOOL_PROVIDERS__OPENAI__URL": provider.url}
    assert "RESPOOL_UPSTREAM" in cli("doctor", "--model", "gpt-5", status=1).err
    assert "Set OPENAI_API_KEY" in cli("doctor", "--model", "openai/gpt-5", status=1, env=moved).err
    provider.script(*ALL_WELL)
    report = cli("doctor", "--model", "openai/gpt-5", "--json", env=moved | {"OPENAI_API_KEY": KEY}).json
    assert (report["wire"], report["has_price"], provider.requests[0].model) == ("responses", True, "gpt-5")
    assert "bad text" in cli("doctor", "--model", "local//no/such.gguf", status=1).out


def test_only_the_operator_may_check_a_remote_server(server, provider, cli):
    flags = ("doctor", "--model", "scripted", "--url", server.url)
    cli(*flags, status=1, env={"RESPOOL_TOKEN": server.do("/api/keys", name="ana")["secret"]})
    assert provider.requests == []
    provider.script(*ALL_WELL)
    assert "The model is usable" in cli(*flags, env={"RESPOOL_TOKEN": TOKEN}).out
