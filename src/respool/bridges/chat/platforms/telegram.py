"""Telegram, by long polling. Importing this takes seconds, so do it in a thread if the event loop has other work."""

import asyncio
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal, TypeVar

import aiohttp
from aiogram import Bot, exceptions, methods, types
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import PRODUCTION, TelegramAPIServer
from aiogram.utils.token import TokenValidationError
from pydantic import ValidationError

from respool.bridges.chat.markup import telegram as markup
from respool.bridges.chat.platform import (
    Attachment,
    Buttons,
    Chat,
    Finding,
    Message,
    MessageGone,
    PlatformError,
    Press,
    RateLimited,
    Receiver,
    Sender,
    TokenRefused,
    Unreachable,
)
from respool.bridges.chat.platforms import network
from respool.models.transport import reason_of
from respool.tasks import BackgroundTasks

T = TypeVar("T")

log = logging.getLogger(__name__)

_POLL_SECONDS = 25  # aiogram gives up on a call after 60
# While an update is unconfirmed, a poll returns at once. This is how long a slow one can hold up the next.
_BUSY_POLL_SECONDS = 0.25
_MAX_RETRY_SECONDS = 30
# For an update on which the receiver fails. One that always does must not block the bot.
_MAX_ATTEMPTS = 10
_DOWNLOAD_SECONDS = 120
_MESSAGES_PER_SECOND = 30  # in all chats together
_MAX_NOTICE = 200
_NO_PREVIEW = types.LinkPreviewOptions(is_disabled=True)


class _GetRawUpdates(methods.GetUpdates):
    """Leaves each update to be read on its own, so that one that aiogram refuses cannot block all others."""

    __returning__ = list[dict[str, Any]]


class _SendRaw(methods.SendMessage):
    """Leaves the reply unread: one that aiogram refuses would count as a failure, and be posted again."""

    __returning__ = dict[str, Any]


class _EditRaw(methods.EditMessageText):
    __returning__ = Any  # type: ignore[assignment]


class _Unchanged(PlatformError):
    """An edit would change nothing."""


class _Session(AiohttpSession):
    """aiogram's connections, with our rules for proxies and certificates."""

    def __init__(self, api: TelegramAPIServer) -> None:
        super().__init__(api=api)
        self._opening = asyncio.Lock()

    async def create_session(self) -> aiohttp.ClientSession:
        async with self._opening:
            if self._session is None:
                proxy = network.proxy_for(self.api.base)
                self._session = aiohttp.ClientSession(connector=await network.connector(), proxy=proxy)
        return self._session

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()


