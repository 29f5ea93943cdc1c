"""Follows Codex's notifications through one turn, or one compaction."""

import asyncio
import re
from dataclasses import dataclass, field, replace

from respool.agents.codex import items, rpc
from respool.agents.codex.replies import Replies
from respool.agents.external.channel import Channel
from respool.agents.external.children import ChildAgentLog
from respool.agents.external.recorder import Recorder
from respool.agents.protocol import Position, Summary
from respool.history.progress import Retry
from respool.history.runs import Ending, Status
from respool.history.usage import Purpose, Usage
from respool.safe_json import JsonObject, as_count, as_object, as_objects, as_text
from respool.text import clean

# Children outlive the call that starts them, so their steps go with the next call that concerns any of them.
_ANY_CHILD = "children"
_STILL_RUNNING = "[The command still ran when the model went on.]"


@dataclass(slots=True)
class Thread:
    """What outlives a turn. `models` and running `totals` of tokens are by thread: child agents have their own."""

    position: Position
    models: dict[str, str]
    totals: dict[str, object] = field(default_factory=dict)
    effort: str | None = None
    is_planning: bool = False

    def switch_mode(self, *, is_planning: bool) -> JsonObject | None:
        """What a turn must be started with to be in that mode. A thread keeps the mode of its last turn."""
        if is_planning == self.is_planning:
            return None
        self.is_planning = is_planning
        settings = {"model": self.models[self.position.session], "reasoning_effort": self.effort}
        return {"mode": "plan" if is_planning else "default", "settings": settings}


