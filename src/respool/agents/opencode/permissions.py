"""What OpenCode asks: whether a call may start, its own permissions, questions and plans."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from respool.agents.external.confinement import Confinement
from respool.agents.external.permissions import ask_each, effect_of
from respool.agents.external.recorder import Recorder
from respool.agents.opencode.parts import PartRecorder
from respool.agents.opencode.rules import lists_as_allowed
from respool.agents.opencode.server import OpenCodeNotFound, OpenCodeServer
from respool.history.approvals import Answer
from respool.safe_json import JsonObject

_PLAN = "plan_exit"
_WRITERS = ("write", "edit", "multiedit", "patch", "apply_patch")
_READERS = (
    *("read", "glob", "grep", "list", "lsp", "skill", "task", "question", "invalid", _PLAN),
    *("todoread", "todowrite", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"),
)
_MAX_PLAN_LENGTH = 2**20


class OpenCodePermissions:
    """Answers a turn's requests, but none after an abort: a refusal would make OpenCode ask the model again."""

    def __init__(self, server: OpenCodeServer, record: Recorder, parts: PartRecorder) -> None:
        self.is_aborted = False
        self.plan_feedback: str | None = None
        self._server = server
        self._record = record
        self._parts = parts
        self._tools: dict[str, str] = {}
        self._listed: dict[str, JsonObject] = {}

    async def gate(self, call: JsonObject) -> None:
        tool = self._tools[call["callID"]] = call["tool"]
        self._listed.pop(call["callID"], None)
        if tool not in _READERS and lists_as_allowed(call, _permission_of(tool)):
            self._listed[call["callID"]] = call
        answer = await self._approve(call, is_listed=call["callID"] in self._listed)
        if not self.is_aborted:
            await self._server.channel.program.send({"id": call["id"], "refusal": answer.result})

    async def permission(self, request: JsonObject) -> None:
        """Answer OpenCode's own request. What the user was asked at the gate, before it, is not asked again."""
        name, native_id = request["permission"], request.get("tool", {}).get("callID")
        tool = self._tools.get(native_id)
        answer = Answer(True)
        if tool in _READERS or name != _permission_of(tool):
            call_id = await self._parts.own_call(request["sessionID"], native_id)
            text = "\n".join(request["patterns"])
            answer = await self._record.approve(call_id, name, request["metadata"], "execute", text=text)
        elif call := self._listed.pop(native_id, None):  # its rules do not allow this after all
            self._record.hold_again(await self._parts.own_call(call["sessionID"], native_id))
            answer = await self._approve(call, is_listed=False)
        reply = (
            {"reply": "once"} if answer.is_allowed else {"reply": "reject", "message": answer.result or ""}
        )
        await self._reply(f"/permission/{request['id']}/reply", reply)

    async def question(self, request: JsonObject) -> None:
        native_id = request.get("tool", {}).get("callID")
        call_id = await self._parts.own_call(request["sessionID"], native_id)
        if self._tools.get(native_id) == _PLAN:
            answers = [await self._plan(call_id, request["questions"][0]["question"])]
        else:
            given = await ask_each(self._record, call_id, request["questions"])
            answers = [given] * len(request["questions"]) if isinstance(given, str) else given
        await self._reply(f"/question/{request['id']}/reply", {"answers": [[each] for each in answers]})

    async def _approve(self, call: JsonObject, *, is_listed: bool) -> Answer:
        tool, arguments = call["tool"], call["args"]
        effect = effect_of(tool, _READERS, _WRITERS)
        command = arguments.get("command") if tool == "bash" else None
        call_id = await self._parts.own_call(call["sessionID"], call["callID"])
        return await self._record.approve(
            call_id, tool, arguments, effect, command=command, is_listed=is_listed
        )

    async def _plan(self, call_id: str | None, question: str) -> str:
        """The question only names the plan's file."""
        text = question
        if named := re.match(r"Plan at (.+\.md) is complete", question):
            path = Path((await self._server.get("/path"))["worktree"], named[1])
            text = await asyncio.to_thread(_plan_in, path, self._server.confinement) or question
        answer = await self._record.ask(call_id, "plan", text)
        self.plan_feedback = None if answer.is_allowed else answer.result
        return "Yes" if answer.is_allowed else "No"

    async def _reply(self, path: str, body: JsonObject) -> None:
        if not self.is_aborted:
            with suppress(OpenCodeNotFound):  # One rejection withdraws the session's other requests.
                await self._server.post(path, body)


def _permission_of(tool: str | None) -> str:
    return "edit" if tool in _WRITERS else tool or ""


def _plan_in(path: Path, confinement: Confinement | None) -> str:
    with suppress(OSError):
        source = confinement.open(path) if confinement else path
        with open(source, encoding="utf-8-sig", errors="replace") as file:  # noqa: PTH123 - it may be a descriptor
            return file.read(_MAX_PLAN_LENGTH)
    return ""