class Telegram:
    """A `Platform`."""

    history = None  # Telegram keeps an update for 24 hours, until it is confirmed
    fits = staticmethod(markup.fits)
    rate_window = 1.0  # the seconds for which a message counts against the limit of all chats

    def __init__(self, token: str, api_url: str | None = None) -> None:
        server = TelegramAPIServer.from_base(api_url) if api_url else PRODUCTION
        try:
            self._bot = Bot(token.strip(), _Session(server))
        except TokenValidationError:
            raise TokenRefused(
                "This is no Telegram token. @BotFather gives one like 123456:ABC-DEF."
            ) from None
        self._allowance = asyncio.Semaphore(_MESSAGES_PER_SECOND)

    async def check(self) -> list[Finding]:
        try:
            me = await self._call(methods.GetMe())
        except PlatformError as error:
            return [Finding("failed", str(error))]
        findings = [
            Finding("ok", f"The token is that of {f'@{me.username}' if me.username else me.full_name}.")
        ]
        if me.can_join_groups is False:
            findings.append(
                Finding("warning", "The bot cannot join groups. Send /setjoingroups to @BotFather.")
            )
        if me.can_read_all_group_messages is False:
            advice = "Make it an admin, or turn that off with /setprivacy at @BotFather and add it again."
            problem = "Privacy mode is on: in a group, the bot gets commands and replies, but no mentions."
            findings.append(Finding("warning", f"{problem} {advice}"))
        try:
            if (await self._call(methods.GetWebhookInfo())).url:
                problem = "The bot has a webhook, which gets all its messages. Remove it with deleteWebhook."
                findings.append(Finding("failed", problem))
        except PlatformError as error:
            findings.append(Finding("warning", f"It is not known whether the bot has a webhook. {error}"))
        return findings

    async def listen(self, receiver: Receiver) -> None:
        """A poll confirms all updates before its offset, so that stays at the first one that is not yet taken."""
        me = await self._call_until_answered(methods.GetMe())
        await receiver.connected()
        tasks = BackgroundTasks()
        unconfirmed: dict[int, asyncio.Task[None]] = {}
        offset = None
        try:
            while True:
                poll: Any = _GetRawUpdates(
                    offset=offset, timeout=_POLL_SECONDS, allowed_updates=["message", "callback_query"]
                )
                updates = {update["update_id"]: update for update in await self._call_until_answered(poll)}
                unconfirmed = {
                    number: unconfirmed.get(number) or tasks.start(self._pass_on(update, me, receiver))
                    for number, update in updates.items()
                }
                if not unconfirmed:
                    await asyncio.sleep(_BUSY_POLL_SECONDS)
                    continue
                await asyncio.wait(unconfirmed.values(), timeout=_BUSY_POLL_SECONDS)
                busy = (number for number, task in unconfirmed.items() if not task.done())
                offset = min(busy, default=max(unconfirmed) + 1)
        finally:
            await tasks.close()

    def pause(self, chat: Chat) -> float:
        """One message a second, and 20 a minute in a group."""
        return 1.0 if chat.kind == "direct" else 3.0

    async def send(
        self, chat: Chat, markdown: str, *, nonce: str, reply_to: str | None = None, buttons: Buttons = ()
    ) -> str:
        """Telegram has nothing like a nonce."""
        call = _SendRaw(
            chat_id=chat.id,
            message_thread_id=int(chat.thread) if chat.thread and chat.thread.isdecimal() else None,
            reply_parameters=_reply_to(reply_to),
            **_content(markdown, buttons),
        )
        return str((await self._write(call))["message_id"])

    async def edit(self, chat: Chat, message_id: str, markdown: str) -> None:
        call = _EditRaw(chat_id=chat.id, message_id=int(message_id), **_content(markdown, ()))
        with suppress(_Unchanged):
            await self._write(call)

    async def close(self) -> None:
        await self._bot.session.close()

    async def _pass_on(self, raw: dict[str, Any], me: types.User, receiver: Receiver) -> None:
        """Returning confirms the update, so a receiver that fails is given it again."""
        try:
            update = types.Update.model_validate(raw)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            log.warning("Telegram's update %s is left out: its %s cannot be read.", raw["update_id"], field)
            return
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            try:
                if update.message and (message := self._message(update.message, me)):
                    await receiver.receive(message)
                elif update.callback_query and (press := self._press(update.callback_query)):
                    await receiver.press(press)
                return
            except Exception:
                log.exception("Attempt %d at Telegram's update %d failed.", attempt, update.update_id)
                await asyncio.sleep(_retry_seconds(attempt))

    def _message(self, message: types.Message, me: types.User) -> Message | None:
        person = message.from_user
        if not person or person.is_bot or message.sender_chat:
            return None
        written = message.text or message.caption or ""
        attachments = list(self._attachments(message))
        is_unreadable = message.sticker or message.video_note or message.location or message.contact
        if not (written or attachments or is_unreadable):  # such as the news that somebody has joined
            return None
        text, mentions = _without_mention(written, me)
        chat = _chat_of(message)
        is_addressed = chat.kind == "direct" or mentions > 0 or _is_reply_to(me, message)
        is_for_another_bot = bool(re.match(r"/\w+@\w", text))
        sender = Sender(str(person.id), person.full_name)
        return Message(
            str(message.message_id), chat, sender, text, is_addressed and not is_for_another_bot, attachments
        )

    def _attachments(self, message: types.Message) -> Iterator[Attachment]:
        if message.photo:
            largest = max(message.photo, key=lambda size: size.width * size.height)
            yield Attachment(
                "photo.jpg", "image/jpeg", largest.file_size, partial(self._download, largest.file_id)
            )
        if file := message.document or message.audio or message.video or message.voice:
            name = getattr(file, "file_name", None) or type(file).__name__.lower()
            yield Attachment(name, file.mime_type, file.file_size, partial(self._download, file.file_id))

    def _press(self, query: types.CallbackQuery) -> Press | None:
        async def tell(text: str) -> None:
            await self._call(methods.AnswerCallbackQuery(callback_query_id=query.id, text=text[:_MAX_NOTICE]))

        if not query.message or not query.data:
            return None
        sender = Sender(str(query.from_user.id), query.from_user.full_name)
        return Press(_chat_of(query.message), str(query.message.message_id), sender, query.data, tell)

    async def _download(self, file_id: str) -> bytes:
        path = (await self._call(methods.GetFile(file_id=file_id))).file_path or ""
        url = self._bot.session.api.file_url(self._bot.token, path)
        with _as_platform_errors(self._bot.token):
            chunks = self._bot.session.stream_content(url, timeout=_DOWNLOAD_SECONDS)
            return b"".join([chunk async for chunk in chunks])

    async def _write(self, call: _SendRaw | _EditRaw) -> Any:
        await self._allowance.acquire()
        try:
            return await self._call(call)
        finally:
            asyncio.get_running_loop().call_later(self.rate_window, self._allowance.release)

    async def _call_until_answered(self, call: methods.TelegramMethod[T]) -> T:
        failures = 0
        while True:
            try:
                return await self._call(call)
            except TokenRefused:
                raise
            except PlatformError as error:
                failures += 1
                seconds = error.seconds if isinstance(error, RateLimited) else _retry_seconds(failures)
                log.warning("%s Trying again in %g seconds.", error, seconds)
                await asyncio.sleep(seconds)

    async def _call(self, call: methods.TelegramMethod[T]) -> T:
        with _as_platform_errors(self._bot.token):
            return await self._bot(call)


