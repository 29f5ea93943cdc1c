"""A stand-in for Telegram's Bot API, which enforces the limits that its reference and its FAQ for bots state."""

import asyncio
import json
import math
import re
import time
from contextlib import suppress
from html.parser import HTMLParser

from aiohttp import web

from respool.bridges.chat.platform import Chat, Sender
from tests.chats.stand_in import Rate, StandIn

TOKEN = "4242:stand-in_secret"
BOT = {"id": 4242, "is_bot": True, "first_name": "Respool", "username": "respool_bot"}
MAX_DOWNLOAD = 20 * 1024 * 1024

IN_A_CHAT = Rate("one message a second in a chat", 1, 1)
IN_A_GROUP = Rate("20 messages a minute in a group", 20, 60)
IN_ALL = Rate("30 messages a second", 30, 1)

MINIMAL_METHODS = {"getMe", "getUpdates", "sendMessage", "editMessageText", "answerCallbackQuery"}


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        super().__init__(description)
        self.body = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.body["parameters"] = parameters


class Html(HTMLParser):
    """Reads a message as Telegram does: its `text`, its `links`, and whom it `pinged`. Bad markup is a `ValueError`."""

    TAGS = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "a", "code", "pre", "blockquote"}

    def __init__(self, raw):
        super().__init__()
        self.text, self.links, self._prose, self._open, self._elements = "", [], "", [], 0
        if re.search(r"[<>]|&(?!(lt|gt|amp|quot|#\d+|#x[0-9a-f]+);)", re.sub(r"</?[a-z][^<>]*>", "", raw)):
            raise ValueError("a <, > or & is not escaped")
        self.feed(raw)
        self.close()
        if self._open:
            raise ValueError(f"can't find the end tag of {self._open[-1]}")
        self.pinged = set(re.findall(r"(?<!\w)@[A-Za-z0-9_]+", self._prose))
        self.pinged |= {link for link in self.links if link.lower().startswith("tg://user")}

    def handle_starttag(self, tag, attributes):
        if tag not in self.TAGS or (tag == "blockquote" and tag in self._open):
            raise ValueError(f"unsupported start tag {tag}")
        self._open.append(tag)
        self._elements += 1
        self.links += [value for name, value in attributes if name == "href"]

    def handle_endtag(self, tag):
        if self._open[-1:] != [tag]:
            raise ValueError(f"unmatched end tag {tag}")
        self._open.pop()

    def handle_data(self, data):
        self.text += data
        is_code = {"code", "pre"} & set(self._open) and self._elements <= 100  # later ones are ignored
        self._prose += " " if is_code else data


