"""What the doors of Chat Completions and Messages take and answer, in front of every wire."""

import base64
import threading

import anthropic
import httpx2
import openai
import pytest

from tests.doors.clients import SCHEMA, ChatClient, MessagesClient, texts_in
from tests.scripted import Call, Failure, Reply
from tests.support.helpers import eventually, png, user
from tests.support.native import error_of
from tests.support.server import TOKEN

every_wire = pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
PNG, PDF = (base64.b64encode(data).decode() for data in (png(), b"%PDF-1.7 a report"))


@pytest.fixture(params=["chat", "messages"])
def door(request):
    return request.param


@pytest.fixture
def asking(client):
    client.history.append(user("hi"))
    return client


@every_wire
def test_images_and_documents_reach_the_model_and_are_stored_once(client, door, server, provider):
    parts = {
        "chat": [
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
            {
                "type": "file",
                "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF}"},
            },
        ],
        "messages": [
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
            {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
        ],
    }
    assert client.say([{"type": "text", "text": "Look."}, *parts[door]]).session == client.say("more").session
    heard = provider.requests[-1].raw.decode()
    assert (heard.count(PNG), heard.count(PDF), server.stored()["entries"]) == (1, 1, 4)


@every_wire
def test_a_schema_a_forced_tool_and_stop_sequences(asking, door, wire, provider):
    asking.has_tools = True
    fields = {
        "chat": {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "n", "schema": {"title": "Shape"}},
            },
            "tool_choice": {"type": "function", "function": {"name": "weather"}},
            "stop": "END",
        },
        "messages": {
            "output_config": {"format": {"type": "json_schema", "schema": {"title": "Shape"}}},
            "tool_choice": {"type": "tool", "name": "weather"},
            "stop_sequences": ["END"],
        },
    }
    reply, heard = asking.post(**fields[door]), provider.requests[-1]
    assert (b'"Shape"' in heard.raw, "weather" in str(heard.body["tool_choice"])) == (True, True)
    assert (b'"END"' in heard.raw, "warnings" in reply.json()) == (wire != "responses", wire == "responses")


@every_wire
def test_usage_and_a_cut_answer_in_the_doors_own_words(asking, door, provider, stream):
    provider.script(Reply("Cut", finish="length", input_tokens=100, cached=60, output_tokens=7))
    if door == "messages":
        body = asking.send(stream=stream).body
        counts = [
            body["usage"][name] for name in ("input_tokens", "cache_read_input_tokens", "output_tokens")
        ]
        assert (body["stop_reason"], counts) == ("max_tokens", [40, 60, 7])
        return
    try:
        body = asking.send(stream=stream).body
    except openai.LengthFinishReasonError as error:
        body = error.completion.to_dict(warnings=False)
    usage = body["usage"]
    counts = [
        usage["prompt_tokens"],
        usage["prompt_tokens_details"]["cached_tokens"],
        usage["completion_tokens"],
    ]
    assert (body["choices"][0]["finish_reason"], counts) == ("length", [100, 60, 7])


@pytest.mark.parametrize("wire", ["responses"])
def test_reasoning_is_shown_as_each_protocol_has_it(server, provider, stream):
    provider.respond = lambda request: Reply("Yes.", reasoning="Hm.")
    chat, plain, thinking = ChatClient(server), MessagesClient(server), MessagesClient(server)
    thinking.think()
    assert chat.say("hi", stream=stream).body["choices"][0]["message"]["reasoning_content"] == "Hm."
    kinds = [
        [each["type"] for each in client.say("hi", stream=stream).body["content"]]
        for client in (plain, thinking)
    ]
    assert (kinds, provider.requests[-1].body["reasoning"]["effort"]) == (
        [["text"], ["thinking", "text"]],
        "low",
    )


@pytest.mark.parametrize("wire", ["responses"])
def test_what_another_wire_cannot_take_is_named(asking, door):
    hosted = {"type": "web_search_20250305", "name": "web_search"}
    reply = asking.post(brand_new=1, switched_off=False, tools=[hosted])
    [warning] = reply.json()["warnings"]
    assert (reply.headers["respool-warnings"], warning["code"]) == ("field_not_translated",) * 2
    assert warning["message"].endswith("`brand_new`, `tools[].type = web_search_20250305`.")


