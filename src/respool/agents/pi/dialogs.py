"""What Pi's extensions ask: ours about each tool call, and the user's own about anything."""

import asyncio
from contextlib import suppress

import orjson

from respool.agents.external.channel import Channel
from respool.agents.external.permissions import declined, effect_of
from respool.agents.external.recorder import Recorder
from respool.safe_json import JsonObject, as_count, as_object, as_text, parse_object

_GATE = "respool:approve"
_SHELLS = ("bash", "powershell")
_READERS = ("read", "grep", "find", "ls")
_WRITERS = ("write", "edit")


def take(channel: Channel, record: Recorder, request: JsonObject, *, is_command: bool) -> None:
    """Answer a dialog, or record a notice. That is all the answer that a slash command gives."""
    if request.get("method") in ("select", "confirm", "input", "editor"):
        channel.answer(request.get("id"), _answer(channel, record, request))
    elif request.get("method") == "notify":
        notice = as_text(request.get("message"))
        if is_command:
            record.text(f"{notice}\n")
        elif request.get("notifyType") in ("warning", "error"):
            record.warn("agent_warning", notice)


async def _answer(channel: Channel, record: Recorder, request: JsonObject) -> None:
    milliseconds = as_count(request.get("timeout"))
    is_gate = request.get("title") == _GATE
    with suppress(TimeoutError):  # Pi has gone on by itself
        async with asyncio.timeout(milliseconds / 1000 if milliseconds else None):
            fields = await (_gate(record, request) if is_gate else _question(channel, record, request))
        await channel.program.send({"type": "extension_ui_response", "id": request.get("id")} | fields)


async def _gate(record: Recorder, request: JsonObject) -> JsonObject:
    call = parse_object(as_text(request.get("placeholder"))) or {}
    name, arguments = as_text(call.get("name")), as_object(call.get("input"))
    command = as_text(arguments.get("command")) if name in _SHELLS else None
    effect = effect_of(name, _READERS, _WRITERS)
    answer = await record.approve(as_text(call.get("id")), name, arguments, effect, command=command)
    return {"value": orjson.dumps({"allow": answer.is_allowed, "reason": answer.result}).decode()}


async def _question(channel: Channel, record: Recorder, request: JsonObject) -> JsonObject:
    text = "\n\n".join(filter(None, (as_text(request.get(name)) for name in ("title", "message", "prefill"))))
    choices = tuple(map(str, request.get("options") or ()))
    answer = await record.ask(None, "question", text, choices)
    if answer.result and not (answer.is_allowed or record.is_stopping):
        told = orjson.dumps(declined(text, answer.result)).decode()
        await channel.request({"type": "prompt", "message": f"/respool-tell {told}"})
    if request.get("method") == "confirm":
        is_no = (answer.result or "").strip().lower() in ("no", "n")
        return {"confirmed": answer.is_allowed and not is_no}
    return {"value": answer.result or ""} if answer.is_allowed else {"cancelled": True}
