"""Discord, through discord.py and its gateway."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from respool.bridges.chat.markup import discord as markup
from respool.bridges.chat.markup.quoting import literal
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
from respool.tasks import BackgroundTasks

PERMISSIONS = {
    "view_channel": "View Channels",
    "send_messages": "Send Messages",
    "send_messages_in_threads": "Send Messages in Threads",
    "read_message_history": "Read Message History",
}
# None is privileged. Direct messages, and those that mention the bot, have their text all the same.
_INTENTS = discord.Intents(guilds=True, guild_messages=True, dm_messages=True)
_NO_PINGS = discord.AllowedMentions.none()
_BAD_TOKEN = "Discord refuses the bot's token."
_CLOSE_CODES = {
    4004: _BAD_TOKEN,
    4011: "The bot is in too many servers for one connection.",
    4013: "Discord does not know the intents GUILDS, GUILD_MESSAGES and DIRECT_MESSAGES.",
    4014: "Discord denies the bot one of the intents GUILDS, GUILD_MESSAGES and DIRECT_MESSAGES.",
}
_UNKNOWN_MESSAGE = 10008

# Or the library warns that it cannot join voice channels.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class Discord:
    """A Discord bot. The library keeps its addresses in its classes, so a process has one `api_url` at a time."""

    fits = staticmethod(markup.fits)
    seconds_between_sessions = 5.0  # Discord lets a bot start one in five seconds

    def __init__(self, token: str, api_url: str | None = None) -> None:
        self.history = self
        self._token = token
        self._url = (api_url or "https://discord.com").rstrip("/")
        self._opening = asyncio.Lock()
        # Apart from the gateway's client, which is closed with its connection.
        self._rest: discord.Client | None = None

    async def check(self) -> list[Finding]:
        try:
            client = await self._client()
            with _translated():
                servers = await client.http.get_guilds(200)
        except PlatformError as error:
            return [Finding("failed", str(error))]
        findings = [Finding("ok", f"The token is that of {client.user}, which needs no privileged intent.")]
        if client.application and client.application.interactions_endpoint_url:
            findings.append(
                Finding("failed", "Buttons cannot work: clear the app's Interactions Endpoint URL.")
            )
        if not servers:
            wanted = discord.Permissions(**dict.fromkeys(PERMISSIONS, True))
            invite = discord.utils.oauth_url(str(client.application_id), permissions=wanted, scopes=["bot"])
            findings.append(Finding("warning", f"The bot is in no server. Add it to one at {invite}"))
        for server in servers:
            granted = discord.Permissions(int(server.get("permissions", 0)))
            lacking = [label for name, label in PERMISSIONS.items() if not getattr(granted, name)]
            if lacking and not granted.administrator:
                findings.append(
                    Finding("warning", f"In {server['name']} the bot lacks {', '.join(lacking)}.")
                )
        return findings

    async def listen(self, receiver: Receiver) -> None:
        await network.stay_connected("Discord", partial(self._connect, receiver))

    async def missed(self, chat: Chat, after: str) -> AsyncIterator[Message]:
        channel = await self._channel(chat)
        with _translated():
            async for message in channel.history(
                limit=None, after=discord.Object(_number(after)), oldest_first=True
            ):
                if _is_from_a_person(message):
                    yield await self._message(message, chat)

    async def direct_chat(self, sender_id: str) -> Chat:
        with _translated():
            channel = await (await self._client()).create_dm(discord.Object(_number(sender_id)))
        return Chat("direct", str(channel.id))

    async def last_answer(self, chat: Chat, since: float) -> str:
        channel = await self._channel(chat)
        start = discord.Object(discord.utils.time_snowflake(datetime.fromtimestamp(since, UTC)))
        with _translated():
            own = [each.id async for each in channel.history(limit=None, after=start) if each.author.bot]
        return str(max(own, default=start.id))

    def pause(self, chat: Chat) -> float:
        """A channel takes about five in five seconds. The library keeps to what Discord's headers say."""
        return 1.1

    async def send(
        self, chat: Chat, markdown: str, *, nonce: str, reply_to: str | None = None, buttons: Buttons = ()
    ) -> str:
        channel = await self._channel(chat)
        with _translated():
            message = await channel.send(
                markup.render(markdown),
                nonce=nonce,  # the library adds `enforce_nonce`
                view=_view(buttons),
                reference=_reference(channel, reply_to),  # type: ignore[arg-type]  # None is its default
                suppress_embeds=True,
            )
        return str(message.id)

    async def edit(self, chat: Chat, message_id: str, markdown: str) -> None:
        message = (await self._channel(chat)).get_partial_message(_number(message_id))
        with _translated():
            await message.edit(content=markup.render(markdown), view=None, allowed_mentions=_NO_PINGS)

    async def close(self) -> None:
        if self._rest:
            await self._rest.close()

    async def _connect(self, receiver: Receiver, tasks: BackgroundTasks) -> None:
        """Keep one gateway client until it fails. It resumes a dropped connection by itself."""
        client = await self._log_in()
        arrivals = network.Arrivals(receiver)
        over = asyncio.Event()

        async def take(work: Callable[[], Awaitable[None]]) -> None:
            try:
                await work()
            except BaseException:
                over.set()  # Discord sends nothing twice, but a new session catches up
                raise

        async def on_connect() -> None:
            tasks.start(take(arrivals.catch_up))

        async def on_message(message: discord.Message) -> None:
            if _is_from_a_person(message):
                tasks.start(take(partial(arrivals.pass_on, partial(self._message, message))))

        async def on_interaction(interaction: discord.Interaction) -> None:
            tasks.start(self._pass_on_press(receiver, interaction))

        async def before_identify_hook(shard_id: int | None, *, initial: bool) -> None:
            await asyncio.sleep(0 if initial else self.seconds_between_sessions)

        for handler in (on_connect, on_message, on_interaction, before_identify_hook):
            client.event(handler)
        async with client:
            reading = asyncio.create_task(_read_gateway(client))
            reading.add_done_callback(lambda _: over.set())
            try:
                await over.wait()
            finally:
                reading.cancel()
            failure = reading.exception() if reading.done() else None
        if isinstance(failure, PlatformError):
            raise failure
        # The library raises an AttributeError if its first connection is cut before Discord's greeting.
        raise Unreachable(f"The session has ended{f' with {failure!r}' if failure else ''}.")

    async def _message(self, message: discord.Message, chat: Chat | None = None) -> Message:
        bot = (await self._client()).user
        assert bot
        chat = chat or await self._chat(message.channel)
        text = re.sub(rf"<@!?{bot.id}> ?", "", message.content).strip()
        # A reply counts as a mention unless its writer turned the ping off, and then Discord withholds its text.
        is_addressed = chat.kind == "direct" or any(user.id == bot.id for user in message.mentions)
        attachments = [
            Attachment(file.filename, file.content_type, file.size, partial(self._download, file.url))
            for file in message.attachments
        ]
        return Message(str(message.id), chat, _sender(message.author), text, is_addressed, attachments)

    async def _pass_on_press(self, receiver: Receiver, interaction: discord.Interaction) -> None:
        if interaction.type is not discord.InteractionType.component:
            return
        assert interaction.message and interaction.channel and interaction.data

        async def tell(text: str) -> None:
            if interaction.client.is_closed():
                raise Unreachable("The connection that brought the press has ended.")
            with _translated():
                await interaction.followup.send(
                    markup.render(literal(text)), ephemeral=True, allowed_mentions=_NO_PINGS
                )

        with _translated():
            await interaction.response.defer()  # Discord waits three seconds
        chat, data = await self._chat(interaction.channel), str(interaction.data.get("custom_id"))
        await receiver.press(Press(chat, str(interaction.message.id), _sender(interaction.user), data, tell))

    async def _chat(self, channel: discord.abc.Snowflake) -> Chat:
        if isinstance(channel, discord.PartialMessageable):  # the gateway has not described it yet
            with _translated():
                channel = await (await self._client()).fetch_channel(channel.id)
        if isinstance(channel, discord.Thread):
            return Chat("group", str(channel.parent_id), str(channel.id))
        return Chat("direct" if isinstance(channel, discord.DMChannel) else "group", str(channel.id))

    async def _download(self, url: str) -> bytes:
        with _translated():
            return await (await self._client()).http.get_from_cdn(url)  # without the token

    async def _channel(self, chat: Chat) -> discord.PartialMessageable:
        return (await self._client()).get_partial_messageable(_number(chat.thread or chat.id))

    async def _client(self) -> discord.Client:
        async with self._opening:
            self._rest = self._rest or await self._log_in()
        return self._rest

    async def _log_in(self) -> discord.Client:
        Route.BASE = f"{self._url}/api/v10"
        client = discord.Client(
            intents=_INTENTS,
            allowed_mentions=_NO_PINGS,
            max_messages=None,
            max_ratelimit_timeout=30,  # the library waits out shorter pauses by itself
            proxy=network.proxy_for(self._url),
            connector=await network.connector(),
        )
        try:
            with _translated():
                await client.login(self._token)
        except BaseException:
            await client.close()
            raise
        return client


