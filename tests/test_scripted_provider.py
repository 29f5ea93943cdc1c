"""The scripted provider is what other tests trust, so the official SDKs and bad histories check it here."""

import base64
import json
import struct
import subprocess
import sys
import threading
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest

from tests.scripted import ABSENT, Call, Failure, Provider, Raw, Reply, Usage

PATHS = {"anthropic": "/messages", "responses": "/responses"}
WIRES = ("openai", "anthropic", "responses")
FULL_REPLY = Reply(
    "héllo 🌍",
    [Call("f", {"a": 1}), Call("g")],
    reasoning="hmm",
    chunk=2,
    input_tokens=1000,
    cached=900,
    output_tokens=7,
)
FULL_USAGE = Usage(calls=1, input_tokens=100, cache_read_tokens=900, output_tokens=7)
USER = {"role": "user", "content": "hi"}
ASSISTANT = {"role": "assistant", "content": "hello"}
SYSTEM = {"role": "system", "content": "be brief"}
THINKING = {"type": "enabled", "budget_tokens": 1024}
CACHED = {"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}}

both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
every_wire = pytest.mark.parametrize("vendor", WIRES)


@pytest.fixture(scope="module")
def running():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(running):
    running.reset()
    return running


@pytest.fixture(scope="module")
def http(running):
    with httpx2.Client(base_url=running.url, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def openai_sdk(running, http):
    return openai.OpenAI(base_url=running.url, api_key="dummy", max_retries=0, http_client=http)


@pytest.fixture(scope="module")
def anthropic_sdk(running, http):
    url = running.url.removesuffix("/v1")
    return anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0, http_client=http)


def request_for(vendor, messages=(USER,), **fields):
    body = {"model": "m", "max_tokens": 2048, "input" if vendor == "responses" else "messages": messages}
    return {
        "method": "POST",
        "url": PATHS.get(vendor, "/chat/completions"),
        "content": json.dumps(body | fields),
    }


@pytest.fixture
def ask(provider, http):
    def ask(vendor, messages=(USER,), **fields):
        if vendor not in PATHS:
            provider.rules = vendor
        return http.request(**request_for(vendor, messages, **fields))

    return ask


# The official SDKs


@both_ways
def test_the_openai_sdk_reads_chat(provider, openai_sdk, streamed):
    provider.script(FULL_REPLY)
    completions = openai_sdk.chat.completions
    if streamed:
        with completions.stream(model="m", messages=[USER], stream_options={"include_usage": True}) as stream:
            completion = stream.get_final_completion()
    else:
        completion = completions.create(model="m", messages=[USER])

    message, usage = completion.choices[0].message, completion.usage
    assert (message.content, message.reasoning_content) == (FULL_REPLY.text, "hmm")
    assert [call.function.arguments for call in message.tool_calls] == ['{"a": 1}', "{}"]
    assert completion.choices[0].finish_reason == "tool_calls"
    assert (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (1000, 900)
    assert provider.billed == FULL_USAGE


@both_ways
def test_the_anthropic_sdk_reads_messages(provider, anthropic_sdk, streamed):
    provider.script(FULL_REPLY)
    if streamed:
        with anthropic_sdk.messages.stream(model="m", messages=[USER], max_tokens=99) as stream:
            message = stream.get_final_message()
    else:
        message = anthropic_sdk.messages.create(model="m", messages=[USER], max_tokens=99)

    thinking, text, *calls = message.content
    assert (thinking.thinking, text.text, message.stop_reason) == ("hmm", FULL_REPLY.text, "tool_use")
    assert thinking.signature in provider.issued
    assert [call.input for call in calls] == [{"a": 1}, {}]
    usage = message.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (100, 900, 7)
    assert provider.billed == FULL_USAGE


@both_ways
def test_the_openai_sdk_reads_responses(provider, openai_sdk, streamed):
    provider.script(FULL_REPLY)
    if streamed:
        with openai_sdk.responses.stream(model="m", input="hi") as stream:
            deltas = [event for event in stream if event.type == "response.output_text.delta"]
            response = stream.get_final_response()
        assert deltas[-1].snapshot == FULL_REPLY.text
    else:
        response = openai_sdk.responses.create(model="m", input="hi")

    reasoning, _, *calls = response.output
    assert (reasoning.summary[0].text, response.output_text) == ("hmm", FULL_REPLY.text)
    assert [call.arguments for call in calls] == ['{"a": 1}', "{}"]
    assert (response.usage.input_tokens, response.usage.input_tokens_details.cached_tokens) == (1000, 900)
    assert provider.billed == FULL_USAGE


# Rules. Each case spoils a good history: the user's turn, the provider's own two calls, and their results.


def chat_history(reply):
    message = reply["choices"][0]["message"]
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": "done"} for call in message["tool_calls"]
    ]
    return [USER, message, *results]


def anthropic_history(reply):
    calls = reply["content"][-2:]
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "done"} for call in calls]
    return [USER, {"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results}]


def responses_history(reply):
    calls = reply["output"][-2:]
    results = [
        {"type": "function_call_output", "call_id": call["call_id"], "output": "done"} for call in calls
    ]
    return [USER, *reply["output"], *results]


@pytest.fixture
def good_history(provider, ask):
    def good_history(vendor, **options):
        reasoning = "hmm" if vendor in PATHS else ABSENT
        provider.script(Reply("on it", [Call("f"), Call("g")], reasoning=reasoning, **options))
        build = {"anthropic": anthropic_history, "responses": responses_history}.get(vendor, chat_history)
        history = build(ask(vendor).json())
        assert ask(vendor, history).status_code == 200, provider.requests[-1].refused
        return history

    return good_history


def put(path, value):
    """An edit that sets what a dotted path names or, given ABSENT, deletes it."""

    def edit(history):
        *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
        holder = edited = json.loads(json.dumps(history))
        for key in parents:
            holder = holder[key]
        if value is ABSENT:
            del holder[last]
        else:
            holder[last] = value
        return edited

    return edit


def drop(path):
    return put(path, ABSENT)


def add(*messages):
    return lambda history: [*history, *messages]


def repeat(start, stop=None):
    return lambda history: history + history[start:stop]


def rename_first_call(new_id):
    def edit(history):
        result = history[-2] if history[-1].get("role") != "user" else history[-1]["content"][0]
        old_id = result.get("tool_call_id") or result.get("call_id") or result["tool_use_id"]
        return json.loads(json.dumps(history).replace(old_id, new_id))

    return edit


def png(side=1, padding=0):
    data = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, 1) + bytes(padding) + b"IEND"
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


CORRUPT_PNG = {"type": "image", "source": png()["source"] | {"data": "AAAA"}}
SIGNATURE = "1.tool_calls.0.extra_content.google.thought_signature"

BAD_HISTORIES = [
    *[(vendor, put("0.content", " \n\u200b"), "non-whitespace") for vendor in WIRES],
    *[(vendor, put("0.content", "\ud83d"), "not valid JSON") for vendor in WIRES],
    *[(vendor, put("0.content", "a\0"), "NUL") for vendor in WIRES],
    ("openai", drop("0.role"), "missing or mistyped"),
    ("openai", put("0.role", "robot"), "Invalid value for 'role'"),
    ("openai", put("2.content", ""), "non-whitespace"),
    ("openai", drop("3"), "must be followed by tool messages"),
    ("openai", put("2", USER), "must be followed by tool messages"),
    ("openai", drop("1"), "must be a response"),
    ("openai", repeat(3), "must be a response"),
    ("openai", repeat(1), "Duplicate"),
    ("openai", rename_first_call("x" * 41), "too long"),
    ("openai", rename_first_call(""), "'id' is required"),
    ("openai", put("1.tool_calls.0.function.arguments", {}), "must be a string"),
    ("openai", add({"role": "assistant", "content": None}), "needs content"),
    ("openai", add(ASSISTANT | {"tool_calls": []}), "empty array"),
    ("openai", put("2.content", [{"type": "image_url", "image_url": {"url": "data:,"}}]), "Image URLs"),
    ("openai", put("1.reasoning_content", ""), "Extra inputs"),
    ("deepseek", drop("1.reasoning_content"), "must be passed back"),
    ("deepseek", put("1.tool_calls.0.function.arguments", '{"p":'), "valid JSON"),
    ("mistral", rename_first_call("call_1234"), "length of 9"),
    ("mistral", add(USER), "after role 'tool'"),
    ("mistral", add(ASSISTANT), "Expected last role"),
    ("gemini", drop(SIGNATURE), "missing a thought_signature"),
    ("gemini", put(SIGNATURE, "forged"), "Corrupted"),
    ("gemini", drop("0"), "starts with a user"),
    ("gemini", put("3", USER), "must be followed by tool messages"),
    ("kimi", put("1.content", ""), "text content is empty"),
    ("local", add(SYSTEM), "at the beginning"),
    ("local", put("0.role", "developer"), "developer"),
    ("local", put("1.content", None), "must be a string"),
    ("anthropic", add(SYSTEM), "Unexpected role"),
    ("anthropic", drop("0"), "first message"),
    ("anthropic", drop("2"), "without `tool_result`"),
    ("anthropic", put("2.content.0", CACHED), "without `tool_result`"),
    ("anthropic", repeat(2), "unexpected `tool_use_id`"),
    ("anthropic", repeat(1), "must be unique"),
    ("anthropic", rename_first_call("f:0"), "should match pattern"),
    ("anthropic", put("1.content.2.input", "{}"), "valid dictionary"),
    ("anthropic", put("2.content.0.content", ""), "non-whitespace"),
    ("anthropic", put("0.content", [CACHED] * 5), "maximum of 4"),
    ("anthropic", put("0.content", [png(padding=4_000_000)]), "5 MB"),
    ("anthropic", put("0.content", [png()] * 101), "too many images"),
    ("anthropic", put("0.content", [png(2100)] + [png()] * 20), "2000 pixels"),
    ("anthropic", put("2.content.0.content", [CORRUPT_PNG]), "Could not process"),
    ("anthropic", drop("1.content.0.signature"), "Invalid `signature`"),
    ("anthropic", put("1.content.0.thinking", "edited"), "Invalid `signature`"),
    ("responses", drop("6"), "No tool output"),
    ("responses", drop("4"), "No tool call"),
    ("responses", rename_first_call("x" * 65), "too long"),
    ("responses", put("3.id", "call_1"), "begins with 'fc'"),
    ("responses", drop("1"), "required 'reasoning' item"),
    ("responses", drop("1.summary"), "summary"),
    ("responses", put("2", USER), "required following item"),
    ("responses", put("1.encrypted_content", "forged"), "could not be verified"),
    ("responses", put("2.content.0.type", "input_text"), "Invalid value"),
    ("responses", repeat(2, 3), "Duplicate item"),
    ("responses", put("5.output", " "), "non-whitespace"),
]

TOLERATED_HISTORIES = [
    ("openai", put("0.content", r"spelled out: \u0000")),
    ("openai", put("1.content", None)),
    ("gemini", put(SIGNATURE, "skip_thought_signature_validator")),
    ("kimi", repeat(1)),
    ("local", put("1.content", "")),
    ("anthropic", put("0.content", [png(2100)] + [png()] * 19)),
    ("anthropic", put("0.content", [CACHED] * 4)),
    ("anthropic", drop("1.content.0")),
    ("responses", drop("1.id")),
]


@pytest.mark.parametrize(
    ("vendor", "spoil", "reason"),
    BAD_HISTORIES,
    ids=[f"{vendor}: {reason}" for vendor, _, reason in BAD_HISTORIES],
)
def test_a_bad_history_is_refused(provider, ask, good_history, vendor, spoil, reason):
    response = ask(vendor, spoil(good_history(vendor)))

    assert response.status_code == 400
    assert reason in response.json()["error"]["message"] == provider.requests[-1].refused
    assert provider.billed.calls == 2


@pytest.mark.parametrize(("vendor", "edit"), TOLERATED_HISTORIES)
def test_a_history_at_the_edge_of_a_rule_is_accepted(ask, good_history, vendor, edit):
    assert ask(vendor, edit(good_history(vendor))).status_code == 200


@pytest.mark.parametrize("vendor", ["gemini", "anthropic", "responses"])
def test_signed_reasoning_is_refused_by_another_model(ask, good_history, vendor):
    assert ask(vendor, good_history(vendor), model="another").status_code == 400


def test_anthropic_needs_max_tokens(ask):
    assert "max_tokens" in ask("anthropic", max_tokens=None).text


def test_an_open_tool_loop_must_begin_with_thinking(ask, good_history):
    history = good_history("anthropic")
    stripped = drop("1.content.0")(history)

    assert ask("anthropic", history, thinking=THINKING).status_code == 200
    assert "Expected `thinking`" in ask("anthropic", stripped, thinking=THINKING).text
    assert ask("anthropic", [*stripped, ASSISTANT, USER], thinking=THINKING).status_code == 200


def test_a_bound_signature_covers_the_prefix_but_not_cache_markers(provider, ask, good_history):
    provider.bind_prefix = True
    history = good_history("anthropic", redacted_thinking=True)

    assert ask("anthropic", put("0.content", [CACHED])(history)).status_code == 200
    assert "different conversation" in ask("anthropic", put("0.content", "edited")(history)).text
    assert "different conversation" in ask("anthropic", history, system="new").text
    assert "Invalid `data`" in ask("anthropic", put("1.content.1.data", "forged")(history)).text


@pytest.mark.parametrize(("policy", "statuses"), [("required", [200, 400]), ("refused", [404, 200])])
def test_reasoning_ids_can_be_required_or_refused(provider, ask, good_history, policy, statuses):
    history = good_history("responses")
    provider.reasoning_ids = policy

    assert [ask("responses", sent).status_code for sent in (history, drop("1.id")(history))] == statuses


@pytest.mark.parametrize(
    ("vendor", "wording"),
    [
        ("openai", "maximum context length is 100 tokens"),
        ("gemini", "exceeds the maximum"),
        ("mistral", "too large for model with 100 maximum context length"),
        ("local", "exceed_context_size_error"),
        ("anthropic", "prompt is too long: 104 tokens > 100 maximum"),
        ("responses", "context_length_exceeded"),
        ("ollama", '"prompt_tokens":50'),
    ],
)
def test_overflow_comes_in_the_vendors_words(provider, ask, vendor, wording):
    provider.window = 100
    response = ask(vendor, [{"role": "user", "content": "word" * 100}])

    assert wording in response.text
    assert response.status_code == (200 if vendor == "ollama" else 400)


# Delivery


@every_wire
def test_a_cut_stream_ends_cleanly_after_its_deltas(provider, ask, vendor):
    provider.script(Reply("①②③", chunk=1, cut_after=2))
    stream = ask(vendor, stream=True, stream_options={"include_usage": True}).text

    assert "②" in stream.split("data:")[-1]
    assert provider.billed == (Usage(1, 5, output_tokens=1) if vendor == "anthropic" else Usage())


@every_wire
def test_an_error_can_arrive_inside_a_200(provider, ask, vendor):
    provider.script(Reply("①②③", chunk=1, error_after=(1, Failure(529, "Overloaded"))))
    response = ask(vendor, stream=True)

    *_, delta, error = response.text.split("data:")
    assert (response.status_code, "①" in delta, "Overloaded" in error) == (200, True, True)


@both_ways
@pytest.mark.parametrize("cut_after", [None, 1])
def test_an_abort_drops_the_connection(provider, ask, streamed, cut_after):
    provider.script(Reply("abc", cut_after=cut_after, abort=True))

    with pytest.raises(httpx2.RemoteProtocolError):
        ask("openai", stream=streamed)
    assert not provider.requests[0].disconnected


def test_a_stall_lasts_until_the_client_hangs_up(provider, http):
    provider.script(Reply("①②", chunk=1, stall_after=1))
    with http.stream(**request_for("openai", stream=True)) as response:
        assert any("①" in line for line in response.iter_lines())

    provider.wait_for_disconnect(provider.wait_for_requests(1))


def test_a_gate_holds_the_reply_back(provider, ask):
    gate = threading.Event()
    provider.script(Reply("late", gate=gate))
    client = threading.Thread(target=ask, args=["openai"])
    client.start()
    request = provider.wait_for_requests(1)
    assert provider.billed == Usage()

    gate.set()
    client.join()
    assert (provider.billed.calls, request.disconnected) == (1, False)


@both_ways
def test_absent_null_and_empty_reasoning_stay_distinct(provider, ask, streamed):
    provider.script(Reply("a"), Reply("a", reasoning=None), Reply("a", reasoning=""))

    assert "reasoning_content" not in ask("openai", stream=streamed).text
    assert '"reasoning_content":null' in ask("openai", stream=streamed).text
    assert '"reasoning_content":""' in ask("openai", stream=streamed).text


def test_the_queue_comes_first_and_then_respond(provider, ask):
    provider.script(Failure(429, "slow down", retry_after=1), Raw([{"a": 1}, b": ping\n\n"]))
    provider.respond = lambda request: Reply(request.system.upper())

    assert ask("openai").headers["Retry-After"] == "1"
    assert ask("openai").text == 'data: {"a":1}\n\n: ping\n\n'
    assert "BE BRIEF" in ask("openai", [SYSTEM, USER]).text
    provider.reset()
    assert '"ok"' in ask("openai").text


def test_the_key_and_the_announced_window(provider, ask, http):
    assert "meta" not in http.get("/models").text
    provider.key, provider.window, provider.announce_window = "secret", 4096, True

    assert ask("openai").status_code == 401
    for headers in ({"Authorization": "Bearer secret"}, {"x-api-key": "secret"}):
        assert http.get("/models", headers=headers).json()["data"][0]["meta"] == {"n_ctx": 4096}


def test_the_standalone_model_answers_and_keeps_stats(http):
    command = [sys.executable, "-m", "tests.scripted", "--no-record", "--no-rules"]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip()
            body = request_for("openai", [SYSTEM, USER])["content"]
            reply = http.post(f"{url}/chat/completions", content=body).json()
            stats = http.get(url.removesuffix("/v1") + "/stats").json()
        finally:
            process.terminate()

    assert len(reply["choices"][0]["message"]["content"]) == 400
    assert reply["usage"]["prompt_tokens"] == len(body) // 4
    assert stats == {"calls": 1, "last_bytes": len(body), "last_messages": 2}
    assert process.returncode == 0
