"""Slack and Discord through their libraries, against the stand-ins: what holds for both, then for each."""

import asyncio
import logging
import traceback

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
from tests.chats import discord_stand_in, slack_stand_in
from tests.chats.listening import Recorder, listening, missed, until
from tests.chats.stand_in import File
from tests.support import network

pytestmark = pytest.mark.anyio

STAND_INS = {"slack": slack_stand_in.SlackStandIn, "discord": discord_stand_in.DiscordStandIn}
on_slack = pytest.mark.parametrize("app", ["slack"], indirect=True)
on_discord = pytest.mark.parametrize("app", ["discord"], indirect=True)


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture(params=STAND_INS)
def app(request, caplog):
    caplog.set_level(logging.DEBUG)
    with STAND_INS[request.param](time_scale=0) as stand_in:
        stand_in.retries_after = ()  # Slack's would come at once on this time scale
        yield stand_in
    assert not stand_in.broken_limits
    logged = "\n".join(map(logging.Formatter().format, caplog.get_records("call")))
    assert "secret" not in logged


@pytest.fixture
async def platform(app):
    opened = app.platform()
    yield opened
    await opened.close()


@pytest.fixture
def ann(app):
    return app.person("Ann")


@pytest.fixture
def chat(app, ann):
    return app.direct(ann)


def problems(findings):
    return [(finding.status, finding.text) for finding in findings if finding.status != "ok"]


async def test_messages_arrive_in_order_with_their_chats(app, platform, chat, ann):
    group = app.group()
    thread = app.thread(group)
    async with listening(app, platform) as recorder:
        await platform.send(chat, "The bot's own", nonce="1")
        said = [
            app.say(thread, ann, "/stop", mention=True),
            app.say(group, ann, "Among us"),
            app.say(group, ann, "Is a < b && c?", mention=True),
            app.say(chat, ann, "Hello"),
        ]
        await until(app, lambda: "Hello" in recorder.texts())

    assert [message.id for message in recorder.messages] == said
    assert [(one.chat, one.sender, one.text) for one in recorder.messages if one.is_addressed] == [
        (thread, ann, "/stop"),
        (group, ann, "Is a < b && c?"),
        (chat, ann, "Hello"),
    ]


async def test_a_reply_to_the_bot_is_addressed_to_it(app, platform, ann):
    group = app.group()
    await platform.send(group, "Shall I?", nonce="1")
    async with listening(app, platform) as recorder:
        app.say(group, ann, "Yes", reply_to=app.posted(group)[0])
        (message,) = await until(app, lambda: recorder.messages)
    assert (message.chat.id, message.text, message.is_addressed) == (group.id, "Yes", True)


async def test_a_file_is_downloaded(app, platform, chat, ann):
    async with listening(app, platform) as recorder:
        app.say(chat, ann, "", files=[File("cat.png", b"\x89PNG", "image/png")])
        (file,) = (await until(app, lambda: recorder.messages))[0].attachments
    assert (file.name, file.media_type, file.size) == ("cat.png", "image/png", 4)
    assert await file.download() == b"\x89PNG"


async def test_an_answer_pings_nobody_and_is_edited_in_place(app, platform, ann):
    thread = app.thread(app.group())
    pings = "@everyone @here <!channel> <@123> `<!here> @everyone` https://a.example"
    asked = app.say(thread, ann, "Well?", mention=True)
    sent = await platform.send(thread, pings, nonce="1", reply_to=asked, buttons=[Button("Allow", "yes")])
    (posted,) = app.posted(thread)
    assert (posted.id, posted.buttons) == (sent, {"Allow": "yes"})

    for _ in range(2):
        await platform.edit(thread, sent, f"**Done** {pings}")
    assert posted.text == "Done " + pings.replace("`", "")
    assert (posted.buttons, posted.pinged, app.unfurled) == ({}, set(), [])

    app.delete(posted)
    with pytest.raises(MessageGone):
        await platform.edit(thread, sent, "Again")


async def test_what_fits_is_taken(app, platform, chat):
    pieces = split("<&> 漢字 😀 " * 600, platform.fits)
    for number, piece in enumerate(pieces):
        sent = await platform.send(chat, piece, nonce=str(number), buttons=[Button("Allow", "a" * 64)])
        await platform.edit(chat, sent, piece)
    assert " ".join(app.texts(chat)).split() == ["<&>", "漢字", "😀"] * 600

    with pytest.raises(PlatformError, match="refused"):
        await platform.send(chat, "a" * 3001, nonce="long")
    assert "characters" in app.broken_limits.pop()


