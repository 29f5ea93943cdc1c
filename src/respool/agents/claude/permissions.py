"""Claude Code's requests for permission.

Its own settings may allow a call without asking anyone, so every call is held in a hook that runs before them.
A call that they list is then left to them, unless a rule of ours holds it back.
"""

import asyncio

from respool.agents.claude import settings
from respool.agents.external.driver import Launch
from respool.agents.external.permissions import ask_each, effect_of
from respool.agents.external.recorder import Recorder
from respool.history.approvals import Answer
from respool.safe_json import JsonObject, as_text
from respool.tools.base import Effect

GATE = "gate"
SUMMARY = "summary"
# The timeout is in seconds, and near the most that a JavaScript timer takes.
HOOKS = {
    "PreToolUse": [{"hookCallbackIds": [GATE], "timeout": 2_000_000, "onFailure": "block"}],
    "PostCompact": [{"hookCallbackIds": [SUMMARY]}],
}

_QUESTION, _PLAN = "AskUserQuestion", "ExitPlanMode"
_SHELLS = ("Bash", "PowerShell", "Monitor")
_WRITERS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_READERS = (
    *("Read", "Glob", "Grep", "LSP", "ToolSearch", "ListMcpResourcesTool", "ReadMcpResourceTool"),
    *("Agent", "Task", "ListAgents", "EnterPlanMode", "ReportFindings"),
    *("TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
)
# Claude Code's reasons to ask about a write that a rule for its tool was not meant to cover.
_UNUSUAL_WRITES = ("safetyCheck", "workingDir")


class ClaudePermissions:
    """Answers a turn's requests by our rules, or by asking the user."""

    def __init__(self, record: Recorder, launch: Launch) -> None:
        self._record = record
        self._launch = launch
        self._listed: set[str] = set()
        self._allowed: set[str] = set()

    async def answer(self, request: JsonObject) -> JsonObject | None:
        """The response, or None if the request is of a kind that we do not know."""
        if request["subtype"] == "can_use_tool":
            return await self._permit(request)
        if request["subtype"] == "hook_callback":
            return await self._gate(request["input"]) if request["callback_id"] == GATE else {}
        return None

    async def _gate(self, call: JsonObject) -> JsonObject:
        """Hold a call for approval. An empty answer leaves it to Claude Code's rules, which may still deny it."""
        tool = call["tool_name"]
        if tool in (_QUESTION, _PLAN):
            return {}
        effect = await self._effect_of(tool, call["tool_input"])
        is_listed = effect != "read" and await self._is_listed(call)
        answer = await self._approve(
            call["tool_use_id"], tool, call["tool_input"], effect, is_listed=is_listed
        )
        if answer.is_allowed:
            if effect != "read":
                (self._listed if is_listed else self._allowed).add(call["tool_use_id"])
            return {}
        denial = {"permissionDecision": "deny", "permissionDecisionReason": answer.result}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}}

    async def _effect_of(self, tool: str, arguments: JsonObject) -> Effect:
        """In plan mode it drafts the plan in a file of its own, and may not give a child agent a worktree."""
        if self._record.is_planning:
            path = as_text(arguments.get("file_path"))
            if tool in ("Write", "Edit") and await asyncio.to_thread(
                settings.is_plan_file, self._launch, path
            ):
                return "read"
            if arguments.get("isolation"):
                return "write"
        return effect_of(tool, _READERS, _WRITERS)

    async def _is_listed(self, call: JsonObject) -> bool:
        tool = call["tool_name"]
        names = (tool, "Edit") if tool in _WRITERS else (tool,)
        command = as_text(call["tool_input"].get("command")) if tool in _SHELLS else None
        mode = as_text(call.get("permission_mode"))
        return await asyncio.to_thread(settings.lists_as_allowed, self._launch, names, command, mode)

    async def _permit(self, request: JsonObject) -> JsonObject:
        call_id = request.get("tool_use_id")
        tool, arguments = request["tool_name"], request["input"]
        is_unusual = tool in _WRITERS and request.get("decision_reason_type") in _UNUSUAL_WRITES
        if tool == _QUESTION:
            return await self._question(call_id, arguments)
        if tool == _PLAN:
            answer = await self._record.ask(call_id, "plan", arguments.get("plan") or "")
        elif call_id in self._allowed and not is_unusual:
            answer = Answer(True)
        elif call_id in self._listed and not is_unusual:  # its rules do not allow this after all
            self._record.hold_again(call_id)
            answer = await self._approve(call_id, tool, arguments, effect_of(tool, _READERS, _WRITERS))
        else:
            name = f"{tool} (protected path)" if is_unusual else tool
            answer = await self._approve(call_id, name, arguments, "execute", request.get("decision_reason"))
        return _allow(arguments) if answer.is_allowed else _deny(answer.result or "The user declined.")

    async def _question(self, call_id: str | None, arguments: JsonObject) -> JsonObject:
        answers = await ask_each(self._record, call_id, arguments["questions"])
        if isinstance(answers, str):
            return _deny(answers)
        questions = [each["question"] for each in arguments["questions"]]
        return _allow(arguments | {"answers": dict(zip(questions, answers, strict=True))})

    async def _approve(
        self,
        call_id: str | None,
        tool: str,
        arguments: JsonObject,
        effect: Effect,
        text: str | None = None,
        *,
        is_listed: bool = False,
    ) -> Answer:
        command = arguments.get("command") if tool in _SHELLS else None
        return await self._record.approve(
            call_id, tool, arguments, effect, command=command, text=text or None, is_listed=is_listed
        )


def _allow(arguments: JsonObject) -> JsonObject:
    return {"behavior": "allow", "updatedInput": arguments}


def _deny(reason: str) -> JsonObject:
    return {"behavior": "deny", "message": reason}
