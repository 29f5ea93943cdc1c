"""What one provider or another demands, and the nearest thing that it gets."""

import json
from decimal import Decimal

import pytest

from respool.history.entries import Outcome, ToolResult, UserMessage
from respool.history.parts import File, Text
from respool.models import dialects
from respool.models.providers import Provider, Route
from respool.models.request import Request, Setup
from tests.doors.clients import CLIENTS, ChatClient, MessagesClient
from tests.scripted import Call, Failure, Raw, Reply
from tests.support.helpers import WEATHER, image, png, user
from tests.wires.bench import Bench

FORCED = {"type": "function", "name": "weather"}
MARK = {"type": "ephemeral"}
OSLO = Call("weather", {"city": "Oslo"}, "a")
STRING = {"type": "string"}
EITHER = {
    "anyOf": [
        {"$ref": "#/$defs/Open"},
        {"properties": {"action": {"const": "close"}, "tab": STRING}, "required": ["action", "tab"]},
    ],
    "allOf": [{"properties": {"window": STRING}, "required": ["window"]}, {"$ref": "#/$defs/Loop"}],
    "$defs": {
        "Open": {"properties": {"action": {"const": "open"}, "url": STRING}, "required": ["action", "url"]},
        "Loop": {"oneOf": [{"$ref": "#/$defs/Loop"}]},
    },
}


def strict_tools(count, parameter, *, required):
    schema = {"type": "object", "properties": {"a": parameter, "b": parameter}, "additionalProperties": False}
    schema["required"] = ["a", "b"] if required else []
    return [{"type": "function", "name": f"t{n}", "parameters": schema, "strict": True} for n in range(count)]


def warnings_of(reply):
    assert reply.status_code == 200, reply.text
    return [warning["code"] for warning in reply.json().get("warnings", ())]


@pytest.fixture
def openrouter(serve, provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "dummy")
    providers = {"openrouter": {"url": provider.url}}
    return serve(upstream=None, providers=providers, model="openrouter/anthropic/claude-sonnet-4.5")


def test_what_a_failed_call_returned_beside_text_follows_the_results():
    bench, hi = Bench("anthropic"), UserMessage((Text("hi"),))
    step = bench.ask(Request(Setup(), (hi,)), Reply(calls=[Call("weather"), Call("weather")]))
    report = File("a.pdf", url="http://127.0.0.1/a.pdf")
    outcomes = zip(step.calls, (Outcome.ERROR, Outcome.OK), strict=True)
    results = [ToolResult(call.call_id, (report,), outcome) for call, outcome in outcomes]
    failed, done, _, moved = bench.send(Request(Setup(), (hi, step, *results))).messages[-1]["content"]
    assert (failed["is_error"], done["content"], moved["type"]) == (True, [moved], "document")


def test_so_it_does_in_a_request_that_is_passed_on(serve, provider):
    client = MessagesClient(serve(wire="anthropic"))
    provider.script(Reply(calls=[OSLO]))
    client.say("Weather?")
    source = {"type": "base64", "media_type": "image/png", "data": image(png())["image_url"].split(",")[1]}
    content = [{"type": "text", "text": "It broke."}, {"type": "image", "source": source}]
    client.say([{"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": content}])
    result, _, moved = provider.requests[-1].messages[-1]["content"]
    assert [*result["content"], moved] == content


def test_a_schema_with_alternatives_at_its_root_becomes_one_object(serve, provider):
    server = serve(wire="anthropic")
    answer = server.ask("hi", tools=[WEATHER, WEATHER | {"name": "browse", "parameters": EITHER}])
    assert (answer.warnings, len(provider.requests)) == (["field_changed:tools"], 1)
    plain, schema = (tool["input_schema"] for tool in provider.requests[-1].body["tools"])
    assert (plain, sorted(schema["required"])) == (WEATHER["parameters"], ["action", "window"])
    action = {"anyOf": [{"const": "close"}, {"const": "open"}]}
    assert schema["properties"] == {"action": action, "url": STRING, "tab": STRING, "window": STRING}
    assert json.dumps(EITHER["anyOf"], separators=(",", ":")) in schema["description"]
    tool = {"name": "browse", "input_schema": EITHER, "cache_control": MARK}
    passed_on = MessagesClient(server).post(messages=[user("hi")], tools=[tool])
    assert warnings_of(passed_on) == ["field_changed:tools"]
    assert provider.requests[-1].body["tools"] == [tool | {"input_schema": schema}]


