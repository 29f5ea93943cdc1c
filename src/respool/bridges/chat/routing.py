"""Which session a chat talks to, and the settings that the config gives it."""

import asyncio
import os
from typing import Any

from respool.bridges.chat.platform import Chat, Message, Sender
from respool.client import ApiError, AsyncClient
from respool.client.calls import given
from respool.client.results import Session
from respool.config.base import Section
from respool.config.bridges import BridgeSettings


class Router:
    """Opens one session for each direct chat, group and thread."""

    def __init__(self, name: str, settings: BridgeSettings) -> None:
        self._name, self._settings = name, settings
        # The config stays the same while we run, so each chat's session needs it once.
        self._up_to_date: set[Chat] = set()

    def key_of(self, chat: Chat) -> str:
        thread = f":thread:{chat.thread}" if chat.thread else ""
        return f"agent:main:{self._name}:{chat.kind}:{chat.id}{thread}"

    def end_user(self, sender: Sender) -> str:
        return f"{self._name}:{sender.id}"

    def bound_model(self, chat: Chat) -> str | None:
        """The model that a rule names. The bridge's own is only where a session starts."""
        rule = self._settings.rule_for(chat.id)
        return rule.model if rule else None

    async def find(self, client: AsyncClient, chat: Chat) -> Session | None:
        found = await client.list_sessions(key=self.key_of(chat), archived="any", limit=1)
        return found.data[0] if found.data else None

    async def apply_guards(self, client: AsyncClient) -> None:
        """Give every session its sandbox and approval now: a schedule or a resumed run waits for no message."""
        prefix = f"agent:main:{self._name}:"
        sessions = [each async for each in client.every(await client.list_sessions(limit=1000))]
        for session in sessions:
            if not (session.key and session.key.startswith(prefix)):
                continue
            chat_id = session.key.removeprefix(prefix).partition(":")[2].partition(":")[0]
            settings = self._settings.for_chat(chat_id)
            guards = given(approval=settings.approval, sandbox=settings.sandbox)
            if any(getattr(session, name) != wanted for name, wanted in guards.items()):
                try:
                    await client.update_session(session.id, **guards)
                except ApiError as error:
                    if error.status not in (403, 404):  # its key has a stricter sandbox, or it is gone
                        raise

    async def open(self, client: AsyncClient, message: Message) -> Session:
        """The chat's session, made if there is none, with all of the config that a session can take later."""
        chat, settings = message.chat, self._settings.for_chat(message.chat.id)
        changes = self._changeable(chat)
        if chat not in self._up_to_date:
            if session := await self.find(client, chat):
                await _update(client, session, changes)
            self._up_to_date.add(chat)
        initial: dict[str, Any] = {
            "key": self.key_of(chat),
            "user": self.end_user(message.sender) if chat.kind == "direct" else None,
            "agent": settings.agent,
            "model": settings.model,
            "workspace": settings.workspace,
        }
        session = await self._create(client, chat, initial | changes)
        return await client.update_session(session.id, archived=False) if session.archived else session

    async def start_afresh(self, client: AsyncClient, message: Message) -> None:
        """Stop and archive the chat's session. The next has the config's agent, folder and model."""
        if old := await self.find(client, message.chat):
            fresh = await client.reset_session(old.id)
            if await self.is_misplaced(message.chat, fresh):
                await client.delete_session(fresh.id)
            elif model := self._settings.for_chat(message.chat.id).model:
                await client.update_session(fresh.id, model=model)
        await self.open(client, message)

    async def is_misplaced(self, chat: Chat, session: Session) -> bool:
        """Whether the config names another agent or folder, which no session can change."""
        settings = self._settings.for_chat(chat.id)
        if session.agent != (settings.agent or "builtin"):
            return True
        if settings.workspace is None:
            return session.agent == "builtin" and session.workspace is not None
        real = await asyncio.to_thread(os.path.realpath, settings.workspace)
        return session.workspace not in (str(settings.workspace), real)

    async def _create(self, client: AsyncClient, chat: Chat, settings: dict[str, Any]) -> Session:
        try:
            return await client.create_session(**settings)
        except ApiError as error:
            # Somebody has loosened the session's sandbox since.
            session = await self.find(client, chat) if error.code == "sandbox_differs" else None
            if session is None:
                raise
            return await client.update_session(session.id, sandbox=settings["sandbox"])

    def _changeable(self, chat: Chat) -> dict[str, Any]:
        settings = self._settings.for_chat(chat.id)
        budget = _json(settings.budget)
        changes = {
            "instructions": settings.instructions,
            "approval": settings.approval,
            "limits": _json(settings.limits),
            # By its name, a chat's threads and its later sessions share one.
            "budget": budget and budget | {"name": f"{self._name}:{chat.id}"},
        }
        return changes | given(
            sandbox=settings.sandbox, model=self.bound_model(chat), reset=_json(settings.reset)
        )


async def _update(client: AsyncClient, session: Session, changes: dict[str, Any]) -> None:
    try:
        await client.update_session(session.id, **changes)
    except ApiError as error:
        if error.code != "operator_only":
            raise
        # The operator has set this chat's budget, and the config cannot lift that.
        others = {name: value for name, value in changes.items() if name != "budget"}
        await client.update_session(session.id, **others)


def _json(section: Section | None) -> dict[str, Any] | None:
    return section.model_dump(mode="json", exclude_unset=True) if section else None
