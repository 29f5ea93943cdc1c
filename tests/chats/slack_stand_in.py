"""A stand-in for Slack's Web API and Socket Mode, with the limits that docs.slack.dev gives."""

import asyncio
import html
import re
import time
from contextlib import suppress

from aiohttp import web

from respool.bridges.chat.platform import Chat, Sender
from tests.chats.stand_in import Rate, StandIn

TOKEN, APP_TOKEN = "xoxb-stand-in-bot-secret", "xapp-stand-in-app-secret"
BOT = "U0BOT"
POSTS = Rate("one message a second in a channel, with short bursts", 3, 3)
EDITS = Rate("50 edits a minute in a workspace", 50, 60)
RETRIES_AFTER = (3, 60, 300)  # seconds without an acknowledgement
SCOPES = """app_mentions:read channels:history chat:write files:read groups:history im:history im:read
mpim:history users:read"""
PAGE = 100  # Slack may give fewer messages than were asked for


class Refused(Exception):
    """One of the Web API's errors, which come with HTTP 200."""


class SlackStandIn(StandIn):
    """Events are lost while no socket is open. A reply to a message is a thread under it."""

    name = "slack"
    environment = {"SLACK_BOT_TOKEN": TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}

    def __init__(self, time_scale=0.01):
        super().__init__(time_scale)
        self.scopes = set(SCOPES.split())
        self.retries_after = RETRIES_AFTER
        self.unacknowledged = set()
        self.unfurled = []  # the messages whose links Slack would have fetched
        self.files_url = None  # where files are said to be, if not here
        self.loses_next_answer = False  # the next message is posted, and its connection cut
        self.page = PAGE
        self._sockets = []
        self._tickets = set()
        self._names = {}
        self._history = {}  # each message's channel and event, by its ts
        self._presses = []
        self._tasks = set()
        self._last_ts = 0

    @property
    def is_connected(self):
        return bool(self._sockets)

    def person(self, name):
        sender = Sender(f"U{self._number()}", name)
        self._names[sender.id] = name
        return sender

    def direct(self, sender):
        return Chat("direct", f"D{sender.id[1:]}")

    def group(self):
        return Chat("group", f"C{self._number()}")

    def thread(self, group):
        return Chat(group.kind, group.id, self._on_server(self._message_id))

    def push(self, event):
        """Deliver any event."""
        self._on_server(lambda: self._push_event(event))

    def ask_for_refresh(self):
        """Announce the end of the newest socket, which stays open meanwhile."""
        self._on_server(lambda: self._start_task(self._send({"type": "disconnect", "reason": "warning"})))

    def _platform(self):
        from respool.bridges.chat.platforms.slack import Slack  # not at collection, which it would slow

        return Slack(TOKEN, APP_TOKEN, self.url)

    def _routes(self):
        return [
            web.post("/api/{method}", self._api),
            web.get("/link", self._socket),
            web.get("/files/{ts}/{index}", self._file),
        ]

    def _message_id(self):
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        return "{}.{:06}".format(*divmod(self._last_ts, 10**6))

    # Socket Mode

    def _deliver(self, said):
        text = (f"<@{BOT}> " if said.mention else "") + html.escape(said.text, quote=False)
        event = {"type": "message", "ts": said.id, "user": said.sender.id, "text": text}
        if said.chat.thread:
            event["thread_ts"] = said.chat.thread
        elif said.reply_to:
            event["thread_ts"] = said.reply_to.id
        if self._find(event.get("thread_ts")):
            event["parent_user_id"] = BOT
        if said.files:
            event["subtype"] = "file_share"
            event["files"] = [
                {
                    "id": f"F{index}",
                    "name": file.name,
                    "mimetype": file.media_type,
                    "size": len(file.content),
                    "url_private": f"{self.files_url or self.url}/files/{said.id}/{index}",
                }
                for index, file in enumerate(said.files)
            ]
        self._history[said.id] = (said.chat.id, event)
        self._push_event({**event, "channel": said.chat.id})
        if said.mention and said.chat.kind == "group":
            self._push_event({**event, "channel": said.chat.id, "type": "app_mention"})

    def _deliver_press(self, pressed):
        self._presses.append(pressed)
        payload = {
            "type": "block_actions",
            "team": {"id": "T1"},
            "user": {"id": pressed.sender.id, "username": pressed.sender.name},
            "channel": {"id": pressed.posted.chat.id},
            "message": self._history[pressed.posted.id][1],
            "actions": [{"type": "button", "action_id": "a1", "block_id": "b1", "value": pressed.data}],
        }
        self._start_task(self._send({"type": "interactive", "envelope_id": pressed.id, "payload": payload}))

    def _push_event(self, event):
        if self._sockets:
            payload = {"type": "event_callback", "team_id": "T1", "event": event}
            envelope = {"type": "events_api", "envelope_id": str(self._number()), "payload": payload}
            self.unacknowledged.add(envelope["envelope_id"])
            self._start_task(self._send_until_acknowledged(envelope))

    async def _send_until_acknowledged(self, envelope):
        await self._send(envelope)
        for attempt, seconds in enumerate(self.retries_after, 1):
            await asyncio.sleep(seconds * self.time_scale)
            if envelope["envelope_id"] not in self.unacknowledged:
                return
            await self._send({**envelope, "retry_attempt": attempt, "retry_reason": "timeout"})

    async def _send(self, frame):
        if self._sockets:
            with suppress(ConnectionError):
                await self._sockets[-1].send_json(frame)

    def _start_task(self, work):
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def drop_connections(self):
        self._on_server(self._sockets.clear)
        super().drop_connections()

    def __exit__(self, *exception):
        self.drop_connections()
        self._on_server(lambda: [task.cancel() for task in self._tasks])
        super().__exit__(*exception)

    async def _socket(self, request):
        if request.query["ticket"] not in self._tickets:
            raise web.HTTPForbidden
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self._sockets.append(socket)
        try:
            await socket.send_json({"type": "hello", "num_connections": len(self._sockets)})
            async for frame in socket:
                self.unacknowledged.discard(frame.json()["envelope_id"])
        finally:
            with suppress(ValueError):
                self._sockets.remove(socket)
        return socket

    # The Web API

    async def _file(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}" or "files:read" not in self.scopes:
            raise web.HTTPFound("/signin")
        said = self._said[request.match_info["ts"]]
        return web.Response(body=said.files[int(request.match_info["index"])].content)

    async def _api(self, request):
        method = request.match_info["method"]
        body = await request.json() if request.content_type == "application/json" else await request.post()
        try:
            self._authorize(method, request.headers.get("Authorization", "").removeprefix("Bearer "))
            answer = {"ok": True, **getattr(self, "_" + method.replace(".", "_").lower())(body)}
        except Refused as refusal:
            answer = {"ok": False, **dict(zip(("error", "needed"), refusal.args, strict=False))}
        if method == "chat.postMessage" and self.loses_next_answer:
            self.loses_next_answer = False
            request.transport.abort()
        return web.json_response(answer, headers={"x-oauth-scopes": ",".join(self.scopes)})

    def _authorize(self, method, token):
        if token not in (TOKEN, APP_TOKEN):
            raise Refused("invalid_auth")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise Refused("not_allowed_token_type")
        if self.is_revoked and token == TOKEN:
            raise Refused("token_revoked")

    def _need(self, scope):
        if scope not in self.scopes:
            raise Refused("missing_scope", scope)

    def _auth_test(self, _):
        return {"user": "respool", "user_id": BOT, "bot_id": "B0BOT", "team": "Acme", "team_id": "T1"}

    def _apps_connections_open(self, _):
        ticket = f"ticket-{self._number()}"
        self._tickets.add(ticket)
        return {"url": f"ws{self.url.removeprefix('http')}/link?ticket={ticket}"}

    def _users_info(self, body):
        self._need("users:read")
        return {"user": {"id": body["user"], "name": self._names.get(body["user"], "someone")}}

    def _chat_postmessage(self, body):
        self._need("chat:write")
        channel, thread = body["channel"], body.get("thread_ts")
        if not re.fullmatch(r"[CD]\d+", channel):
            raise Refused("channel_not_found")
        content = self._content(body)
        self._keep_to(POSTS, channel)
        posted = self._post(Chat("direct" if channel[0] == "D" else "group", channel, thread), **content)
        event = {"type": "message", "ts": posted.id, "user": BOT, "bot_id": "B0BOT", "text": body["text"]}
        event |= {key: body[key] for key in ("thread_ts", "metadata") if key in body}
        self._history[posted.id] = (channel, event)
        if body.get("unfurl_links") or body.get("unfurl_media", True):
            self.unfurled.append(posted)
        self._push_event({**event, "channel": channel})
        return {"channel": channel, "ts": posted.id}

    def _chat_update(self, body):
        posted = self._find(body["ts"])
        if posted is None or posted.chat.id != body["channel"]:
            raise Refused("message_not_found")
        self._within("4,000 characters of text", len(body["text"]) <= 4000, "msg_too_long")
        content = self._content(body)
        self._keep_to(EDITS, None)
        self._edit(posted, **content)
        return {"ts": posted.id}

    def _chat_postephemeral(self, body):
        where = (body["user"], body["channel"], body.get("thread_ts"))
        for pressed in self._presses:
            if where == (pressed.sender.id, pressed.posted.chat.id, pressed.posted.chat.thread):
                pressed.told = html.unescape(body["text"])
                self._presses.remove(pressed)
                break
        return {}

    def _users_conversations(self, body):
        self._need("im:read")
        assert body["types"] == "im"
        channels = sorted({channel for channel, _ in self._history.values() if channel[0] == "D"})
        return self._page(body, [{"id": each, "user": f"U{each[1:]}"} for each in channels], "channels")

    def _conversations_history(self, body):
        return self._page(body, self._messages(body, thread=None)[::-1])

    def _conversations_replies(self, body):
        first = self._history.get(body["ts"], (None, {"ts": body["ts"], "user": "U1", "text": "A topic"}))[1]
        return self._page(body, [{**first, "thread_ts": body["ts"]}, *self._messages(body, body["ts"])])

    def _messages(self, body, thread):
        self._need("im:history" if body["channel"][0] == "D" else "channels:history")
        deleted = {posted.id for posted in self._posted if posted.is_deleted}
        return [
            {
                key: value
                for key, value in event.items()
                if key != "metadata" or "include_all_metadata" in body
            }
            for ts, (channel, event) in self._history.items()
            if channel == body["channel"] and event.get("thread_ts") == thread
            if float(ts) > float(body["oldest"]) and ts not in deleted
        ]

    def _page(self, body, items, field="messages"):
        start = int(body.get("cursor", 0))
        end = start + min(int(body["limit"]), self.page)
        cursor = str(end) if end < len(items) else ""
        return {field: items[start:end], "response_metadata": {"next_cursor": cursor}}

    def _content(self, body):
        blocks = body["blocks"]
        sections = [block["text"] for block in blocks if block["type"] == "section"]
        buttons = [one for block in blocks if block["type"] == "actions" for one in block["elements"]]
        self._within("50 blocks", len(blocks) <= 50)
        self._within(
            "1 to 3,000 characters in a section", all(0 < len(one["text"]) <= 3000 for one in sections)
        )
        self._within("25 buttons", len(buttons) <= 25)
        self._within("75 characters in a label", all(len(one["text"]["text"]) <= 75 for one in buttons))
        self._within("2,000 characters in a value", all(len(one["value"]) <= 2000 for one in buttons))
        raw = "\n".join(section["text"] for section in sections)
        pinged = re.findall(r"<[!@]([^>|]+)", raw + body["text"])
        if not all(section.get("verbatim") for section in sections):
            pinged += re.findall(r"@(channel|here|everyone)\b", raw)
        labels = {one["text"]["text"]: one["value"] for one in buttons}
        return {"text": _as_read(raw), "raw": raw, "buttons": labels, "pinged": pinged}

    def _within(self, limit, is_kept, error="invalid_blocks"):
        if not is_kept:
            self.broken_limits.append(limit)
            raise Refused(error)

    def _keep_to(self, rate, key):
        if seconds := self._pause_owed((rate, key)):
            raise web.HTTPTooManyRequests(
                text='{"ok": false, "error": "ratelimited"}',
                content_type="application/json",
                headers={"Retry-After": str(seconds)},
            )


def _as_read(mrkdwn):
    def without_marks(found):
        block, code, _, styled, url, label = found.groups()
        return block or code or (_MARKUP.sub(without_marks, styled) if styled else label or url)

    return re.sub("[\u00ad\u200b\u2060]", "", html.unescape(_MARKUP.sub(without_marks, mrkdwn)))


_MARKUP = re.compile(
    r"```\n?((?s:.+?))\n?```"
    r"|(?<!\u00ad)`([^`\n]+)`"
    r"|(?<![\w\u00ad])([*_~])(\S.*?)\3(?!\w)"
    r"|<([^|>]+)(?:\|([^>]+))?>"
)