async def test_a_nonce_posts_once_and_a_button_works_after_a_restart(app, platform, chat, ann):
    thread = app.thread(app.group())
    before = app.platform()
    for place in (chat, thread):
        nonce, buttons = place.kind.ljust(25, "-"), [Button("Allow", "a" * 64)]
        senders = (before, before, platform)
        assert len({await one.send(place, "Run?", nonce=nonce, buttons=buttons) for one in senders}) == 1
    await before.close()

    async with listening(app, platform) as recorder:
        for place in (chat, thread):
            (posted,) = app.posted(place)
            pressed = app.press(posted, "Allow", ann)
            assert await asyncio.to_thread(app.told, pressed) == "Allowed <once> & @everyone"
            press = recorder.presses.pop()
            assert (press.chat, press.message_id, press.sender, press.data) == (
                place,
                posted.id,
                ann,
                "a" * 64,
            )


async def test_missed_messages_come_oldest_first_across_pages(app, platform, chat, ann):
    group = app.group()
    thread = app.thread(group)
    last = app.say(chat, ann, "Seen")
    await platform.send(chat, "The bot's own", nonce="1")
    said = [app.say(chat, ann, str(number)) for number in range(105)]
    in_group = app.say(group, ann, "Outside", mention=True)
    in_thread = app.say(thread, ann, "Inside", mention=True)

    assert [message.id for message in await missed(platform, chat, last)] == said
    assert await missed(platform, chat, said[-1]) == []
    for place, expected in ((group, (in_group, "Outside")), (thread, (in_thread, "Inside"))):
        (message,) = await missed(platform, place, last)
        assert (message.id, message.text, message.chat, message.is_addressed) == (*expected, place, True)


async def test_no_message_overtakes_a_catch_up_even_if_that_fails(app, platform, chat, ann):
    recorder = Recorder()
    recorder.is_open.clear()
    recorder.failures.add("connected")
    await platform.send(chat, "Run?", nonce="1", buttons=[Button("Allow", "yes")])
    async with listening(app, platform, recorder):
        app.say(chat, ann, "Early")
        app.press(app.posted(chat)[0], "Allow", ann)
        await until(app, lambda: recorder.presses)  # which came behind the message
        recorder.is_open.set()
        await until(app, lambda: recorder.connections == 2)
        app.say(chat, ann, "Later")
        assert await until(app, recorder.texts) == ["Later"]


async def test_a_revoked_token_ends_listening(app, platform, chat):
    async with listening(app, platform) as recorder:
        await platform.send(chat, "Hello", nonce="1")
        app.revoke()
        with pytest.raises(TokenRefused, match="token") as refusal:
            await recorder.task
    assert "secret" not in "".join(traceback.format_exception(refusal.value))
    with pytest.raises(TokenRefused):
        await platform.send(chat, "Hello", nonce="2")
    assert problems(await platform.check()) == [("failed", str(refusal.value))]


async def test_an_unknown_id_is_refused_for_good(platform, chat):
    with pytest.raises(PlatformError, match="no id"):
        await missed(platform, chat, "yesterday")
    for chat_id in ("404", "general"):
        with pytest.raises(PlatformError) as refusal:
            await platform.send(Chat("group", chat_id), "Hello", nonce="1")
        assert type(refusal.value) is PlatformError


async def test_all_traffic_takes_the_proxy_and_certificates_of_the_environment(
    app, chat, ann, tmp_path, monkeypatch
):
    async def converse(nonce):
        platform = app.platform()
        try:
            await platform.send(chat, "Hello", nonce=nonce)
            async with listening(app, platform) as recorder:
                app.say(chat, ann, "", files=[File("a.txt", b"text")])
                (message,) = await until(app, lambda: recorder.messages)
            assert await message.attachments[0].download() == b"text"
        finally:
            await platform.close()

    async def failure():
        with pytest.raises(Unreachable) as raised:
            await converse("never")
        assert "secret" not in "".join(traceback.format_exception(raised.value))
        return str(raised.value)

    certificate = network.write_certificate(tmp_path / "company.pem")
    tls = app.use_tls(certificate)
    with network.listening() as proxy:
        address = f"127.0.0.1:{proxy.server_port}"
        monkeypatch.setenv("https_proxy", f"http://{address}")
        monkeypatch.setenv("no_proxy", "other.example")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        await converse("on loopback")
        assert not proxy.seen
        direct = tls.session_stats()["accept"]

        monkeypatch.setattr(outbound, "is_loopback", lambda host: False)
        await converse("by the proxy")
        assert len(proxy.seen) == tls.session_stats()["accept"] - direct

        monkeypatch.setenv("SSL_CERT_FILE", str(network.write_certificate(tmp_path / "other.pem")))
        assert "name it in SSL_CERT_FILE" in await failure()
        monkeypatch.setenv("https_proxy", f"http://ann:proxy-secret@{address}")
        assert "407" in await failure()
        monkeypatch.setenv("https_proxy", f"socks5://ann:proxy-secret@{address}")
        assert "no HTTP proxy" in await failure()