@pytest.mark.parametrize(
    ("failure", "status", "retry_after"),
    [
        (Failure(429, "Slow down.", retry_after=90), 429, "90"),
        (Failure(429, "No credit.", code="insufficient_quota"), 429, "60"),
        (Failure(503), 503, "1"),
        (Failure(401, "Bad key."), 502, "60"),
        (Failure(404, "The model m does not exist."), 404, None),
        (Failure(400, "No."), 400, None),
        (Reply(abort=True), 502, "1"),
    ],
)
def test_a_providers_failure_has_a_real_status_and_leaves_nothing(
    asking, door, server, provider, stream, failure, status, retry_after
):
    provider.respond = lambda request: failure
    with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)) as caught:
        asking.send(stream=stream)
    reply = caught.value.response
    assert (reply.status_code, reply.headers.get("retry-after"), server.stored()) == (status, retry_after, {})
    assert (reply.json().get("type") == "error") == (door == "messages")


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_a_stream_that_breaks_ends_in_an_error_and_is_billed(asking, server, provider):
    provider.script(Reply("Half of it", chunk=4, cut_after=2, delay=0.05))
    with pytest.raises((openai.APIError, anthropic.APIError), match="before the answer was finished"):
        asking.send(stream=True)
    assert server.usage()["calls"] == 1


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_a_retry_before_any_output_is_not_seen(serve, wire, provider):
    provider.script(Reply("Lost", error_after=(0, Failure(500))))
    client = MessagesClient(serve(wire=wire, retries=1))
    client.history.append(user("hi"))
    assert client.post(stream=True).text.count("event: message_start") == 1


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_text_comes_as_it_is_written_and_a_client_that_leaves_ends_the_call(client, server, provider):
    session = client.say("one").session
    provider.script(Reply("First second", chunk=6, stall_after=1))
    client.history.append(user("two"))
    with server.http.stream("POST", client.path, json=client.body() | {"stream": True}) as reply:
        assert any("First" in line for line in reply.iter_lines())
    provider.wait_for_disconnect(provider.requests[-1])
    eventually(lambda: server.get(f"/api/sessions/{session}")["status"] == "idle")
    assert (client.send().session, texts_in(server, session)) == (
        session,
        ["one", "answer 1", "two", "answer 2"],
    )


def test_a_client_that_gave_up_can_try_again_with_the_same_key(asking, server, provider):
    provider.script(Reply("First second", chunk=6, stall_after=1), Reply("Whole"))
    key, body = {"Idempotency-Key": "k"}, asking.body() | {"stream": True}
    with server.http.stream("POST", asking.path, json=body, headers=key) as reply:
        assert any("First" in line for line in reply.iter_lines())
    assert "Whole" in server.http.post(asking.path, json=body, headers=key).text


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_the_end_of_a_call_is_sent_only_once_it_is_stored(server, provider):
    gate = threading.Event()
    provider.script(Reply(calls=[Call("weather"), Call("weather")], stall_after=2, gate=gate))
    client = MessagesClient(server)
    client.history.append(user("hi"))
    with server.http.stream("POST", client.path, json=client.body() | {"stream": True}) as reply:
        threading.Timer(0.2, gate.set).start()
        next(line for line in reply.iter_lines() if line == "event: content_block_stop")
        assert server.stored()["entries"] == 2


def test_an_idempotency_key_gives_the_same_reply_again(asking, provider, stream):
    provider.script(Reply("Looking.", [Call("weather", {"city": "Oslo"})], reasoning="Hm."))
    first, again = (asking.post({"Idempotency-Key": "k"}, stream=stream) for _ in range(2))
    assert (len(provider.requests), first.headers["x-session-id"]) == (1, again.headers["x-session-id"])
    assert "Oslo" in again.text if stream else first.json() == again.json()


@pytest.mark.parametrize(
    ("messages", "param"),
    [
        ([], "messages"),
        ([{"role": "robot", "content": "hi"}], "messages[0].role"),
        ([user([{"type": "text"}])], "messages[0].content[0].text"),
        ([user([7])], "messages[0].content[0]"),
    ],
)
def test_a_bad_request_names_its_field(client, server, messages, param):
    reply = client.post(messages=messages)
    assert (reply.status_code, reply.json()["error"]["param"], server.stored()) == (400, param, {})


def test_anthropics_clients_sign_in_and_fail_in_their_own_way(server):
    def post(key):
        body = {"model": "m", "max_tokens": 9, "messages": [user("hi")]}
        return httpx2.post(
            f"{server.url}/v1/messages", json=body, headers={"x-api-key": key}, trust_env=False
        )

    refused = post("wrong")
    assert (post(TOKEN).status_code, error_of(refused)) == (200, (401, "invalid_api_key"))
    assert (refused.json()["type"], refused.json()["error"]["type"]) == ("error", "authentication_error")


@every_wire
def test_tokens_are_counted_by_the_provider_where_it_can(server, wire, provider):
    request = {"messages": [user("word " * 400)], "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    counted = MessagesClient(server).sdk.messages.count_tokens(model="m", **request).input_tokens
    assert (500 < counted < 600, server.stored()) == (True, {})
    assert [each.input_tokens for each in provider.counted] == ([counted] if wire == "anthropic" else [])
