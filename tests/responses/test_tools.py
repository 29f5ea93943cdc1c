"""Function calls and their outputs."""

import json

import pytest

from tests.scripted import ABSENT, Call, Reply
from tests.support.helpers import WEATHER, contents, image, png, user

TWO_CALLS = Reply(calls=[Call("weather", {"city": "Oslo"}), Call("weather", {"city": "Rome"})], chunk=4)


def answers(request):
    """Each call's arguments, with the result that the provider would link to it."""
    calls = {call["id"]: call for message in request.messages for call in message.get("tool_calls", [])}
    results = (message for message in request.messages if message["role"] == "tool")
    return [
        (json.loads(calls[result["tool_call_id"]]["function"]["arguments"]), result["content"])
        for result in results
    ]


def test_calls_stay_linked_to_their_results_through_kill_9(process, provider, stream):
    provider.script(TWO_CALLS)
    asked = process.ask("Weather?", tools=[WEATHER], stream=stream)
    process.restart()
    answered = process.ask(asked.outputs("snow", "sun")[::-1], asked, tools=[WEATHER])
    process.restart()
    assert process.ask("Thanks.", answered).session == asked.session
    assert answers(provider.requests[-1]) == [({"city": "Rome"}, "sun"), ({"city": "Oslo"}, "snow")]


@pytest.mark.parametrize("provider_id", [None, "", "same", "weather:0", "x" * 80, "naïve id"])
def test_a_providers_call_id_is_only_data(server, provider, provider_id):
    last, ids = None, set()
    for cities in (("Oslo", "Rome"), ("Lima", "Pune")):
        provider.script(Reply(calls=[Call("weather", {"city": city}, provider_id) for city in cities]))
        asked = server.ask("Weather?", last, tools=[WEATHER])
        last = server.ask(asked.outputs(*cities), asked, tools=[WEATHER])
        ids |= {call["call_id"] for call in asked.calls}
    assert len(ids) == 4
    assert answers(provider.requests[-1]) == [
        ({"city": city}, city) for city in ("Oslo", "Rome", "Lima", "Pune")
    ]


def test_a_client_can_keep_the_history_itself(server, provider):
    provider.script(TWO_CALLS)
    asked = server.ask("Weather?", tools=[WEATHER], store=False)
    server.ask(
        [user("Weather?"), *asked["output"], *asked.outputs("snow", "sun")], tools=[WEATHER], store=False
    )
    assert answers(provider.requests[-1]) == [({"city": "Oslo"}, "snow"), ({"city": "Rome"}, "sun")]


def test_a_new_message_closes_open_calls_as_unanswered(server, provider):
    provider.script(TWO_CALLS)
    asked = server.ask("Weather?", tools=[WEATHER])
    server.ask([user("Never mind Rome."), *asked.outputs("snow")], asked)
    assert contents(provider.requests[-1])[2:] == [
        "snow",
        "No result was given for this call.",
        "Never mind Rome.",
    ]


def test_outputs_that_do_not_pair_up_are_refused_by_name(server, provider):
    provider.script(TWO_CALLS)
    asked = server.ask("Weather?", tools=[WEATHER])
    first, second = asked.outputs("snow", "sun")
    before = server.stored()
    for outputs, named in [
        ([first], second),
        ([first, first], first),
        ([first | {"call_id": "nope"}], {"call_id": "nope"}),
    ]:
        reply = server.post(input=outputs, previous_response_id=asked["id"])
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, "input")
        assert named["call_id"] in reply.json()["error"]["message"]
    assert server.stored() == before