def test_another_server_that_refuses_such_a_schema_teaches_us_so(serve, provider):
    provider.script(
        Failure(400, "schema must not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.")
    )
    tools = [{"type": "function", "function": {"name": "browse", "parameters": EITHER}}]
    assert warnings_of(ChatClient(serve()).post(messages=[user("hi")], tools=tools)) == [
        "field_changed:tools"
    ]
    schemas = [request.body["tools"][0]["function"]["parameters"] for request in provider.requests]
    assert ["anyOf" in schema for schema in schemas] == [True, False]


def test_as_many_tools_stay_strict_as_claude_can_enforce(serve, provider):
    server = serve(wire="anthropic")

    def kept(tools):
        answer = server.ask("hi", tools=tools)
        count = sum(tool.get("strict", False) for tool in provider.requests[-1].body["tools"])
        assert answer.warnings == ["field_dropped:tools.strict"] * (count < len(tools))
        return count

    assert (
        kept(strict_tools(20, STRING, required=True)) == kept(strict_tools(21, STRING, required=True)) == 20
    )
    assert kept(strict_tools(13, STRING, required=False)) == 12
    assert kept(strict_tools(9, {"type": ["string", "null"]}, required=True)) == 8
    assert kept(strict_tools(1, {"type": "integer", "minimum": 1}, required=True)) == 0
    assert not any(request.refused for request in provider.requests)
    provider.script(Failure(400, "The compiled grammar is too large, which would cause performance issues."))
    assert kept(strict_tools(2, STRING, required=True)) == 0


@pytest.mark.parametrize("least", ["between_tools", "adaptive"])
def test_a_model_that_cannot_stop_thinking_thinks_as_little_as_it_can(serve, provider, least):
    server, provider.thinking_types = serve(wire="anthropic"), ["adaptive", least]
    passed_on = MessagesClient(server).post(messages=[user("hi")], thinking={"type": "disabled"})
    assert warnings_of(passed_on) == ["field_changed:thinking"]
    assert server.ask("hi", reasoning={"effort": "none"}).warnings == ["field_changed:reasoning.effort"]
    assert [request.body["thinking"]["type"] for request in provider.requests] == ["disabled", least, least]


def test_so_it_does_behind_a_gateway(openrouter, provider):
    provider.script(Failure(400, "Reasoning is mandatory for this endpoint and cannot be disabled."))
    assert openrouter.ask("hi", reasoning={"effort": "none"}).warnings == ["field_changed:reasoning.effort"]
    passed_on = ChatClient(openrouter).post(model="default", messages=[user("hi")], reasoning_effort="none")
    assert warnings_of(passed_on) == ["field_changed:reasoning_effort"]
    assert [request.body["reasoning_effort"] for request in provider.requests] == ["none", "low", "low"]


def test_a_model_that_cannot_be_made_to_call_a_tool_is_asked_to(serve, provider):
    server, provider.forces_tools, provider.bind_prefix = serve(wire="anthropic"), False, True
    provider.script(Reply(calls=[OSLO], reasoning="Hm."))
    asked = server.ask("Weather?", tools=[WEATHER], tool_choice=FORCED)
    assert (asked.warnings, "`weather`" in provider.requests[-1].system) == (
        ["field_changed:tool_choice"],
        True,
    )
    # The thinking was signed behind a system prompt that the next request lacks.
    assert server.ask(asked.outputs("rain"), asked, tools=[WEATHER]).warnings == []
    client = MessagesClient(server, "Be brief.", tool_choice={"type": "tool", "name": "weather"})
    client.has_tools = True
    assert warnings_of(client.post(messages=[user("hi")])) == ["field_changed:tool_choice"]
    assert provider.requests[-1].system == "Be brief.\nYou must answer by calling the tool `weather`."
    assert [bool(request.refused) for request in provider.requests] == [True, False, False, False]


@pytest.mark.parametrize(
    ("thinking_types", "changed"),
    [(["adaptive", "disabled"], "reasoning.effort"), (["adaptive"], "tool_choice")],
)
def test_of_thinking_and_a_forced_call_one_gives_way(serve, provider, thinking_types, changed):
    provider.forces_tools, provider.thinking_types = "without thinking", thinking_types
    asked = {"tools": [WEATHER], "tool_choice": "required", "reasoning": {"effort": "high"}}
    assert serve(wire="anthropic").ask("hi", **asked).warnings == [f"field_changed:{changed}"]


