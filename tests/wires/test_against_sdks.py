"""The makers' SDKs and our wires read the same bytes, and must find the same answer in them."""

import json
from typing import NamedTuple

import anthropic
import httpx2
import openai
import pytest

from respool.history.entries import Stop, UserMessage
from respool.history.parts import Text
from respool.history.usage import Usage
from respool.models.request import Request, Setup
from tests.scripted import Call, Raw, Reply
from tests.support.helpers import user
from tests.wires.bench import Bench

REPLIES = {
    "text": Reply('héllo 🌍\u2028"there"', chunk=2, input_tokens=1000, cached=900, cache_write=60),
    "calls": Reply("Looking.", [Call("a", {"city": "Tromsø"}), Call("b")], reasoning="Let me see.", chunk=3),
    "silent reasoning": Reply(calls=[Call("a")], reasoning="", redacted_thinking=True),
    "length": Reply("Once upon", finish="length"),
    "filtered": Reply("Once upon", finish="content_filter"),
}


class Reading(NamedTuple):
    text: str
    reasoning: str
    calls: list
    usage: Usage
    stop: Stop


def ours(draft):
    def joined(kind):
        return "".join(part.text for part in draft.parts if part.kind == kind)

    calls = draft.message("route", draft.stop).calls
    calls = [(call.provider_id, call.name, json.loads(call.arguments)) for call in calls]
    return Reading(joined("text"), joined("reasoning"), calls, draft.usage, draft.stop)


def openai_usage(prompt, details, output):
    written = details.cache_write_tokens or 0
    return Usage(prompt - details.cached_tokens - written, details.cached_tokens, written, output)


def by_chat_sdk(url, http):
    client = openai.OpenAI(base_url=url, api_key="none", http_client=http)
    with client.chat.completions.stream(model="m", messages=[user("hi")]) as stream:
        final = stream.until_done().current_completion_snapshot
    message, usage = final.choices[0].message, final.usage
    stops = {"length": Stop.LENGTH, "content_filter": Stop.FILTERED}
    return Reading(
        message.content or "",
        getattr(message, "reasoning_content", ""),
        [
            (call.id, call.function.name, json.loads(call.function.arguments))
            for call in message.tool_calls or []
        ],
        openai_usage(usage.prompt_tokens, usage.prompt_tokens_details, usage.completion_tokens),
        stops.get(final.choices[0].finish_reason, Stop.DONE),
    )


def by_anthropic_sdk(url, http):
    client = anthropic.Anthropic(base_url=url.removesuffix("/v1"), api_key="none", http_client=http)
    with client.messages.stream(model="m", max_tokens=99, messages=[user("hi")]) as stream:
        final = stream.get_final_message()
    usage = final.usage
    return Reading(
        "".join(block.text for block in final.content if block.type == "text"),
        "".join(block.thinking for block in final.content if block.type == "thinking"),
        [(block.id, block.name, block.input) for block in final.content if block.type == "tool_use"],
        Usage(
            usage.input_tokens,
            usage.cache_read_input_tokens,
            usage.cache_creation_input_tokens,
            usage.output_tokens,
        ),
        {"max_tokens": Stop.LENGTH, "refusal": Stop.FILTERED}.get(final.stop_reason, Stop.DONE),
    )


def by_responses_sdk(url, http):
    client = openai.OpenAI(base_url=url, api_key="none", http_client=http)
    with client.responses.stream(model="m", input="hi") as stream:
        final = list(stream)[-1].response
    usage, details = final.usage, final.incomplete_details
    calls = [item for item in final.output if item.type == "function_call"]
    return Reading(
        final.output_text,
        "".join(part.text for item in final.output if item.type == "reasoning" for part in item.summary),
        [(call.call_id, call.name, json.loads(call.arguments)) for call in calls],
        openai_usage(usage.input_tokens, usage.input_tokens_details, usage.output_tokens),
        {"max_output_tokens": Stop.LENGTH, "content_filter": Stop.FILTERED}[details.reason]
        if details
        else Stop.DONE,
    )


SDKS = {"chat": by_chat_sdk, "anthropic": by_anthropic_sdk, "responses": by_responses_sdk}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_the_sdk_reads_what_we_read(provider, wire, reply):
    bench, request = Bench(wire), Request(Setup(), (UserMessage((Text("hi"),)),))
    frames = bench.frames(request, reply)
    provider.script(Raw(frames))
    with httpx2.Client(trust_env=False, verify=False) as http:
        assert ours(bench.read(request, frames)) == SDKS[wire](provider.url, http)
