"""Entries as JSON. Fields that would be empty are left out: a page of entries is what a client loads first."""

from respool.context.excerpts import text_bytes
from respool.history.entries import (
    AssistantMessage,
    Body,
    Compaction,
    Entry,
    Mask,
    Tombstone,
    ToolResult,
    UserMessage,
    files,
    images,
    text_of,
)
from respool.history.ids import entry_ref
from respool.history.parts import File, Image, Reasoning, ToolCall
from respool.safe_json import JsonObject
from respool.server.http.ids import run_ref
from respool.text import clean


def entry_json(entry: Entry, run_uids: dict[int, str], *, whole: bool) -> JsonObject:
    """Unless `whole`, a tool's output is left out."""
    run_uid = run_uids.get(entry.run_id or 0)
    head: JsonObject = {
        "id": entry_ref(entry.id),
        "kind": entry.body.kind,
        "run_id": run_uid and run_ref(run_uid),
    }
    if whole or isinstance(entry.body, UserMessage):
        head["created_at"] = entry.created_at // 1000
    if whole:
        head["parent_id"] = entry.parent_id and entry_ref(entry.parent_id)
    return head | body_json(entry.body, whole=whole)


def body_json(body: Body, *, whole: bool) -> JsonObject:
    match body:
        case UserMessage():
            return {"role": body.role, "text": text_of(body)} | _filled(
                images=[*map(_image, images(body))], files=[*map(_file, files(body))]
            )
        case AssistantMessage():
            reasoning = "".join(part.text for part in body.parts if isinstance(part, Reasoning))
            return {"text": text_of(body), "stop": body.stop} | _filled(
                reasoning=reasoning, calls=[*map(_call, body.calls)]
            )
        case ToolResult():
            size = body.whole.size if body.whole else text_bytes(body)
            return {"call_id": body.call_id, "outcome": body.outcome, "bytes": size} | (
                _output(body) if whole else {}
            )
        case Compaction():
            return compaction_json(body)
        case Mask():
            hidden = [*map(entry_ref, body.result_ids)]
            return _filled(results=hidden, images=body.image_keys, signatures=body.signatures)
        case Tombstone():
            return {
                "removed": [
                    {"entry_id": entry_ref(each.entry_id), "item_id": each.item_id} for each in body.items
                ]
            }


def compaction_json(compaction: Compaction) -> JsonObject:
    return {
        "trigger": compaction.trigger,
        "method": compaction.method,
        "tokens_before": compaction.tokens_before,
        "tokens_after": compaction.tokens_after,
        "summary": compaction.summary,
        "through_id": entry_ref(compaction.through_id),
    }


def _output(result: ToolResult) -> JsonObject:
    data = result.whole and result.whole.data
    text = clean(data.decode(errors="replace")) if isinstance(data, bytes) else text_of(result)
    return {"text": text} | _filled(
        images=[*map(_image, images(result))], handle=result.whole and result.whole.handle
    )


def _call(call: ToolCall) -> JsonObject:
    return {"call_id": call.call_id, "name": call.name, "arguments": call.arguments} | _filled(
        cut_off=call.cut_off
    )


def _file(file: File) -> JsonObject:
    return {"name": file.name} | _image(file)


def _image(image: Image | File) -> JsonObject:
    if image.blob is None:
        return {"url": image.url}
    return {"handle": image.blob.handle, "media_type": image.media_type, "bytes": image.blob.size}


def _filled(**fields: object) -> JsonObject:
    return {name: value for name, value in fields.items() if value}
