"""Takes what people write, in each chat's order, and makes one run of each message."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from respool.bridges.chat.commands import Commands
from respool.bridges.chat.inputs import input_of, spoken_text
from respool.bridges.chat.lanes import Lanes
from respool.bridges.chat.markup.quoting import literal
from respool.bridges.chat.outbox import Outbox
from respool.bridges.chat.platform import Chat, Message, PlatformError, Press
from respool.bridges.chat.poster import Poster, fingerprint, patiently
from respool.bridges.chat.presses import Presses
from respool.bridges.chat.routing import Router
from respool.bridges.chat.senders import Senders, Standing
from respool.bridges.chat.server import Server, is_key_refused
from respool.bridges.parts import Part
from respool.client import ApiError, AsyncClient
from respool.client.results import Session
from respool.errors import InvalidRequest
from respool.tasks import BackgroundTasks

log = logging.getLogger(__name__)

# The latest so many are asked for what they missed, a few at a time.
MAX_CAUGHT_UP_CHATS = 1000
_CATCHING_UP_AT_ONCE = 8
_MISPLACED = "The config now names another agent or folder for this chat. /new starts a session with it."
_BEHIND_APPROVAL = "This waits until the open approval is answered. /stop drops both."


class Inbox:
    """The `Receiver` of a platform. A message counts as taken once the server has stored that."""

    def __init__(
        self,
        name: str,
        router: Router,
        senders: Senders,
        server: Server,
        poster: Poster,
        outbox: Outbox,
        tasks: BackgroundTasks,
    ) -> None:
        self._name, self._server, self._poster, self._outbox = name, server, poster, outbox
        self._router, self._senders = router, senders
        self._commands = Commands(server, poster, router, outbox)
        self._presses = Presses(server, poster, router, senders, outbox)
        self._lanes = Lanes(tasks)
        self._catching_up = asyncio.Semaphore(_CATCHING_UP_AT_ONCE)
        # The chats that have a cursor, and those whose session was compared with the config.
        self._known: set[Chat] = set()
        self._compared: set[Chat] = set()

    async def connected(self) -> None:
        """Live messages queue behind their chat's missed ones, so none moves its cursor past those."""
        chats = await self._server.call(
            lambda client: client.list_chats(self._name, limit=MAX_CAUGHT_UP_CHATS)
        )
        for each in chats.data:
            chat = Chat(each.kind, each.chat, each.thread)
            self._known.add(chat)
            self._lanes.add(chat, partial(self._catch_up, chat, each.last_message_id))

    async def receive(self, message: Message) -> None:
        if not message.is_addressed:
            return
        overtaking = None
        if Commands.is_stop(message) and self._lanes.is_busy(message.chat):
            overtaking = self._lanes.add(("stop", message.chat), partial(self._stop_at_once, message))

        async def take() -> None:
            if overtaking:  # which must not reach a message that came after it
                await asyncio.wait([overtaking])
            await self._take(message)

        await asyncio.shield(self._lanes.add(message.chat, take))

    async def press(self, press: Press) -> None:
        async def act() -> None:
            outcome = await self._presses.act_on(press)
            with suppress(PlatformError):  # a press can be answered only for a few seconds
                await press.tell(outcome)

        await asyncio.shield(self._lanes.add((press.chat, press.message_id), act))

    async def _catch_up(self, chat: Chat, after: str) -> None:
        async def missed() -> list[Message]:
            async with self._catching_up:
                return [each async for each in self._poster.platform.missed(chat, after) if each.is_addressed]

        try:
            messages = await patiently(missed)
        except PlatformError as error:
            log.warning("What the chat %s wrote while the bridge was away cannot be read. %s", chat.id, error)
            return
        for message in messages:
            await self._take(message)

    async def _stop_at_once(self, message: Message) -> None:
        """In its turn it stops again, for the messages that it has overtaken."""
        is_let_in = await self._senders.standing(message.sender) >= Standing.PAIRED
        if is_let_in and not await self._is_taken(message):
            await self._commands.stop_runs(message.chat)

    async def _take(self, message: Message) -> None:
        if await self._is_taken(message):
            return
        if await self._senders.standing(message.sender) is Standing.STRANGER:
            if message.chat.kind == "direct":
                await self._senders.offer_pairing(message)
            if message.chat in self._known:  # or else catching up would run it, once its sender is paired
                await self._note(message)
            return
        self._known.add(message.chat)
        try:
            if command := self._commands.find(message):
                await command()
            elif await self._submit(message):
                return
        except (ApiError, InvalidRequest) as error:
            if isinstance(error, ApiError) and is_key_refused(error):
                raise
            # The key was used for this message's answer to a question, just before a crash.
            if error.code not in ("idempotency_key_reused", "message_taken"):
                self._poster.reply(message, literal(f"That did not go through. {error.message}"))
        await self._note(message)

    async def _submit(self, message: Message) -> bool:
        """Whether the message made a run."""
        if not (message.text.strip() or message.attachments):
            raise InvalidRequest("The message is empty. /help lists what I can do.")
        parts = await input_of(message)
        return await self._server.call(partial(self._give_to_session, message, parts))

    async def _give_to_session(self, message: Message, parts: list[Part], client: AsyncClient) -> bool:
        """After an outage all of this is done again, so that a run which it interrupted goes first."""
        chat = message.chat
        key = fingerprint(f"{self._name} {chat.id} {message.id} {message.text}", 32)
        await self._outbox.resume_interrupted(client, chat)
        session = await self._router.open(client, message)
        await self._compare(message, session)
        if session.status == "waiting" and await self._answers_a_question(client, message, session, key):
            return False
        to = {"bridge": self._name, "kind": chat.kind, "chat": chat.id, "thread": chat.thread}
        user = self._router.end_user(message.sender)
        await client.create_run(
            session.id, parts, user=user, deliver=to | {"reply_to": message.id}, idempotency_key=key
        )
        if session.status == "waiting" and not session.queued_run_ids:
            self._poster.reply(message, _BEHIND_APPROVAL)
        return True

    async def _answers_a_question(
        self, client: AsyncClient, message: Message, session: Session, key: str
    ) -> bool:
        run = await client.get_run(session.active_run_id or "")
        question = next((each for each in run.pending_approvals if each.kind == "question"), None)
        if question is None or message.attachments:
            return False
        try:
            with self._outbox.answering(
                message.chat, question.call_id, f"Answered by {message.sender.name}."
            ):
                await client.answer_approval(
                    run.id, question.call_id, "allow", result=spoken_text(message), idempotency_key=key
                )
        except ApiError as error:
            if error.status != 409:  # somebody else was first
                raise
            return False
        return True

    async def _compare(self, message: Message, session: Session) -> None:
        if message.chat not in self._compared:
            self._compared.add(message.chat)
            if await self._router.is_misplaced(message.chat, session):
                self._poster.reply(message, _MISPLACED)

    async def _is_taken(self, message: Message) -> bool:
        found = await self._server.call(
            lambda client: client.get_chat_message(self._name, message.chat.id, message.id)
        )
        return found.taken

    async def _note(self, message: Message) -> None:
        chat = message.chat
        await self._server.call(
            lambda client: client.take_chat_message(
                self._name, chat.kind, chat.id, message.id, thread=chat.thread
            )
        )
