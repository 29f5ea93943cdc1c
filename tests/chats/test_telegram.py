"""The Telegram platform through aiogram, against the stand-in, with a receiver that only records."""

import asyncio
import traceback
from contextlib import asynccontextmanager

import pytest

from respool import outbound
from respool.bridges.chat.markup.splitting import split
from respool.bridges.chat.platform import (
    Button,
    Chat,
    MessageGone,
    PlatformError,
    RateLimited,
    TokenRefused,
    Unreachable,
)
from tests.chats.stand_in import File
from tests.chats.telegram_stand_in import BOT, MAX_DOWNLOAD, TOKEN, TelegramStandIn, user
from tests.support import network

pytestmark = pytest.mark.anyio


class Recorder:
    def __init__(self):
        self.messages = []
        self.presses = []
        self.release = asyncio.Event()  # lets go of a message that says "slow"
        self.failures = 0

    async def connected(self):
        assert not self.messages

    async def receive(self, message):
        if self.failures:
            self.failures -= 1
            raise RuntimeError("The receiver fails.")
        self.messages.append(message)
        if message.text == "slow":
            await self.release.wait()

    async def press(self, press):
        self.presses.append(press)
        await press.tell("Allowed. " * 50)

    def texts(self):
        return [message.text for message in self.messages]


@pytest.fixture
def telegram_class():
    """Imported here, since each process that collects the tests would pay seconds for it."""
    pytest.importorskip("aiogram")
    from respool.bridges.chat.platforms.telegram import Telegram

    return Telegram


@pytest.fixture
def app(telegram_class):
    with TelegramStandIn(time_scale=0) as stand_in:
        yield stand_in
        assert not stand_in.broken_limits


@pytest.fixture
async def platform(app):
    async with closing(app.platform()) as opened:
        yield opened


@pytest.fixture
def ann(app):
    return app.person("Ann")


@pytest.fixture
def chat(app, ann):
    return app.direct(ann)


@asynccontextmanager
async def closing(platform):
    try:
        yield platform
    finally:
        await platform.close()


@asynccontextmanager
async def listening(platform):
    recorder = Recorder()
    task = asyncio.create_task(platform.listen(recorder))
    try:
        yield recorder
    finally:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


async def until(app, condition):
    return await asyncio.to_thread(app.wait, condition)


async def received(app, platform):
    async with listening(platform) as recorder:
        await until(app, lambda: not app.unconfirmed)
    return recorder.messages


@pytest.mark.parametrize("is_minimal", [False, True])
async def test_a_message_an_answer_and_a_button(app, platform, chat, ann, is_minimal):
    app.is_minimal = is_minimal
    async with listening(platform) as recorder:
        said = app.say(chat, ann, "Hello")
        (message,) = await until(app, lambda: recorder.messages)
        assert (message.id, message.chat, message.sender, message.is_addressed) == (said, chat, ann, True)

        buttons = [Button("Allow", "a" * 64)]
        sent = await platform.send(
            chat, "**Ask** @bob: https://a.example", nonce="1", reply_to=said, buttons=buttons
        )
        (posted,) = app.posted(chat)
        assert (posted.id, posted.reply_to, posted.pinged, app.previews) == (sent, said, set(), 0)
        assert posted.raw.startswith("<b>Ask</b>")

        pressed = app.press(posted, "Allow", ann)
        assert (await until(app, lambda: pressed.told)).startswith("Allowed.")
        (press,) = recorder.presses
        assert (press.chat, press.message_id, press.sender, press.data) == (chat, sent, ann, "a" * 64)

        await platform.edit(chat, sent, "Done")
        await platform.edit(chat, sent, "Done")
        assert (posted.text, posted.buttons, len(posted.edits)) == ("Done", {}, 1)


async def test_what_addresses_the_bot_in_a_group(app, platform, ann):
    group = app.group()
    await platform.send(group, "Hello", nonce="1")
    (hello,) = app.posted(group)
    app.say(group, ann, "chatter with @respool_bot_two and a@respool_bot.example")
    app.say(group, ann, "fix it", mention=True)
    app.say(group, ann, "ask @Respool_Bot about it")
    app.say(group, ann, "/undo 2", mention=True)
    app.say(group, ann, "thanks", reply_to=hello)
    app.say(group, ann, "/stop@other_bot", reply_to=hello)
    assert [(one.text, one.is_addressed) for one in await received(app, platform)] == [
        ("chatter with @respool_bot_two and a@respool_bot.example", False),
        ("fix it", True),
        ("ask about it", True),
        ("/undo 2", True),
        ("thanks", True),
        ("/stop@other_bot", False),
    ]


