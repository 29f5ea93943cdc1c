"""A model's fallbacks answer while it cannot."""

import threading

import pytest

from tests.doors.clients import CLIENTS
from tests.scripted import Call, Failure, Provider, Reply
from tests.support.compacting import answer_with, chain, refusals, say, summaries
from tests.support.helpers import WEATHER, eventually
from tests.support.native import Session

DOWN = Failure(503, "We are down.")


@pytest.fixture
def second():
    with Provider() as second:
        second.respond = lambda request: Reply("from the second")
        yield second


@pytest.fixture
def serve(serve, second):
    def start(fallbacks=("second/model",), second_wire="anthropic", window=None, of="scripted", **settings):
        return serve(
            providers={
                "second": {"url": second.url, "wire": second_wire},
                "keyless": {"url": second.url, "key_env": "A_VARIABLE_THAT_IS_NOT_SET"},
            },
            models={of: {"fallbacks": fallbacks}, "second/model": {"context_window": window}},
            **settings,
        )

    return start


def metrics(server):
    return server.http.get("/metrics").text


def test_the_response_the_ledger_and_the_metrics_name_the_model_that_answered(server, provider, stream):
    provider.script(DOWN)
    answer = server.ask("hi", model="scripted", stream=stream)
    assert (answer.text, answer["model"], answer.warnings) == (
        "from the second",
        "second/model",
        ["fallback_used"],
    )
    assert "We are down." in answer["warnings"][0]["message"]
    assert server.get(f"/v1/responses/{answer['id']}")["model"] == "second/model"
    assert [each["model"] for each in server.get("/api/usage", group_by="model")["groups"]] == [
        "second/model"
    ]
    assert 'attempts_total{model="second/model",outcome="answered"} 1' in metrics(server)
    assert 'attempts_total{model="scripted",outcome="provider_unavailable"} 1' in metrics(server)
    back = server.ask("again", answer, stream=stream)
    assert (back.text, back["model"], back.warnings) == ("ok", "scripted", [])


@pytest.mark.parametrize("door", ["chat", "messages"])
def test_the_other_doors_name_it_too(serve, provider, door, stream):
    provider.script(DOWN)
    said = CLIENTS[door](serve(second_wire="responses")).say("hi", stream=stream)
    assert (said.text, said.body["model"]) == ("from the second", "second/model")


def test_they_are_tried_in_order_and_may_be_other_models_of_the_upstream(serve, provider, second):
    provider.script(Failure(401), Failure(429, code="insufficient_quota"))
    assert serve(["cheaper", "second/model", "last"]).ask("hi").text == "from the second"
    assert [request.body["model"] for request in provider.requests] == ["scripted", "cheaper"]


def test_a_request_that_is_refused_for_its_content_goes_nowhere_else(server, provider, second):
    provider.script(Failure(400, "No."))
    assert (server.post(input="hi").status_code, second.requests) == (400, [])


def test_text_that_the_client_has_seen_is_never_followed_by_another_models(server, provider, stream):
    provider.script(Reply("one two three", chunk=4, cut_after=2))
    answer = server.ask("hi", stream=stream)
    assert (answer["status"], answer.text) == (
        ("failed", "one two ") if stream else ("completed", "from the second")
    )


def test_a_fallback_that_cannot_take_the_request_does_not_make_it_a_bad_one(serve, provider, second):
    server = serve(retries=1, provider_errors="http")
    provider.script(DOWN, Reply("back again"), DOWN, DOWN)
    second.respond = lambda request: Failure(404, "No such model.")
    assert server.ask("hi").text == "back again"
    failed = server.post(input="hi")
    assert (failed.status_code, len(second.requests)) == (503, 2)
    assert all(each in failed.json()["error"]["message"] for each in ("We are down", "No such model"))


def test_a_route_that_keeps_failing_is_left_alone_and_then_probed_by_one_call(serve, provider):
    server = serve(cooldown_seconds=1)
    gate = threading.Event()
    provider.script(DOWN, DOWN, DOWN, Reply("back", gate=gate))
    assert {server.ask("hi").text for _ in range(4)} == {"from the second"}
    assert 'left_alone{model="scripted"} 1' in metrics(server)
    eventually(lambda: server.ask("hi", background=True) and provider.requests[3:])
    assert (server.ask("hi").text, len(provider.requests)) == ("from the second", 4)
    gate.set()
    eventually(lambda: 'left_alone{model="scripted"} 0' in metrics(server))
    assert server.ask("hi").text == "ok"


def test_a_route_is_left_alone_for_as_long_as_it_asks_unless_nothing_else_is_left(server, provider, second):
    provider.script(Failure(429, retry_after=100))
    assert (server.ask("a").text, server.ask("b").text, len(provider.requests)) == (
        *["from the second"] * 2,
        1,
    )
    second.script(Failure(401))
    assert server.ask("c").text == "ok"


def test_the_history_is_fitted_to_the_fallbacks_window_by_a_summary_that_it_writes(serve, provider, second):
    server = serve(window=4000)
    second.window = 4000
    answer_with(second)
    last = chain(server, 25)
    provider.respond = lambda request: DOWN
    answer = server.ask(say(25), last)
    assert (answer["status"], answer.warnings, refusals(second)) == ("completed", ["fallback_used"], [])
    assert summaries(second)
    assert [each["method"] for each in server.compactions(answer.session)] == ["summary"]


def test_a_step_with_signed_thinking_goes_on_at_another_wire_and_back(serve, provider, second):
    server = serve(wire="anthropic", second_wire="responses")
    call = Reply(calls=[Call("weather", {"city": "Oslo"})], reasoning="Hm.")
    provider.script(call, DOWN)
    second.script(call)
    answer = None
    for _ in range(3):
        sent = answer.outputs("Sunny.") if answer else "Weather?"
        answer = server.ask(sent, answer, tools=[WEATHER], reasoning={"effort": "high"})
    assert (answer.text, refusals(provider), refusals(second)) == ("ok", [], [])


def test_what_a_fallback_does_not_get_is_named(serve, provider):
    provider.script(DOWN)
    answer = serve(wire="responses").ask("hi", tools=[{"type": "web_search"}], prompt_cache_key="k")
    assert answer.warnings == ["fallback_used", "hosted_tool_dropped", "field_dropped:prompt_cache_key"]


def test_a_native_run_and_its_summary(server, provider, second):
    session = Session.create(server)
    for turn in range(6):
        session.do("/runs", input=say(turn, 4000), wait=True)
    provider.respond = lambda request: DOWN
    answer_with(second)
    compacted = session.do("/compact")
    assert compacted["tokens_after"] < compacted["tokens_before"]
    run = session.do("/runs", input="hi", wait=True)
    assert (run["status"], run["model"], session.get()["model"]) == ("completed", "second/model", "scripted")


def test_an_embedded_model_that_cannot_be_loaded(serve):
    server = serve(upstream=None, model="second/model", of="local//no/such.gguf")
    assert server.ask("hi", model="local//no/such.gguf").text == "from the second"


def test_embeddings(serve, provider, second):
    provider.script(DOWN)
    assert serve(second_wire="chat").do("/v1/embeddings", model="scripted", input="hi")["data"]
    assert second.requests[0].body["model"] == "model"


def test_a_fallback_without_its_key_is_passed_over(serve, provider, second):
    provider.script(DOWN)
    assert serve(["keyless/model", "second/model"]).ask("hi")["model"] == "second/model"
    assert len(second.requests) == 1
