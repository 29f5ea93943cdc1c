"""What holds on all three wires."""

from contextlib import ExitStack
from itertools import pairwise, permutations

import pytest

from respool.config import Settings
from respool.history.entries import UserMessage
from respool.history.parts import Text
from respool.models import dialects
from respool.models.providers import configured_providers
from respool.models.request import Request, Setup
from tests.scripted import Call, Failure, Provider, Raw, Reply
from tests.support.helpers import WEATHER, image, png, user
from tests.wires.bench import Bench

OSLO = Call("weather", {"city": "Oslo"})
THINK = {"tools": [WEATHER], "reasoning": {"effort": "high"}}


def test_a_tool_loop_with_reasoning_and_images(server, provider, stream):
    provider.script(Reply("Looking.", [OSLO, Call("weather")], reasoning="I should look.", chunk=3))
    asked = server.ask([user([image(png())])], stream=stream, presence_penalty=1, **THINK)
    assert [item["type"] for item in asked["output"]] == ["reasoning", "message", *["function_call"] * 2]
    assert [call["arguments"] for call in asked.calls] == [OSLO.argument_text, "{}"]
    assert server.ask(asked.outputs([image(png(3))], ""), asked, stream=stream, **THINK).text == "ok"
    assert len(provider.requests[-1].images) == 2


def test_a_server_that_ignores_stream(server, provider, wire):
    reply = Reply("Whole.", [OSLO], reasoning="Hm.", input_tokens=50)
    body = Bench(wire).body(Request(Setup(), (UserMessage((Text("hi"),)),)), reply)
    provider.script(Raw([body], "application/json"))
    answer = server.ask("hi", stream=True)
    assert (answer["status"], answer.text, answer["usage"]["input_tokens"]) == ("completed", "Whole.", 50)
    assert answer["output"][0]["summary"][0]["text"] == "Hm."
    assert "Oslo" in answer.calls[0]["arguments"]


def test_each_request_extends_the_last_even_across_a_restart(server, provider):
    provider.rules, provider.bind_prefix = "deepseek", True
    provider.respond = lambda request: Reply("é\u2028", [OSLO], reasoning="Hm.")
    answer = server.ask("one", instructions="Be brief.", **THINK)
    for turn in range(4):
        if turn == 2:
            server.restart()
        more = [user("and"), {"role": "developer", "content": "Hurry."}] if turn % 2 else []
        answer = server.ask(answer.outputs("rain") + more, answer, instructions="Be brief.", **THINK)
    assert len(provider.requests) == 5
    assert provider.requests[-1].text.count("Hm.") == 4
    for earlier, later in pairwise(provider.requests):
        assert later.raw.startswith(earlier.raw.removesuffix(b"]}"))


@pytest.mark.parametrize("mid_loop", [False, True], ids=["between turns", "inside a tool loop"])
def test_a_chain_can_change_provider_and_wire_at_any_turn(serve, mid_loop):
    far_ends = {
        "chat": Provider(rules="mistral"),
        "anthropic": Provider(bind_prefix=True, thinking_types=["enabled"]),
        "responses": Provider(reasoning_ids="required"),
    }
    with ExitStack() as stack:
        for far_end in far_ends.values():
            stack.enter_context(far_end).respond = lambda request: Reply(
                f"Said by {request.wire}.", [OSLO] * mid_loop, reasoning=f"Thought by {request.wire}."
            )
        providers = {f"my-{wire}": {"url": far_end.url, "wire": wire} for wire, far_end in far_ends.items()}
        server = serve(upstream=None, model="my-chat/m", providers=providers)
        for order in permutations(far_ends):
            answer = None
            for wire in [*order, order[0]]:
                given = answer.outputs("rain") if answer and mid_loop else "Go on."
                answer = server.ask(given, answer, model=f"my-{wire}/m", **THINK)
                assert answer.text == f"Said by {wire}."
            seen = far_ends[order[0]].requests[-1].text
            assert all(f"Said by {wire}." in seen for wire in order)
            assert [wire for wire in order if f"Thought by {wire}." in seen] == [order[0]]


