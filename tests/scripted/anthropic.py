"""Anthropic's Messages wire."""

from dataclasses import replace

import orjson

from .frames import event_frame
from .rules import is_json
from .script import new_id
from .thinking import Thought, prefix_hashes, thinking_is_enabled

STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}
ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error_body(failure):
    usual = "api_error" if failure.status >= 500 else "invalid_request_error"
    kind = failure.type or ERROR_TYPES.get(failure.status, usual)
    return {"type": "error", "error": {"type": kind, "message": failure.message}}


def usage_field(usage):
    if usage is None:
        return {}
    counts = {
        "input_tokens": usage.input_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
    }
    return {"usage": counts}


def thinking_blocks(reply, request, provider):
    def sign(text):
        return provider.sign(Thought(request.model, text, prefix_hashes(request)[-1]))

    text = reply.reasoning_text
    if text is None and reply.calls and thinking_is_enabled(request) and not reply.redacted_thinking:
        text = ""  # the tool loop that opens here could not go on without a block
    if text is not None:
        yield {"type": "thinking", "thinking": text, "signature": sign(text)}
    if reply.redacted_thinking:
        yield {"type": "redacted_thinking", "data": sign(None)}


def tool_block(call):
    arguments = orjson.loads(call.argument_text) if is_json(call.argument_text) else {}
    return {"type": "tool_use", "name": call.name, "input": arguments} | call.id_field("id", new_id("toolu_"))


def delta_frame(index, delta, **tags):
    return event_frame({"type": "content_block_delta", "index": index, "delta": delta}, **tags)


class Answer:
    """One reply, as a plain body or as a stream."""

    def __init__(self, reply, usage, request, provider):
        self.reply, self.usage = reply, usage
        self.envelope = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": request.model}
        self.blocks = [
            *thinking_blocks(reply, request, provider),
            *({"type": "text", "text": text} for text in (reply.text, reply.refusal) if text),
            *map(tool_block, reply.calls),
        ]
        reason = STOP_REASONS.get(reply.finish_reason, reply.finish_reason)
        self.stop = {"stop_reason": "refusal" if reply.refusal else reason, "stop_sequence": None}

    def body(self):
        return self.envelope | {"content": self.blocks} | self.stop | usage_field(self.usage)

    def frames(self):
        yield self._message_start()
        yield event_frame({"type": "ping"})
        calls = iter(self.reply.calls)
        for index, block in enumerate(self.blocks):
            yield from self._block_frames(index, block, calls)
        final = {"usage": {"output_tokens": self.usage.output_tokens}} if self.usage else {}
        yield event_frame({"type": "message_delta", "delta": self.stop} | final, usage=self.usage)
        yield event_frame({"type": "message_stop"})

    def error_frame(self, failure):
        return event_frame(failure.body or error_body(failure))

    def _message_start(self):
        so_far = self.usage and replace(self.usage, output_tokens=min(1, self.usage.output_tokens))
        message = self.envelope | {"content": []} | dict.fromkeys(self.stop) | usage_field(so_far)
        return event_frame({"type": "message_start", "message": message}, usage=so_far)

    def _block_frames(self, index, block, calls):
        match block["type"]:
            case "text":
                unfilled, deltas = {"text": ""}, self._deltas("text_delta", "text", block["text"])
            case "thinking":
                unfilled = {"thinking": "", "signature": ""}
                deltas = self._deltas("thinking_delta", "thinking", block["thinking"])
            case "tool_use":
                unfilled = {"input": {}}
                deltas = self._deltas("input_json_delta", "partial_json", next(calls).argument_text)
            case _:
                unfilled, deltas = {}, []
        yield event_frame({"type": "content_block_start", "index": index, "content_block": block | unfilled})
        for delta in deltas:
            yield delta_frame(index, delta, is_delta=True)
        if "signature" in block:
            yield delta_frame(index, {"type": "signature_delta", "signature": block["signature"]})
        yield event_frame({"type": "content_block_stop", "index": index})

    def _deltas(self, kind, field, text):
        return [{"type": kind, field: piece} for piece in self.reply.pieces(text)]