async def test_a_topic_is_a_thread_and_a_chain_of_replies_is_not(app, platform, ann):
    group = app.group()
    topic = app.thread(group)
    app.say(topic, ann, "in a topic")
    place = {"date": 1, "chat": {"id": int(group.id), "type": "supergroup"}}
    app.push(message=place | {"message_id": 2, "from": user(ann), "text": "a reply", "message_thread_id": 1})
    assert [message.chat for message in await received(app, platform)] == [topic, group]
    await platform.send(topic, "Here", nonce="1")
    assert (app.texts(topic), app.texts(group)) == (["Here"], [])


async def test_bots_edits_and_unreadable_updates_are_passed_over(app, platform, chat, ann, caplog):
    message = {"message_id": 1, "date": 1, "chat": {"id": int(chat.id), "type": "private"}, "from": user(ann)}
    app.push(message=message | {"from": BOT, "text": "from a bot"})
    app.push(edited_message=message | {"text": "edited"})
    app.push(message=message | {"new_chat_title": "no text"})
    app.push(message={"text": "unreadable"})
    app.say(chat, ann, "real")
    assert [one.text for one in await received(app, platform)] == ["real"]
    assert "message.message_id cannot be read" in caplog.text


async def test_photos_and_files_are_downloaded_when_asked_for(app, platform, chat, ann):
    app.say(chat, ann, "Look", files=[File("a.jpg", b"pixels", "image/jpeg")])
    app.say(chat, ann, "", files=[File("notes.txt", b"notes", "text/plain")])
    app.say(chat, ann, "", files=[File("large.bin", bytes(MAX_DOWNLOAD + 1))])
    messages = await received(app, platform)
    photo, notes, large = (message.attachments[0] for message in messages)
    assert (messages[0].text, photo.media_type, app.downloads) == ("Look", "image/jpeg", 0)
    assert (notes.name, notes.media_type, notes.size) == ("notes.txt", "text/plain", 5)
    assert (await photo.download(), await notes.download()) == (b"pixels", b"notes")
    with pytest.raises(PlatformError, match="too big"):
        await large.download()


async def test_a_slow_message_holds_up_no_other_and_comes_again_after_a_restart(app, platform, chat, ann):
    async with listening(platform) as recorder:
        app.say(chat, ann, "first")
        app.say(chat, ann, "slow")
        await until(app, lambda: "slow" in recorder.texts())
        app.say(chat, ann, "/stop")
        await until(app, lambda: "/stop" in recorder.texts() and len(app.unconfirmed) == 2)
        polls = app.polls
        await until(app, lambda: app.polls > polls + 1)
        assert recorder.texts() == ["first", "slow", "/stop"]
    async with listening(platform) as recorder:
        recorder.release.set()
        await until(app, lambda: not app.unconfirmed)
        assert recorder.texts() == ["slow", "/stop"]


async def test_a_message_is_offered_again_if_the_receiver_fails(app, platform, chat, ann):
    async with listening(platform) as recorder:
        recorder.failures = 1
        app.say(chat, ann, "Hello")
        await until(app, lambda: not app.unconfirmed)
        assert (recorder.failures, recorder.texts()) == (0, ["Hello"])


async def test_listening_outlasts_a_conflict_and_a_dropped_connection(app, platform, chat, ann, caplog):
    app.webhook = "https://bot.example"
    async with listening(platform) as recorder:
        await until(app, lambda: "Another program or a webhook" in caplog.text)
        polls, app.webhook = app.polls, ""
        await until(app, lambda: app.polls > polls)
        app.drop_connections()
        said = app.say(chat, ann, "Hello")
        app.redeliver(said)
        await until(app, lambda: not app.unconfirmed)
        assert [message.id for message in recorder.messages] == [said, said]
    assert TOKEN not in caplog.text


async def test_a_revoked_token_ends_listening(app, platform, chat):
    task = asyncio.create_task(platform.listen(Recorder()))
    await until(app, lambda: app.polls)
    app.revoke()
    with pytest.raises(TokenRefused):
        await task
    with pytest.raises(TokenRefused):
        await platform.send(chat, "Hello", nonce="1")


async def test_refusals_have_their_own_errors(app, platform, chat):
    app.rate_limit_next(7)
    with pytest.raises(RateLimited) as limited:
        await platform.send(chat, "Hello", nonce="1")
    assert (limited.value.seconds, app.posted(chat)) == (7, [])
    sent = await platform.send(chat, "Hello", nonce="1")
    app.delete(app.posted(chat)[0])
    with pytest.raises(MessageGone):
        await platform.edit(chat, sent, "Again")
    with pytest.raises(PlatformError, match="chat not found"):
        await platform.send(Chat("direct", "1"), "Hello", nonce="2")


