"""What the stand-ins for Telegram, Slack and Discord share: a loopback server, and one interface for tests.

Every public method may be called from any thread. A subclass's hooks and handlers run on the server's own.
"""

import asyncio
import itertools
import ssl
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from dataclasses import dataclass, field

from aiohttp import web

from respool.bridges.chat.platform import Chat, Sender

PATIENCE = 30  # seconds until a wait fails its test


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    media_type: str = "application/octet-stream"


@dataclass(frozen=True)
class Said:
    """A person's message."""

    id: str
    chat: Chat
    sender: Sender
    text: str
    mention: bool
    files: tuple[File, ...]
    reply_to: "Posted | None"


@dataclass
class Posted:
    """One of the bot's messages, as it stands now."""

    id: str
    chat: Chat
    text: str  # as a reader sees it
    raw: str  # in the platform's markup
    buttons: dict[str, str] = field(default_factory=dict)  # each one's data, by its label
    reply_to: str | None = None
    pinged: set[str] = field(default_factory=set)  # by any version of it
    edits: list[str] = field(default_factory=list)  # its earlier texts, oldest first
    is_deleted: bool = False


@dataclass
class Pressed:
    """A press of a button. `told` is what its sender alone was shown, once the bot has answered."""

    id: str
    posted: Posted
    data: str
    sender: Sender
    told: str | None = None


@dataclass(frozen=True)
class Rate:
    """A documented limit: at most `calls` in any `seconds`."""

    name: str
    calls: int
    seconds: float


