"""How answers, failures and files fare in a chat."""

import threading

from respool.bridges.chat.platform import PlatformError, RateLimited
from tests.chats.stand_in import File
from tests.chats.telegram_stand_in import TelegramStandIn, user
from tests.scripted import Call, Failure, Reply
from tests.support.helpers import eventually
from tests.support.native import Session


def test_tool_activity_is_shown_until_the_answer_takes_its_place(serve, bridge_for, provider, folder):
    bridge = bridge_for(
        TelegramStandIn(), serve(tools={"rules": [{"tool": "shell", "action": "allow"}]})
    ).start()
    command = "until [ -e go ]; do sleep 0.02; done"
    provider.script(Reply("Let me wait.", [Call("shell", {"command": command})]), Reply("It is there."))
    bridge.ask("wait", f"shell {command}")
    (folder / "go").touch()
    bridge.settle()
    assert bridge.texts() == ["Let me wait.\n\nIt is there."]


def test_each_ending_is_said_in_words(bridge, provider):
    provider.script(Failure(401, "bad key"), Reply("Half a", finish="length"), Reply("Fine."))
    assert "bad key" in bridge.ask("one", "That failed.").text
    assert "Half a" in bridge.ask("two", "cut short").text
    bridge.ask("/etc/hosts is a file", "Fine.")


def test_files_that_cannot_go_in_are_named_and_start_nothing(bridge, provider, monkeypatch):
    monkeypatch.setattr("respool.bridges.chat.inputs.MAX_FILE_BYTES", 1000)
    bridge.ask("", "big.txt is larger than a file may be: 1.0 kB", files=[File("big.txt", b"a" * 1001)])
    bridge.ask("listen", "a.ogg is audio or video", files=[File("a.ogg", b"OggS", "audio/ogg")])
    assert bridge.app.downloads == 0
    where = {"message_id": 1, "date": 1, "chat": {"id": int(bridge.chat.id), "type": "private"}}
    bridge.app.push(message=where | {"from": user(bridge.ann), "location": {"latitude": 0, "longitude": 0}})
    bridge.sees("no text and no file")
    bridge.ask("", "none.txt is empty", files=[File("none.txt", b"")])
    bridge.app.has_lost_files = True
    bridge.ask("", "lost.txt could not be fetched", files=[File("lost.txt", b"a")])
    assert not bridge.sessions()

    bridge.app.has_lost_files = False
    bridge.ask("", "ok", files=[File("app.ts", b"let a = 1", "video/mp2t")])
    assert "let a = 1" in provider.requests[0].text


def test_a_deleted_message_is_posted_again(bridge, provider):
    gate = threading.Event()
    provider.script(Reply("Begun, ended.", chunk=6, stall_after=1, gate=gate))
    bridge.app.delete(bridge.ask("go", "Begun,"))
    gate.set()
    bridge.settle()
    assert bridge.texts() == ["Begun, ended."]


def test_an_answer_arrives_whole_where_edits_are_refused(idle, provider):
    async def refuse(*arguments, **options):
        raise PlatformError("The message cannot be edited.")

    bridge, gate = idle.start(adapt=lambda platform: setattr(platform, "edit", refuse)), threading.Event()
    provider.script(Reply("Begun, and then ended.", chunk=6, stall_after=1, gate=gate))
    bridge.ask("go", "Begun,")
    gate.set()
    bridge.settle()
    assert bridge.texts() == ["Begun,", "Begun, and then ended."]


def test_no_chat_holds_up_another(idle, provider, server):
    """More runs are open than a pool has threads, one chat is limited for good, and one has blocked the bot."""
    app = idle.app
    people = [app.person(f"P{number}") for number in range(42)]
    limited, blocked, *busy = map(app.direct, people)

    def adapt(platform):
        send = platform.send

        async def send_or_refuse(chat, *arguments, **options):
            if chat in (limited, blocked):
                raise RateLimited(3600) if chat == limited else PlatformError("The bot was blocked.")
            return await send(chat, *arguments, **options)

        platform.send = send_or_refuse

    bridge = idle.start(adapt=adapt, workspace=None, allow=[each.id for each in [idle.ann, *people]])
    provider.respond = lambda request: Reply(
        "Thinking on.", chunk=8, stall_after=1 if "slow" in request.text else None
    )
    for person in people:
        app.say(app.direct(person), person, "slow" if app.direct(person) in busy else "quick")
    app.wait(lambda: all(map(app.texts, busy)))
    bridge.ask("quick", "Thinking on.")

    def waiting():
        return {each["to"]["chat"] for each in server.get("/api/deliveries", bridge="telegram")["data"]}

    eventually(lambda: waiting() == {chat.id for chat in [limited, *busy]})


def test_the_answer_of_a_session_that_the_bridge_cannot_see_arrives_past_an_open_approval(
    bridge, provider, server
):
    provider.script(Reply(calls=[Call("shell", {"command": "touch a"})]), Reply("The *night* was quiet."))
    bridge.say("go")
    bridge.app.wait_for_buttons(bridge.chat)
    to = {"bridge": "telegram", "kind": "direct", "chat": bridge.chat.id}
    server.do(f"/api/sessions/{Session.create(server).id}/runs", input="report", deliver=to)
    bridge.sees("The night was quiet.")
