"""The slash commands."""

import asyncio
import threading
from dataclasses import replace

import pytest

from respool.bridges.chat.platform import Attachment
from tests.chats.telegram_stand_in import TelegramStandIn
from tests.scripted import Call, Reply


@pytest.fixture
def writer(serve, bridge_for, provider):
    """A bridge whose last turn has written two files."""
    server = serve(tools={"rules": [{"tool": "write", "action": "allow"}]})
    bridge = bridge_for(TelegramStandIn(), server).start()
    calls = [Call("write", {"path": name, "content": "by the agent\n"}) for name in ("a.txt", "b.txt")]
    provider.script(Reply(calls=calls), Reply("Written."))
    bridge.ask("write both", "Written.")
    bridge.settle()
    return bridge


def test_stop_ends_the_run_drops_the_queue_and_acts_once(bridge, provider):
    provider.script(
        Reply("```\nHalf and more", chunk=8, stall_after=1), Reply("Again more", chunk=5, stall_after=1)
    )
    bridge.ask("one", "Half")
    bridge.say("two")
    bridge.wait_for_runs("running", "queued")
    stop = bridge.say("/STOP")
    bridge.sees("Stopped")
    bridge.settle()
    assert bridge.sees("Half").raw.endswith("</pre>\n\n<i>Stopped.</i>")
    assert "This message was taken back before it ran." in bridge.texts()

    bridge.ask("three", "Again")
    bridge.app.redeliver(stop)
    bridge.ask("/usage", "This session")
    assert [run["status"] for run in bridge.runs()] == ["stopped", "stopped", "running"]


def test_in_a_group_only_a_stop_needs_no_mention(bridge, provider):
    app = bridge.app
    group = app.group()
    provider.script(Reply("Half and more", chunk=5, stall_after=1))
    app.say(group, bridge.ann, "go", mention=True)
    app.wait_for_text(group, "Half")
    app.say(group, app.person("Eve"), "/stop")
    app.say(group, bridge.ann, "/new")
    app.wait(lambda: not app.unconfirmed)
    assert [each["status"] for each in bridge.sessions()] == ["running"]
    app.say(group, bridge.ann, "/stop")
    app.wait_for_text(group, "Stopped.")


def test_stop_overtakes_a_slow_download_and_then_stops_that_message_too(idle, provider):
    arrived = threading.Event()

    async def download():
        await asyncio.to_thread(arrived.wait, 30)
        return b"late"

    def adapt(platform):
        listen = platform.listen

        async def listen_with_a_slow_file(receiver):
            receive, slow = receiver.receive, [Attachment("a.txt", None, None, download)]
            receiver.receive = lambda said: receive(
                replace(said, attachments=slow) if said.text == "two" else said
            )
            await listen(receiver)

        platform.listen = listen_with_a_slow_file

    provider.respond = lambda request: Reply("Half and more", chunk=4, stall_after=1)
    bridge = idle.start(adapt=adapt)
    bridge.ask("one", "Half")
    bridge.say("two")
    bridge.say("/stop")
    bridge.wait_for_runs("stopped")
    arrived.set()
    bridge.wait_for_runs("stopped", "stopped")


def test_a_message_that_a_stop_elsewhere_holds_says_so_and_goes_on_with_the_next(bridge, provider, server):
    provider.script(Reply("Half and more", chunk=4, stall_after=1), Reply("Second."), Reply("Third."))
    bridge.ask("one", "Half")
    bridge.say("two")
    bridge.wait_for_runs("running", "queued")
    server.do(f"/api/runs/{bridge.runs()[0]['id']}/stop")
    held = bridge.sees("Not started, because the run before it was stopped")
    bridge.ask("three", "Third.")
    assert held.text == "Second."


def test_new_acts_once_and_an_old_message_does_not_run_again_behind_it(bridge, provider):
    old = bridge.say("before")
    bridge.sees("ok")
    new = bridge.say("/new")
    bridge.sees("fresh session")
    bridge.ask("after", "ok")
    bridge.settle()
    bridge.start()
    bridge.app.redeliver(old)
    bridge.app.redeliver(new)
    bridge.ask("/usage", "1 call,")
    assert len(bridge.sessions()) == 2
    assert len(provider.requests) == 2
    assert "before" not in [each["content"] for each in provider.requests[1].messages]


def test_undo_shows_what_it_would_do_and_does_that_once(writer, folder, provider):
    assert "+by the agent" in writer.ask("/diff", "a.txt (added)").text
    preview = writer.ask("/undo", "Undo the last turn?")
    data = preview.buttons["Undo"]
    assert "write both" in preview.text
    assert "Only a person who is listed" in writer.press(preview, "Undo", writer.paired("Bob"))
    assert (folder / "a.txt").exists()

    writer.start()
    assert writer.press(preview, "Undo") == "Undone."
    assert not any(folder.iterdir())
    writer.sees("2 files changed")
    assert not preview.buttons

    provider.script(Reply(calls=[Call("write", {"path": "a.txt", "content": "again\n"})]), Reply("Again."))
    writer.ask("once more", "Again.")
    writer.settle()
    assert "used already" in writer.press(preview, "Undo", data=data)
    assert (folder / "a.txt").read_text() == "again\n"


def test_a_stale_undo_is_shown_afresh_with_its_conflicts(writer, folder):
    stale = writer.ask("/undo", "Undo the last turn?")
    (folder / "a.txt").write_text("mine\n")
    assert "nothing was done" in writer.press(stale, "Undo")
    assert (folder / "b.txt").exists()
    fresh = writer.sees("a.txt: changed since the agent last wrote it")
    assert writer.press(fresh, "Undo the rest") == "Undone."
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [("a.txt", "mine\n")]


def test_an_undo_from_before_new_does_nothing(writer, folder):
    preview = writer.ask("/undo", "Undo the last turn?")
    writer.ask("/new", "fresh session")
    assert "session" in writer.press(preview, "Undo")
    assert (folder / "a.txt").exists()


def test_the_other_commands(bridge, provider):
    assert "/compact" in bridge.ask("/start payload", "/stop").text
    bridge.ask("/stop", "Nothing is running")
    bridge.ask("/undo", "no turn to take back")
    bridge.ask("/undo 3", "/undo takes nothing after it")
    bridge.ask("/diff", "No turn has changed a file")
    bridge.ask("/model other", "The model is other")
    bridge.start()
    bridge.ask("hello", "ok")
    bridge.settle()
    assert provider.requests[0].model == "other"
    bridge.ask("/compact", "nothing to compact")
    assert "Cost: unknown" in bridge.ask("/usage", "1 call,").text
