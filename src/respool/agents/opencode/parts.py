"""OpenCode's messages and their parts, as entries. It sends each again, whole, whenever it changes."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from respool.agents.external.children import ChildAgentLog
from respool.agents.external.images import image_from
from respool.agents.external.recorder import Recorder
from respool.history.entries import Stop
from respool.history.parts import Image
from respool.history.usage import Purpose, Usage
from respool.safe_json import JsonObject, as_cost, as_count

_STOPS = {"length": Stop.LENGTH, "content-filter": Stop.FILTERED}
_CALL_SECONDS = 5


@dataclass(slots=True)
class _Step:
    """One assistant message, as far as it has come."""

    info: JsonObject
    has_started: bool = False
    is_over: bool = False
    kinds: dict[str, str] = field(default_factory=dict)  # the type of each part of text
    shown: set[str] = field(default_factory=set)  # the parts that have been shown, even partly


class PartRecorder:
    """Records a turn's messages and bills them. `summary` is the text of the last compaction."""

    def __init__(self, record: Recorder, session: str) -> None:
        self.summary = ""
        self.stop = Stop.DONE
        self._record = record
        self._session = session
        self._steps: dict[str, _Step] = {}
        self._children = ChildAgentLog(record)
        self._started_by: dict[str, str] = {}
        self._call_ids: dict[str, str] = {}
        self._running: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def own_call(self, session: str, native_id: str | None) -> str | None:
        """The id by which the recorder knows a call, unless it is a child's. A request can overtake its call."""
        if session != self._session or native_id is None:
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(_CALL_SECONDS):
                await self._running[native_id].wait()
        return self._call_ids.get(native_id)

    async def assistant(self, info: JsonObject) -> None:
        step = self._steps.setdefault(info["id"], _Step(info))
        step.info = info
        if "completed" not in info["time"] or step.is_over:
            return
        await self._bill(step)
        if self._is_shown(step):
            self.stop = _STOPS.get(info.get("finish", ""), Stop.FAILED if info.get("error") else Stop.DONE)
            self._running.clear()
            await self._record.end_step(self.stop)

    def delta(self, delta: JsonObject) -> None:
        step = self._steps.get(delta["messageID"])
        if step and self._is_shown(step) and delta["field"] == "text":
            self._show(step, delta["partID"], delta["delta"])

    async def part(self, part: JsonObject) -> None:
        if (step := self._steps.get(part["messageID"])) is None:
            return
        if part["type"] == "step-start":
            step.has_started = True
        elif part["type"] in ("text", "reasoning"):
            step.kinds[part["id"]] = part["type"]
            if "end" in part.get("time", {}) and part["id"] not in step.shown:
                self._whole_text(step, part)
        elif part["type"] == "tool" and part["state"]["status"] != "pending" and not step.is_over:
            if self._is_shown(step):
                await self._tool(part)
            else:
                self._tool_of_child(step, part)

    async def bill_the_rest(self) -> None:
        for step in self._steps.values():
            if not step.is_over:
                await self._bill(step)

    def _is_shown(self, step: _Step) -> bool:
        return step.info["sessionID"] == self._session and not step.info.get("summary")

    def _show(self, step: _Step, part_id: str, text: str) -> None:
        step.shown.add(part_id)
        write = self._record.reasoning if step.kinds.get(part_id) == "reasoning" else self._record.text
        write(text)

    def _whole_text(self, step: _Step, part: JsonObject) -> None:
        if self._is_shown(step):
            self._show(step, part["id"], part["text"])
        elif part["type"] == "text" and part["sessionID"] == self._session:
            self.summary = part["text"]
        elif part["type"] == "text" and (call_id := self._started_by.get(part["sessionID"])):
            self._children.said(call_id, part["text"])

    async def _tool(self, part: JsonObject) -> None:
        """A provider may reuse a call's id, so the recorder gets the part's. A command's subtask goes by both."""
        call_id, state = part["id"], part["state"]
        details = state.get("metadata") or {}
        self._record.call(call_id, part["tool"], state["input"], is_gated=True)
        for native_id in (part["callID"], call_id):
            self._call_ids[native_id] = call_id
            self._running[native_id].set()
        if part["tool"] == "task" and "sessionId" in details:
            self._started_by[details["sessionId"]] = call_id
        if isinstance(details.get("output"), str):
            self._record.output(call_id, details["output"], replaces=True)
        if details.get("interrupted"):
            await self._record.result(call_id, is_error=True)
        elif state["status"] != "running":
            content = [*await _content_of(state), *self._children.report(call_id)]
            is_error = state["status"] == "error" or details.get("exit", 0) != 0
            await self._record.result(call_id, *content, is_error=is_error)

    def _tool_of_child(self, step: _Step, part: JsonObject) -> None:
        if call_id := self._started_by.get(part["sessionID"]):
            if part["id"] not in step.shown:
                step.shown.add(part["id"])
                self._children.called(call_id, part["tool"], part["state"]["input"])
            if grandchild := (part["state"].get("metadata") or {}).get("sessionId"):
                self._started_by[grandchild] = call_id

    async def _bill(self, step: _Step) -> None:
        """Tokens are counted only once a step's tools have finished. Before that, they are unknown."""
        info = step.info
        step.is_over = True
        if step.has_started:
            purpose: Purpose = "summary" if info.get("summary") else "turn"
            cost = as_cost(info.get("cost"))
            model = f"{info['providerID']}/{info['modelID']}"
            await self._record.bill(model, _usage(info["tokens"]), info["id"], cost_usd=cost, purpose=purpose)


def _usage(tokens: JsonObject) -> Usage | None:
    cache = tokens["cache"]
    uncached, read, written, output, reasoning = map(
        as_count, (tokens["input"], cache["read"], cache["write"], tokens["output"], tokens["reasoning"])
    )
    usage = Usage(uncached, read, written, output + reasoning, reasoning)
    return usage if usage != Usage() else None


async def _content_of(state: JsonObject) -> list[str | Image]:
    files = [each for each in state.get("attachments") or [] if each["mime"].startswith("image/")]
    text = state.get("output") or state.get("error") or ""
    return [text, *[await image_from(each["url"]) for each in files]]
