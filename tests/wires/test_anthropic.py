from dataclasses import replace

import pytest

from respool.history.entries import Outcome, ToolResult, UserMessage
from respool.history.parts import Text
from respool.models.request import Request, Setup
from tests.scripted import Call, Failure, Raw, Reply
from tests.support.helpers import WEATHER
from tests.wires.bench import Bench

HI = UserMessage((Text("hi"),))
LOOK = Reply(calls=[Call("weather")], reasoning="Hm.")
THINK = {"tools": [WEATHER], "reasoning": {"effort": "high"}}
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}


@pytest.fixture
def wire():
    return "anthropic"


def block_types(request):
    steps = (message for message in request.messages if message["role"] == "assistant")
    return [[block["type"] for block in step["content"]] for step in steps]


def refusals(provider):
    return sum(bool(request.refused) for request in provider.requests)


def block_frames(index, block, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def ending(reason, **usage):
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}


def test_empty_and_redacted_thinking_is_replayed_and_shows_no_text(server, provider, stream):
    provider.script(Reply(calls=[Call("weather")], reasoning="", redacted_thinking=True))
    asked = server.ask("Weather?", stream=stream, **THINK)
    assert [item.get("summary") for item in asked["output"]] == [[], [], None]
    server.restart()
    server.ask(asked.outputs("rain"), asked, **THINK)
    server.ask(asked.outputs("rain"), asked, model="another", **THINK)
    assert block_types(provider.requests[1]) == [["thinking", "redacted_thinking", "tool_use"]]
    assert block_types(provider.requests[2]) == [["tool_use"]]


def test_thinking_that_was_stopped_before_its_signature_is_never_replayed():
    bench, request = Bench("anthropic"), Request(Setup(), (HI,))
    frames = bench.frames(request, LOOK)
    signed_at = next(index for index, frame in enumerate(frames) if b"signature_delta" in frame)
    stopped = bench.ask(request, LOOK, stop_at=signed_at)
    assert stopped.parts[0].text == "Hm."
    assert block_types(bench.send(Request(Setup(), (HI, stopped, HI)))) == [["text"]]


@pytest.mark.parametrize("change", [{"instructions": "Be brief."}, {"tools": [WEATHER | {"name": "other"}]}])
@pytest.mark.parametrize("thinking_type", ["adaptive", "enabled"])
def test_thinking_goes_back_only_behind_what_it_was_signed_with(server, provider, change, thinking_type):
    provider.bind_prefix, provider.thinking_types = True, [thinking_type]
    provider.respond = lambda request: LOOK
    answer = server.ask("Weather?", **THINK)
    provider.requests.clear()
    for settings in (THINK | change, THINK | change, THINK):
        answer = server.ask(answer.outputs("rain"), answer, **settings)
    signed, bare = ["thinking", "tool_use"], ["tool_use"]
    assert [*map(block_types, provider.requests)] == [[bare], [bare, signed], [signed, bare, bare]]


def test_a_new_revision_drops_earlier_thinking_from_a_kept_prefix_too():
    bench, request = Bench("anthropic", bind_prefix=True), Request(Setup(), (HI,))
    for _ in range(2):
        request.messages += (bench.ask(request, Reply("Yes.", reasoning="Hm.")), HI)
    assert block_types(bench.send(request)) == [["thinking", "text"]] * 2
    assert block_types(bench.send(replace(request, revision=1))) == [["text"]] * 2
    edited = replace(request, revision=1, messages=(UserMessage((Text("masked"),)), *request.messages[1:]))
    edited.messages += (bench.ask(edited, Reply("Yes.", reasoning="Hm.")), HI)
    assert block_types(bench.send(edited)) == [["text"], ["text"], ["thinking", "text"]]


def test_a_refused_signature_is_named_as_one(server, provider):
    provider.script(LOOK)
    asked = server.ask("Weather?", **THINK)
    provider.respond = lambda request: Failure(
        400, "messages.1.content.0: Invalid `signature` in `thinking` block"
    )
    reply = server.post(input=asked.outputs("rain"), previous_response_id=asked["id"], **THINK)
    assert reply.json()["error"]["code"] == "invalid_signature"


def test_a_failed_call_is_an_error_result():
    bench = Bench("anthropic")
    step = bench.ask(Request(Setup(), (HI,)), LOOK)
    result = ToolResult(step.calls[0].call_id, (Text("no"),), Outcome.DENIED)
    assert bench.send(Request(Setup(), (HI, step, result))).messages[-1]["content"][0]["is_error"] is True


