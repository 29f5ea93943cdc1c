"""Takes what people write, in each chat's order, and makes one run of each message."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice

from respool.bridges.chat.commands import Commands
from respool.bridges.chat.inputs import input_of, spoken_text
from respool.bridges.chat.lanes import Lanes
from respool.bridges.chat.markup.quoting import literal
from respool.bridges.chat.outbox import Outbox
from respool.bridges.chat.platform import Chat, History, Message, PlatformError, Press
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
BOOKMARK_EVERY = 100
_MAX_LOOKED_UP_SENDERS = 50
_LOOK_UP_RETRIES = 2
_FIRST_MESSAGE_SECONDS = 24 * 60 * 60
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
        self._passed_over: Counter[Chat] = Counter()

    async def connected(self) -> None:
        """Live messages queue behind their chat's missed ones, so none moves its cursor past those."""
        chats = await self._server.call(
            lambda client: client.list_chats(self._name, limit=MAX_CAUGHT_UP_CHATS)
        )
        known = {Chat(each.kind, each.chat, each.thread): each.last_message_id for each in chats.data}
        self._known.update(known)
        if history := self._poster.platform.history:
            for chat, after in (known | await self._unseen_chats(history)).items():
                self._lanes.add(chat, partial(self._catch_up, history, chat, after))

    async def receive(self, message: Message) -> None:
        if not _is_for_us(message):
            if self._is_bookmark(message):
                self._lanes.add(message.chat, partial(self._note, message))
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

    async def _unseen_chats(self, history: History) -> dict[Chat, str]:
        """The direct chats in which somebody may have written for the first time, each with where to read on."""
        unseen, oldest = {}, time.time() - _FIRST_MESSAGE_SECONDS
        senders = await self._senders.let_in()
        for sender in islice(senders, _MAX_LOOKED_UP_SENDERS):
            try:
                chat = await patiently(partial(history.direct_chat, sender), _LOOK_UP_RETRIES)
                if chat and chat not in self._known:
                    last_answer = partial(history.last_answer, chat, max(senders[sender], oldest))
                    unseen[chat] = await patiently(last_answer, _LOOK_UP_RETRIES)
            except PlatformError as error:
                log.warning("Whether %s wrote while the bridge was away is not known. %s", sender, error)
        return unseen

    async def _catch_up(self, history: History, chat: Chat, after: str) -> None:
        async def missed() -> list[Message]:
            async with self._catching_up:
                written = history.missed(chat, after)
                return [each async for each in written if _is_for_us(each) or self._is_bookmark(each)]

        try:
            messages = await patiently(missed)
        except PlatformError as error:
            log.warning("What the chat %s wrote while the bridge was away cannot be read. %s", chat.id, error)
            return
        for message in messages:
            await (self._take(message) if _is_for_us(message) else self._note(message))

    def _is_bookmark(self, message: Message) -> bool:
        """Some of a group's own talk is noted, or catching up would read all of it since the last mention."""
        if not self._poster.platform.history or message.chat not in self._known:
            return False
        self._passed_over[message.chat] += 1
        return self._passed_over[message.chat] % BOOKMARK_EVERY == 0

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
            raise InvalidRequest("The message has no text and no file. /help lists what I can do.")
        parts = await input_of(message)
        give = partial(self._give_to_session, message, parts)
        try:
            return await self._server.call(give)
        except ApiError as error:
            if error.code != "session_archived":
                raise
        return await self._server.call(give)  # a reset came between opening the session and sending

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


def _is_for_us(message: Message) -> bool:
    """A stop needs no mention: whoever sends it is in a hurry, and it does no harm if it meant another bot."""
    return message.is_addressed or Commands.is_stop(message)