async def _read_gateway(client: discord.Client) -> None:
    with _translated():
        # The library would take Discord's own gateway, whatever the API says.
        gateway = await client.http.request(Route("GET", "/gateway/bot"))
        DiscordWebSocket.DEFAULT_GATEWAY = URL(gateway["url"])
        await client.connect(reconnect=False)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except discord.LoginFailure:
        raise TokenRefused(_BAD_TOKEN) from None
    except discord.ConnectionClosed as error:
        if error.code in _CLOSE_CODES:
            raise TokenRefused(_CLOSE_CODES[error.code]) from None
        raise Unreachable(f"Discord closed the connection with code {error.code}.") from None
    except discord.RateLimited as error:
        raise RateLimited(error.retry_after) from None
    except discord.HTTPException as error:
        raise _refusal(error) from None
    except network.NETWORK_ERRORS as error:
        raise network.unreachable("Discord", error) from None


def _refusal(error: discord.HTTPException) -> PlatformError:
    if error.status == 401 and error.code == 0:  # other codes are about an interaction's token
        return TokenRefused(_BAD_TOKEN)
    if error.status == 429:
        return RateLimited(float(error.response.headers.get("Retry-After", 1)))
    if error.status >= 500:
        return Unreachable(f"Discord failed with HTTP {error.status}.")
    if error.code == _UNKNOWN_MESSAGE:
        return MessageGone("The message was deleted.")
    return PlatformError(f"Discord refused a call with HTTP {error.status}: {error.text[:200]}")


def _is_from_a_person(message: discord.Message) -> bool:
    is_written = message.type in (discord.MessageType.default, discord.MessageType.reply)
    return is_written and not message.author.bot and message.webhook_id is None


def _number(text: str) -> int:
    if not text.isdecimal():
        raise PlatformError(f"{text!r} is no id in Discord, whose ids are numbers.")
    return int(text)


def _sender(user: discord.abc.User) -> Sender:
    return Sender(str(user.id), user.display_name)


def _reference(
    channel: discord.PartialMessageable, message_id: str | None
) -> discord.MessageReference | None:
    if message_id is None:
        return None
    return channel.get_partial_message(_number(message_id)).to_reference(fail_if_not_exists=False)


def _view(buttons: Buttons) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for button in buttons:
        view.add_item(discord.ui.Button(label=button.label, custom_id=button.data))
    view.stop()  # the library need not keep it: a press is read from its interaction, also after a restart
    return view
