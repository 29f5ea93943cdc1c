"""Follows an agent's updates and requests through one prompt."""

import asyncio
import json
from collections.abc import Awaitable
from dataclasses import dataclass, replace

from acp import schema
from acp.utils import validate_model

from respool.agents.acp import permissions
from respool.agents.acp.calls import CHANGES_FILES, Call, Report
from respool.agents.acp.peer import Refusal
from respool.agents.acp.usage import Billing
from respool.agents.external.driver import AgentError
from respool.agents.external.images import blocks_of
from respool.agents.external.recorder import Recorder
from respool.agents.external.side_tasks import SideTasks
from respool.history.entries import Stop
from respool.history.runs import Ending, Status
from respool.safe_json import JsonObject, as_object, as_text
from respool.tasks import uninterrupted
from respool.text import one_line

_CUT_SHORT = {
    "max_tokens": "at its limit on tokens",
    "max_turn_requests": "at its limit on steps",
    "refusal": "because its model refused to go on",
    "cancelled": "by itself",
}


@dataclass(frozen=True, slots=True)
class _Request:
    """A request for permission. The agent takes it back by cancelling `reply`."""

    params: JsonObject
    reply: asyncio.Future[JsonObject]


class AcpTurn:
    """The SDK handles each message in a task of its own, so they are queued here and recorded in their order."""

    def __init__(self, title: str, record: Recorder, billing: Billing) -> None:
        self._title = title
        self._record = record
        self._billing = billing
        self._events: asyncio.Queue[object] = asyncio.Queue()
        self._side = SideTasks()
        self._calls: dict[str, Call] = {}
        self._count = 0
        self._replies: set[asyncio.Future[JsonObject]] = set()
        self._response: JsonObject = {}

    def take(self, update: object) -> None:
        self._events.put_nowait(update)

    def unread(self, kind: str) -> None:
        message = f"{self._title} sent an update that Respool cannot read: {one_line(kind, 80) or 'it has no kind'}."
        self._record.warn("agent_update_unread", message)

    async def ask(self, params: JsonObject) -> JsonObject:
        request = _Request(params, asyncio.get_running_loop().create_future())
        self._replies.add(request.reply)
        self.take(request)
        return await request.reply

    async def follow(self, response: Awaitable[JsonObject]) -> Ending:
        try:
            return await self._side.beside(self._follow(response))
        finally:
            for reply in self._replies:
                reply.cancel()
            await uninterrupted(self._wind_up())

    async def _follow(self, response: Awaitable[JsonObject]) -> Ending:
        self._side.start("prompt", self._await(response))
        while True:
            match await self._events.get():
                case dict() as answered:
                    self._response = answered
                    return await self._ending(as_text(answered.get("stopReason")))
                case Refusal() as refusal:
                    return Ending(Status.FAILED, refusal.code, refusal.message)
                case AgentError() as error:
                    raise error
                case _Request() as request:
                    await self._requested(request)
                case update:
                    await self._updated(update)

    async def _await(self, response: Awaitable[JsonObject]) -> None:
        """What the agent said before it answered or died is recorded first."""
        try:
            self.take(await response)
        except AgentError as error:
            self.take(error)

    async def _updated(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk() | schema.AgentThoughtChunk():
                await self._chunk(update)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                await self._progress(self._call_in(update), update)
            case schema.AgentPlanUpdate(entries=entries):
                steps = [{"step": each.content, "status": each.status} for each in entries]
                key = self._new_key("plan")
                self._record.call(key, "plan", {"plan": steps})
                await self._record.result(key, *(f"[{each.status}] {each.content}" for each in entries))
            case schema.UsageUpdate():
                self._billing.context_changed(update)

    async def _chunk(self, chunk: schema.AgentMessageChunk | schema.AgentThoughtChunk) -> None:
        content, extensions = chunk.content, as_object(chunk.field_meta)
        text = content.text if isinstance(content, schema.TextContentBlock) else _note_of(content)
        if text and "parentToolCallId" not in extensions:  # a child agent's words come as its call's result
            is_thought = isinstance(chunk, schema.AgentThoughtChunk)
            (self._record.reasoning if is_thought else self._record.text)(text)
            self._billing.model_wrote()
        if usage := as_object(extensions.get("usage")):
            await self._billing.call_ended(usage)

    def _call_in(self, report: Report) -> Call:
        call = self._calls.get(report.tool_call_id)
        if call is None or (call.is_over and not isinstance(report, schema.ToolCallProgress)):
            call = self._calls[report.tool_call_id] = Call(self._new_key(report.tool_call_id))
        call.update(report)
        return call

    def _new_key(self, own_id: str) -> str:
        self._count += 1
        return f"{own_id}-{self._count}"

    async def _progress(self, call: Call, report: Report) -> None:
        """A call is recorded once, so that waits until it is whole. An edit's diff may come only with its end."""
        if call.is_over:
            await self._add(call)
            await self._result(call)
        elif call.status == "in_progress" and call.kind not in CHANGES_FILES:
            await self._add(call)
            await self._record.started(call.key)
            if isinstance(report, schema.ToolCallProgress) and report.content:
                self._record.output(call.key, call.text, replaces=True)

    async def _add(self, call: Call, *, is_gated: bool = False) -> None:
        if not call.is_recorded:
            name, arguments = await asyncio.to_thread(call.described) if call.diffs else call.described()
            self._record.call(call.key, name, arguments, is_gated=is_gated)
            call.is_recorded = True

    async def _result(self, call: Call) -> None:
        """Gemini CLI reports a command that it has cut short as completed."""
        content = await blocks_of(call.blocks)
        if not content and call.diffs and call.status == "completed":
            content = [f"Changed {each.path}" for each in call.diffs]
        elif not content and call.raw_output:
            content = [as_text(call.raw_output) or json.dumps(call.raw_output, ensure_ascii=False)]
        is_error = call.status == "failed" or (self._record.is_stopping and call.kind == "execute")
        self._billing.tool_returned(is_ok=not is_error)
        await self._record.result(call.key, *content, is_error=is_error)

    async def _requested(self, request: _Request) -> None:
        asked = validate_model(request.params, schema.RequestPermissionRequest)
        call = self._call_in(asked.tool_call)
        await self._add(call, is_gated=call.kind != "switch_mode")
        shown = replace(call)
        call.blocks = []  # what came with the request is no output
        key = self._new_key("request")

        async def answer() -> None:
            reply = await permissions.decide(self._title, self._record, shown, asked)
            if not request.reply.done():
                request.reply.set_result(reply)

        self._side.start(key, answer())
        request.reply.add_done_callback(lambda _: self._side.cancel(key))

    async def _ending(self, reason: str) -> Ending:
        if not reason:
            raise AgentError(f"{self._title} ended its turn without a `stopReason`.", code="agent_unreadable")
        if reason in _CUT_SHORT and not self._record.is_stopping:
            self._record.warn("agent_ended_early", f"{self._title} ended its turn {_CUT_SHORT[reason]}.")
        if reason == "max_tokens":
            await self._record.end_step(Stop.LENGTH)
        return Ending(Status.COMPLETED)

    async def _wind_up(self) -> None:
        for call in self._calls.values():
            await self._add(call, is_gated=call.status == "pending")
        await self._billing.finish(self._response)


def _note_of(content: object) -> str:
    """Our history holds only text from a model."""
    if isinstance(content, schema.ResourceContentBlock):
        return f"[{content.name}]({content.uri})"
    return "[The agent sent content that is not text.]"
