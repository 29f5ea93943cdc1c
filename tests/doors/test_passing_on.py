"""Where a door and its wire are the same protocol, requests and replies go through as they are."""

import json

import pytest

from tests.doors.clients import ChatClient, MessagesClient
from tests.scripted import Call, Failure, Raw, Reply
from tests.support.helpers import user

MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def events_in(reply):
    return [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")]


def test_a_chat_request_reaches_the_provider_as_it_was_written(serve, provider, stream):
    server = serve(aliases={"fast": "scripted"}, upstream_key="the-operators")
    audio = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    body = {
        "messages": [
            {"role": "developer", "content": [{"type": "text", "text": "Be brief.", **MARK}]},
            user([{"type": "text", "text": "Listen."}, audio], name="ann"),
            {"role": "system", "content": "Later."},
        ],
        "tools": [{"type": "custom", "custom": {"name": "sql"}}],
        "logit_bias": {"1": -100},
        "brand_new": {"nested": [1]},
    } | ({"stream": True, "stream_options": {"include_usage": True}} if stream else {})
    headers = {"OpenAI-Beta": "next", "OpenAI-Project": "another"}
    reply = server.http.post("/v1/chat/completions", json=body | {"model": "fast"}, headers=headers)
    [heard] = provider.requests
    assert (heard.body, "respool-warnings" in reply.headers) == (body | {"model": "scripted"}, False)
    passed = [heard.headers.get(name) for name in ("openai-beta", "openai-project", "authorization")]
    assert passed == ["next", None, "Bearer the-operators"]


@pytest.mark.parametrize("wire", ["anthropic"])
def test_so_does_one_of_messages_also_when_its_history_is_known(server, provider):
    client = MessagesClient(server, [{"type": "text", "text": "Be brief.", **MARK}])
    client.has_tools, client.keeps_thinking = True, True
    provider.script(Reply(calls=[Call("weather"), Call("weather")], reasoning="Hm."))
    asked = client.say([{"type": "text", "text": "Weather?", **MARK}])
    found = {
        "type": "search_result",
        "source": "s",
        "title": "t",
        "content": [{"type": "text", "text": "Rain."}],
    }
    first, second = ({"type": "tool_result", "tool_use_id": call[0]} for call in asked.calls)
    client.history[0] = user("Weather?")
    client.history.append(
        user(
            [
                first | {"content": [found]},
                second | {"content": "Sun."},
                {"type": "text", "text": "Go on.", **MARK},
            ]
        )
    )
    more = {"brand_new": 1, "top_k": 3, "context_management": {"edits": []}}
    reply = client.post({"anthropic-beta": "one,two", "anthropic-version": "2031-01-01"}, store=True, **more)
    heard = provider.requests[-1]
    assert (reply.headers["x-session-id"], heard.body) == (asked.session, client.body() | more)
    assert (heard.headers["anthropic-beta"], heard.headers["anthropic-version"]) == ("one,two", "2031-01-01")


def test_a_chat_reply_keeps_every_field_and_choice_and_the_first_is_stored(server, provider):
    choices = [
        {
            "index": index,
            "message": {"role": "assistant", "content": text},
            "finish_reason": "stop",
            "logprobs": {},
        }
        for index, text in ((1, "second"), (0, "first"))
    ]
    whole = {
        "id": "theirs",
        "choices": choices,
        "usage": {"prompt_tokens": 5, "completion_tokens": 2, "cost": 1},
    }
    provider.script(Raw([json.dumps(whole).encode()], "application/json"))
    client = ChatClient(server)
    client.history.append(user("hi"))
    reply = client.post(n=2)
    assert (reply.json(), server.entries(reply.headers["x-session-id"])[-1]["text"]) == (whole, "first")


def test_a_chat_stream_is_billed_whether_or_not_its_client_asks_for_usage(server, provider):
    client = ChatClient(server)
    client.history.append(user("hi"))
    provider.script(Reply("Hello.", extra={"brand_new": 1}))
    events = events_in(client.post(stream=True))
    assert (events[0]["choices"][0]["delta"]["brand_new"], any("usage" in each for each in events)) == (
        1,
        False,
    )
    assert server.usage()["output_tokens"] == provider.billed.output_tokens > 0


@pytest.mark.parametrize("wire", ["anthropic"])
def test_a_stream_of_messages_keeps_every_event(server, provider):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    events = [
        {"type": "message_start", "message": {"id": "theirs", "content": [], "usage": {"input_tokens": 5}}},
        {"type": "content_block_start", "index": 0, "content_block": search},
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "citations_delta", "citation": {}}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "A \ud83d"}},
        {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "\ude00"}},
        {"type": "content_block_stop", "index": 1},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "stop_sequence", "stop_sequence": "END"},
            "usage": {},
        },
        {"type": "message_stop"},
    ]
    provider.script(Raw([json.dumps(each) for each in events]))
    client = MessagesClient(server)
    client.history.append(user("hi"))
    reply = client.post(stream=True)
    assert events_in(reply) == events
    client.history.append({"role": "assistant", "content": [search, {"type": "text", "text": "A 😀"}]})
    assert client.say("more").session == reply.headers["x-session-id"]


@pytest.mark.parametrize("ids", [(None, None), ("same", "same")])
def test_calls_without_ids_of_their_own_get_them(server, provider, stream, ids):
    client = ChatClient(server)
    provider.script(Reply(calls=[Call("weather", {"city": str(n)}, id) for n, id in enumerate(ids)]))
    asked = client.say("Weather?", stream=stream)
    assert client.answer(asked, "rain", "sun").session == asked.session


def test_a_history_with_one_id_for_two_calls_is_taken(server, provider):
    provider.rules = "local"
    client = ChatClient(server)
    call = {"id": "0", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    results = [{"role": "tool", "tool_call_id": "0", "content": text} for text in ("rain", "sun")]
    client.history = [
        user("Weather?"),
        {"role": "assistant", "content": "", "tool_calls": [call] * 2},
        *results,
    ]
    assert client.send().session == client.say("more").session
    assert provider.requests[-1].messages == client.history[:-1]


@pytest.mark.parametrize("door", ["chat"])
def test_a_provider_that_ignores_stream_and_a_refusal_that_no_lesson_mends(client, provider):
    message = {"role": "assistant", "content": "Whole."}
    whole = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
    provider.script(Raw([whole], "application/json"), Failure(400, "messages.0.colour: unknown field"))
    assert client.say("hi", stream=True).text == "Whole."
    assert (client.post().status_code, len(provider.requests)) == (400, 2)


def test_thinking_of_another_wire_never_reaches_anthropic(serve, provider):
    providers = {"chat": {"url": provider.url}, "other": {"url": provider.url, "wire": "anthropic"}}
    client = MessagesClient(serve(upstream=None, providers=providers, model="chat/m"), model="chat/m")
    client.keeps_thinking = True
    client.think()
    provider.script(Reply("One.", reasoning="Hm."))
    first = client.say("hi", stream=True)
    assert [each["type"] for each in first.body["content"]] == ["thinking", "text"]
    client.fields["model"] = "other/m"
    assert client.say("more").session == first.session
    assert (provider.requests[-1].wire, provider.requests[-1].refused) == ("anthropic", None)
