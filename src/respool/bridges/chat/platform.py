"""What the bridge needs of a chat app. Ids are the platform's own, as text."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


class PlatformError(Exception):
    """The platform refused a call, and would again. The message is fit for a log: it has no token."""


class TokenRefused(PlatformError):
    """The bot's token is wrong or revoked, or lacks a permission that the bridge cannot work without."""


class MessageGone(PlatformError):
    """The message to edit was deleted."""


class Unreachable(PlatformError):
    """The connection failed, or the platform did. The call may have taken effect."""


class RateLimited(PlatformError):
    """The call took no effect, and may be repeated after `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"The platform asks for a pause of {seconds:g} seconds.")
        self.seconds = seconds


@dataclass(frozen=True)
class Chat:
    """A place where people talk to the bot: a direct chat or a group, or a thread in either."""

    kind: Literal["direct", "group"]
    id: str
    thread: str | None = None


@dataclass(frozen=True)
class Sender:
    id: str
    name: str


@dataclass(frozen=True)
class Attachment:
    """An image or a file. Nothing is downloaded until its sender has been let in."""

    name: str
    media_type: str | None
    size: int | None
    download: Callable[[], Awaitable[bytes]]


@dataclass(frozen=True)
class Message:
    """What a person wrote. A platform passes on nothing from bots, and no edits."""

    id: str  # unique in its chat, and the same when it is delivered again
    chat: Chat
    sender: Sender
    text: str  # without the mention of the bot
    is_addressed: bool  # it is in a direct chat, mentions the bot, or replies to it
    attachments: Sequence[Attachment] = ()


@dataclass(frozen=True)
class Button:
    label: str
    data: str  # at most 64 bytes, which is Telegram's limit


Buttons = Sequence[Button]


@dataclass(frozen=True)
class Press:
    """A press of a button under one of the bot's messages."""

    chat: Chat
    message_id: str
    sender: Sender
    data: str
    tell: Callable[[str], Awaitable[None]]  # shows plain text to the sender alone; called once


@dataclass(frozen=True)
class Finding:
    """One line of `respool bridge --check`."""

    status: Literal["ok", "warning", "failed"]
    text: str


class Receiver(Protocol):
    """The bridge, as a platform sees it. A platform acknowledges a delivery only once its call has returned."""

    async def connected(self) -> None:
        """Called for each new connection that may have missed messages, before any that arrive on it."""

    async def receive(self, message: Message) -> None:
        """Returns once the message is stored or refused. Calls for one chat are taken in the order they start."""

    async def press(self, press: Press) -> None: ...


class History(Protocol):
    """What was written while no connection was open."""

    def missed(self, chat: Chat, after: str) -> AsyncIterator[Message]:
        """The messages behind `after`, oldest first."""

    async def direct_chat(self, sender_id: str) -> Chat | None:
        """Where this person writes to the bot."""

    async def last_answer(self, chat: Chat, since: float) -> str:
        """The id of the bot's last message since that time, or else one that stands for the time itself."""


class Platform(Protocol):
    """A chat app. Its methods raise only `PlatformError`, and take text as Markdown."""

    async def check(self) -> list[Finding]:
        """Try the token and the bot's permissions, and change nothing."""

    async def listen(self, receiver: Receiver) -> None:
        """Pass on what arrives until cancelled, and outlast lost connections. Only `TokenRefused` ends it."""

    @property
    def history(self) -> History | None:
        """None where the platform itself keeps messages until the bridge is back."""

    def fits(self, markdown: str) -> bool:
        """Whether this is short enough for one message, also for one with buttons."""

    def pause(self, chat: Chat) -> float:
        """The seconds between two sends or edits in a chat that keep within the platform's rate limits."""

    async def send(
        self, chat: Chat, markdown: str, *, nonce: str, reply_to: str | None = None, buttons: Buttons = ()
    ) -> str:
        """Post a message that pings nobody, and return its id. Where it can, it posts only one for a `nonce`.

        A nonce has at most 25 characters, and no two chats share one.
        """

    async def edit(self, chat: Chat, message_id: str, markdown: str) -> None:
        """Replace a message's text, and take its buttons away. It is no error if that changes nothing."""

    async def close(self) -> None: ...