ADAPTIVE = {"type": "adaptive", "display": "summarized"}
OPTIONS = [
    ({}, {"thinking": None, "output_config": None, "tool_choice": {"type": "auto"}}),
    ({"max_output_tokens": 50}, {"max_tokens": 50}),
    ({"tool_choice": "none", "parallel_tool_calls": False}, {"tool_choice": {"type": "none"}}),
    (
        {"tool_choice": "required", "parallel_tool_calls": False},
        {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}},
    ),
    (
        {"tool_choice": {"type": "function", "name": "weather"}},
        {"tool_choice": {"type": "tool", "name": "weather"}},
    ),
    ({"temperature": 2, "top_p": 0.5}, {"temperature": 1, "top_p": None}),
    ({"reasoning": {"effort": "none"}}, {"thinking": {"type": "disabled"}}),
    (
        {"reasoning": {"effort": "minimal"}, "temperature": 0},
        {"thinking": ADAPTIVE, "output_config": {"effort": "low"}, "temperature": None},
    ),
    (
        {"text": {"format": {"type": "json_schema", "name": "x", "schema": SCHEMA}}},
        {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    ),
]


def test_options(server, provider):
    for asked, sent in OPTIONS:
        server.ask("hi", tools=[WEATHER], **asked)
        assert {name: provider.requests[-1].body.get(name) for name in sent} == sent
    server.ask("hi", text={"format": {"type": "json_object"}})
    assert "JSON" in provider.requests[-1].system


def test_an_older_model_thinks_on_a_budget_where_it_can(server, provider):
    def thinking(**settings):
        server.ask("hi", **THINK | settings)
        return provider.requests[-1].body.get("thinking")

    provider.thinking_types = ["enabled"]
    assert thinking(max_output_tokens=4000) == {"type": "enabled", "budget_tokens": 3000}
    assert thinking(max_output_tokens=1000) is thinking(tool_choice="required") is None
    assert refusals(provider) == 1


def test_a_model_that_always_thinks_does_so_briefly(server, provider):
    provider.thinking_types = ["adaptive"]
    server.ask("hi", reasoning={"effort": "none"})
    assert provider.requests[-1].body["output_config"] == {"effort": "low"}


def test_a_model_without_sampling_is_asked_again_without(server, provider):
    provider.script(Failure(400, "`temperature` is deprecated for this model."))
    server.ask("hi", temperature=0)
    assert "temperature" not in provider.requests[-1].body


def test_an_output_cap_lowers_our_limit_but_not_the_callers(server, provider):
    provider.output_cap = 100
    assert server.post(input="hi", max_output_tokens=200).json()["error"]["param"] == "max_output_tokens"
    server.ask("two", server.ask("one"))
    assert (provider.requests[-1].body["max_tokens"], refusals(provider)) == (100, 2)


def test_the_cache_marker_is_moved_by_the_provider_or_else_by_us(server, provider):
    def marked():
        request = provider.requests[-1]
        holders = [request.body, *request.body["system"], *(each["content"][-1] for each in request.messages)]
        return ["cache_control" in holder for holder in holders]

    first = server.ask("one", instructions="Be brief.")
    assert marked() == [True, True, False]
    provider.automatic_caching = False
    second = server.ask("two", first, instructions="Be brief.")
    server.ask("three", second, instructions="Be brief.")
    assert marked() == [False, True, False, False, False, False, True]
    provider.script(Failure(400, "messages.0.content.0.cache_control: Extra inputs are not permitted"))
    server.ask("one", instructions="Be brief.")
    assert marked() == [False, False, False]


def test_input_is_billed_though_the_stream_is_cut(server, provider):
    provider.script(Reply("Hello", chunk=1, cut_after=2, input_tokens=1000, cached=900, cache_write=60))
    assert server.ask("hi")["status"] == "failed"
    assert (
        server.usage().items()
        >= {"input_tokens": 40, "cache_read_tokens": 900, "cache_write_tokens": 60}.items()
    )


def test_later_usage_adds_to_the_first_and_never_clears_it(server, provider):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 10, "output_tokens": 1}}}
    end = ending("end_turn", input_tokens=0, output_tokens=9, output_tokens_details={"thinking_tokens": 4})
    provider.script(Raw([start, end]))
    usage = server.ask("hi")["usage"]
    assert (usage["total_tokens"], usage["output_tokens_details"]["reasoning_tokens"]) == (19, 4)


def test_unknown_blocks_and_fields_go_back_in_their_place(server, provider, stream):
    text = {"type": "text", "text": "Hi.", "seal": "abc"}
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "search", "input": {}}
    query = {"type": "input_json_delta", "partial_json": '{"q":1}'}
    provider.script(Raw([*block_frames(0, search, query), *block_frames(1, text), ending("end_turn")]))
    server.ask("two", server.ask("one", stream=stream))
    assert provider.requests[-1].messages[1]["content"] == [search | {"input": {"q": 1}}, text]


def test_stop_reasons_that_are_not_an_ordinary_end(server, provider):
    provider.script(Reply("We", finish="model_context_window_exceeded"))
    assert server.ask("hi")["incomplete_details"] == {"reason": "max_output_tokens"}
    provider.script(Reply(calls=[Call("weather")], finish="schema_enforcement_failed"))
    failed = server.ask("hi", tools=[WEATHER])
    assert (failed["status"], failed.calls[0]["status"]) == ("failed", "incomplete")
