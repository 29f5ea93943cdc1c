"""An agent's request for permission, as an approval, a plan or a question."""

import asyncio

from acp import schema

from respool.agents.acp.calls import CHANGES_FILES, Call
from respool.agents.external.permissions import NOT_ANSWERED, ask_each
from respool.agents.external.recorder import NO_REASON, Recorder
from respool.history.approvals import Answer
from respool.safe_json import JsonObject, as_object, as_objects
from respool.tools.base import Effect

CANCELLED: JsonObject = {"outcome": {"outcome": "cancelled"}}


async def decide(
    title: str, record: Recorder, call: Call, request: schema.RequestPermissionRequest
) -> JsonObject:
    """Only "once" is ever chosen: after "always" the agent would not ask again, and our rules would not apply."""
    # Of several ways to accept a plan, the last is the one that grants least.
    options = {each.kind: each.option_id for each in request.options}
    refusal = _selected(options["reject_once"]) if "reject_once" in options else CANCELLED
    if "allow_once" not in options:
        record.warn(
            "agent_cannot_allow_once", f"{title} offered no way to allow a call once, so it was refused."
        )
        return refusal
    allowed = _selected(options["allow_once"])
    if questions := as_objects(as_object(request.tool_call.field_meta).get("qwenQuestions")):
        answers = await ask_each(record, call.key, questions)
        if isinstance(answers, list):
            return allowed | {"answers": {str(index): each for index, each in enumerate(answers)}}
        answer = Answer(False, None if answers == NOT_ANSWERED else answers)
    else:
        answer = await _answer(record, call)
    if record.is_stopping:
        return CANCELLED
    if answer.is_allowed:
        return allowed
    if answer.result and answer.result != NO_REASON:
        await _keep_reason(title, record, call, answer.result)
    return refusal


async def _keep_reason(title: str, record: Recorder, call: Call, reason: str) -> None:
    """The next message takes it from the history. That plan mode refuses a change is worth no warning."""
    await record.declined(call.key, reason)
    if call.kind == "switch_mode" or not record.is_planning:
        message = f"{title} was told of the refusal, and gets the reason with your next message: {reason}"
        record.warn("reason_not_delivered", message)


async def _answer(record: Recorder, call: Call) -> Answer:
    """What an agent sees fit to ask about never counts as a mere read, which would need nobody."""
    if call.kind == "switch_mode":
        return await record.ask(call.key, "plan", call.text or call.title)
    tool, arguments = await asyncio.to_thread(call.described)
    effect: Effect = "write" if call.diffs or call.kind in CHANGES_FILES else "execute"
    text = call.text or (None if call.diffs or call.command else call.title)
    return await record.approve(call.key, tool, arguments, effect, command=call.command, text=text or None)


def _selected(option_id: str) -> JsonObject:
    return {"outcome": {"outcome": "selected", "optionId": option_id}}
