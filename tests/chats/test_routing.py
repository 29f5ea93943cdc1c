"""Who is let in, and which session they talk to."""

import re

import pytest

from tests.chats.stand_in import File
from tests.chats.telegram_stand_in import TelegramStandIn
from tests.scripted import Reply


def test_a_listed_sender_is_answered_on_a_minimal_bot_api(server, bridge_for, provider):
    bridge = bridge_for(TelegramStandIn(is_minimal=True), server).start(workspace=None)
    provider.script(Reply("Hello, **Ann**."))
    assert bridge.ask("hi", "Hello, Ann.").raw == "Hello, <b>Ann</b>."
    assert bridge.session()["user"] == f"telegram:{bridge.ann.id}"


def test_a_stranger_gets_one_code_and_nothing_else_until_paired(bridge, provider, server):
    app = bridge.app
    eve, group = app.person("Eve"), app.group()
    direct = app.direct(eve)
    app.say(group, eve, "let me in", mention=True)
    for text in ("hello", "/new", "hello?"):
        app.say(direct, eve, text, files=[File("a.txt", b"a")])
    code = re.search(r"respool bridge pair (\w+)", app.wait_for_text(direct, "pair").text)[1]
    app.wait(lambda: not app.unconfirmed)
    assert (bridge.sessions(), app.downloads, provider.requests) == ([], 0, [])

    server.do("/api/pairings/confirm", code=code)
    app.say(direct, eve, "and now?")
    app.wait_for_text(direct, "ok")
    app.wait(lambda: app.texts(direct)[-1] == "ok")
    bridge.settle()
    assert len(app.texts(direct)) == 2
    assert not app.texts(group)
    assert "hello" not in provider.requests[0].text

    server.http.delete(f"/api/pairings/telegram/{eve.id}")
    app.say(direct, eve, "again")
    app.wait(lambda: len(app.texts(direct)) == 3)
    assert "pair" in app.texts(direct)[-1]
    assert len(provider.requests) == 1


def test_a_group_is_answered_when_it_addresses_the_bot_and_each_speaker_is_named_and_billed(
    bridge, provider, server
):
    app, bob = bridge.app, bridge.paired("Bob")
    group = app.group()
    provider.script(Reply("First."), Reply("Second."))
    app.say(group, bridge.ann, "among ourselves")
    app.say(group, bridge.ann, "hello", mention=True)
    app.say(group, bob, "and me", reply_to=app.wait_for_text(group, "First."))
    app.wait_for_text(group, "Second.")
    bridge.settle()

    said = [each["content"] for each in provider.requests[-1].messages if each["role"] == "user"]
    assert said == ["[Ann] hello", "[Bob] and me"]
    assert [each["key"] for each in bridge.sessions()] == [f"agent:main:telegram:group:{group.id}"]
    users = {each["user"] for each in server.get("/api/usage", group_by="user")["groups"]}
    assert users == {f"telegram:{bridge.ann.id}", f"telegram:{bob.id}"}


def test_a_changed_rule_reaches_the_session_and_another_folder_waits_for_new(idle, provider, folder):
    bridge = idle.start(instructions="Be kind.", limits={"steps": 7})
    bridge.ask("one", "ok")
    bridge.settle()
    before = bridge.session()

    (folder / "inner").mkdir()
    rule = {
        "chat": bridge.chat.id[:2] + "*",
        "model": "other",
        "instructions": "Be brief.",
        "workspace": folder / "inner",
    }
    bridge.start(rules=[{"chat": "-*", "model": "unused"}, rule])
    bridge.ask("two", "/new starts a session with it")
    bridge.wait_for_runs("completed", "completed")
    assert bridge.session()["id"] == before["id"]
    assert (before["limits"]["steps"], bridge.session()["limits"]["steps"]) == (7, 500)
    assert provider.requests[-1].model == "other"
    assert "Be brief." in provider.requests[-1].system
    bridge.ask("/model third", "binds this chat to other")

    bridge.ask("/new", "fresh session")
    assert bridge.session()["workspace"] == str(folder / "inner")
    assert len(bridge.sessions()) == 2


@pytest.mark.sandbox
def test_a_stricter_sandbox_is_never_ignored(bridge, server):
    bridge.ask("/usage", "0 calls")
    bridge.start(sandbox="offline")
    assert bridge.session()["sandbox"] == "offline"

    server.http.patch(f"/api/sessions/{bridge.session()['id']}", json={"sandbox": "off"}).raise_for_status()
    bridge.ask("/usage", "0 calls")
    assert bridge.session()["sandbox"] == "offline"


def test_a_chats_budget_is_said_when_it_is_spent_and_outlasts_new(idle, provider):
    bridge = idle.start(budget={"max_tokens": 50_000, "period": "day"})
    provider.script(Reply("Costly.", input_tokens=60_000, output_tokens=1))
    bridge.ask("one", "Costly.")
    bridge.settle()
    bridge.ask("/usage", "60,001 of 50,000 tokens")
    bridge.ask("/new", "fresh")
    assert "budget" in bridge.ask("two", "That did not go through.").text
    assert len(provider.requests) == 1
