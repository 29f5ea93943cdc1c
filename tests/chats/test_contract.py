"""What every platform must do behind the bridge, through its real library."""

import threading

import pytest

from respool.bridges.chat import inbox
from respool.bridges.chat.platform import TokenRefused
from tests.chats.discord_stand_in import DiscordStandIn
from tests.chats.slack_stand_in import SlackStandIn
from tests.chats.stand_in import File
from tests.chats.telegram_stand_in import TelegramStandIn
from tests.scripted import Call, Reply
from tests.support.helpers import eventually, png


@pytest.fixture(params=[TelegramStandIn, SlackStandIn, DiscordStandIn], ids=lambda kind: kind.name)
def bridge(request, server, bridge_for):
    return bridge_for(request.param(), server).start()


def test_a_long_answer_grows_in_place_within_the_limits_and_pings_nobody(bridge, provider):
    lines = [f"print({number:04})" for number in range(1200)]
    text = "Look, @everyone and <!channel>:\n\n```python\n" + "\n".join(lines) + "\n```\n\nThe end."
    gate = threading.Event()
    provider.script(Reply(text, chunk=500, stall_after=1, gate=gate))
    bridge.say("write it", files=[File("a.png", png(), "image/png")])
    first = bridge.sees("print(0000)")
    bridge.app.rate_limit_next()
    gate.set()
    bridge.sees("The end.")
    bridge.settle()

    posted = bridge.app.posted(bridge.chat)
    assert posted[0] is first
    assert first.edits
    assert len(posted) > 1
    assert [line for each in posted for line in each.text.split() if line.startswith("print")] == lines
    assert not any(each.pinged for each in posted)
    assert not bridge.app.broken_limits
    assert len(provider.requests[0].images) == 1


def test_a_button_in_a_thread_works_once_for_a_listed_person_and_across_a_restart(bridge, provider, folder):
    app, bob = bridge.app, bridge.paired("Bob")
    thread = app.thread(app.group())
    provider.script(Reply(calls=[Call("shell", {"command": "echo x >> made"})]), Reply("Made it."))
    app.say(thread, bob, "make it", mention=True)
    request = app.wait_for_buttons(thread)
    allow = request.buttons["Allow"]
    assert "echo x >> made" in request.text
    assert "Only a person who is listed" in bridge.press(request, "Allow", bob)

    bridge.start()
    assert bridge.press(request, "Allow") == "Allowed."
    app.wait_for_text(thread, "Made it.")
    assert "no longer waits" in bridge.press(request, "Allow", data=allow)
    assert (folder / "made").read_text() == "x\n"
    assert not request.buttons
    assert "Allowed by Ann." in request.text
    assert len(app.posted(thread)) <= 3
    assert bridge.sessions()[0]["key"] == f"agent:main:{app.name}:group:{thread.id}:thread:{thread.thread}"


def test_each_message_makes_one_run_through_redelivery_outages_and_restarts(bridge, provider):
    provider.respond = lambda request: Reply(f"re {request.messages[-1]['content']}")
    first = bridge.say("one")
    bridge.sees("re one")
    bridge.app.redeliver(first)
    bridge.settle()
    bridge.app.drop_connections()
    bridge.say("two")
    bridge.sees("re two")
    bridge.settle()

    bridge.stop()
    bridge.say("three")
    bridge.say("four")
    bridge.start()
    bridge.say("five")
    bridge.sees("re five")
    bridge.settle()
    words = ["one", "two", "three", "four", "five"]
    assert sorted(run["output_text"] for run in bridge.runs()) == sorted(f"re {word}" for word in words)
    assert bridge.texts() == [run["output_text"] for run in bridge.runs()]


@pytest.mark.parametrize("stand_in", [SlackStandIn, DiscordStandIn], ids=lambda kind: kind.name)
def test_a_first_message_is_found_later_unless_it_was_refused_or_answered(
    stand_in, server, bridge_for, provider
):
    bridge = bridge_for(stand_in(), server)
    app, eve = bridge.app, bridge.app.person("Eve")
    provider.respond = lambda request: Reply(f"re {request.messages[-1]['content']}")
    app.retries_after = ()  # or Slack might send the refused message again
    bridge.start(allow=[])
    bridge.ask("as a stranger", "was not read")
    bridge.stop()

    bob = bridge.paired("Bob")
    bridge.say("listed")
    app.say(app.direct(eve), eve, "unknown")
    app.say(app.direct(bob), bob, "paired")
    bridge.start()
    bridge.sees("re listed")
    app.wait_for_text(app.direct(bob), "re paired")
    bridge.settle()
    bridge.ask("!Usage", "1 call")
    assert len(provider.requests) == 2


def test_a_groups_own_talk_is_not_read_again_and_hides_no_mention(server, bridge_for, provider, monkeypatch):
    monkeypatch.setattr(inbox, "BOOKMARK_EVERY", 2)
    bridge = bridge_for(SlackStandIn(), server).start()
    app, group = bridge.app, bridge.app.group()
    app.retries_after = ()  # a repeat would be counted

    def talk():
        app.say(group, bridge.ann, "hello", mention=True)
        return [app.say(group, bridge.ann, text) for text in ("among", "ourselves")][-1]

    def wait_until_read_up_to(message_id):
        eventually(lambda: [each["last_message_id"] for each in chats()] == [message_id])

    def chats():
        return server.get("/api/chats", bridge="slack")["data"]

    app.say(group, bridge.ann, "/help", mention=True)
    eventually(chats)
    wait_until_read_up_to(talk())
    bridge.settle()
    bridge.stop()
    last = talk()
    bridge.start()
    wait_until_read_up_to(last)
    bridge.settle()
    assert len(provider.requests) == 2


def test_a_revoked_token_ends_the_bridge_and_keeps_the_answer(bridge, provider, server):
    gate = threading.Event()
    provider.script(Reply("Late.", gate=gate))
    bridge.say("hello")
    provider.wait_for_requests(1)
    bridge.app.revoke()
    gate.set()
    assert isinstance(eventually(lambda: bridge.failure), TokenRefused)
    assert len(server.get("/api/deliveries", bridge=bridge.app.name)["data"]) == 1
