"""Entries as JSON. Fields that would be empty are left out: a page of entries is what a client loads first."""

from respool.context.abridging import abridged
from respool.context.excerpts import text_bytes
from respool.history.attachments import content_of, text_files, typed_text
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
from respool.text import clean
from respool.views.ids import run_ref


def entry_json(entry: Entry, run_uids: dict[int, str], *, whole: bool) -> JsonObject:
    """Unless `whole`, a tool's output is left out, and a very long entry is abridged."""
    run_uid = run_uids.get(entry.run_id or 0)
    run_id = run_uid and run_ref(run_uid)
    head: JsonObject = {"id": entry_ref(entry.id), "kind": entry.body.kind, "run_id": run_id}
    if whole or isinstance(entry.body, UserMessage):
        head["created_at"] = entry.created_at // 1000
    if whole:
        head["parent_id"] = entry.parent_id and entry_ref(entry.parent_id)
    shown = entry.body if whole or isinstance(entry.body, ToolResult) else abridged(entry.body)
    return head | body_json(shown, whole=whole) | _non_empty(abridged=shown is not entry.body)


def body_json(body: Body, *, whole: bool) -> JsonObject:
    match body:
        case UserMessage():
            attached = _non_empty(images=[*map(_image, images(body))], files=[*map(_file, files(body))])
            return {"role": body.role, "text": text_of(body)} | attached | _text_files(body, whole=whole)
        case AssistantMessage():
            reasoning = "".join(part.text for part in body.parts if isinstance(part, Reasoning))
            optional = _non_empty(reasoning=reasoning, calls=[*map(_call, body.calls)])
            return {"text": text_of(body), "stop": body.stop} | optional
        case ToolResult():
            size = body.whole.size if body.whole else text_bytes(body)
            output = _output(body) if whole else {}
            return {"call_id": body.call_id, "outcome": body.outcome, "bytes": size} | output
        case Compaction():
            return compaction_json(body)
        case Mask():
            hidden = [*map(entry_ref, body.result_ids)]
            return _non_empty(results=hidden, images=body.image_keys, signatures=body.signatures)
        case Tombstone():
            removed = [{"entry_id": entry_ref(each.entry_id), "item_id": each.item_id} for each in body.items]
            return {"removed": removed}


def compaction_json(compaction: Compaction) -> JsonObject:
    return {
        "trigger": compaction.trigger,
        "method": compaction.method,
        "tokens_before": compaction.tokens_before,
        "tokens_after": compaction.tokens_after,
        "summary": compaction.summary,
        "through_id": entry_ref(compaction.through_id),
    } | _non_empty(erased=compaction.is_erased)


def _output(result: ToolResult) -> JsonObject:
    data = result.whole and result.whole.data
    text = clean(data.decode(errors="replace")) if isinstance(data, bytes) else text_of(result)
    handle = result.whole and result.whole.handle
    return {"text": text} | _non_empty(images=[*map(_image, images(result))], handle=handle)


def _call(call: ToolCall) -> JsonObject:
    fields = {"call_id": call.call_id, "name": call.name, "arguments": call.arguments}
    return fields | _non_empty(cut_off=call.cut_off)


def _text_files(message: UserMessage, *, whole: bool) -> JsonObject:
    """A message's `text` holds its text files too, as a model gets them. This tells the two apart."""
    listed = [
        {"name": each.filename} | ({"text": content_of(each)} if whole else {})
        for each in text_files(message)
    ]
    return {"typed_text": typed_text(message), "text_files": listed} if listed else {}


def _file(file: File) -> JsonObject:
    return {"name": file.name} | _image(file)


def _image(image: Image | File) -> JsonObject:
    if image.blob is None:
        return {"url": image.url}
    return {"handle": image.blob.handle, "media_type": image.media_type, "bytes": image.blob.size}


def _non_empty(**fields: object) -> JsonObject:
    return {name: value for name, value in fields.items() if value}