class TelegramStandIn(StandIn):
    """With `is_minimal`, it has only five methods, and its replies have only the fields that a bridge needs."""

    name = "telegram"
    environment = {"TELEGRAM_BOT_TOKEN": TOKEN}

    def __init__(self, time_scale=0.01, *, is_minimal=False):
        super().__init__(time_scale)
        self.is_minimal = is_minimal
        self.webhook = ""
        self.has_privacy_mode = False  # only as getMe tells it
        self.unconfirmed = []
        self.polls = 0
        self.previews = 0  # messages that let Telegram fetch their links
        self.downloads = 0
        self.has_lost_files = False
        self._chats = {}
        self._files = {}
        self._presses = {}
        self._news = asyncio.Event()

    def person(self, name):
        return Sender(str(self._number()), name)

    def direct(self, sender):
        return self._known(Chat("direct", sender.id))

    def group(self):
        return self._known(Chat("group", f"-100{self._number()}"))

    def thread(self, group):
        return self._known(Chat("group", group.id, str(self._number())))

    def push(self, **update):
        """Deliver an update as it is written here."""
        self._on_server(lambda: self._queue(**update))

    def revoke(self):
        """The open poll ends, and the next call is refused. No connection is cut."""
        self.is_revoked = True
        self._on_server(self._news.set)

    def _known(self, chat):
        self._chats[chat.id, chat.thread] = chat
        return chat

    def _platform(self):
        from respool.bridges.chat.platforms.telegram import Telegram  # takes seconds

        platform = Telegram(TOKEN, self.url)
        platform.rate_window *= self.time_scale
        return platform

    # Updates

    def _deliver(self, said):
        text = said.text
        if said.mention:
            command = re.match(r"/\w+", text)
            mention = f"@{BOT['username']}"
            text = f"{command[0]}{mention}{text[command.end() :]}" if command else f"{mention} {text}"
        message = self._message(said.id, said.chat, user(said.sender))
        if said.reply_to:
            message["reply_to_message"] = self._message(said.reply_to.id, said.chat, BOT)
        if said.files:
            (file,) = said.files  # Telegram makes a message of each file
            message |= self._attached(file)
        if text:
            message["caption" if said.files else "text"] = text
        self._queue(message=message)

    def _attached(self, file):
        file_id = f"file{self._number()}"
        self._files[file_id] = file.content
        fields = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(file.content)}
        if file.media_type != "image/jpeg":
            return {"document": fields | {"file_name": file.name, "mime_type": file.media_type}}
        thumbnail = {"file_id": "thumbnail", "file_unique_id": "thumbnail", "width": 90, "height": 60}
        return {"photo": [thumbnail, fields | {"width": 1280, "height": 853}]}

    def _deliver_press(self, pressed):
        self._presses[pressed.id] = pressed
        message = self._message(pressed.posted.id, pressed.posted.chat, BOT)
        query = {"id": pressed.id, "from": user(pressed.sender), "chat_instance": "1", "data": pressed.data}
        self._queue(callback_query=query | {"message": message})

    def _message(self, message_id, chat, author):
        kind = "private" if chat.kind == "direct" else "supergroup"
        message = {
            "message_id": int(message_id),
            "date": int(time.time()),
            "chat": {"id": int(chat.id), "type": kind},
        }
        if chat.thread:
            message |= {"message_thread_id": int(chat.thread), "is_topic_message": True}
        return message if author is BOT and self.is_minimal else message | {"from": author}

    def _queue(self, **update):
        self.unconfirmed.append({"update_id": self._number(), **update})
        self._news.set()

    # The API

    def _routes(self):
        return [web.post("/bot{token}/{method}", self._call), web.get("/file/bot{token}/{path}", self._file)]

    async def _call(self, request):
        name = request.match_info["method"]
        handler = {
            "getMe": self._get_me,
            "getWebhookInfo": self._get_webhook_info,
            "getUpdates": self._get_updates,
            "getFile": self._get_file,
            "sendMessage": self._send_message,
            "editMessageText": self._edit_message_text,
            "answerCallbackQuery": self._answer_callback_query,
        }.get(name)
        try:
            if self.is_revoked or request.match_info["token"] != TOKEN:
                raise Refusal(401, "Unauthorized")
            if not handler or (self.is_minimal and name not in MINIMAL_METHODS):
                raise Refusal(404, "Not Found")
            return web.json_response({"ok": True, "result": await handler(await request.post())})
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.body["error_code"])

    async def _file(self, request):
        if self.has_lost_files or self.is_revoked or request.match_info["token"] != TOKEN:
            raise web.HTTPNotFound
        self.downloads += 1
        return web.Response(body=self._files[request.match_info["path"]])

    async def _get_me(self, _):
        if self.is_minimal:
            return {name: BOT[name] for name in ("id", "is_bot", "first_name")}
        return BOT | {"can_join_groups": True, "can_read_all_group_messages": not self.has_privacy_mode}

    async def _get_webhook_info(self, _):
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": 0}

    async def _get_updates(self, form):
        self.polls += 1
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        offset = int(form.get("offset", 0))
        self.unconfirmed = [update for update in self.unconfirmed if update["update_id"] >= offset]
        if not self.unconfirmed:
            self._news.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), int(form.get("timeout", 0)))
        return self.unconfirmed[: int(form.get("limit", 100))]

    async def _get_file(self, form):
        file_id = form["file_id"]
        if len(self._files[file_id]) > MAX_DOWNLOAD:
            raise Refusal(400, "Bad Request: file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": file_id}

    async def _send_message(self, form):
        chat = self._chats.get((form["chat_id"], form.get("message_thread_id")))
        if not chat:
            raise Refusal(400, "Bad Request: chat not found")
        html, buttons = self._content(form)
        self._count(chat)
        reply = json.loads(form.get("reply_parameters", "{}"))
        reply_to = str(reply["message_id"]) if reply else None
        posted = self._post(
            chat, html.text, form["text"], buttons=buttons, reply_to=reply_to, pinged=html.pinged
        )
        return {"message_id": int(posted.id)} if self.is_minimal else self._message(posted.id, chat, BOT)

    async def _edit_message_text(self, form):
        posted = self._find(form["message_id"])
        if not posted or posted.chat.id != form["chat_id"]:
            raise Refusal(400, "Bad Request: message to edit not found")
        html, buttons = self._content(form)
        self._count(posted.chat)
        if (form["text"], buttons) == (posted.raw, posted.buttons):
            raise Refusal(400, "Bad Request: message is not modified")
        self._edit(posted, html.text, form["text"], buttons=buttons, pinged=html.pinged)
        return {} if self.is_minimal else self._message(posted.id, posted.chat, BOT)

    async def _answer_callback_query(self, form):
        if len(form.get("text", "")) > 200:
            raise self._broken("MESSAGE_TOO_LONG")
        pressed = self._presses.pop(form["callback_query_id"], None)
        if not pressed:
            raise Refusal(
                400, "Bad Request: query is too old and response timeout expired or query ID is invalid"
            )
        pressed.told = form.get("text", "")
        return True

    # Limits

    def _content(self, form):
        assert form["parse_mode"] == "HTML"
        try:
            html = Html(form.get("text", ""))
        except ValueError as error:
            raise self._broken(f"can't parse entities: {error}") from None
        if not html.text.strip():
            raise self._broken("message text is empty")
        if len(html.text.encode("utf-16-le")) > 2 * 4096:
            raise self._broken("message is too long")
        rows = json.loads(form.get("reply_markup", "{}")).get("inline_keyboard", [])
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        if not all(1 <= len(data.encode()) <= 64 for data in buttons.values()):
            raise self._broken("BUTTON_DATA_INVALID")
        self.previews += not json.loads(form.get("link_preview_options", "{}")).get("is_disabled")
        return html, buttons

    def _count(self, chat):
        limits = [(IN_A_CHAT, chat.id), (IN_ALL, None)]
        if chat.kind == "group":
            limits.append((IN_A_GROUP, chat.id))
        if owed := self._pause_owed(*limits):
            seconds = math.ceil(owed)  # Telegram names whole seconds
            raise Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)

    def _broken(self, limit):
        self.broken_limits.append(limit)
        return Refusal(400, f"Bad Request: {limit}")


def user(sender):
    return {"id": int(sender.id), "is_bot": False, "first_name": sender.name}
