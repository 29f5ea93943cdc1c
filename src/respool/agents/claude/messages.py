"""Claude Code's messages, which have the shapes of Anthropic's API, as entries."""

from respool.agents.claude.usage import UsageTracker
from respool.agents.external.children import ChildAgentLog
from respool.agents.external.images import base64_of, image_from
from respool.agents.external.recorder import Recorder
from respool.history.anthropic_usage import updated
from respool.history.entries import Stop, UserMessage, images, text_of
from respool.history.parts import Image
from respool.safe_json import JsonObject

_STOPS = {"max_tokens": Stop.LENGTH, "refusal": Stop.FILTERED}
_NO_MODEL = "<synthetic>"


def content_of(message: UserMessage) -> str | list[JsonObject]:
    """A user message's content. The text comes last, where Claude Code looks for a slash command."""
    text = text_of(message)
    blocks: list[JsonObject] = [{"type": "image", "source": _source_of(image)} for image in images(message)]
    if blocks and text:
        blocks.append({"type": "text", "text": text})
    return blocks or text


class MessageRecorder:
    """Records a turn's messages. A block comes whole after it has streamed; a command's answer only comes whole."""

    def __init__(self, record: Recorder, tracker: UsageTracker) -> None:
        self.is_streaming = False
        self.stop = Stop.DONE
        self._record = record
        self._tracker = tracker
        self._children = ChildAgentLog(record)
        self._step: JsonObject | None = None
        self._streamed: set[str] = set()

    async def streamed(self, event: JsonObject) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                await self._begin_step(message)
                self.is_streaming = True
                self._streamed.add(message["id"])
            case {"delta": {"type": "text_delta", "text": text}}:
                self._record.text(text)
            case {"delta": {"type": "thinking_delta", "thinking": text}}:
                self._record.reasoning(text)
            case {"type": "message_delta", "delta": delta} if self._step:
                self._step["usage"] = updated(self._step.get("usage") or {}, event.get("usage") or {})
                self._step["stop_reason"] = delta.get("stop_reason")
            case {"type": "message_stop"}:
                await self.end_step()

    async def assistant(self, message: JsonObject) -> None:
        was_streamed = message["id"] in self._streamed
        if not was_streamed and (self._step or {}).get("id") != message["id"]:
            await self._begin_step(message)
        for block in message["content"]:
            match block:
                case {"type": "tool_use", "id": call_id, "name": name, "input": arguments}:
                    self._record.call(call_id, name, arguments, is_gated=True)
                case {"type": "text", "text": text} if not was_streamed:
                    self._record.text(text)
                case {"type": "thinking", "thinking": text} if not was_streamed:
                    self._record.reasoning(text)

    async def of_child(self, call_id: str, message: JsonObject) -> None:
        if message["model"] != _NO_MODEL:
            self._record.saw_call(message["id"])
            await self._tracker.bill_child(self._record, message)
        for block in message["content"]:
            if block["type"] == "text":
                self._children.said(call_id, block["text"])
            elif block["type"] == "tool_use":
                self._children.called(call_id, block["name"], block["input"])

    async def user(self, message: JsonObject) -> None:
        for block in _blocks(message["content"]):
            if block["type"] == "tool_result":
                call_id = block["tool_use_id"]
                content = [await _part_of(each) for each in _blocks(block.get("content") or "")]
                content += self._children.report(call_id)
                await self._record.result(call_id, *content, is_error=bool(block.get("is_error")))

    async def end_step(self) -> None:
        if step := await self.bill_step():
            reason = step.get("stop_reason")
            self.stop = _STOPS.get(reason, Stop.DONE) if reason else Stop.FAILED
            await self._record.end_step(self.stop)

    async def bill_step(self) -> JsonObject | None:
        step, self._step = self._step, None
        self.is_streaming = False
        if step and step["model"] != _NO_MODEL:
            await self._tracker.bill(self._record, step)
        return step

    async def _begin_step(self, message: JsonObject) -> None:
        await self.end_step()
        self._step = dict(message)


def _source_of(image: Image) -> JsonObject:
    if image.url:
        return {"type": "url", "url": image.url}
    return {"type": "base64", "media_type": image.media_type, "data": base64_of(image)}


def _blocks(content: str | list[JsonObject]) -> list[JsonObject]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


async def _part_of(block: JsonObject) -> str | Image:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image", "source": {"data": data, "media_type": media_type}}:
            return await image_from(data, media_type)
    return f"[{block['type']}]"
