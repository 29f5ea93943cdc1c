"""JSON-RPC with Codex's app server: our calls, and our answers to its requests and its child agents'."""

from collections.abc import Awaitable, Callable

from respool.agents.codex.items import call_of, script_of
from respool.agents.external.channel import Channel
from respool.agents.external.driver import AgentError, ConversationLost
from respool.agents.external.recorder import NO_REASON, Recorder
from respool.history.approvals import Answer
from respool.safe_json import JsonObject, as_object, as_objects, as_text
from respool.text import clean, one_line

_LOST = ("no rollout found", "turn not found", "thread not found", "missing source rollout")
_NO_SUCH_METHOD = -32601
_SUBJECT_LENGTH = 200

# The result for Codex, and the user's answers by what they were about.
Handled = tuple[JsonObject, dict[str, Answer]]


async def call(channel: Channel, method: str, **params: object) -> JsonObject:
    given = {name: value for name, value in params.items() if value is not None}
    reply = await channel.request({"method": method, "params": given})
    if "error" in reply:
        reason = clean(as_text(as_object(reply["error"]).get("message")))
        if any(sign in reason for sign in _LOST):
            raise ConversationLost(f"Codex no longer has this conversation: {reason}.")
        raise AgentError(f"Codex refused `{method}`: {reason}")
    return as_object(reply.get("result"))


async def answer(channel: Channel, record: Recorder, request: JsonObject, item: JsonObject) -> None:
    """Answer a request. `item` is the one that it is about, if that has been announced."""
    if handler := _HANDLERS.get(as_text(request.get("method"))):
        params = as_object(request.get("params"))
        result, answers = await handler(record, params, item)
        for subject, given in answers.items():
            await _pass_on_reason(channel, record, params.get("threadId"), subject, given)
        reply = {"result": result}
    else:
        reply = {"error": {"code": _NO_SUCH_METHOD, "message": "Respool does not answer this request."}}
    await channel.program.send({"id": request["id"]} | reply)


async def _pass_on_reason(
    channel: Channel, record: Recorder, thread_id: object, subject: str, given: Answer
) -> None:
    """Codex's refusals take no reason, so it goes into the thread as a message, before the model is asked again."""
    if given.is_allowed or given.result in (None, "", NO_REASON) or record.is_stopping:
        return
    text = f"This was declined: {one_line(subject, _SUBJECT_LENGTH)}\nThe answer to it was: {given.result}"
    message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
    try:
        await call(channel, "thread/inject_items", threadId=thread_id, items=[message])
    except AgentError as error:
        record.warn("reason_not_delivered", f"The model was not told why a call was denied. {error.message}")


async def _command(record: Recorder, params: JsonObject, item: JsonObject) -> Handled:
    """Input for a running command, or a way to the network, is not what a rule about that command allows."""
    command = script_of(as_text(params.get("command") or item.get("command")))
    is_plain = params.get("kind", "command") == "command" and not params.get("networkApprovalContext")
    details = ("cwd", "networkApprovalContext", "additionalPermissions")
    more = {name: params[name] for name in details if params.get(name)}
    given = await record.approve(
        params.get("itemId"),
        "exec_command",
        {"command": command} | more,
        "execute",
        command=command if is_plain else None,
        text=as_text(params.get("reason")) or None,
    )
    return {"decision": "accept" if given.is_allowed else "decline"}, {command: given}


async def _patch(record: Recorder, params: JsonObject, item: JsonObject) -> Handled:
    name, arguments = call_of(item) or ("apply_patch", {})
    reason = as_text(params.get("reason")) or None
    given = await record.approve(params.get("itemId"), name, arguments, "write", text=reason)
    return {"decision": "accept" if given.is_allowed else "decline"}, {name: given}


async def _permissions(record: Recorder, params: JsonObject, item: JsonObject) -> Handled:
    wanted = as_object(params.get("permissions"))
    reason = as_text(params.get("reason")) or None
    given = await record.approve(None, "request_permissions", wanted, "execute", text=reason)
    return {"permissions": wanted if given.is_allowed else {}, "scope": "turn"}, {
        "request_permissions": given
    }


async def _questions(record: Recorder, params: JsonObject, item: JsonObject) -> Handled:
    answers, asked = {}, {}
    for question in as_objects(params.get("questions")):
        choices = tuple(as_text(option.get("label")) for option in as_objects(question.get("options")))
        text = as_text(question.get("question"))
        given = asked[text] = await record.ask(None, "question", text, choices)
        chosen = [given.result] if given.is_allowed and given.result else []
        answers[as_text(question.get("id"))] = {"answers": chosen}
    return {"answers": answers}, asked


async def _elicitation(record: Recorder, params: JsonObject, item: JsonObject) -> Handled:
    """Codex asks about an MCP tool in this way too. A form with fields is declined."""
    meta, message = as_object(params.get("_meta")), as_text(params.get("message"))
    if as_object(params.get("requestedSchema")).get("properties"):
        warning = f"An MCP server's form cannot be shown, and was declined: {message}"
        record.warn("agent_form_declined", warning)
        return {"action": "decline"}, {}
    if meta.get("codex_approval_kind") == "mcp_tool_call":
        unannounced = f"mcp__{params.get('serverName')}", as_object(meta.get("tool_params"))
        name, arguments = call_of(item) or unannounced
        given = await record.approve(item.get("id"), name, arguments, "execute", text=message)
    else:
        given = await record.ask(None, "question", f"{message}\n{as_text(params.get('url'))}".strip())
    result: JsonObject = {"action": "accept", "content": {}} if given.is_allowed else {"action": "decline"}
    return result, {message: given}


_HANDLERS: dict[str, Callable[[Recorder, JsonObject, JsonObject], Awaitable[Handled]]] = {
    "item/commandExecution/requestApproval": _command,
    "item/fileChange/requestApproval": _patch,
    "item/permissions/requestApproval": _permissions,
    "item/tool/requestUserInput": _questions,
    "mcpServer/elicitation/request": _elicitation,
}
