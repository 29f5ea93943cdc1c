"""Deterministic token counts, and the usage that is reported from them."""

import math
from dataclasses import dataclass

import orjson

BYTES_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 4
TOKENS_PER_IMAGE = 800


@dataclass(frozen=True)
class Usage:
    """Token buckets that do not overlap, and the number of calls that reported them."""

    calls: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    @property
    def prompt_tokens(self):
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    def __add__(self, other):
        return Usage(**{name: count + getattr(other, name) for name, count in vars(self).items()})


def text_tokens(text):
    return math.ceil(len(text.encode(errors="surrogatepass")) / BYTES_PER_TOKEN)


def prompt_tokens(request, scale):
    tools = request.body.get("tools")
    tokens = (
        text_tokens(request.text)
        + text_tokens(orjson.dumps(tools).decode() if tools else "")
        + TOKENS_PER_MESSAGE * len(request.messages)
        + TOKENS_PER_IMAGE * len(request.images)
    )
    return math.ceil(tokens * scale)


def reply_tokens(reply, scale):
    calls = "".join(call.name + call.argument_text for call in reply.calls)
    written = (reply.reasoning_text or "") + reply.text + (reply.refusal or "") + calls
    return math.ceil(text_tokens(written) * scale)


def usage_of(reply, counted_prompt, scale):
    """The usage to report for a reply, with its overrides applied; None when it reports none."""
    if not reply.usage:
        return None
    prompt = counted_prompt if reply.input_tokens is None else reply.input_tokens
    return Usage(
        calls=1,
        input_tokens=max(0, prompt - reply.cached - reply.cache_write),
        cache_read_tokens=reply.cached,
        cache_write_tokens=reply.cache_write,
        output_tokens=reply_tokens(reply, scale) if reply.output_tokens is None else reply.output_tokens,
    )
