"""A stand-in for Discord's HTTP API and gateway, with the limits that its developer docs give."""

import asyncio
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from respool.bridges.chat.platform import Chat, Sender
from tests.chats.stand_in import Rate, StandIn

TOKEN = "stand-in.discord.secret"
BOT, SERVER = Sender("900", "respool"), "901"
GLOBAL = Rate("50 requests a second", 50, 1)
CHANNEL = Rate("5 messages in 5 seconds in a channel", 5, 5)  # only Discord's headers give a route's rate
DISPATCH, HEARTBEAT, IDENTIFY, RESUME, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 0, 1, 2, 6, 9, 10, 11
GUILD_MESSAGES, DIRECT_MESSAGES = 1 << 9, 1 << 12
PRIVILEGED = 1 << 1 | 1 << 8 | 1 << 15  # members, presences and message content
PERMISSIONS = 1 << 10 | 1 << 11 | 1 << 16 | 1 << 38  # view, send, read history, send in threads
SUPPRESS_EMBEDS, EPHEMERAL = 1 << 2, 1 << 6
EPOCH = 1420070400000  # of ids, in milliseconds


@dataclass
class Session:
    """What the gateway keeps for a resume."""

    id: str
    intents: int
    events: list = field(default_factory=list)
    outbox: asyncio.Queue | None = None  # of its open connection


