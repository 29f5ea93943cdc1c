"""OpenAI's Responses wire."""

from typing import NamedTuple

from .chat import CREATED
from .frames import event_frame
from .script import new_id

INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}

# For each type of part: the family of events that streams it, and the field that holds its text.
PART_EVENTS = {
    "output_text": ("response.output_text", "text"),
    "refusal": ("response.refusal", "refusal"),
    "summary_text": ("response.reasoning_summary_text", "text"),
}


class Reasoning(NamedTuple):
    """What an `encrypted_content` stands for."""

    model: str
    id: str
    call_item_ids: list[str]


def usage_body(usage):
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt_tokens + usage.output_tokens,
    }


def reasoning_item(text, calls, request, provider):
    reasoning = Reasoning(request.model, new_id("rs_"), [call["id"] for call in calls])
    return {
        "type": "reasoning",
        "id": reasoning.id,
        "summary": [{"type": "summary_text", "text": text}] if text else [],
        "encrypted_content": provider.sign(reasoning),
    }


def message_item(reply):
    parts = [{"type": "output_text", "text": reply.text, "annotations": []}] if reply.text else []
    if reply.refusal:
        parts.append({"type": "refusal", "refusal": reply.refusal})
    return {
        "type": "message",
        "id": new_id("msg_"),
        "status": "completed",
        "role": "assistant",
        "content": parts,
    } | reply.extra


def call_item(call):
    item = {"type": "function_call", "id": new_id("fc_"), "status": "completed"}
    return (
        item
        | call.id_field("call_id", new_id("call_"))
        | {"name": call.name, "arguments": call.argument_text}
        | ({"namespace": call.namespace} if call.namespace else {})
    )


def output_items(reply, request, provider):
    calls = [call_item(call) for call in reply.calls]
    if reply.reasoning_text is not None:
        yield reasoning_item(reply.reasoning_text, calls, request, provider)
    if reply.text or reply.refusal:
        yield message_item(reply)
    yield from calls


class Answer:
    """One reply, as a plain body or as a stream."""

    def __init__(self, reply, usage, request, provider):
        self.reply, self.usage = reply, usage
        self.encrypts_late = provider.encrypts_late
        self.items = list(output_items(reply, request, provider))
        self.started = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": CREATED,
            "model": request.model,
            "status": "in_progress",
            "output": [],
            "tools": request.body.get("tools", []),
            "tool_choice": "auto",
            "parallel_tool_calls": True,
        } | dict.fromkeys(("error", "incomplete_details", "usage"))
        self.sequence_number = -1

    def body(self):
        body = self.started | {"status": "completed", "output": self.items}
        if self.reply.finish_reason not in ("stop", "tool_calls"):
            reason = INCOMPLETE_REASONS.get(self.reply.finish, self.reply.finish)
            body |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        return body | {"usage": self.usage and usage_body(self.usage)}

    def frames(self):
        yield self._event("response.created", {"response": self.started})
        yield self._event("response.in_progress", {"response": self.started})
        for index, item in enumerate(self.items):
            yield from self._item_frames(index, item)
        body = self.body()
        yield self._event(f"response.{body['status']}", {"response": body}, usage=self.usage)

    def error_frame(self, failure):
        if failure.body:
            return event_frame(failure.body)
        usual = "rate_limit_exceeded" if failure.status == 429 else "server_error"
        error = {"code": failure.code or usual, "message": failure.message}
        return self._event(
            "response.failed", {"response": self.started | {"status": "failed", "error": error}}
        )

    def _item_frames(self, index, item):
        where = {"output_index": index, "item_id": item["id"]}
        match item["type"]:
            case "reasoning":
                item = item | {"encrypted_content": ""} if self.encrypts_late else item
                unfilled = {"summary": [], "encrypted_content": item["encrypted_content"][:8]}
                filling = self._part_frames("reasoning_summary_part", "summary_index", item["summary"], where)
            case "message":
                unfilled = {"content": [], "status": "in_progress"}
                filling = self._part_frames("content_part", "content_index", item["content"], where)
            case "function_call":
                unfilled = {"arguments": "", "status": "in_progress"}
                named = where | {"name": item["name"]}
                filling = self._text_frames("response.function_call_arguments", "arguments", item, named)
        yield self._event("response.output_item.added", {"output_index": index, "item": item | unfilled})
        yield from filling
        yield self._event("response.output_item.done", {"output_index": index, "item": item})

    def _part_frames(self, kind, index_field, parts, item_position):
        for index, part in enumerate(parts):
            family, field = PART_EVENTS[part["type"]]
            where = item_position | {index_field: index}
            yield self._event(f"response.{kind}.added", where | {"part": part | {field: ""}})
            logprobs = {"logprobs": []} if part["type"] == "output_text" else {}
            yield from self._text_frames(family, field, part, where | logprobs)
            yield self._event(f"response.{kind}.done", where | {"part": part})

    def _text_frames(self, family, field, holder, where):
        for piece in self.reply.pieces(holder[field]):
            yield self._event(f"{family}.delta", where | {"delta": piece}, is_delta=True)
        yield self._event(f"{family}.done", where | {field: holder[field]})

    def _event(self, kind, fields, **tags):
        self.sequence_number += 1
        return event_frame({"type": kind, "sequence_number": self.sequence_number} | fields, **tags)