def test_images_in_an_output_follow_in_a_user_message(server, provider):
    provider.script(TWO_CALLS)
    asked = server.ask("Weather?", tools=[WEATHER])
    server.ask(asked.outputs([image(png())], "sun"), asked)
    assert [message["role"] for message in provider.requests[-1].messages] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "user",
    ]
    assert len(provider.requests[-1].images) == 1


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize("reasoning", [ABSENT, None, "", "I should look."])
def test_reasoning_is_replayed_as_it_was_received(server, provider, field, reasoning):
    provider.rules = "local"
    provider.script(Reply(calls=[Call("weather")], reasoning=reasoning, reasoning_field=field, chunk=3))
    asked = server.ask("Weather?", tools=[WEATHER])
    server.restart()
    server.ask(asked.outputs("snow"), asked, tools=[WEATHER])
    assert provider.requests[-1].messages[1].get(field, ABSENT) == reasoning


def test_a_providers_own_fields_go_back_only_to_it(server, provider):
    provider.rules = "local"
    provider.script(Reply("Hi.", reasoning="Hm.", extra={"vendor": {"seal": "abc"}}))
    first = server.ask("one")
    server.ask("two", first)
    server.ask("two", first, model="another")
    plain = {"role": "assistant", "content": "Hi."}
    assert provider.requests[1].messages[1] == plain | {"reasoning_content": "Hm.", "vendor": {"seal": "abc"}}
    assert provider.requests[2].messages[1] == plain


def test_a_stream_that_ends_inside_a_call_fails_and_never_offers_the_call(server, provider, stream):
    provider.script(Reply(calls=[Call("weather", '{"p":1}')], chunk=5, cut_after=1))
    failed = server.ask("Weather?", tools=[WEATHER], stream=stream)
    assert (failed["status"], failed["error"]["type"]) == ("failed", "provider_cut_off")
    assert [(call["arguments"], call["status"]) for call in failed.calls] == [('{"p":', "incomplete")]
    assert not any(event["type"].endswith(".done") for event in failed.events or [])


@pytest.mark.parametrize(
    "reply",
    [
        Reply(calls=[Call("weather", "{}")], output_tokens=16),
        Reply(calls=[Call("weather", '{"city": "Os')], finish="length", output_tokens=16),
        Reply(calls=[Call("weather", '{"p":')], output_tokens=3),
    ],
    ids=["closed at the limit", "cut at the limit", "broken"],
)
def test_a_cut_off_call_is_incomplete_and_does_not_poison_the_chain(server, provider, stream, reply):
    provider.rules = "deepseek"
    provider.script(reply)
    cut = server.ask("Weather?", tools=[WEATHER], max_output_tokens=16, stream=stream)
    assert (cut["status"], cut.calls[0]["status"]) == ("incomplete", "incomplete")
    assert server.ask("Try again.", cut, tools=[WEATHER])["status"] == "completed"
    assert contents(provider.requests[-1])[2] == "This call did not run."


def test_a_finish_without_done_is_complete(server, provider):
    provider.script(Reply(calls=[Call("weather")], done=False))
    assert server.ask("Weather?", tools=[WEATHER])["status"] == "completed"


def test_tools_format_and_sampling_reach_the_provider_and_are_repeated_back(server, provider):
    schema = {"name": "report", "schema": WEATHER["parameters"], "strict": True}
    sampling = {"temperature": 0, "top_p": 0.5, "presence_penalty": 0.1, "frequency_penalty": -1}
    asked = sampling | {"tool_choice": {"type": "function", "name": "weather"}, "parallel_tool_calls": False}
    response = server.ask(
        "hi",
        tools=[WEATHER],
        text={"format": {"type": "json_schema", **schema}},
        reasoning={"effort": "low"},
        max_output_tokens=99,
        **asked,
    )
    sent = provider.requests[-1].body
    assert (
        sent.items()
        >= (sampling | {"max_tokens": 99, "reasoning_effort": "low", "parallel_tool_calls": False}).items()
    )
    assert sent["response_format"] == {"type": "json_schema", "json_schema": schema}
    assert sent["tool_choice"] == {"type": "function", "function": {"name": "weather"}}
    assert sent["tools"][0]["function"]["parameters"] == WEATHER["parameters"]
    assert response.items() >= asked.items()
    assert server.get(f"/v1/responses/{response['id']}") == response
