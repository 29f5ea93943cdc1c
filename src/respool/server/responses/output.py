"""Items in OpenAI's shape, singly or a page at a time."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from fastapi import Depends, Query, Response

from respool.history.entries import AssistantMessage, Outcome, Stop, ToolResult, UserMessage, text_of
from respool.history.items import Item
from respool.history.parts import File, Image, InputPart, OutputPart, Reasoning, Refusal, Text, ToolCall
from respool.safe_json import JsonObject, as_text, parse_object
from respool.server.http.content import data_url
from respool.server.http.json_io import JsonResponse
from respool.server.responses import seals
from respool.server.responses.seals import Signatures
from respool.sessions.responses.items import ItemPage, Paging
from respool.sessions.responses.sealing import Sealer
from respool.text import clean


def render_items(items: Sequence[Item], sealer: Sealer | None = None) -> list[JsonObject]:
    """With a `sealer`, a provider's signatures go along in reasoning items."""
    return [each for item in items for each in (*_carrier(item, sealer), render_item(item, sealer))]


def render_item(item: Item, sealer: Sealer | None = None) -> JsonObject:
    message = item.message
    head = {"id": item.id, "status": "completed"}
    if isinstance(message, UserMessage):
        return head | {"type": "message", "role": message.role, "content": [*map(_input_part, message.parts)]}
    if isinstance(message, ToolResult):
        assert item.call
        return head | _result(item.call, message)
    last = item.parts[-1]
    ends_a_cut_step = last is message.parts[-1] and message.stop is not Stop.DONE
    is_cut = last.cut_off if isinstance(last, ToolCall) else ends_a_cut_step
    head["status"] = "incomplete" if is_cut else "completed"
    match last:
        case ToolCall():
            return head | _call(last, item.result)
        case Reasoning():
            return _reasoning(last, head, message.route, sealer)
    content = [_output_part(part) for part in item.parts if isinstance(part, Text | Refusal)]
    return head | {"type": "message", "role": "assistant", "content": content} | _phase(last)


def _carrier(item: Item, sealer: Sealer | None) -> Iterator[JsonObject]:
    """What is signed besides reasoning is known only once a step is whole, so it goes before the first call."""
    step = item.message
    if sealer and isinstance(step, AssistantMessage) and item.call and item.call is _first_shown_call(step):
        signatures = Signatures.of_step(step)
        if signatures.extra or signatures.parts:
            sealed = seals.seal_signatures(sealer, signatures)
            head = {"id": f"rs_{item.id.partition('_')[2]}s", "status": "completed", "type": "reasoning"}
            yield head | {"summary": [], "encrypted_content": sealed}


def _first_shown_call(step: AssistantMessage) -> ToolCall:
    return next(call for call in step.calls if call.kind != "withheld")


def _reasoning(part: Reasoning, head: JsonObject, route: str | None, sealer: Sealer | None) -> JsonObject:
    if seals.is_hosted(part):
        return head | (part.hosted or part.extra or {}) | {"id": head["id"]}
    summary = [{"type": "summary_text", "text": part.text}] if part.text else []
    item = head | {"type": "reasoning", "summary": summary}
    if sealer and route:
        item["encrypted_content"] = seals.seal_signatures(sealer, Signatures(route, own=part.extra))
    return item


def _call(call: ToolCall, result: ToolResult | None) -> JsonObject:
    if call.kind in ("mcp", "approval"):
        return _mcp(call, "mcp_approval_request" if call.kind == "approval" else "mcp_call", result)
    alias = call.alias
    named = {"call_id": call.call_id, "name": alias.name if alias else call.name}
    named |= {"namespace": alias.group} if alias and alias.group else {}
    if call.kind == "custom":
        text = as_text((parse_object(call.arguments) or {}).get("input"))
        return {"type": "custom_tool_call", **named, "input": text or call.arguments}
    return {"type": "function_call", **named, "arguments": call.arguments}


def _mcp(call: ToolCall, kind: str, result: ToolResult | None) -> JsonObject:
    assert call.alias
    item: JsonObject = {
        "type": kind,
        "server_label": call.alias.group,
        "name": call.alias.name,
        "arguments": call.arguments,
    }
    if kind != "mcp_call":
        return item
    if result and result.outcome is Outcome.OK:
        return item | {"output": text_of(result), "error": None}
    error = {"type": "mcp_tool_execution_error", "content": text_of(result) if result else "It did not run."}
    return item | {"output": None, "error": error, "status": "failed"}


def _result(call: ToolCall, result: ToolResult) -> JsonObject:
    if call.kind == "approval" and result.outcome is Outcome.DENIED:
        reason = text_of(result).partition("\n")[2] or None
        return {
            "type": "mcp_approval_response",
            "approval_request_id": call.id,
            "approve": False,
            "reason": reason,
        }
    if call.kind == "approval":
        return _mcp(call, "mcp_call", result) | {"approval_request_id": call.id}
    is_text = all(isinstance(part, Text) for part in result.parts)
    return {
        "type": "custom_tool_call_output" if call.kind == "custom" else "function_call_output",
        "call_id": call.call_id,
        "output": text_of(result) if is_text else [*map(_input_part, result.parts)],
    }


def _phase(part: OutputPart) -> JsonObject:
    phase = (part.phase or (part.extra or {}).get("phase")) if isinstance(part, Text) else None
    return {"phase": phase} if phase in ("commentary", "final_answer") else {}


def _output_part(part: Text | Refusal) -> JsonObject:
    if isinstance(part, Refusal):
        return {"type": "refusal", "refusal": part.text}
    annotations = list(part.annotations or ())
    return {"type": "output_text", "text": part.text, "annotations": annotations, "logprobs": []}


def _input_part(part: InputPart) -> JsonObject:
    match part:
        case Image():
            return {"type": "input_image", "image_url": _url_of(part), "detail": part.detail or "auto"}
        case File():
            source = "file_data" if part.blob else "file_url"
            return {"type": "input_file", "filename": part.name, source: _url_of(part)}
    return {"type": "input_text", "text": part.text}


async def _paging(
    after: Annotated[
        str | None, Query(max_length=512, description="The last item of the page before.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Literal["asc", "desc"] = "desc",
) -> Paging:
    return Paging(after and clean(after), limit, order == "asc")


PagingQuery = Annotated[Paging, Depends(_paging)]


async def list_reply(page: ItemPage) -> Response:
    """Items may hold images, so they are encoded in a thread. The SDK's types want the two ids to be text."""
    ids = [item.id for item in page.items] or [""]
    about = {"object": "list", "first_id": ids[0], "last_id": ids[-1], "has_more": page.has_more}
    return await asyncio.to_thread(lambda: JsonResponse(about | {"data": render_items(page.items)}))


def _url_of(part: Image | File) -> str:
    return data_url(part.media_type, part.blob.read()) if part.blob else part.url or ""