class CodexTurn:
    """Follows a turn's notifications. `plan` is what it has proposed, in plan mode."""

    def __init__(self, channel: Channel, record: Recorder, thread: Thread, replies: Replies) -> None:
        self.id: str | None = None
        self.plan: str | None = None
        self.has_started = asyncio.Event()
        self._channel = channel
        self._record = record
        self._thread = thread
        self._replies = replies
        self._running: dict[str, JsonObject] = {}
        self._left_running: set[str] = set()
        self._streamed: set[str] = set()
        self._children = ChildAgentLog(record)
        self._inputs = 0
        self._retries = 0
        self._is_compacting = False
        self._is_unbilled = False

    async def follow(self, method: str, **params: object) -> Ending:
        accepted = await rpc.call(self._channel, method, threadId=self._thread.position.session, **params)
        self.id = as_object(accepted.get("turn")).get("id")
        try:
            while not (ending := await self._take(await self._channel.event())):
                pass
            return ending
        finally:
            await self._channel.withdraw()
            if self._is_unbilled:  # Codex reports a call only once its tools have returned
                await self._record.bill(self._model_of(self._thread.position.session), None, None)

    async def _take(self, event: JsonObject) -> Ending | None:
        method, params = as_text(event.get("method")), as_object(event.get("params"))
        item, turn = as_object(params.get("item")), as_object(params.get("turn"))
        is_own_thread = params.get("threadId") == self._thread.position.session
        if method == "turn/started" and is_own_thread:
            self._started(as_text(turn.get("id")))
        is_own = is_own_thread and self.id is not None and params.get("turnId", turn.get("id")) == self.id
        if method == "item/started":
            self._running[as_text(item.get("id"))] = item
        if "id" in event:
            answering = rpc.answer(self._channel, self._record, event, self._about(params))
            self._channel.answer(event["id"], answering)
        elif method == "serverRequest/resolved":
            await self._channel.withdraw(params.get("requestId"))
        elif method == "thread/tokenUsage/updated":
            await self._usage(params, is_own=is_own, is_repeat=is_own_thread and not is_own)
        elif is_own and method == "turn/completed":
            await self._end_step()
            return _ending_of(turn)
        elif is_own:
            await self._progress(method, params, item)
        if method == "item/completed":
            self._running.pop(as_text(item.get("id")), None)
            if not is_own_thread:
                self._of_child(item)
        return None

    def _of_child(self, item: JsonObject) -> None:
        if item.get("type") == "agentMessage":
            self._children.said(_ANY_CHILD, as_text(item.get("text")))
        elif made := items.call_of(item):
            self._children.called(_ANY_CHILD, *made)

    def _started(self, turn_id: str) -> None:
        self.id = self.id or turn_id
        if turn_id == self.id:
            self.has_started.set()

    def _about(self, params: JsonObject) -> JsonObject:
        """The item that a request is about. An MCP server's names none, and means that server's only call."""
        calls = [
            each for each in self._running.values() if each.get("server", "") == params.get("serverName")
        ]
        return self._running.get(as_text(params.get("itemId")), calls[0] if len(calls) == 1 else {})

    async def _progress(self, method: str, params: JsonObject, item: JsonObject) -> None:
        item_id, delta = as_text(params.get("itemId")), as_text(params.get("delta"))
        match method:
            case "item/agentMessage/delta" | "item/plan/delta":
                self._streamed.add(item_id)
                self._record.text(delta)
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta":
                self._streamed.add(item_id)
                self._record.reasoning(delta)
            case "item/reasoning/summaryPartAdded" if params.get("summaryIndex"):
                self._record.reasoning("\n\n")
            case "item/commandExecution/outputDelta":
                self._record.output(item_id, delta)
            case "item/started":
                self._item_started(item)
            case "item/completed":
                await self._item_completed(item)
            case "error" if params.get("willRetry"):
                self._retrying(as_object(params.get("error")))

    def _retrying(self, error: JsonObject) -> None:
        """Codex counts only in words, as in "Reconnecting... 2/5", and does not say how long it waits."""
        self._retries += 1
        message = as_text(error.get("message"))
        counted = re.search(r"(\d{1,6})/(\d{1,6})", message)
        attempt, most = (int(counted[1]), int(counted[2])) if counted else (self._retries, None)
        self._record.retrying(
            "Codex", Retry(as_text(error.get("additionalDetails")) or message, attempt, most)
        )

    def _item_started(self, item: JsonObject) -> None:
        self._is_compacting |= item.get("type") == "contextCompaction"
        self._is_unbilled |= item.get("type") in ("agentMessage", "reasoning", *items.GATED)
        if made := items.call_of(item):
            self._record.call(as_text(item.get("id")), *made, is_gated=item.get("type") in items.GATED)

    async def _item_completed(self, item: JsonObject) -> None:
        item_id = as_text(item.get("id"))
        if item.get("type") == "plan":
            self.plan = as_text(item.get("text"))
        elif questions := as_objects(item.get("questions")):
            self._replies.ask(questions)
        match item.get("type"):
            case "userMessage":
                await self._took_input()
            case "agentMessage" | "plan" if item_id not in self._streamed:
                self._record.text(as_text(item.get("text")))
            case "reasoning" if item_id not in self._streamed:
                sections = item.get("summary") or item.get("content") or ()
                self._record.reasoning("\n\n".join(map(as_text, sections)))
            case "contextCompaction":
                self._is_compacting = False
                await self._record.compacted(Summary(""))
            case _ if made := items.call_of(item):
                if item_id in self._left_running:
                    self._record.output_ended(item_id)
                    item_id = f"{item_id}:end"
                    self._record.call(item_id, "command_ended", made[1])
                is_error = item.get("status") in ("failed", "declined")
                steps = self._children.report(_ANY_CHILD) if item["type"] in items.ABOUT_CHILDREN else []
                await self._record.result(item_id, *await items.result_of(item), *steps, is_error=is_error)

    async def _took_input(self) -> None:
        self._inputs += 1
        if self._inputs == 1:
            await self._record.reached(replace(self._thread.position, mark=self.id))
        elif self._record.steering:
            await self._record.steered(self._record.steering[0])

    async def _usage(self, params: JsonObject, *, is_own: bool, is_repeat: bool) -> None:
        """Bill a call if the total is new. Codex repeats its last report on a resume and around a compaction."""
        thread_id = as_text(params.get("threadId"))
        reported = as_object(params.get("tokenUsage"))
        known = self._thread.totals.get(thread_id)
        self._thread.totals[thread_id] = reported.get("total")
        # In a thread that was just resumed, a compaction opens with the report of the turn before.
        if is_repeat or known == reported.get("total") or (known is None and is_own and self._is_compacting):
            return
        purpose: Purpose = "summary" if is_own and self._is_compacting else "turn"
        usage = _usage_of(as_object(reported.get("last")))
        await self._record.bill(self._model_of(thread_id), usage, None, purpose=purpose)
        if is_own:
            self._is_unbilled = False
            self._retries = 0
            await self._end_step()

    async def _end_step(self) -> None:
        """After some seconds Codex lets the model go on beside a command. Its end is then a call of its own."""
        for item_id, item in list(self._running.items()):
            if item.get("type") == "commandExecution" and item_id not in self._left_running:
                self._left_running.add(item_id)
                await self._record.left_running(item_id, _STILL_RUNNING)
        await self._record.end_step()

    def _model_of(self, thread_id: str) -> str:
        return self._thread.models.get(thread_id) or self._thread.models[self._thread.position.session]


def _usage_of(last: JsonObject) -> Usage:
    prompt = as_count(last.get("inputTokens"))
    cache_read = as_count(last.get("cachedInputTokens"))
    cache_write = as_count(last.get("cacheWriteInputTokens"))
    output = as_count(last.get("outputTokens"))
    reasoning = as_count(last.get("reasoningOutputTokens"))
    return Usage(max(prompt - cache_read - cache_write, 0), cache_read, cache_write, output, reasoning)


def _ending_of(turn: JsonObject) -> Ending:
    if turn.get("status") == "completed":
        return Ending(Status.COMPLETED)
    reason = as_text(as_object(turn.get("error")).get("message")) or f"its turn was {turn.get('status')}."
    return Ending(Status.FAILED, "agent_error", f"Codex failed: {clean(reason)}")