@on_slack
async def test_slack_acknowledges_once_the_message_is_taken_and_else_sends_it_again(app, platform, chat, ann):
    app.retries_after, app.time_scale = [5] * 600, 0.01
    async with listening(app, platform) as recorder:
        recorder.is_open.clear()
        recorder.failures.add("Hello")
        said = app.say(chat, ann, "Hello")
        await until(app, lambda: len(recorder.messages) >= 2)
        assert app.unacknowledged
        recorder.is_open.set()
        await until(app, lambda: not app.unacknowledged)
    assert {message.id for message in recorder.messages} == {said}


@on_slack
async def test_slack_catches_up_on_each_new_socket(app, platform, chat, ann):
    async with listening(app, platform) as recorder:
        app.drop_connections()
        await until(app, lambda: recorder.connections == 2 and app.is_connected)
        app.ask_for_refresh()
        app.say(chat, ann, "Meanwhile")
        await until(app, lambda: recorder.connections == 3 and recorder.messages and not app.unacknowledged)
    assert recorder.texts() == ["Meanwhile"]


@on_slack
async def test_slack_gives_text_as_it_was_typed_and_only_from_people(app, platform, chat, ann):
    typed = {
        " /undo": "/undo",
        "!important": "!important",
        "<http://main.py|main.py> &amp;lt; <https://a.example?b&amp;c>": "main.py &lt; https://a.example?b&c",
        "<https://a.example|this> <#C1|dev> <@U7> <!here>": "this (https://a.example) #dev @U7 @here",
    }
    event = {"type": "message", "channel": chat.id, "user": ann.id, "ts": "1.1", "text": "No"}
    app.scopes.remove("users:read")
    async with listening(app, platform) as recorder:
        app.push({**event, "subtype": "message_changed"})
        app.push({**event, "subtype": "channel_join"})
        app.push({**event, "bot_id": "B7"})
        app.push({**event, "type": "app_mention", "edited": {"ts": "1.2"}})
        app.push({"type": "reaction_added", "user": ann.id})
        for number, text in enumerate(typed):
            app.push({**event, "ts": f"2.{number}", "text": text})
        await until(app, lambda: not app.unacknowledged)
    assert recorder.texts() == list(typed.values())
    assert recorder.messages[0].sender.name == ann.id


@on_slack
async def test_slack_sends_its_token_to_no_other_host(app, platform, chat, ann):
    with slack_stand_in.SlackStandIn() as elsewhere:
        async with listening(app, platform) as recorder:
            app.say(chat, ann, "", files=[File("own.txt", b"text")])
            app.files_url = elsewhere.url
            app.say(chat, ann, "", files=[File("linked.txt", b"text")])
            await until(app, lambda: len(recorder.messages) == 2)
        own, linked = (message.attachments[0] for message in recorder.messages)
        with pytest.raises(PlatformError, match="does not hold"):
            await linked.download()
    app.scopes.remove("files:read")
    with pytest.raises(PlatformError, match="files:read"):
        await own.download()


@on_slack
async def test_slack_posts_once_when_it_asks_for_a_pause_or_its_answer_is_lost(app, platform, chat):
    app.rate_limit_next(7)
    with pytest.raises(RateLimited) as limit:
        await platform.send(chat, "Hello", nonce="1")
    assert limit.value.seconds == 7

    app.loses_next_answer = True
    with pytest.raises(Unreachable):
        await platform.send(chat, "Hello", nonce="1")
    sent = await platform.send(chat, "Hello", nonce="1")
    assert [posted.id for posted in app.posted(chat)] == [sent]


