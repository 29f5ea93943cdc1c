"""Streams as "compatible" servers really send them."""

import json

import pytest

from tests.scripted import Call, Failure, Raw, Reply
from tests.support.helpers import WEATHER

OSLO, ROME = '{"city":"Oslo"}', '{"city":"Rome"}'


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def call(arguments=None, name=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


TWO_CALLS = {
    "no ids": [call(OSLO, "weather", index=0), call(ROME, "weather", index=1)],
    "no indexes": [call("", "weather", id="a"), call(OSLO), call("", "weather", id="b"), call(ROME)],
    "neither": [call(OSLO, "weather"), call(ROME, "weather")],
    "one index": [call(OSLO, "weather", id="a", index=0), call(ROME, "weather", id="b", index=0)],
    "one id": [call(OSLO, "weather", id="a", index=0), call(ROME, "weather", id="a", index=1)],
    "one id and one index": [call(OSLO, "weather", id="a", index=0), call(ROME, "weather", id="a", index=0)],
    "indexes from 1": [call(OSLO, "weather", id="a", index=1), call(ROME, "weather", id="b", index=2)],
    "interleaved": [
        call(OSLO[:5], "weather", id="a", index=0),
        call(ROME[:5], "weather", id="b", index=1),
        call(OSLO[5:], index=0),
        call(ROME[5:], index=1),
    ],
    "name and id repeated": [
        call(OSLO[:5], "weather", id="a", index=0),
        call(OSLO[5:], "weather", id="a", index=0),
        call(ROME, "weather", id="b", index=1),
    ],
    "a new id on each piece": [
        call(OSLO[:5], "weather", id="a", index=0),
        call(OSLO[5:], id="b", index=0),
        call(ROME, "weather", id="c", index=1),
    ],
    "name last": [
        call(OSLO, id="a", index=0),
        call(None, "weather", index=0),
        call(ROME, "weather", index=1),
    ],
    "name in pieces": [call("", "wea", index=0), call(OSLO, "ther", index=0), call(ROME, "weather", index=1)],
    "objects as arguments": [
        call({"city": "Oslo"}, "weather", index=0),
        call({"city": "Rome"}, "weather", index=1),
    ],
}
ENDINGS = {"tool_calls": [delta("tool_calls")], "stop": [delta("stop"), "[DONE]"], "only done": ["[DONE]"]}

HELLO = json.dumps(delta("stop", content="héllo\u2028"), ensure_ascii=False).encode()
TEXTS = {
    "empty frames": [
        {},
        {"choices": []},
        {"choices": [{"delta": None}]},
        b"data:\n\n",
        "null",
        delta("stop", content="héllo\u2028"),
    ],
    "odd types": [
        delta(content=5, tool_calls="x"),
        {"choices": "x", "usage": []},
        delta("eos", content="héllo\u2028"),
    ],
    "comments and CRLF": [b": ping\r\n\r\nevent: x\r\nid: 1\r\ndata:" + HELLO + b"\r\n\r\n"],
    "no blank lines": [b"data: {}\ndata: " + HELLO + b"\ndata: [DONE]"],
    "no last line end": [b"data: " + HELLO],
    "data on two lines": [b"data: " + HELLO.replace(b"[", b"[\ndata: ") + b"\n\n"],
    "a byte at a time": [bytes([byte]) for byte in b"data: " + HELLO + b"\n\n"],
    "content as blocks": [delta("stop", content=[{"type": "text", "text": "héllo\u2028"}])],
    "the message again at the end": [
        delta(content="héllo\u2028"),
        {"choices": [{"message": {"content": "héllo\u2028"}, "finish_reason": "stop"}]},
    ],
}


def test_sloppy_tool_calls(server, provider, stream, subtests):
    for name, frames in TWO_CALLS.items():
        for ending, last_frames in ENDINGS.items():
            with subtests.test(f"{name}, {ending}"):
                provider.script(Raw(frames + last_frames))
                response = server.ask("Weather?", tools=[WEATHER], stream=stream)
                assert response["status"] == "completed"
                assert [(each["name"], each["arguments"]) for each in response.calls] == [
                    ("weather", OSLO),
                    ("weather", ROME),
                ]


def test_sloppy_framing(server, provider, subtests):
    for name, frames in TEXTS.items():
        with subtests.test(name):
            provider.script(Raw(frames))
            response = server.ask("hi")
            assert (response["status"], response.text) == ("completed", "héllo\u2028")


def test_a_server_that_ignores_stream(server, provider):
    body = {"choices": [{"message": {"role": "assistant", "content": "whole"}, "finish_reason": "stop"}]}
    provider.script(Raw([json.dumps(body, indent=2).encode()], "application/json"))
    assert server.ask("hi", stream=True).text == "whole"


@pytest.mark.parametrize(
    "frames",
    [
        [],
        ["[DONE]"],
        [b"<html>Sign in</html>"],
        [delta(content="a"), b'data: {"choi\n\n', delta("stop")],
        [call('{"p":', "f"), "[DONE]"],
    ],
    ids=["nothing", "only done", "a web page", "a broken frame", "half a call"],
)
def test_what_is_not_an_answer_fails(server, provider, frames):
    provider.script(Raw(frames))
    assert server.ask("hi")["error"]["type"] == "provider_cut_off"


@pytest.mark.parametrize(
    "frame",
    [
        {
            "usage": {
                "prompt_tokens": 1000,
                "completion_tokens": 7,
                "prompt_tokens_details": {"cached_tokens": 900},
            }
        },
        {"usage": {"prompt_tokens": 1000, "completion_tokens": 7, "prompt_cache_hit_tokens": 900}},
        {"usage": {"prompt_tokens": "1000", "completion_tokens": "7", "cached_tokens": "900"}},
        {"choices": [{"usage": {"prompt_tokens": 1000, "completion_tokens": 7, "cached_tokens": 900}}]},
        {
            "usage": {
                "prompt_tokens": 1000,
                "completion_tokens": 2,
                "total_tokens": 1007,
                "cached_tokens": 900,
            }
        },
    ],
)
def test_usage_in_each_shape_falls_into_disjoint_buckets(server, provider, frame):
    provider.script(Raw([delta("stop", content="ok"), frame, frame]))
    usage = server.ask("hi")["usage"]
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (1000, 900)
    assert (
        server.usage().items()
        >= {"calls": 1, "input_tokens": 100, "cache_read_tokens": 900, "output_tokens": 7}.items()
    )


def test_reasoning_details_go_back_as_whole_blocks(server, provider):
    provider.rules = "local"
    block = {"type": "reasoning.text", "index": 0}
    pieces = [block | {"text": "one "}, block | {"text": "two"}, block | {"signature": "sig"}]
    provider.script(
        Raw([*(delta(reasoning_details=[piece]) for piece in pieces), delta("stop", content="ok")])
    )
    server.ask("two", server.ask("one"))
    assert provider.requests[-1].messages[1]["reasoning_details"] == [
        block | {"text": "one two", "signature": "sig"}
    ]


@pytest.mark.parametrize("rules", ["mistral", "gemini", "deepseek", "kimi", "local", "openai"])
def test_a_history_from_elsewhere_is_made_valid_and_the_lesson_is_kept(server, provider, rules):
    provider.rules = "local"
    provider.script(Reply(calls=[Call("weather", id="call_" + "x" * 25), Call("weather")], reasoning="Hm."))
    asked = server.ask("Weather?", tools=[WEATHER])
    provider.rules = rules
    moved = server.ask("Never mind.", asked, tools=[WEATHER], model="unheard-of")
    refusals = sum(bool(request.refused) for request in provider.requests)
    assert server.ask("Thanks.", moved, tools=[WEATHER], model="unheard-of")["status"] == "completed"
    assert sum(bool(request.refused) for request in provider.requests) == refusals <= 1


def test_a_refusal_that_no_lesson_mends_is_not_repeated_for_ever(server, provider):
    provider.respond = lambda request: Failure(
        400, "stream_options and max_tokens: use max_completion_tokens"
    )
    assert server.post(input="hi").status_code == 400
    assert len(provider.requests) == 3