class StandIn(ABC):
    """A chat platform on loopback. Use it as a context manager.

    The windows of its rate limits last `time_scale` times as long as the real ones.
    """

    name: str  # the table under [bridges]
    environment: dict[str, str]  # the bridge's tokens, under their default names

    def __init__(self, time_scale=0.01):
        self.time_scale = time_scale
        self.url = ""
        self.is_revoked = False
        self.broken_limits = []  # a name for each call that broke a documented limit
        self._said = {}
        self._posted = []
        self._numbers = itertools.count(1001)
        self._calls = defaultdict(deque)
        self._forced_pauses = deque()
        self._changed = threading.Condition()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result(PATIENCE)
        return self

    def __exit__(self, *_):
        self.drop_connections()
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result(PATIENCE)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    # For the bridge

    def config(self, allow=()):
        """The bridge's table in the config. `allow` holds senders or their ids."""
        return {"api_url": self.url, "allow": [getattr(one, "id", one) for one in allow]}

    def platform(self):
        """The real platform, pointed here, with its pauses on this stand-in's time scale."""
        platform = self._platform()
        real_pause = platform.pause
        platform.pause = lambda chat: real_pause(chat) * self.time_scale
        return platform

    def use_tls(self, certificate):
        """Move to an https address, and return its context. `certificate` is a file that also holds its key."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)

        async def listen():
            await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=context).start()

        asyncio.run_coroutine_threadsafe(listen(), self._loop).result(PATIENCE)
        self.url = f"https://127.0.0.1:{self._runner.addresses[-1][1]}"
        return context

    # People and places, with ids in the platform's own form

    @abstractmethod
    def person(self, name) -> Sender:
        """A new person."""

    @abstractmethod
    def direct(self, sender) -> Chat:
        """This person's direct chat with the bot."""

    @abstractmethod
    def group(self) -> Chat:
        """A new group that has the bot in it."""

    @abstractmethod
    def thread(self, group) -> Chat:
        """A new thread in a group."""

    # What people do

    def say(self, chat, sender, text, *, mention=False, files=(), reply_to=None):
        """Write a message, and return its id. `reply_to` is a `Posted`."""

        def write():
            said = Said(self._message_id(), chat, sender, text, mention, tuple(files), reply_to)
            self._said[said.id] = said
            self._deliver(said)
            return said.id

        return self._on_server(write)

    def press(self, posted, label, sender, *, data=None):
        """Press a button. With `data` it may be one that is gone, as on a phone that has not caught up."""
        pressed = Pressed(str(self._number()), posted, data or posted.buttons[label], sender)
        self._on_server(lambda: self._deliver_press(pressed))
        return pressed

    def delete(self, posted):
        self._on_server(lambda: setattr(posted, "is_deleted", True))

    # What people see

    def posted(self, chat):
        """The bot's messages in a chat, oldest first."""
        return [one for one in list(self._posted) if one.chat == chat and not one.is_deleted]

    def texts(self, chat):
        return [one.text for one in self.posted(chat)]

    def wait(self, condition, seconds=PATIENCE):
        """Block until `condition()` is true, and return its value. From a coroutine, use `asyncio.to_thread`."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while not (value := condition()):
                assert time.monotonic() < deadline, f"Waited in vain. The bot has posted {self._posted}"
                self._changed.wait(0.05)  # the condition may be about something else than this server
            return value

    def wait_for_text(self, chat, text):
        """The first of the bot's messages in a chat that holds `text`."""
        return self.wait(lambda: next((one for one in self.posted(chat) if text in one.text), None))

    def wait_for_buttons(self, chat):
        """The last of the bot's messages in a chat that has buttons."""
        return self.wait(lambda: [one for one in self.posted(chat) if one.buttons])[-1]

    def told(self, pressed):
        """Wait for the answer to a press, and return it."""
        self.wait(lambda: pressed.told is not None)
        return pressed.told

    # Faults

    def redeliver(self, message_id):
        """Deliver a message again, as if its acknowledgement had been lost."""
        self._on_server(lambda: self._deliver(self._said[message_id]))

    def drop_connections(self):
        """Cut every open connection without a goodbye."""

        def cut():
            for connection in self._runner.server.connections:
                if connection.transport:
                    connection.transport.abort()

        self._on_server(cut)

    def revoke(self):
        """Refuse the bot's token from now on."""
        self.is_revoked = True
        self.drop_connections()

    def rate_limit_next(self, seconds=0.05):
        """Refuse the next send or edit, asking for a pause of real seconds. That counts as no broken limit."""
        self._forced_pauses.append(seconds)

    # What a subclass supplies

    @abstractmethod
    def _platform(self):
        """The real platform, with `self.url` as its address."""

    @abstractmethod
    def _routes(self):
        """A list of aiohttp's route definitions."""

    @abstractmethod
    def _deliver(self, said):
        """Bring a `Said` to the bot, now or when it connects, as the platform would."""

    @abstractmethod
    def _deliver_press(self, pressed):
        """Bring a `Pressed` to the bot, and set its `told` when the bot answers."""

    def _message_id(self):
        """An id that is greater than all before it."""
        return str(self._number())

    # What a subclass uses

    def _number(self):
        return next(self._numbers)

    def _post(self, chat, text, raw, *, buttons=(), reply_to=None, pinged=()):
        posted = Posted(self._message_id(), chat, text, raw, dict(buttons), reply_to, set(pinged))
        self._posted.append(posted)
        return posted

    def _find(self, message_id):
        """The bot's message with this id, unless it was deleted."""
        return next((one for one in self._posted if one.id == message_id and not one.is_deleted), None)

    def _edit(self, posted, text, raw, *, buttons=(), pinged=()):
        with self._changed:
            posted.edits.append(posted.text)
            posted.pinged |= set(pinged)
            posted.buttons, posted.raw, posted.text = dict(buttons), raw, text

    def _pause_owed(self, *limits):
        """Count a send or an edit against pairs of a `Rate` and what it is counted by, such as a chat's id.

        Returns 0 if it may go ahead, or else the real seconds to wait.
        """
        if self._forced_pauses:
            return self._forced_pauses.popleft()
        now = time.monotonic()
        for rate, key in limits:
            calls, window = self._calls[rate, key], rate.seconds * self.time_scale
            while calls and calls[0] <= now - window:
                calls.popleft()
            if len(calls) >= rate.calls:
                self.broken_limits.append(rate.name)
                return calls[0] + window - now
        for rate, key in limits:
            self._calls[rate, key].append(now)
        return 0

    def _on_server(self, function):
        async def call():
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result(PATIENCE)

    async def _start(self):
        @web.middleware
        async def wake_waiters(request, handler):
            try:
                return await handler(request)
            finally:
                with self._changed:
                    self._changed.notify_all()

        app = web.Application(middlewares=[wake_waiters])
        app.add_routes(self._routes())
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
