"""A model's fallbacks answer while it cannot."""

import threading
from types import SimpleNamespace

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


def test_a_route_that_keeps_failing_is_left_alone_and_then_probed_by_one_call(serve, provider, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("respool.models.breaker.time", clock)
    server, gate = serve(cooldown_seconds=1), threading.Event()
    provider.script(DOWN, DOWN, DOWN, Reply("back", gate=gate))
    assert {server.ask("hi").text for _ in range(4)} == {"from the second"}
    assert 'left_alone{model="scripted"} 1' in metrics(server)
    clock.monotonic = lambda: 1
    server.ask("hi", background=True)
    provider.wait_for_requests(4)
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


@pytest.mark.parametrize("second_wire", ["anthropic", "responses"])
def test_thinking_that_a_client_sends_back_goes_only_to_the_route_that_signed_it(
    serve, provider, second, second_wire
):
    provider.bind_prefix = second.bind_prefix = True
    client = CLIENTS["messages"](serve(wire="anthropic", second_wire=second_wire))
    client.has_tools = client.keeps_thinking = True
    client.think()
    call = Reply(calls=[Call("weather", {"city": "Oslo"})], reasoning="Hm.")
    provider.script(call, DOWN, DOWN)
    second.script(Reply("Sunny.", reasoning="So."), call)
    client.answer(client.say("Weather?"), "Sunny.")
    assert client.answer(client.say("And now?"), "Rain.").text == "ok"
    assert client.say("Thanks.").text == "ok"
    assert (refusals(provider), refusals(second)) == ([], [])
    last = provider.requests[-1]
    assert ("thinking" in last.body, last.text.count("Hm.")) == (True, 1)


def test_so_do_the_signatures_of_a_chat_client(serve, provider, second):
    signed = {"reasoning_details": [{"type": "reasoning.encrypted", "data": "sealed"}]}
    provider.rules = second.rules = "local"
    client = CLIENTS["chat"](serve(second_wire="chat"))
    provider.script(Reply("one", extra=signed), DOWN)
    client.say("hi")
    client.history[-1] |= signed
    assert client.say("again").text == "from the second"
    assert [b"sealed" in each.raw for each in second.requests] == [False]


@pytest.mark.parametrize("door", ["chat", "messages"])
@pytest.mark.parametrize(("cap", "window"), [(4000, None), (None, 8000)])
def test_the_limit_on_output_is_lowered_to_what_a_fallback_has(serve, provider, second, door, cap, window):
    second.output_cap = cap
    provider.script(DOWN, DOWN)
    client = CLIENTS[door](serve(window=window), max_tokens=64000)
    if door == "messages":
        client.fields |= {"thinking": {"type": "enabled", "budget_tokens": 63999}}
    for _ in range(2):
        warnings = client.say("hi").body["warnings"]
        assert [each["code"] for each in warnings] == ["fallback_used", "field_changed:max_output_tokens"]
    assert (second.requests[-1].body["max_tokens"], len(refusals(second))) == (4000, int(bool(cap)))


@pytest.mark.parametrize(
    "refusal",
    [
        "`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less than the "
        "`context_window` for this model",
        "it has a maxOutputTokens value of 9000 but the supported range is from 1 (inclusive) to 8193 (exclusive).",
    ],
)
def test_the_cap_in_the_words_of_groq_and_gemini(serve, provider, second, refusal):
    provider.script(DOWN)
    second.script(Failure(400, refusal))
    assert serve(second_wire="chat").ask("hi", max_output_tokens=9000).text == "from the second"
    assert [each.body["max_tokens"] for each in second.requests] == [9000, 8192]


def test_a_request_that_a_fallback_refuses_as_it_was_written_is_translated(serve, provider, second, stream):
    second.thinking_types = ("enabled", "disabled")
    provider.script(DOWN)
    fields = {"thinking": {"type": "adaptive"}, "extra_body": {"speed": "fast"}}
    client = CLIENTS["messages"](serve(wire="anthropic"), **fields)
    client.headers["anthropic-beta"] = "for-the-first"
    assert client.say("hi", stream=stream).text == "from the second"
    sent = second.requests[-1]
    assert (sent.body["thinking"]["type"], sent.headers.get("anthropic-beta")) == ("enabled", None)


def test_nothing_is_compacted_for_a_fallback_that_could_not_take_the_instructions(serve, provider, second):
    server = serve(window=1000, retries=1)
    second.window = 1000
    last = chain(server, 6)
    provider.script(DOWN)
    answer = server.ask("hi", last, instructions="word " * 2000)
    assert (answer.text, server.compactions(answer.session), second.requests) == ("ok", [], [])


def test_a_route_that_is_left_alone_counts_no_tokens_and_is_the_last_hope(serve, provider, second):
    server = serve(wire="anthropic", retries=0)
    provider.script(Failure(429, retry_after=100))
    client = CLIENTS["messages"](server)
    client.say("hi")
    assert client.sdk.messages.count_tokens(model="scripted", messages=client.history).input_tokens
    second.script(DOWN)
    assert (client.say("again").text, provider.counted) == ("ok", [])


def test_the_default_model_as_a_fallback(serve):
    server = serve(["default"], upstream=None, model="second/model", of="local//no/such.gguf")
    assert server.ask("hi", model="local//no/such.gguf")["model"] == "second/model"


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