class DiscordStandIn(StandIn):
    """A session's events are replayed when it resumes, and lost if it does not. No privileged intent is granted."""

    name = "discord"
    environment = {"DISCORD_BOT_TOKEN": TOKEN}

    def __init__(self, time_scale=0.01):
        super().__init__(time_scale)
        self.permissions = PERMISSIONS  # None if the bot is in no server
        self.denied_intents = PRIVILEGED
        self.interactions_url = None
        self.hangs_up_next = False  # the next connection to the gateway ends before its greeting
        self.unfurled = []  # the messages whose links Discord would have fetched
        self.deferred = set()  # the ids of presses that have had their first response
        self.identified = self.resumed = 0
        self._session = None
        self._chats = {}  # by their channels' ids
        self._history = {}  # each message as the API gives it, by its id
        self._nonces = {}
        self._presses = {}
        self._last_id = 0

    @property
    def is_connected(self):
        return bool(self._session and self._session.outbox)

    def person(self, name):
        return Sender(str(self._number()), name)

    def direct(self, sender):
        return self._known(Chat("direct", f"7000000{sender.id}"))

    def group(self):
        return self._known(Chat("group", str(self._number())))

    def thread(self, group):
        return self._known(Chat("group", group.id, str(self._number())))

    def end_session(self):
        """Cut the connection, and refuse to resume it."""
        self._on_server(lambda: setattr(self, "_session", None))
        self.drop_connections()

    def _known(self, chat):
        self._chats[chat.thread or chat.id] = chat
        return chat

    def _platform(self):
        from respool.bridges.chat.platforms.discord import Discord  # not at collection, which it would slow

        platform = Discord(TOKEN, self.url)
        platform.seconds_between_sessions *= self.time_scale
        return platform

    def _routes(self):
        def api(method, path, handler):
            async def authorized(request):
                if self.is_revoked or request.headers.get("Authorization") != f"Bot {TOKEN}":
                    raise _error(web.HTTPUnauthorized, 0, "401: Unauthorized")
                body = await request.json() if request.can_read_body else request.query
                return _json(handler(body, **request.match_info))

            return web.route(method, f"/api/v10{path}", authorized)

        return [
            api("GET", "/users/@me", lambda _: _user(BOT)),
            api("GET", "/users/@me/guilds", self._servers),
            api("POST", "/users/@me/channels", self._open_direct),
            api("GET", "/oauth2/applications/@me", self._application),
            api("GET", "/gateway/bot", lambda _: {"url": self._gateway_url, "shards": 1}),
            api("GET", "/channels/{channel}", lambda _, channel: _channel(self._chat(channel))),
            api("GET", "/channels/{channel}/messages", self._messages),
            api("POST", "/channels/{channel}/messages", self._create),
            api("PATCH", "/channels/{channel}/messages/{message}", self._update),
            web.post("/api/v10/interactions/{id}/{token}/callback", self._callback),
            web.post("/api/v10/webhooks/{application}/{token}", self._follow_up),
            web.get("/attachments/{message}/{index}", self._file),
            web.get("/gateway", self._gateway),
        ]

    def _message_id(self):
        self._last_id = max(self._last_id + 1, (time.time_ns() // 10**6 - EPOCH) << 22)
        return str(self._last_id)

    # The gateway

    @property
    def _gateway_url(self):
        return f"ws{self.url.removeprefix('http')}/gateway"

    def _deliver(self, said):
        is_mentioned = said.mention or said.reply_to is not None
        message = _message(said.id, said.chat, said.sender, f"<@{BOT.id}> " * said.mention + said.text)
        message["mentions"] = [_user(BOT)] * is_mentioned
        message["attachments"] = [
            {
                "id": str(index),
                "filename": file.name,
                "content_type": file.media_type,
                "size": len(file.content),
                **dict.fromkeys(("url", "proxy_url"), f"{self.url}/attachments/{said.id}/{index}"),
            }
            for index, file in enumerate(said.files)
        ]
        if said.reply_to:
            reference = {"message_id": said.reply_to.id, "channel_id": message["channel_id"]}
            message |= {"type": 19, "message_reference": reference}
        if said.chat.kind == "group" and not is_mentioned:
            message |= {"content": "", "attachments": []}  # those take the message content intent
        self._announce(said.chat, message)

    def _announce(self, chat, message):
        self._history[message["id"]] = message
        intent = DIRECT_MESSAGES if chat.kind == "direct" else GUILD_MESSAGES
        if self._session and self._session.intents & intent:
            self._dispatch("MESSAGE_CREATE", message | _where(chat))

    def _deliver_press(self, pressed):
        self._presses[f"press-{pressed.id}"] = pressed
        chat, user = pressed.posted.chat, _user(pressed.sender)
        member = {"user": user, "roles": [], "flags": 0, "joined_at": None}
        interaction = {
            "id": pressed.id,
            "type": 3,
            "token": f"press-{pressed.id}",
            "version": 1,
            "application_id": BOT.id,
            "attachment_size_limit": 10 << 20,
            "data": {"custom_id": pressed.data, "component_type": 2},
            "channel": _channel(chat),
            "message": self._history[pressed.posted.id],
            **({"user": user} if chat.kind == "direct" else {"member": member, "guild_id": SERVER}),
        }
        if self._session:
            self._dispatch("INTERACTION_CREATE", interaction)

    def _dispatch(self, name, data):
        session = self._session
        session.events.append({"op": DISPATCH, "t": name, "s": len(session.events) + 1, "d": data})
        if session.outbox:
            session.outbox.put_nowait(session.events[-1])

    async def _gateway(self, request):
        socket, outbox = web.WebSocketResponse(), asyncio.Queue()
        await socket.prepare(request)
        if self.hangs_up_next:
            self.hangs_up_next = False
            return socket

        async def write():
            with suppress(ConnectionError):
                while True:
                    await socket.send_json(await outbox.get())

        writing = asyncio.create_task(write())
        outbox.put_nowait({"op": HELLO, "d": {"heartbeat_interval": 41250}})
        try:
            async for frame in socket:
                if code := self._obey(frame.json(), outbox):
                    await socket.close(code=code)
        finally:
            writing.cancel()
            if self._session and self._session.outbox is outbox:
                self._session.outbox = None
        return socket

    def _obey(self, frame, outbox):
        """Returns a close code if the connection must end."""
        data = frame["d"]
        if frame["op"] == HEARTBEAT:
            outbox.put_nowait({"op": HEARTBEAT_ACK})
        elif self.is_revoked or data["token"] != TOKEN:
            return 4004
        elif frame["op"] == IDENTIFY:
            if data["intents"] & self.denied_intents:
                return 4014
            self._session = Session(str(self._number()), data["intents"], outbox=outbox)
            ready = {"session_id": self._session.id, "resume_gateway_url": self._gateway_url}
            self._dispatch(
                "READY", {**ready, "user": _user(BOT), "guilds": [{"id": SERVER, "unavailable": True}]}
            )
            # Threads are left out, like those that were archived: the bot has to ask what they are.
            groups = [chat for chat in list(self._chats.values()) if chat.kind == "group" and not chat.thread]
            self._dispatch(
                "GUILD_CREATE", {"id": SERVER, "name": "Acme", "channels": [*map(_channel, groups)]}
            )
            self.identified += 1
        elif frame["op"] == RESUME and self._session and self._session.id == data["session_id"]:
            self._session.outbox = outbox
            for event in self._session.events[data["seq"] :]:
                outbox.put_nowait(event)
            self._dispatch("RESUMED", {})
            self.resumed += 1
        else:
            outbox.put_nowait({"op": INVALID_SESSION, "d": False})
        return None

    # The HTTP API

    def _application(self, _):
        about = {"id": BOT.id, "name": BOT.name, "description": "", "icon": None, "verify_key": ""}
        access = {
            "bot_public": False,
            "bot_require_code_grant": False,
            "owner": _user(Sender("902", "owner")),
        }
        return {**about, **access, "interactions_endpoint_url": self.interactions_url}

    def _servers(self, _):
        server = {"id": SERVER, "name": "Acme", "permissions": str(self.permissions)}
        return [] if self.permissions is None else [server]

    def _open_direct(self, body):
        person = Sender(str(body["recipient_id"]), "someone")
        return _channel(self.direct(person)) | {"recipients": [_user(person)]}

    def _chat(self, channel):
        if channel not in self._chats:
            raise _error(web.HTTPNotFound, 10003, "Unknown Channel")
        return self._chats[channel]

    def _messages(self, query, channel):
        self._chat(channel)
        self._within("100 messages in a page", int(query["limit"]) <= 100)
        messages = [one for one in self._history.values() if one["channel_id"] == channel]
        return [one for one in messages if int(one["id"]) > int(query["after"])][: int(query["limit"])][::-1]

    def _create(self, body, channel):
        chat, content, nonce = self._chat(channel), self._content(body), body.get("nonce", "")
        self._within("25 characters in a nonce", len(nonce) <= 25)
        self._keep_rates("POST", channel)
        if body.get("enforce_nonce") and nonce in self._nonces:
            return self._nonces[nonce]
        reply_to = str(body.get("message_reference", {}).get("message_id", "")) or None
        if reply_to in self._said and body.get("allowed_mentions", {"replied_user": True}).get(
            "replied_user"
        ):
            content["pinged"].append(self._said[reply_to].sender.id)
        posted = self._post(chat, reply_to=reply_to, **content)
        if not body.get("flags", 0) & SUPPRESS_EMBEDS:
            self.unfurled.append(posted)
        self._nonces[nonce] = _message(posted.id, chat, BOT, posted.raw)
        self._announce(chat, self._nonces[nonce])
        return self._nonces[nonce]

    def _update(self, body, channel, message):
        posted = self._find(message)
        if posted is None or posted.chat != self._chat(channel):
            raise _error(web.HTTPNotFound, 10008, "Unknown Message")
        content = self._content(body)
        if "components" not in body:
            content["buttons"] = posted.buttons
        self._keep_rates("PATCH", channel)
        self._edit(posted, **content)
        return _message(posted.id, posted.chat, BOT, posted.raw)

    async def _callback(self, request):
        pressed = self._presses[request.match_info["token"]]
        if pressed.id in self.deferred:
            raise _error(web.HTTPBadRequest, 40060, "Interaction has already been acknowledged.")
        self.deferred.add(pressed.id)
        return _json({"interaction": {"id": pressed.id, "type": 3}})

    async def _follow_up(self, request):
        pressed, body = self._presses[request.match_info["token"]], await request.json()
        if pressed.id not in self.deferred:
            raise _error(web.HTTPNotFound, 10015, "Unknown Webhook")
        content = self._content(body)
        if body.get("flags", 0) & EPHEMERAL:
            pressed.told = content["text"]
        else:
            self._post(pressed.posted.chat, **content)
        return _json(_message(self._message_id(), pressed.posted.chat, BOT, content["raw"]))

    async def _file(self, request):
        if "Authorization" in request.headers:
            self.broken_limits.append("no token for a file")
        said = self._said[request.match_info["message"]]
        return web.Response(body=said.files[int(request.match_info["index"])].content)

    def _content(self, body):
        raw, rows = body["content"], [row["components"] for row in body.get("components", ())]
        buttons = [button for row in rows for button in row]
        ids = [button["custom_id"] for button in buttons]
        self._within("1 to 2,000 characters", raw.strip() and len(raw) <= 2000)
        self._within("5 rows of 5 buttons", len(rows) <= 5 and all(len(row) <= 5 for row in rows))
        self._within("80 characters in a label", all(len(button["label"]) <= 80 for button in buttons))
        self._within("100 characters in a custom_id", all(len(one) <= 100 for one in ids))
        self._within("each custom_id once", len(set(ids)) == len(ids))
        may_ping = body.get("allowed_mentions", {"parse": True}).get("parse")
        pinged = re.findall(r"@[!&]?(everyone|here|\d+)", raw) if may_ping else []
        labels = {button["label"]: button["custom_id"] for button in buttons}
        return {"text": _as_read(raw), "raw": raw, "buttons": labels, "pinged": pinged}

    def _within(self, limit, is_kept):
        if not is_kept:
            self.broken_limits.append(limit)
            raise _error(web.HTTPBadRequest, 50035, "Invalid Form Body")

    def _keep_rates(self, method, channel):
        if seconds := self._pause_owed((GLOBAL, None), (CHANNEL, (method, channel))):
            body = json.dumps({"message": "Too fast.", "retry_after": seconds, "global": False})
            # The library takes a 429 without `Via` for a ban by Discord's CDN.
            headers = {"Retry-After": str(seconds), "Via": "1.1 stand-in"}
            raise _as_json(web.HTTPTooManyRequests(text=body, headers=headers))


def _as_json(response):
    response.headers["Content-Type"] = "application/json"  # the library does not know it with a charset
    return response


def _json(body):
    return _as_json(web.Response(text=json.dumps(body)))


def _error(kind, code, message):
    return _as_json(kind(text=json.dumps({"code": code, "message": message})))


def _user(sender):
    return {
        "id": sender.id,
        "username": sender.name,
        "discriminator": "0",
        "avatar": None,
        "bot": sender == BOT,
    }


def _where(chat):
    return {"guild_id": SERVER} if chat.kind == "group" else {}


def _channel(chat):
    if chat.kind == "direct":
        return {"id": chat.id, "type": 1, "recipients": []}
    channel = {"id": chat.id, "type": 0, "guild_id": SERVER, "name": "general", "position": 0}
    if chat.thread:
        state = {
            "archived": False,
            "auto_archive_duration": 60,
            "archive_timestamp": "2026-01-01T00:00:00+00:00",
        }
        channel |= {"id": chat.thread, "type": 11, "parent_id": chat.id, "owner_id": "902"}
        channel |= {"message_count": 0, "member_count": 0, "thread_metadata": state}
    return channel


def _message(message_id, chat, sender, content):
    message = {"id": message_id, "type": 0, "channel_id": chat.thread or chat.id, "author": _user(sender)}
    return {**message, "content": content, "mentions": [], "attachments": []}


def _as_read(markdown):
    def without_marks(found):
        escaped, block, _, code, _, styled, label, url = found.groups()
        return escaped or block or code or url or _MARKUP.sub(without_marks, styled or label)

    return re.sub("[\u00ad\u200b\u2060]", "", _MARKUP.sub(without_marks, markdown))


_MARKUP = re.compile(
    r"\\(\W|_)"
    r"|```\S*\n((?s:.+?))\n```"
    r"|(``?) ?(.+?) ?\3"
    r"|(\*\*|\*|~~)((?:\\.|[^\\])+?)\5"
    r"|\[((?:\\.|[^\\\]])+)\]\(<[^>]+>\)"
    r"|<(\w+:[^>]+)>"
)
