"""The Chat Completions wire."""

import secrets

from .frames import data_frame
from .script import ABSENT, new_id

CREATED = 1_700_000_000
ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


def error_body(failure):
    usual = "server_error" if failure.status >= 500 else "invalid_request_error"
    kind = failure.type or ERROR_TYPES.get(failure.status, usual)
    return {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}


def usage_body(usage):
    details = {"cached_tokens": usage.cache_read_tokens}
    if usage.cache_write_tokens:
        details["cache_write_tokens"] = usage.cache_write_tokens
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
        "prompt_tokens_details": details,
    }


def call_id(vendor, call, position):
    if vendor == "mistral":
        return secrets.token_hex(5)[:9]
    if vendor == "kimi":
        return f"{call.name}:{position}"
    return new_id("call_")


class Answer:
    """One reply, as a plain body or as a stream."""

    def __init__(self, reply, usage, request, provider):
        self.reply, self.usage, self.request = reply, usage, request
        self.envelope = {"id": new_id("chatcmpl-"), "created": CREATED, "model": request.model}
        self.calls = [
            call.id_field("id", call_id(provider.rules, call, position))
            | {"type": "function", "function": {"name": call.name, "arguments": call.argument_text}}
            for position, call in enumerate(reply.calls)
        ]
        if provider.rules == "gemini" and self.calls:
            signature = provider.sign((request.model, reply.calls[0].name))
            self.calls[0]["extra_content"] = {"google": {"thought_signature": signature}}
        # DeepSeek demands the field back on a turn with calls, so it never leaves it out of one.
        implied = provider.rules == "deepseek" and self.calls and reply.reasoning is ABSENT
        self.reasoning = "" if implied else reply.reasoning

    def body(self):
        reply = self.reply
        message = {"role": "assistant", "content": reply.text or None, "refusal": reply.refusal}
        if self.reasoning is not ABSENT:
            message[reply.reasoning_field] = self.reasoning
        if self.calls:
            message["tool_calls"] = self.calls
        choice = {"index": 0, "message": message | reply.extra, "finish_reason": reply.finish_reason}
        body = self.envelope | {"object": "chat.completion", "choices": [choice]}
        return body | ({"usage": usage_body(self.usage)} if self.usage else {})

    def frames(self):
        reply = self.reply
        yield self._delta(self._opening())
        yield from self._text_deltas(reply.reasoning_field, reply.reasoning_text or "")
        yield from self._text_deltas("content", reply.text)
        yield from self._text_deltas("refusal", reply.refusal or "")
        for index, call in enumerate(self.calls):
            yield from self._call_deltas(index, call)
        yield self._delta({}, finish=reply.finish_reason)
        if self.usage and (self.request.body.get("stream_options") or {}).get("include_usage"):
            yield data_frame(self._chunk(choices=[], usage=usage_body(self.usage)), usage=self.usage)
        if reply.done:
            yield data_frame("[DONE]")

    def error_frame(self, failure):
        return data_frame(failure.body or error_body(failure))

    def _opening(self):
        opening = {"role": "assistant", "content": "" if self.reply.text else None}
        if self.reasoning in (None, ""):
            opening[self.reply.reasoning_field] = self.reasoning
        return opening | self.reply.extra

    def _text_deltas(self, field, text):
        for piece in self.reply.pieces(text):
            yield self._delta({field: piece}, is_delta=True)

    def _call_deltas(self, index, call):
        header = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield self._delta({"tool_calls": [header]})
        for piece in self.reply.pieces(call["function"]["arguments"]):
            more = {"index": index, "function": {"arguments": piece}}
            yield self._delta({"tool_calls": [more]}, is_delta=True)

    def _delta(self, delta, finish=None, **tags):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return data_frame(self._chunk(choices=[choice]), **tags)

    def _chunk(self, **fields):
        return self.envelope | {"object": "chat.completion.chunk"} | fields
