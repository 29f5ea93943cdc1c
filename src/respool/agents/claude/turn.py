"""One turn of Claude Code: from our input until it is idle again."""

import re
import uuid
from dataclasses import replace

from respool.agents.claude.cost import CostWatch
from respool.agents.claude.messages import MessageRecorder, content_of
from respool.agents.claude.permissions import SUMMARY, ClaudePermissions
from respool.agents.claude.usage import UsageTracker
from respool.agents.external.channel import Channel
from respool.agents.external.recorder import Recorder
from respool.agents.external.side_tasks import SideTasks
from respool.agents.protocol import Position, Summary
from respool.history.entries import Trigger, UserMessage
from respool.history.progress import Retry
from respool.history.runs import Ending, Status
from respool.history.usage import Purpose
from respool.safe_json import JsonObject, as_count, as_text

_LOG_IN = "Run `claude` and log in, or set ANTHROPIC_API_KEY."


class ClaudeTurn:
    """Follows a turn's events. `position` is the last row that Claude Code writes, or is about to."""

    def __init__(
        self,
        channel: Channel,
        tracker: UsageTracker,
        cost: CostWatch,
        permissions: ClaudePermissions,
        record: Recorder,
        position: Position,
    ) -> None:
        self.position = position
        self.is_aborted = False
        self._channel = channel
        self._tracker = tracker
        self._record = record
        self._messages = MessageRecorder(record, tracker)
        self._permissions = permissions
        self._cost = cost
        self._side_tasks = SideTasks()
        self._requests: dict[str, JsonObject] = {}
        self._unfinished: set[str] = set()
        self._untaken: dict[str, UserMessage | None] = {}
        self._summary = ""
        self._unseen_purpose: Purpose = "turn"
        self._failure: Ending | None = None
        self._fault: str | None = None

    async def run(self, message: UserMessage) -> Ending:
        await self._send(message, is_steering=False)
        try:
            await self._side_tasks.beside(self._follow())
        finally:
            await self._messages.bill_step()
            await self._tracker.release(self._record)
        return self._failure or Ending(Status.COMPLETED)

    async def steer(self, message: UserMessage) -> None:
        if self._unfinished:
            await self._send(message, is_steering=True)

    async def _send(self, message: UserMessage, *, is_steering: bool) -> None:
        body = {"role": "user", "content": content_of(message)}
        message_id = str(uuid.uuid4())
        self._unfinished.add(message_id)
        self._untaken[message_id] = message if is_steering else None
        await self._channel.program.send({"type": "user", "uuid": message_id, "message": body})

    async def _follow(self) -> None:
        """Take events until it is idle. A step's approvals wait for its end, so that it stays one message.

        They also wait for its cost, which is thus known by the time that the run's limits are checked.
        """
        while True:
            event = await self._channel.event()
            self._cost.take(event, self._record)
            if event.get("subtype") == "session_state_changed":
                if event.get("state") == "idle" and (self.is_aborted or not self._unfinished):
                    return
            elif call_id := event.get("parent_tool_use_id"):
                if event.get("type") == "assistant":
                    await self._messages.of_child(call_id, event["message"])
                    await self._cost.ask(self._channel, self._record)
            else:
                await self._take(event)
            while self._requests and not (self._messages.is_streaming or self._cost.is_waiting):
                request_id = next(iter(self._requests))
                self._side_tasks.start(request_id, self._answer(request_id, self._requests.pop(request_id)))

    async def _take(self, event: JsonObject) -> None:
        match event:
            case {"type": "stream_event", "event": inner}:
                await self._messages.streamed(inner)
                if inner.get("type") == "message_stop":
                    await self._cost.ask(self._channel, self._record)
            case {"type": "assistant"}:
                await self._assistant(event)
            case {"type": "user"}:
                await self._user(event)
            case {"type": "result"}:
                await self._result(event)
            case {"type": "system"}:
                await self._system(event)
            case {"type": "command_lifecycle", "state": state} if state not in ("queued", "started"):
                self._unfinished.discard(event["command_uuid"])
            case {"type": "conversation_reset"}:
                self._tracker.reset()
                self._record.warn("conversation_cleared", "Claude Code has forgotten the turns before this.")
            case _:
                self._control(event)

    def _control(self, event: JsonObject) -> None:
        match event:
            case {"type": "control_request", "request_id": request_id, "request": request}:
                self._requests[request_id] = request
                if request.get("callback_id") == SUMMARY:
                    self._summary = _summary_in(request["input"].get("compact_summary") or "")
            case {"type": "control_cancel_request", "request_id": request_id}:
                self._requests.pop(request_id, None)
                self._side_tasks.cancel(request_id)

    async def _assistant(self, event: JsonObject) -> None:
        self.position = replace(self.position, mark=event["uuid"])
        self._fault = event.get("error")
        if not self._fault:
            await self._messages.assistant(event["message"])

    async def _user(self, event: JsonObject) -> None:
        if event.get("uuid") not in self._untaken:
            await self._messages.user(event["message"])
        elif steering := self._untaken.pop(event["uuid"]):
            await self._record.steered(steering)
        else:
            self.position = Position(event["session_id"], event["uuid"])
            await self._record.reached(self.position)

    async def _system(self, event: JsonObject) -> None:
        match event:
            case {"subtype": "compact_boundary", "compact_metadata": details}:
                self._unseen_purpose = "summary"
                kept = int(any(name.startswith("preserved") for name in details))
                trigger: Trigger = "manual" if details.get("trigger") == "manual" else "threshold"
                await self._record.compacted(Summary(self._summary, trigger, kept))
            case {"subtype": "status", "compact_result": "failed"}:
                self._record.warn("compaction_failed", f"Claude Code: {event.get('compact_error')}")
            case {"subtype": "api_retry"}:
                self._record.retrying("Claude Code", _retry_of(event))

    async def _result(self, event: JsonObject) -> None:
        await self._messages.end_step()
        await self._tracker.settle(self._record, event.get("modelUsage") or {}, self._unseen_purpose)
        self._unseen_purpose = "turn"
        self._failure = None
        if event.get("is_error"):
            reason = event.get("result") or "; ".join(event.get("errors") or [event["subtype"]])
            if self._fault == "authentication_failed":
                message = f"Claude Code: {reason}. {_LOG_IN}"
                self._failure = Ending(Status.FAILED, "agent_not_logged_in", message)
            else:
                self._failure = Ending(Status.FAILED, "agent_failed", f"Claude Code: {reason}")

    async def _answer(self, request_id: str, request: JsonObject) -> None:
        """Answer a request, unless the turn was aborted: a refusal would make it ask the model again."""
        answer = await self._permissions.answer(request)
        response: JsonObject = {"subtype": "success", "request_id": request_id, "response": answer}
        if answer is None:
            response = {"subtype": "error", "request_id": request_id, "error": "Respool cannot answer this."}
        if not self.is_aborted:
            await self._channel.program.send({"type": "control_response", "response": response})


def _retry_of(event: JsonObject) -> Retry:
    """Claude Code gives the kind of the error and its status, and not the provider's words."""
    kind, status = as_text(event.get("error")).replace("_", " "), event.get("error_status")
    reason = f"{kind} (HTTP {status})" if status else "the provider gave no answer"
    milliseconds = event.get("retry_delay_ms")
    seconds = milliseconds / 1000 if isinstance(milliseconds, int | float) else None
    return Retry(reason, as_count(event.get("attempt")), as_count(event.get("max_retries")) or None, seconds)


def _summary_in(answer: str) -> str:
    found = re.search(r"<summary>(.*)</summary>", answer, re.DOTALL)
    return (found[1] if found else answer).strip()