def _retry_seconds(failures: int) -> float:
    return min(0.1 * 2.0 ** min(failures - 1, 16), _MAX_RETRY_SECONDS)


def _content(markdown: str, buttons: Buttons) -> dict[str, Any]:
    row = [types.InlineKeyboardButton(text=button.label, callback_data=button.data) for button in buttons]
    return {
        "text": markup.render(markdown),
        "parse_mode": "HTML",
        "link_preview_options": _NO_PREVIEW,
        "reply_markup": types.InlineKeyboardMarkup(inline_keyboard=[row]) if row else None,
    }


def _reply_to(message_id: str | None) -> types.ReplyParameters | None:
    if not message_id or not message_id.isdecimal():
        return None
    return types.ReplyParameters(message_id=int(message_id), allow_sending_without_reply=True)


def _chat_of(message: types.Message | types.InaccessibleMessage) -> Chat:
    """Outside a forum, a chain of replies has a thread id too, but is no place of its own."""
    topic = (
        message.message_thread_id if isinstance(message, types.Message) and message.is_topic_message else None
    )
    kind: Literal["direct", "group"] = "direct" if message.chat.type == "private" else "group"
    return Chat(kind, str(message.chat.id), str(topic) if topic else None)


def _without_mention(text: str, me: types.User) -> tuple[str, int]:
    """The text without `@bot`, which may end a command, and how often it was there."""
    if not me.username:
        return text, 0
    name = re.escape(me.username)
    text, count = re.subn(rf"(?i)\A(/\w+)@{name}\b|(?<![\w/])@{name}\b[,:]? ?", r"\1", text)
    return text.strip(), count


def _is_reply_to(me: types.User, message: types.Message) -> bool:
    """In a topic, every other message counts as a reply to the one that opened it."""
    earlier = message.reply_to_message
    return bool(
        earlier and earlier.from_user and earlier.from_user.id == me.id and not earlier.forum_topic_created
    )


@contextmanager
def _as_platform_errors(token: str) -> Iterator[None]:
    """The token is in every URL, and so in many of aiohttp's errors. None of them is kept as a cause."""
    try:
        yield
    except (exceptions.AiogramError, aiohttp.ClientError, TimeoutError, UnicodeDecodeError) as error:
        raise _translated(error, token) from None


def _translated(error: Exception, token: str) -> PlatformError:
    if isinstance(error, exceptions.TelegramNetworkError) and isinstance(error.__cause__, Exception):
        error = error.__cause__
    reason = str(error.message if isinstance(error, exceptions.TelegramAPIError) else reason_of(error))
    reason = re.sub(rf"\d+(:|%3A){re.escape(token.partition(':')[2])}", "TOKEN", reason).rstrip(".")
    match error:
        case exceptions.TelegramRetryAfter():
            return RateLimited(error.retry_after)
        case exceptions.TelegramUnauthorizedError() | exceptions.TelegramNotFound(method=methods.GetMe()):
            return TokenRefused(f"Telegram refuses the bot's token: {reason}.")
        case exceptions.TelegramConflictError():
            return PlatformError(f"Another program or a webhook takes this bot's messages: {reason}.")
        case exceptions.TelegramBadRequest() if "message is not modified" in reason:
            return _Unchanged(reason)
        case exceptions.TelegramBadRequest() if re.search(
            "message to edit not found|MESSAGE_ID_INVALID", reason
        ):
            return MessageGone("The message was deleted.")
        case exceptions.ClientDecodeError():
            return Unreachable("What Telegram's address answered is not the Bot API.")
        case exceptions.TelegramAPIError() if not isinstance(error, exceptions.TelegramServerError):
            return PlatformError(f"Telegram refused a call: {reason}.")
        case _:
            return Unreachable(f"Telegram cannot be reached: {reason}.")