@on_slack
async def test_slack_shares_the_rate_of_edits_among_busy_chats(app, platform):
    del platform.pause  # the stand-in's, on its time scale
    sent = {group: await platform.send(group, "0", nonce="1") for group in (app.group() for _ in range(5))}
    pauses = []
    for number in range(5):
        for group, message_id in sent.items():
            await platform.edit(group, message_id, str(number))
        pauses.append(platform.pause(group))
    assert pauses == [1.2, 1.2, 1.2, 1.2, 6]


@on_slack
async def test_slack_stops_when_told_that_its_token_is_revoked(app, platform):
    async with listening(app, platform) as recorder:
        app.is_revoked = True
        app.push({"type": "tokens_revoked", "tokens": {"bot": [slack_stand_in.BOT]}})
        with pytest.raises(TokenRefused, match="token_revoked"):
            await recorder.task


@on_slack
async def test_slack_check_names_each_missing_scope_and_a_wrong_app_token(app, platform):
    assert not problems(await platform.check())

    app.scopes -= {"chat:write", "files:read"}
    mistaken = type(platform)(slack_stand_in.TOKEN, "xapp-wrong-secret", app.url)
    assert problems(await mistaken.check()) == [
        ("failed", "The bot cannot answer: add the scope chat:write, and install the app again."),
        ("warning", "The bot cannot read files: add the scope files:read, and install the app again."),
        ("failed", "Slack refuses the app token: invalid_auth."),
    ]
    await mistaken.close()


@on_discord
async def test_discord_replays_on_a_resume_and_catches_up_on_a_new_session(app, platform, chat, ann):
    app.hangs_up_next = True
    async with listening(app, platform) as recorder:
        app.drop_connections()
        app.say(chat, ann, "Replayed")
        await until(app, lambda: recorder.messages and app.resumed)
        assert recorder.connections == 1

        app.end_session()
        await until(app, lambda: recorder.connections == 2)
        app.say(chat, ann, "Live")
        await until(app, lambda: len(recorder.messages) == 2)
    assert (recorder.texts(), app.identified) == (["Replayed", "Live"], 2)


@on_discord
async def test_discord_catches_up_after_a_message_that_was_not_taken(app, platform, chat, ann):
    async with listening(app, platform) as recorder:
        recorder.failures.add("Hello")
        app.say(chat, ann, "Hello")
        await until(app, lambda: recorder.connections == 2)
    assert app.identified == 2


@on_discord
async def test_discord_defers_a_press_before_the_bridge_has_answered(app, platform, chat, ann):
    await platform.send(chat, "Run?", nonce="1", buttons=[Button("Allow", "yes")])
    async with listening(app, platform) as recorder:
        recorder.is_open.clear()
        pressed = app.press(app.posted(chat)[0], "Allow", ann)
        await until(app, lambda: recorder.presses)
        assert (app.deferred, pressed.told) == ({pressed.id}, None)


@on_discord
async def test_discord_waits_out_a_short_pause_and_reports_a_long_one(app, platform, chat, ann):
    asked = app.say(chat, ann, "Well?")
    app.rate_limit_next(0.01)
    await platform.send(chat, "Hello", nonce="1", reply_to=asked)
    app.rate_limit_next(90)
    with pytest.raises(RateLimited) as limit:
        await platform.send(chat, "Again", nonce="2")
    assert limit.value.seconds == 90
    assert [(posted.text, posted.reply_to) for posted in app.posted(chat)] == [("Hello", asked)]


@on_discord
async def test_discord_names_a_denied_intent(app, platform):
    app.denied_intents |= discord_stand_in.DIRECT_MESSAGES
    with pytest.raises(TokenRefused, match="DIRECT_MESSAGES"):
        await platform.listen(Recorder())


@on_discord
async def test_discord_check_names_what_is_missing(app, platform):
    assert not problems(await platform.check())

    app.permissions &= ~(1 << 16)
    assert problems(await platform.check()) == [("warning", "In Acme the bot lacks Read Message History.")]

    app.permissions, app.interactions_url = None, "https://bot.example/interactions"
    other = app.platform()
    buttons, servers = problems(await other.check())
    await other.close()
    assert buttons == ("failed", "Buttons cannot work: clear the app's Interactions Endpoint URL.")
    assert f"client_id=900&scope=bot&permissions={discord_stand_in.PERMISSIONS}" in servers[1]