def test_cached_input_is_counted_once(server, provider):
    provider.script(Reply("ok", input_tokens=1000, cached=900, output_tokens=7))
    usage = server.ask("hi")["usage"]
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (1000, 900)
    assert (
        server.usage().items() >= {"input_tokens": 100, "cache_read_tokens": 900, "output_tokens": 7}.items()
    )


def test_missing_usage_is_unknown(server, provider):
    provider.script(Reply("ok", usage=False))
    assert server.ask("hi")["usage"] is None


def test_a_stream_that_ends_inside_a_call_fails(server, provider, stream):
    provider.script(Reply(calls=[Call("weather", '{"p":1}')], chunk=5, cut_after=1))
    failed = server.ask("Weather?", tools=[WEATHER], stream=stream)
    assert failed["error"]["type"] == "provider_cut_off"
    assert [call["status"] for call in failed.calls] == ["incomplete"]


@pytest.mark.parametrize(
    "reply",
    [
        Reply(calls=[Call("weather", '{"p":')], finish="length"),
        Reply(calls=[Call("weather")], output_tokens=16),
    ],
    ids=["half written", "closed at the limit"],
)
def test_a_call_that_the_limit_cut_is_marked_and_does_not_poison_the_chain(server, provider, reply):
    provider.script(reply)
    cut = server.ask("Weather?", tools=[WEATHER], max_output_tokens=16)
    assert (cut["incomplete_details"], cut.calls[0]["status"]) == (
        {"reason": "max_output_tokens"},
        "incomplete",
    )
    assert server.ask("Again.", cut, tools=[WEATHER]).text == "ok"


def test_a_filtered_answer_is_incomplete(server, provider):
    provider.script(Reply("We", finish="content_filter"))
    assert server.ask("hi")["incomplete_details"] == {"reason": "content_filter"}


def test_an_error_inside_a_stream_is_retried_only_before_text(serve, provider, wire):
    server = serve(wire=wire, retries=1)
    provider.script(Reply("lost", error_after=(0, Failure(529))))
    assert server.ask("hi").text == "ok"
    provider.script(Reply("seen", chunk=1, error_after=(2, Failure(429))))
    assert server.ask("hi")["error"]["type"] == "rate_limit_exceeded"


def test_the_key_is_sent(serve, provider, wire):
    provider.key = "secret"
    assert serve(wire=wire, upstream_key="secret").ask("hi").text == "ok"


def test_an_id_that_is_illegal_elsewhere_is_mapped_the_same_way_each_time(server, provider):
    provider.rules, call_id = "mistral", "functions.weather:" + "0" * 12
    history = [
        user("Weather?"),
        {"type": "function_call", "call_id": call_id, "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": call_id, "output": "rain"},
    ]
    server.ask(history)
    server.restart()
    server.ask(history)
    first, second = (request.raw for request in provider.requests if not request.refused)
    assert first == second
    assert server.ask(history)["status"] == "completed"


def test_a_call_name_that_the_provider_will_not_read_back_is_made_plain(server, provider):
    provider.script(Reply(calls=[Call("tools.weather")]))
    asked = server.ask("Weather?", tools=[WEATHER])
    provider.script(Failure(400, "Invalid 'input[1].name': string does not match pattern."))
    server.ask(asked.outputs("No such tool."), asked, tools=[WEATHER])
    assert b'"tools_weather"' in provider.requests[-1].raw


def test_no_lesson_undoes_another():
    taught = [change for _, changes in dialects._LESSONS for change in changes.items()]
    assert len(set(taught)) == len(dict(taught))


def test_presets_use_their_makers_wire():
    providers = configured_providers(Settings(), {})
    wires = [providers[name].wire for name in ("openai", "anthropic", "gemini")]
    assert wires == ["responses", "anthropic", "chat"]
