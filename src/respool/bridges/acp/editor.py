"""The editor, as one session talks to it."""

import re
import secrets
from typing import Any, Literal

from acp import Client, schema

OptionKind = Literal["allow_once", "allow_always", "reject_once"]


class Editor:
    """Sends one session's updates and questions."""

    def __init__(self, connection: Client, session_id: str) -> None:
        self._connection = connection
        self._session_id = session_id

    async def send(self, update: Any) -> None:
        await self._connection.session_update(self._session_id, update)

    async def say(self, markdown: str) -> None:
        """A remark of Respool's own. Editors join neighbouring chunks, so it brings its own blank lines."""
        content = text_block(f"\n\n{markdown}\n\n")
        await self.send(schema.AgentMessageChunk(content=content, message_id=new_id()))

    async def ask(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> str | None:
        """The id of the option that was chosen. None if the user cancelled."""
        reply = await self._connection.request_permission(self._session_id, call, options)
        chosen = reply.outcome.option_id if isinstance(reply.outcome, schema.AllowedOutcome) else None
        return chosen if chosen in [each.option_id for each in options] else None

    async def confirm(
        self, title: str, kind: schema.ToolKind, content: list[Any], options: list[schema.PermissionOption]
    ) -> str | None:
        """Ask a question of Respool's own. The protocol asks only about tool calls, so it is shown as one."""
        fields: dict[str, Any] = {"tool_call_id": new_id(), "title": title, "kind": kind, "content": content}
        await self.send(schema.ToolCallStart(status="pending", **fields))
        chosen = await self.ask(schema.ToolCallUpdate(**fields), options)
        is_agreed = any(each.option_id == chosen and each.kind != "reject_once" for each in options)
        status: schema.ToolCallStatus = "completed" if is_agreed else "failed"
        await self.send(schema.ToolCallProgress(tool_call_id=fields["tool_call_id"], status=status))
        return chosen if is_agreed else None


def option(option_id: str, name: str, kind: OptionKind = "allow_once") -> schema.PermissionOption:
    return schema.PermissionOption(option_id=option_id, name=name, kind=kind)


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def text_content(markdown: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text_block(markdown))


def fenced(text: str, language: str = "") -> str:
    """Markdown that shows `text` as it is, whatever fences that holds."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def new_id() -> str:
    return secrets.token_hex(16)
