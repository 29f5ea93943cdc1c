"""Slack, through Bolt in Socket Mode."""

import asyncio
import html
import logging
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from typing import Any, TypeVar

import aiohttp
from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltRequest
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from yarl import URL

from respool.bridges.chat.markup import slack as markup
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
from respool.bridges.chat.poster import patiently
from respool.tasks import BackgroundTasks

Json = dict[str, Any]
K = TypeVar("K")

SCOPES = {
    "chat:write": "answer",
    "im:history": "read direct messages",
    "im:read": "find a first direct message that it missed",
    "app_mentions:read": "see mentions",
    "channels:history": "read threads and missed messages in public channels",
    "groups:history": "read threads and missed messages in private channels",
    "mpim:history": "read group messages",
    "files:read": "read files",
    "users:read": "show people's names",
}
_VITAL_SCOPES = ("chat:write", "im:history")
_BAD_TOKEN = (
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
)
_OUTAGES = ("fatal_error", "internal_error", "request_timeout", "service_unavailable")
_WRITTEN_BY_PEOPLE = (None, "file_share", "me_message", "thread_broadcast")  # a message's subtypes
_EDITS_A_MINUTE = 50  # in the whole workspace
_REPEATS_WITHIN = 3600  # seconds of history that are searched for a nonce
_REMEMBERED = 2000
_TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_read=30)

log = logging.getLogger(__name__)
_SILENT = logging.Logger("slack", logging.CRITICAL)  # the library's lines may hold a proxy's password