async def test_no_error_holds_the_token(app, platform, chat, ann):
    app.say(chat, ann, "", files=[File("a.txt", b"a")])
    (message,) = await received(app, platform)
    app.has_lost_files = True
    with pytest.raises(Unreachable, match="404") as failure:
        await message.attachments[0].download()
    assert TOKEN.partition(":")[2] not in "".join(traceback.format_exception(failure.value))


async def test_the_parts_of_a_long_answer_are_all_accepted(app, platform, chat):
    answer = "😀 <&> " * 900 + "\n```py\n" + "print('@all')\n" * 400 + "```"
    for part in split(answer, platform.fits):
        await platform.send(chat, part, nonce="1")
    assert (
        "".join(app.texts(chat)).replace("\n", "").replace(" ", "") == "😀<&>" * 900 + "print('@all')" * 400
    )


async def test_its_pauses_keep_within_the_rate_limits(telegram_class):
    with TelegramStandIn(time_scale=0.01) as app:
        async with closing(app.platform()) as platform:

            async def talk(chat, count):
                for _ in range(count):
                    await platform.send(chat, "Hello", nonce="1")
                    await asyncio.sleep(platform.pause(chat))

            chats = [app.direct(app.person("Ann")) for _ in range(40)]
            await asyncio.gather(talk(app.group(), 22), *(talk(chat, 2) for chat in chats))
        assert not app.broken_limits


async def test_the_stand_in_refuses_what_telegram_does(telegram_class):
    with TelegramStandIn(time_scale=1000) as app:
        chat = app.direct(app.person("Ann"))
        async with closing(app.platform()) as platform:
            await platform.send(chat, "Hello", nonce="1")
            for text, buttons in [("😀" * 2049, []), ("Hello", [Button("a", "é" * 33)]), ("Too soon", [])]:
                with pytest.raises(PlatformError):
                    await platform.send(chat, text, nonce="2", buttons=buttons)
        assert app.broken_limits == [
            "message is too long",
            "BUTTON_DATA_INVALID",
            "one message a second in a chat",
        ]


async def test_check_names_what_is_wrong(app, platform, telegram_class):
    async def findings():
        return [f"{finding.status}: {finding.text}" for finding in await platform.check()]

    assert await findings() == ["ok: The token is that of @respool_bot."]
    app.has_privacy_mode, app.webhook = True, "https://bot.example"
    _, privacy, webhook = await findings()
    assert privacy.startswith("warning: Privacy mode is on")
    assert webhook.startswith("failed: The bot has a webhook")
    app.is_minimal = True
    assert [line.partition(":")[0] for line in await findings()] == ["ok", "warning"]
    app.revoke()
    assert await findings() == ["failed: Telegram refuses the bot's token: Unauthorized."]
    with pytest.raises(TokenRefused, match="BotFather"):
        telegram_class("not a token", app.url)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("NO_PROXY", "a.example", "is not the Bot API"),  # so the test's site has answered
        ("SSL_CERT_FILE", "", "is not trusted"),
        ("SSL_CERT_FILE", "/no/such.pem", "SSL_CERT_FILE cannot be read"),
        ("https_proxy", "http://me:secret@{proxy}", "proxy answered HTTP 407"),
        ("https_proxy", "http://me:secret@{proxy}x", "is no HTTP proxy"),
        ("https_proxy", "socks5://me:secret@{proxy}", "no HTTP proxy"),
    ],
)
async def test_proxies_and_certificates(telegram_class, tmp_path, monkeypatch, name, value, cause):
    certificate = network.write_certificate(tmp_path / "company.pem")
    with network.listening(certificate) as site, network.listening() as proxy:
        address = f"127.0.0.1:{proxy.server_port}"
        monkeypatch.setattr(outbound, "is_loopback", lambda _: False)
        for variable in ("no_proxy", "NO_PROXY", "SSL_CERT_DIR"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        monkeypatch.setenv("https_proxy", address)
        monkeypatch.setenv(name, value.format(proxy=address))
        async with closing(telegram_class(TOKEN, f"https://127.0.0.1:{site.server_port}")) as platform:
            (finding,) = await platform.check()
    assert cause in finding.text
    assert "secret" not in finding.text
    assert not site.seen or proxy.seen
