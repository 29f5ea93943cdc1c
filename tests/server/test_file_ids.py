"""A `file_id` reaches the model as the file's content, through every door."""

import base64
import json

import anthropic
import pytest

from tests.responses.test_unstored import Socket
from tests.scripted import Call, Reply
from tests.server.test_files import PDF, uploaded
from tests.support.helpers import WEATHER, png, user
from tests.support.native import error_of
from tests.support.server import TOKEN

PNG_DATA, PDF_DATA = base64.b64encode(png()).decode(), base64.b64encode(PDF).decode()
CHAT_PARTS = [
    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG_DATA}"}},
    {"type": "text", "text": "The file a.csv:\na,é"},
    {"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF_DATA}"}},
]
MARK = {"cache_control": {"type": "ephemeral"}}


def upload_each_kind(server):
    kinds = [(png(), "picture"), ("a,é".encode("utf-16"), "a.csv"), (PDF, "a.pdf")]
    return [uploaded(server, data, name) for data, name in kinds]


def part(file_id, kind="input_file"):
    return {"type": kind, "file_id": file_id}


def test_every_way_into_responses_and_native_runs(server, provider, session):
    parts = [*map(part, upload_each_kind(server))]

    def over_a_socket():
        with (line := Socket(server)).socket:
            line.ask(input=[user(parts)])

    def in_a_new_conversation():
        server.ask("Go on.", conversation=server.sdk.conversations.create(items=[user(parts)]).id)

    def added_to_a_conversation():
        conversation = server.sdk.conversations.create()
        server.sdk.conversations.items.create(conversation.id, items=[user(parts)])
        server.ask("Go on.", conversation=conversation.id)

    for send in (
        lambda: server.sdk.responses.create(input=[user(parts)]),
        over_a_socket,
        in_a_new_conversation,
        added_to_a_conversation,
        lambda: session.say(parts),
    ):
        provider.requests.clear()
        send()
        first = next(each for each in provider.requests[0].messages if each["role"] == "user")
        assert first["content"][:3] == CHAT_PARTS
    assert server.do("/v1/responses/input_tokens", input=[user(parts)])["input_tokens"] > 100
    assert server.do("/v1/responses/compact", input=[user(parts)])["output"]


def test_in_a_functions_output_but_not_in_its_arguments(server, provider):
    provider.script(Reply(calls=[Call("weather", {"file_id": "theirs"})]))
    asked = server.ask("Weather?", tools=[WEATHER])
    picture = part(uploaded(server, png()), "input_image") | {"detail": "low", "image_url": None}
    server.ask([user("Weather?"), *asked.calls, *asked.outputs([picture])], tools=[WEATHER])
    assert [each["image_url"] for each in provider.requests[-1].images] == [
        CHAT_PARTS[0]["image_url"] | {"detail": "low"}
    ]


def test_what_cannot_be_inlined_names_its_field(serve, provider):
    server = serve(max_body_bytes=5000)
    text = uploaded(server, b"a" * 2000)
    for parts, expected in [
        ([part(text), part("file-other")], (404, "file_not_found")),
        ([part(text), part(text, "input_image")], (400, "invalid_file")),
        ([part(text)] * 3, (400, "files_too_large")),
    ]:
        reply = server.post(input=[user(parts)])
        assert error_of(reply) == expected
        assert reply.json()["error"]["param"] == f"input[0].content[{len(parts) - 1}].file_id"
    for odd in (
        7,
        {"file_id": text},
        [[part(text)]],
        [user([part(7)])],
        [user([{"type": [], "file_id": text}])],
    ):
        assert server.post(input=odd, metadata={"file_id": "x"}).status_code == 400
    assert (provider.requests, server.stored()) == ([], {})


def test_a_name_spelled_with_escapes_and_a_repeated_request(server, provider):
    body = json.dumps({"input": [user([part(uploaded(server))])]})
    headers = {"Content-Type": "application/json", "Idempotency-Key": "once"}
    replies = [
        server.http.post("/v1/responses", content=each, headers=headers).json()["id"]
        for each in (body.replace("file_id", "file\\u005fid"), body)
    ]
    assert (len(set(replies)), [each.text for each in provider.requests]) == (
        1,
        ["The file notes.txt:\na heron"],
    )


def test_chat_completions(server, provider):
    parts = [{"type": "file", "file": {"file_id": each}} | MARK for each in upload_each_kind(server)]
    server.sdk.chat.completions.create(model="scripted", messages=[user(parts)])
    assert provider.requests[-1].messages == [user([each | MARK for each in CHAT_PARTS])]
    odd = [None, user([{"type": "file", "file": "file_id"}, 7])]
    assert server.http.post("/v1/chat/completions", json={"messages": odd}).status_code == 400


def anthropic_history(sources):
    kinds = ("image", "document", "document")
    blocks = [{"type": kind, "source": source} for kind, source in zip(kinds, sources, strict=True)]
    arguments = {"type": "image", "source": {"type": "file", "file_id": "theirs"}}
    nested = {"type": "document", "source": {"type": "content", "content": blocks[:1]}}
    return [
        user([*blocks, nested]),
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "a", "name": "look", "input": arguments}],
        },
        user([{"type": "tool_result", "tool_use_id": "a", "content": [*blocks[:2], blocks[2] | MARK]}]),
    ]


def test_anthropics_messages(serve, provider):
    server = serve(wire="anthropic")
    named = [{"type": "file", "file_id": each} for each in upload_each_kind(server)]
    asked = {"model": "scripted", "tools": [{"name": "look", "input_schema": {"type": "object"}}]}
    with anthropic.Anthropic(base_url=server.url, api_key=TOKEN) as sdk:
        sdk.beta.messages.create(messages=anthropic_history(named), max_tokens=100, **asked)
        assert provider.requests[-1].messages == anthropic_history(
            [
                {"type": "base64", "media_type": "image/png", "data": PNG_DATA},
                {"type": "text", "media_type": "text/plain", "data": "a,é"},
                {"type": "base64", "media_type": "application/pdf", "data": PDF_DATA},
            ]
        )
        for wrong, index in ((named[::-1], 0), ([named[0]] * 3, 1)):
            with pytest.raises(anthropic.BadRequestError) as refusal:
                sdk.beta.messages.count_tokens(messages=anthropic_history(wrong), **asked)
            assert refusal.value.body["error"]["param"] == f"messages[0].content[{index}].source.file_id"