class Slack:
    """A Slack app. A message's id is its `ts`, and a thread's is that of its first message."""

    fits = staticmethod(markup.fits)

    def __init__(self, token: str, app_token: str, api_url: str | None = None) -> None:
        self.history = self
        self._url = (api_url or "https://slack.com").rstrip("/")
        self._app_token = app_token.strip()
        # The library's own retry of a lost connection could post a message twice.
        self._web = AsyncWebClient(token, f"{self._url}/api/", retry_handlers=[], logger=_SILENT)
        self._opening = asyncio.Lock()
        self._bot = ""
        self._names: dict[str, str] = {}
        self._direct_chats: dict[str, str] | None = None  # by their people, as of this connection
        self._first_events: dict[tuple[str, str], str] = {}  # the type that brought each message first
        self._sent: dict[tuple[Chat, str], str] = {}  # messages' ids, by their nonces
        self._reviewed: set[Chat] = set()  # where `_sent` lacks nothing
        self._edits: deque[tuple[float, Chat]] = deque(maxlen=_EDITS_A_MINUTE // 2)

    async def check(self) -> list[Finding]:
        try:
            identity = await self._identify()
        except PlatformError as error:
            return [Finding("failed", str(error))]
        findings = [Finding("ok", f"The bot token is that of @{identity['user']} in {identity['team']}.")]
        granted = re.split(r",\s*", identity.headers.get("x-oauth-scopes", ""))
        for scope, use in SCOPES.items():
            if scope not in granted:
                text = f"The bot cannot {use}: add the scope {scope}, and install the app again."
                findings.append(Finding("failed" if scope in _VITAL_SCOPES else "warning", text))
        try:
            await self._socket_url()
        except PlatformError as error:
            return [*findings, Finding("failed", str(error))]
        return [*findings, Finding("ok", "The app token opens Socket Mode.")]

    async def listen(self, receiver: Receiver) -> None:
        await network.stay_connected("Slack", partial(self._connect, receiver))

    async def missed(self, chat: Chat, after: str) -> AsyncIterator[Message]:
        if not re.fullmatch(r"\d+\.\d+", after):
            raise PlatformError(f"{after!r} is no id of a message in Slack.")
        for event in await self._messages_after(chat, after):
            if _is_from_a_person(event) and _chat(chat.id, event) == chat:
                yield await self._message(chat, event)

    async def direct_chat(self, sender_id: str) -> Chat | None:
        if self._direct_chats is None:
            listed = await self._pages("users.conversations", "channels", types="im")
            self._direct_chats = {each["user"]: each["id"] for each in listed}
        return Chat("direct", self._direct_chats[sender_id]) if sender_id in self._direct_chats else None

    async def last_answer(self, chat: Chat, since: float) -> str:
        recent = await self._messages_after(chat, f"{since:.6f}")
        return next((each["ts"] for each in recent[::-1] if each.get("user") == self._bot), f"{since:.6f}")

    def pause(self, chat: Chat) -> float:
        """Once half of a minute's edits are used, the chats that used them share the rate."""
        recent = [edited for at, edited in self._edits if at > time.monotonic() - 60]
        sharing = len(set(recent)) if len(recent) == self._edits.maxlen else 1
        return sharing * 60 / _EDITS_A_MINUTE

    async def send(
        self, chat: Chat, markdown: str, *, nonce: str, reply_to: str | None = None, buttons: Buttons = ()
    ) -> str:
        """Slack's only reply is a thread, which would be another session. So `reply_to` is not used."""
        if chat not in self._reviewed:
            await self._review(chat)
        if (chat, nonce) not in self._sent:
            self._reviewed.discard(chat)  # without an answer, the message may be there or not
            answer = await self._call(
                "chat.postMessage",
                json={
                    "channel": chat.id,
                    **_in_thread(chat),
                    **_content(markdown, buttons),
                    "metadata": {"event_type": "respool_message", "event_payload": {"nonce": nonce}},
                    "unfurl_links": False,
                    "unfurl_media": False,
                },
            )
            self._reviewed.add(chat)
            _remember(self._sent, (chat, nonce), answer["ts"])
        return self._sent[chat, nonce]

    async def edit(self, chat: Chat, message_id: str, markdown: str) -> None:
        self._edits.append((time.monotonic(), chat))
        await self._call("chat.update", json={"channel": chat.id, "ts": message_id, **_content(markdown, ())})

    async def close(self) -> None:
        if self._web.session:
            await self._web.session.close()

    async def _connect(self, receiver: Receiver, tasks: BackgroundTasks) -> None:
        """Open a socket, and return when the next is due. One that Slack is about to close is read to its end.

        The library's own socket client tries a revoked token for ever, and does not say when it has reconnected.
        """
        await self._identify()
        self._direct_chats = None
        url = await self._socket_url()
        session = await self._session()
        with _translated("a socket"):
            socket = await session.ws_connect(url, heartbeat=20, proxy=network.proxy_for(url))
        arrivals = network.Arrivals(receiver)
        app = self._app(receiver, arrivals, tasks)
        is_ending = asyncio.Event()
        catching_up = tasks.start(arrivals.catch_up())
        tasks.start(_read(socket, is_ending, lambda envelope: tasks.start(_answer(app, socket, envelope))))
        await asyncio.wait([catching_up])
        if catching_up.exception():
            await socket.close()
            raise Unreachable("The missed messages could not be fetched.")
        await is_ending.wait()

    def _app(self, receiver: Receiver, arrivals: network.Arrivals, tasks: BackgroundTasks) -> AsyncApp:
        async def authorize() -> AuthorizeResult:
            return AuthorizeResult(enterprise_id=None, team_id=None, bot_user_id=self._bot)

        async def on_message(event: Json) -> None:
            if not _is_from_a_person(event):
                return
            # A mention comes both as `message` and as `app_mention`. Whichever was first may be retried.
            if _remember(self._first_events, (event["channel"], event["ts"]), event["type"]) == event["type"]:
                await arrivals.pass_on(partial(self._message, _chat(event["channel"], event), event))

        async def on_press(ack: AsyncAck, body: Json) -> None:
            await ack()  # Slack waits three seconds, and never sends a press again
            tasks.start(receiver.press(self._press(body)))

        async def on_error(error: Exception) -> None:
            log.error("An event from Slack was not taken", exc_info=error)

        app = AsyncApp(
            name="respool-slack",  # Bolt gives the logger of this name the level of its own
            client=self._web,
            authorize=authorize,
            process_before_response=True,
            logger=_SILENT,
        )
        app.event(re.compile("^(message|app_mention)$"))(on_message)
        app.block_action(re.compile(""))(on_press)
        app.error(on_error)
        return app

    async def _message(self, chat: Chat, event: Json) -> Message:
        text, mentions = re.subn(rf"<@{self._bot}(\|[^>]*)?> ?", "", event.get("text", ""))
        is_addressed = chat.kind == "direct" or mentions > 0 or event.get("parent_user_id") == self._bot
        user = event["user"]
        sender = Sender(user, await self._name(user) if is_addressed else user)
        attachments = [
            Attachment(
                file.get("name") or file["id"],
                file.get("mimetype"),
                file.get("size"),
                partial(self._download, URL(file.get("url_private", ""))),
            )
            for file in event.get("files", ())
        ]
        return Message(event["ts"], chat, sender, markup.as_typed(text), is_addressed, attachments)

    def _press(self, body: Json) -> Press:
        chat, user = _chat(body["channel"]["id"], body["message"]), body["user"]

        async def tell(text: str) -> None:
            content = {"text": html.escape(text, quote=False), "parse": "none", "user": user["id"]}
            await self._call("chat.postEphemeral", json={"channel": chat.id, **_in_thread(chat), **content})

        sender = Sender(user["id"], user.get("username") or user["id"])
        return Press(chat, body["message"]["ts"], sender, body["actions"][0]["value"], tell)

    async def _name(self, user: str) -> str:
        with suppress(PlatformError):  # a name is not worth a message
            if user not in self._names:
                found = (await self._call("users.info", data={"user": user}))["user"]
                _remember(self._names, user, found.get("real_name") or found["name"])
        return self._names.get(user, user)

    async def _download(self, url: URL) -> bytes:
        home = URL(self._url)
        if (url.scheme, url.port) != (home.scheme, home.port) or not f".{url.host}".endswith(f".{home.host}"):
            raise PlatformError("Slack does not hold this file itself. Upload a copy.")
        session = await self._session()
        headers = {"Authorization": f"Bearer {self._web.token}"}
        proxy = network.proxy_for(str(url))
        with _translated("a file"):
            async with session.get(url, headers=headers, proxy=proxy, allow_redirects=False) as response:
                if response.status >= 500:
                    raise Unreachable(f"Slack failed to send a file: HTTP {response.status}.")
                if response.status != 200:
                    raise PlatformError(
                        "Slack refused a file: it is gone, or the bot lacks the scope files:read."
                    )
                return await response.read()

    async def _review(self, chat: Chat) -> None:
        """Learn which nonces are in a chat already, since Slack itself would post each again."""
        try:
            recent = await self._messages_after(chat, f"{time.time() - _REPEATS_WITHIN:.6f}")
        except (TokenRefused, Unreachable):
            raise
        except PlatformError:
            recent = []  # the bot may write where it may not read
        for message in recent:
            nonce = message.get("metadata", {}).get("event_payload", {}).get("nonce")
            if nonce and message.get("user") == self._bot:
                _remember(self._sent, (chat, nonce), message["ts"])
        self._reviewed.add(chat)

    async def _messages_after(self, chat: Chat, after: str) -> list[Json]:
        if not self._bot:
            await self._identify()
        method = "conversations.replies" if chat.thread else "conversations.history"
        messages = await self._pages(
            method, "messages", channel=chat.id, ts=chat.thread, oldest=after, include_all_metadata=1
        )
        # A thread's first message comes whatever `oldest` says.
        later = (one for one in messages if Decimal(one["ts"]) > Decimal(after))
        return sorted(later, key=lambda one: Decimal(one["ts"]))

    async def _pages(self, method: str, field: str, **query: Any) -> list[Json]:
        items: list[Json] = []
        while True:
            # It waits here, since starting over might never reach the last page.
            page = await patiently(partial(self._call, method, data={**query, "limit": 999}), retries=0)
            items += page[field]
            query["cursor"] = (page["response_metadata"] or {}).get("next_cursor")
            if not query["cursor"]:
                return items

    async def _identify(self) -> AsyncSlackResponse:
        identity = await self._call("auth.test")
        if not identity.get("bot_id"):
            raise TokenRefused("The bot token is a person's. A bot's starts with xoxb-.")
        self._bot = identity["user_id"]
        return identity

    async def _socket_url(self) -> str:
        return str((await self._call("apps.connections.open", params={"token": self._app_token}))["url"])

    async def _call(self, method: str, **request: Any) -> AsyncSlackResponse:
        await self._session()
        with _translated(method):
            return await self._web.api_call(method, **request)

    async def _session(self) -> aiohttp.ClientSession:
        async with self._opening:
            if self._web.session is None:
                self._web.proxy = network.proxy_for(self._url)  # the library's choice ignores NO_PROXY
                self._web.session = aiohttp.ClientSession(
                    connector=await network.connector(), timeout=_TIMEOUT
                )
        return self._web.session


async def _read(
    socket: aiohttp.ClientWebSocketResponse, is_ending: asyncio.Event, take: Callable[[Json], object]
) -> None:
    try:
        async with socket:
            async for frame in socket:
                envelope: Json = frame.json() if frame.type is aiohttp.WSMsgType.TEXT else {}
                match envelope:
                    case {"type": "disconnect"}:
                        is_ending.set()
                    case {"payload": {"event": {"type": "tokens_revoked" | "app_uninstalled"}}}:
                        await socket.send_json({"envelope_id": envelope["envelope_id"]})
                        return  # the next connection finds out whether it was our token
                    case {"envelope_id": _}:
                        take(envelope)
    finally:
        is_ending.set()


async def _answer(app: AsyncApp, socket: aiohttp.ClientWebSocketResponse, envelope: Json) -> None:
    """Slack sends an event again unless it is acknowledged."""
    response = await app.async_dispatch(AsyncBoltRequest(mode="socket_mode", body=envelope["payload"]))
    if response.status < 500:
        with suppress(ConnectionError):
            await socket.send_json({"envelope_id": envelope["envelope_id"]})


@contextmanager
def _translated(what: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        raise _refusal(what, error.response) from None
    except network.NETWORK_ERRORS as error:
        raise network.unreachable("Slack", error) from None


def _refusal(method: str, response: object) -> PlatformError:
    if not isinstance(response, AsyncSlackResponse):
        return Unreachable(f"Slack's answer to {method} is not JSON.")
    if response.status_code == 429:
        return RateLimited(float(response.headers.get("Retry-After", 1)))
    body = response.data if isinstance(response.data, dict) else {}
    code = body.get("error")
    if code is None or code in _OUTAGES:
        return Unreachable(f"Slack failed at {method}: {code or f'HTTP {response.status_code}'}.")
    token = "app token" if method == "apps.connections.open" else "bot token"
    if code in _BAD_TOKEN:
        return TokenRefused(f"Slack refuses the {token}: {code}.")
    if code == "missing_scope":
        kind = TokenRefused if method in ("apps.connections.open", "chat.postMessage") else PlatformError
        return kind(f"The {token} lacks the scope {body.get('needed')}.")
    if code == "message_not_found":
        return MessageGone("The message was deleted.")
    return PlatformError(f"Slack refused {method}: {code}.")


def _is_from_a_person(event: Json) -> bool:
    is_bot = bool(event.get("bot_id")) or event.get("user") in (None, "USLACKBOT")
    is_edit = event.get("type") == "app_mention" and "edited" in event
    return not is_bot and not is_edit and event.get("subtype") in _WRITTEN_BY_PEOPLE


def _chat(channel: str, message: Json) -> Chat:
    """A thread's first message belongs to the channel."""
    thread = message.get("thread_ts")
    if thread == message["ts"]:
        thread = None
    return Chat("direct" if channel.startswith("D") else "group", channel, thread)


def _in_thread(chat: Chat) -> Json:
    return {"thread_ts": chat.thread} if chat.thread else {}


def _content(markdown: str, buttons: Buttons) -> Json:
    text = markup.render(markdown)
    # Unless it is verbatim, Slack makes a ping of "@channel".
    section = {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}, "expand": True}
    elements = [
        {"type": "button", "text": {"type": "plain_text", "text": button.label}, "value": button.data}
        for button in buttons
    ]
    blocks = [section, {"type": "actions", "elements": elements}] if buttons else [section]
    # Notifications show `text`. Its limit of 4,000 is kept in bytes too.
    return {"text": text.encode()[:4000].decode(errors="ignore"), "blocks": blocks, "parse": "none"}


def _remember(memory: dict[K, str], key: K, value: str) -> str:
    """Like `setdefault`, but the oldest are forgotten."""
    kept = memory.setdefault(key, value)
    if len(memory) > _REMEMBERED:
        del memory[next(iter(memory))]
    return kept