def test_claude_behind_openrouter_gets_cache_marks_and_requests_that_extend_the_last(openrouter, provider):
    first = openrouter.ask("one", instructions="Be brief.")
    openrouter.ask("two", first, instructions="Be brief.")
    earlier, later = provider.requests
    assert later.raw.startswith(earlier.raw.removesuffix(b"]}"))
    assert later.body["cache_control"] == later.messages[0]["content"][0]["cache_control"] == MARK
    openrouter.ask("one", model="openrouter/openai/gpt-5", instructions="Be brief.")
    assert b"cache_control" not in provider.requests[-1].raw
    for content in ("hi", [{"type": "text", "text": "hi", "cache_control": MARK | {"ttl": "1h"}}]):
        ChatClient(openrouter).post(model="default", messages=[user(content)])
        assert provider.requests[-1].raw.count(b"cache_control") == 1
    provider.script(Failure(400, "cache_control: Extra inputs are not permitted"))
    openrouter.ask("two", first)
    assert "cache_control" not in provider.requests[-1].body
    assert provider.requests[-1].messages[-1]["content"][0]["cache_control"] == MARK


def with_usage(wire, fields):
    counts = {"input_tokens": 10, "output_tokens": 2, "prompt_tokens": 10, "completion_tokens": 2} | fields
    frames = {
        "chat": {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}], "usage": counts},
        "anthropic": {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": counts},
        "responses": {"type": "response.completed", "response": {"usage": counts}},
    }
    return Raw([frames[wire]])


def test_openrouters_own_figure_is_the_cost(server, provider, wire):
    upstream = {"cost_details": {"upstream_inference_cost": 0.2}}
    for fields, cost in [
        ({"cost": 0.25, "is_byok": False} | upstream, "0.25"),
        ({"cost": 0.01, "is_byok": True} | upstream, "0.21"),
        ({"cost": 0, "is_byok": False}, "0"),
        ({"cost": 0.01, "is_byok": True}, None),
        ({"cost": -1, "is_byok": False}, None),
        ({"cost": 1200}, None),
        ({"cost": {"total_cost": 1}}, None),
    ]:
        provider.script(with_usage(wire, fields))
        billed = server.usage(session=server.ask("hi").session)["cost_usd"]
        assert (billed and Decimal(billed)) == (cost and Decimal(cost))


def test_a_finish_reason_that_is_a_failure_is_retried_and_billed(serve, provider, wire):
    server = serve(wire=wire, retries=1)
    malformed = Reply(finish="function_call_filter: MALFORMED_FUNCTION_CALL", input_tokens=100)
    provider.script(malformed, Reply(finish="brand_new", input_tokens=100), malformed)
    failed = server.ask("hi")
    assert (failed["error"]["type"], "brand_new" in failed["error"]["message"]) == (
        "provider_unavailable",
        True,
    )
    assert (server.usage()["calls"], server.usage()["input_tokens"]) == (2, 200)
    assert server.ask("hi").text == "ok"
    provider.script(Reply("Hello.", finish="brand_new"), Reply(finish="PROHIBITED_CONTENT"))
    answer = server.ask("hi")
    assert (answer.text, answer["error"]) == ("Hello.", None)
    assert server.ask("hi")["incomplete_details"] == {"reason": "content_filter"}


def test_a_gateway_does_not_hide_the_makers_finish_reason(serve, provider, stream):
    server = serve()
    for native, text, status in [
        ("MALFORMED_FUNCTION_CALL", "Let me look.", "failed"),
        ("OTHER", "", "failed"),
        ("OTHER", "Hello.", "completed"),
        ("STOP", "", "completed"),
        ("MAX_TOKENS", "Hel", "incomplete"),
    ]:
        choice = {"delta": {"content": text}, "finish_reason": "stop", "native_finish_reason": native}
        provider.script(Raw([{"choices": [choice]}, "[DONE]"]))
        assert server.ask("hi", stream=stream)["status"] == status
    provider.script(Reply(finish="error"))
    assert ChatClient(server).post(messages=[user("hi")], stream=stream).status_code >= 500


