"""A session's entries and live events, as updates for the editor."""

from acp import schema

from respool.bridges.acp import tool_calls
from respool.bridges.acp.editor import Editor, fenced, new_id, text_block, text_content
from respool.bridges.link import ServerLink
from respool.client.results import Entry, Event, Image
from respool.client.wording import typed_text
from respool.text import abridge, to_base64

_MAX_OUTPUT_BYTES = 2**20
_SHOWN_OUTPUT = 20_000
# Each output costs a request.
_REPLAYED_OUTPUTS = 100
_OUTCOMES = {
    "denied": "It was denied.",
    "not_started": "It did not start.",
    "interrupted": "It was stopped while it ran.",
    "unknown": "Its outcome is not known, and it is not run again.",
}

_CHUNKS: dict[str, type[schema.AgentThoughtChunk | schema.AgentMessageChunk]] = {
    "reasoning.delta": schema.AgentThoughtChunk,
    "text.delta": schema.AgentMessageChunk,
}


class Transcript:
    """Shows each thing once: what was streamed is left out of the entry that follows it."""

    def __init__(self, link: ServerLink, editor: Editor, folder: str) -> None:
        self.folder = folder
        self._link, self._editor = link, editor
        self._open_calls: dict[str, schema.ToolCallUpdate] = {}
        self._allowed: set[str] = set()
        self._message_id = new_id()
        self._streamed = dict.fromkeys(_CHUNKS, "")

    async def replay(self, entries: list[Entry]) -> None:
        results = [entry.id for entry in entries if entry.kind == "tool_result"]
        recent = set(results[-_REPLAYED_OUTPUTS:])
        for entry in entries:
            await self.add(entry, with_output=entry.id in recent)

    async def add(self, entry: Entry, *, with_output: bool = True) -> None:
        match entry.kind:
            case "user" if entry.role in (None, "user"):
                await self._input(entry)
            case "assistant":
                await self._answer(entry)
            case "tool_result":
                await self._result(entry, with_output)
            case "compaction":
                await self._editor.say("*Older turns were compacted.*")

    async def stream(self, delta: Event) -> None:
        if delta.first:
            if self._streamed["text.delta"]:
                await self._editor.say("*That answer broke off, and begins again.*")
            self.end_message()
        self._streamed[delta.type] += delta.text
        await self._chunk(delta.type, delta.text)

    def end_message(self) -> None:
        self._message_id = new_id()
        self._streamed = dict.fromkeys(_CHUNKS, "")

    async def show_output(self, call_id: str, text: str) -> None:
        """A running command's last lines, which replace those before."""
        if call_id in self._open_calls:
            content = text_content(fenced(text))
            await self._editor.send(
                schema.ToolCallProgress(tool_call_id=call_id, status="in_progress", content=[content])
            )

    async def show_call(self, call: schema.ToolCallUpdate) -> None:
        """Announce a call, or put a better description in the place of the last."""
        is_known = call.tool_call_id in self._open_calls
        self._open_calls[call.tool_call_id] = call
        update = schema.ToolCallProgress if is_known else schema.ToolCallStart
        await self._editor.send(update(**dict(call) | {"status": "pending"}))

    async def show_answer(self, call_id: str, *, is_allowed: bool) -> None:
        if is_allowed:
            self._allowed.add(call_id)
        await self._set_status(call_id, "in_progress" if is_allowed else "failed")

    async def _set_status(self, call_id: str, status: schema.ToolCallStatus) -> None:
        if call_id in self._open_calls:
            await self._editor.send(schema.ToolCallProgress(tool_call_id=call_id, status=status))

    async def end_run(self) -> None:
        """What is still open was a question or a child's call, whose result is not in this session."""
        self.end_message()
        for call_id in list(self._open_calls):
            await self._set_status(call_id, "completed" if call_id in self._allowed else "failed")
        self._open_calls.clear()
        self._allowed.clear()

    async def _input(self, entry: Entry) -> None:
        typed = typed_text(entry)
        await self._editor.send(schema.UserMessageChunk(content=text_block(typed), message_id=entry.id))
        for image in entry.images:
            if isinstance(image, Image) and image.handle and image.media_type:
                data = await self._blob(entry.id, image.handle)
                content = schema.ImageContentBlock(data=data, mime_type=image.media_type)
                await self._editor.send(schema.UserMessageChunk(content=content, message_id=entry.id))

    async def _blob(self, entry_id: str, handle: str) -> str:
        return await self._link.call(lambda client: to_base64(client.get_blob(entry_id, handle)))

    async def _answer(self, entry: Entry) -> None:
        for kind, whole in (("reasoning.delta", entry.reasoning), ("text.delta", entry.text)):
            streamed = self._streamed[kind]
            if whole.strip() not in streamed:
                await self._chunk(kind, whole.removeprefix(streamed))
        self.end_message()
        for call in entry.calls:
            if call.call_id not in self._open_calls:
                await self.show_call(
                    tool_calls.describe(call.call_id, call.name, call.arguments, self.folder)
                )

    async def _chunk(self, kind: str, text: str) -> None:
        await self._editor.send(_CHUNKS[kind](content=text_block(text), message_id=self._message_id))

    async def _result(self, entry: Entry, with_output: bool) -> None:
        call = self._open_calls.pop(entry.call_id or "", None)
        if call is None:
            return
        diffs = [each for each in call.content or [] if isinstance(each, tool_calls.Diff)]
        is_ok = entry.outcome == "ok"
        notes = [_OUTCOMES[entry.outcome]] if entry.outcome in _OUTCOMES else []
        if entry.bytes and not (is_ok and diffs):
            notes.append(await self._output(entry, with_output))
        await self._editor.send(
            schema.ToolCallProgress(
                tool_call_id=call.tool_call_id,
                status="completed" if is_ok else "failed",
                content=[*(diffs if is_ok else []), *map(text_content, notes)],
            )
        )

    async def _output(self, entry: Entry, is_wanted: bool) -> str:
        if not is_wanted or entry.bytes > _MAX_OUTPUT_BYTES:
            return f"`respool show --entry {entry.id}` prints its output."
        whole = await self._link.call(lambda client: client.get_entry(entry.id))
        return fenced(abridge(whole.text, _SHOWN_OUTPUT))
