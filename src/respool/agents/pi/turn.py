"""Follows Pi's events through one prompt or one compaction."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from respool.agents.external.channel import Channel
from respool.agents.external.driver import AgentError
from respool.agents.external.images import blocks_of
from respool.agents.external.recorder import Recorder
from respool.agents.pi import dialogs, files
from respool.agents.protocol import Position, Summary
from respool.history.entries import Stop, Trigger
from respool.history.progress import Retry
from respool.history.runs import Ending, Status
from respool.history.usage import Purpose, usage_of
from respool.safe_json import JsonObject, as_cost, as_count, as_object, as_objects, as_text
from respool.text import clean

_STOPS = {"length": Stop.LENGTH, "error": Stop.FAILED, "aborted": Stop.STOPPED}
_NOTHING_TO_COMPACT = ("Nothing to compact", "Already compacted")
_COMPLETED = Ending(Status.COMPLETED)


async def command(channel: Channel, kind: str, **fields: object) -> JsonObject:
    reply = await channel.request({"type": kind} | fields)
    if not reply.get("success"):
        raise AgentError(f"Pi refused `{kind}`: {clean(as_text(reply.get('error')))}")
    return as_object(reply.get("data"))


@dataclass(slots=True)
class PiTurn:
    channel: Channel
    record: Recorder
    model: str
    locate: Callable[[], Awaitable[Position]]
    _ending: Ending = _COMPLETED
    _is_accepted: bool = False
    _has_input: bool = False
    _was_streamed: bool = False
    _was_stopped_in_tool: bool = False

    async def follow(self, request: JsonObject) -> Ending:
        await self.channel.program.send(request)
        is_command = as_text(request.get("message")).startswith("/")
        try:
            while True:
                event = await self.channel.event()
                if event.get("type") == "extension_ui_request":
                    dialogs.take(self.channel, self.record, event, is_command=is_command)
                elif await self._is_last(event):
                    return self._ending
        finally:
            await self.channel.withdraw()

    async def _is_last(self, event: JsonObject) -> bool:
        match event.get("type"):
            case "response":
                return await self._responded(event)
            case "agent_settled":
                return self._is_accepted
            case "message_update":
                self._delta(as_object(event.get("assistantMessageEvent")))
            case "message_end":
                await self._message(as_object(event.get("message")))
            case "tool_execution_update":
                printed = as_objects(as_object(event.get("partialResult")).get("content"))
                text = "".join(as_text(block.get("text")) for block in printed)
                self.record.output(as_text(event.get("toolCallId")), text, replaces=True)
            case "tool_execution_end":
                await self._result(event)
            case "auto_retry_start" | "summarization_retry_scheduled":
                self.record.retrying("Pi", _retry_of(event))
            case "compaction_end":
                await self._compacted(event)
            case "extension_error":
                warning = f"One of Pi's extensions failed: {event.get('error')}"
                self.record.warn("agent_extension_error", warning)
        return False

    async def _responded(self, response: JsonObject) -> bool:
        self._is_accepted = True
        if not response.get("success"):
            error = as_text(response.get("error"))
            if not error.startswith(_NOTHING_TO_COMPACT):
                self._ending = _failure(error)
            return True
        if as_object(response.get("data")).get("disposition") == "handled":
            return not (await command(self.channel, "get_state")).get("isStreaming")
        return response.get("command") == "compact"

    def _delta(self, update: JsonObject) -> None:
        writers = {"text_delta": self.record.text, "thinking_delta": self.record.reasoning}
        if write := writers.get(as_text(update.get("type"))):
            write(as_text(update.get("delta")))
            self._was_streamed = True

    async def _message(self, message: JsonObject) -> None:
        if message.get("role") == "assistant":
            await self._step(message)
        elif message.get("role") == "user" and not self._has_input:
            self._has_input = True
            await self.record.reached(await self.locate())  # Pi names its entries only when it is asked
        elif message.get("role") == "user" and self.record.steering:
            await self.record.steered(self.record.steering[0])

    async def _step(self, message: JsonObject) -> None:
        blocks = as_objects(message.get("content"))
        stop = _STOPS.get(as_text(message.get("stopReason")), Stop.DONE)
        for block in blocks:
            if block.get("type") == "toolCall":
                if stop in (Stop.DONE, Stop.LENGTH):
                    name, arguments = as_text(block.get("name")), as_object(block.get("arguments"))
                    self.record.call(as_text(block.get("id")), name, arguments, is_gated=True)
            elif not self._was_streamed:
                self.record.reasoning(as_text(block.get("thinking")))
                self.record.text(as_text(block.get("text")))
        self._was_streamed = False
        self.model = as_text(message.get("model")) or self.model
        # After a refusal or a stopped tool, Pi writes an empty message that no call is behind.
        if blocks or not (stop is Stop.FAILED or self._was_stopped_in_tool):
            await self._bill(as_object(message.get("usage")), "turn")
        is_cut = stop in (Stop.FAILED, Stop.STOPPED)  # Pi may yet try again
        self._ending = _failure(as_text(message.get("errorMessage"))) if is_cut else _COMPLETED
        await self.record.end_step(stop)

    async def _result(self, event: JsonObject) -> None:
        self._was_stopped_in_tool = self.record.is_stopping
        result = as_object(event.get("result"))
        if usage := as_object(result.get("usage")):  # a tool may call a model of its own
            await self._bill(usage, "turn")
        content = await blocks_of(as_objects(result.get("content")))
        is_error = bool(event.get("isError"))
        await self.record.result(as_text(event.get("toolCallId")), *content, is_error=is_error)

    async def _compacted(self, event: JsonObject) -> None:
        if not (result := as_object(event.get("result"))):
            if error := as_text(event.get("errorMessage")):
                self.record.warn("compaction_failed", error)
            return
        await self._bill(as_object(result.get("usage")), "summary")
        kept = await self.channel.request({"type": "get_entries", "since": result.get("firstKeptEntryId")})
        later = as_objects(as_object(kept.get("data")).get("entries"))
        inputs = 1 + sum(files.role_of(entry) == "user" for entry in later)
        trigger: Trigger = "overflow" if event.get("reason") == "overflow" else "threshold"
        await self.record.compacted(Summary(as_text(result.get("summary")), trigger, inputs))

    async def _bill(self, reported: JsonObject, purpose: Purpose) -> None:
        """Where Pi knows no count or no price, it reports zero."""
        usage = usage_of(reported, "input", "cacheRead", "cacheWrite", "output", "reasoning")
        cost_usd = as_cost(as_object(reported.get("cost")).get("total"))
        await self.record.bill(self.model, usage, None, cost_usd=cost_usd, purpose=purpose)


def _retry_of(event: JsonObject) -> Retry:
    attempt, most, milliseconds = (
        as_count(event.get(name)) for name in ("attempt", "maxAttempts", "delayMs")
    )
    return Retry(as_text(event.get("errorMessage")), attempt, most or None, milliseconds / 1000)


def _failure(error: str) -> Ending:
    return Ending(Status.FAILED, "agent_error", f"Pi failed: {clean(error) or 'it gave no reason.'}")