@pytest.mark.parametrize("door", CLIENTS)
def test_deepseek_gets_reasoning_content_in_every_answer(serve, provider, door):
    provider.rules = "deepseek"
    client = CLIENTS[door](serve(), model="deepseek-v4-pro")
    client.has_tools, client.history = True, [user("hi"), {"role": "assistant", "content": "Hello."}]
    assert client.say("Weather?").text == "ok"
    assert [request.messages[1]["reasoning_content"] for request in provider.requests] == [""]
    provider.rules = "openai"  # another host of the same model
    assert client.say("Well?").text == "ok"


def test_json_mode_finds_its_word_in_the_input(serve, provider):
    server, wanted = serve(wire="responses"), {"type": "json_object"}
    ChatClient(server, "Answer in JSON.", response_format=wanted).say("hi")
    assert provider.requests[-1].system == "Answer in JSON."
    first = server.ask("hi", text={"format": wanted})
    server.ask("Some JSON, please.", first, text={"format": wanted})
    assert provider.requests[-1].raw.startswith(provider.requests[-2].raw.removesuffix(b"]}"))


def test_a_call_that_comes_twice_is_one_call_and_two_ids_are_two(server, provider, stream):
    spaced, rome = Call("weather", '{ "city":"Oslo" }', "a"), Call("weather", {"city": "Rome"}, "a")
    provider.script(Reply(calls=[OSLO, spaced, rome, Call("weather", OSLO.arguments, "b"), OSLO], chunk=4))
    calls = server.ask("Weather?", tools=[WEATHER], stream=stream).calls
    assert [json.loads(call["arguments"])["city"] for call in calls] == ["Oslo", "Rome", "Oslo"]


def test_so_it_is_for_a_client_that_gets_the_providers_own_chunks(serve, provider, stream):
    client = ChatClient(serve())
    rome, bern = Call("weather", {"city": "Rome"}, "b"), Call("weather", {"city": "Bern"}, "a")
    provider.script(Reply(calls=[OSLO, OSLO, rome, bern], chunk=4))
    asked = client.say("Weather?", stream=stream)
    assert [arguments["city"] for _, _, arguments in asked.calls] == ["Oslo", "Rome", "Bern"]
    assert client.answer(asked, "rain", "sun", "snow").session == asked.session


def test_ollama_is_offered_only_what_it_may_call(serve, provider):
    provider.rules = "ollama"
    server = serve(upstream=None, providers={"ollama": {"url": provider.url}}, model="ollama/qwen3")
    tools = [WEATHER, WEATHER | {"name": "other"}]
    for choice, offered, warnings in [
        ("auto", 2, []),
        ("none", 0, []),
        ("required", 2, ["field_changed:tool_choice"]),
        (FORCED, 1, ["field_changed:tool_choice"]),
    ]:
        assert server.ask("hi", tools=tools, tool_choice=choice).warnings == warnings
        request = provider.requests[-1]
        assert (len(request.body.get("tools", ())), "must" in request.system) == (offered, bool(warnings))
    client = ChatClient(server, model="default", tool_choice="required")
    client.has_tools = True
    assert warnings_of(client.post(messages=[user("hi")])) == ["field_changed:tool_choice"]
    assert "must" in provider.requests[-1].system


@pytest.mark.parametrize(
    ("name", "owner", "is_ollama"),
    [("qwen3:8b", "library", True), ("hf.co/ann/qwen3:Q4", "ann", True), ("Qwen/Qwen3-8B", "Qwen", False)],
)
def test_ollama_is_known_by_its_model_card(name, owner, is_ollama):
    dialect = dialects.of(Route(Provider("mine", ""), name), {"id": name, "owned_by": owner})
    assert (dialect == dialects.DIALECTS["ollama"]) == is_ollama


@pytest.mark.parametrize(("rule", "refusals"), [("required", 0), ("refused", 1)])
def test_late_encrypted_content_and_a_calls_status_go_back(serve, provider, rule, refusals):
    server, provider.encrypts_late, provider.statuses = serve(wire="responses"), True, rule
    provider.script(Reply(calls=[OSLO], reasoning="Hm."))
    asked = server.ask("Weather?", tools=[WEATHER])
    server.ask(asked.outputs("rain"), asked, tools=[WEATHER])
    assert provider.requests[-1].messages[1]["encrypted_content"] in provider.issued
    assert sum(bool(request.refused) for request in provider.requests) == refusals
    assert server.ask(asked.outputs("rain"), asked, tools=[WEATHER], model="another").text == "ok"
