"""A bridge or a server that goes away."""

import sqlite3
import threading
from contextlib import closing

import pytest

from respool.history.ids import now
from tests.chats import campaign
from tests.chats.telegram_stand_in import TelegramStandIn
from tests.scripted import Reply
from tests.support.helpers import eventually

STALLED = Reply("Half and more", chunk=4, stall_after=1)


def test_an_answer_that_ended_while_the_bridge_was_away_goes_on_in_its_message(bridge, provider):
    gate = threading.Event()
    provider.script(Reply("Begun, ended.", chunk=6, stall_after=1, gate=gate), Reply("Second."))
    bridge.ask("one", "Begun,")
    bridge.say("two")
    bridge.wait_for_runs("running", "queued")
    bridge.stop()
    gate.set()
    bridge.wait_for_runs("completed", "completed")
    bridge.start().settle()
    assert bridge.texts() == ["Begun, ended.", "Second."]


def test_a_run_that_a_crash_interrupts_goes_on_before_what_was_queued_or_sent_meanwhile(
    process, bridge_for, provider
):
    bridge = bridge_for(TelegramStandIn(), process).start()
    provider.script(STALLED, Reply("Whole."), Reply("Second."), Reply("Third."))
    bridge.ask("one", "Half")
    bridge.say("two")
    bridge.wait_for_runs("running", "queued")
    process.stop()
    bridge.say("three")
    process.start()
    bridge.sees("Third.")
    note = "The server restarted during this answer, which then went on."
    assert bridge.texts() == [f"Whole.\n\n{note}", "Second.", "Third."]
    said = [
        each["text"] for each in process.entries(bridge.session()["id"], "user") if each["role"] == "user"
    ]
    assert said == ["one", "two", "three"]


def test_a_run_is_resumed_only_so_often_and_the_queue_then_goes_on(bridge, server, provider, monkeypatch):
    monkeypatch.setattr("respool.bridges.chat.answer.MAX_RESUMES", 1)
    provider.script(STALLED, STALLED, Reply("Second."))
    bridge.ask("one", "Half")
    bridge.say("two")
    bridge.wait_for_runs("running", "queued")
    server.restart()
    provider.wait_for_requests(2, timeout=30)
    server.restart()
    bridge.sees("Second.")
    assert "The server stopped before this was finished." in bridge.texts()[0]
    bridge.wait_for_runs("interrupted", "completed", "interrupted")


@pytest.mark.sqlite_only
def test_a_notice_that_waited_is_shown_as_plain_text(idle, server):
    sql = "INSERT INTO deliveries (bridge, kind, chat, notice, created_at) VALUES ('telegram', 'direct', ?, ?, ?)"
    with closing(sqlite3.connect(server.data / "respool.db")) as database, database:
        database.execute(sql, [idle.chat.id, "The schedule *a* is paused.", now()])
    idle.start().settle()
    assert idle.texts() == ["The schedule *a* is paused."]


def test_a_deleted_session_gives_way_to_a_new_one(bridge, provider, server):
    provider.script(STALLED)
    bridge.ask("one", "Half")
    server.http.delete(f"/api/sessions/{bridge.session()['id']}").raise_for_status()
    bridge.ask("two", "ok")


def test_a_revoked_key_ends_the_bridge(bridge, server):
    server.http.delete(f"/api/keys/{bridge.key['name']}").raise_for_status()
    failure = eventually(lambda: bridge.failure, 90)  # a long poll that had begun runs out first
    assert failure.status in (401, 403)


@pytest.mark.sqlite_only
def test_no_message_is_lost_or_run_twice_through_kills(tmp_path):
    assert "none lost" in campaign.kills(tmp_path, "discord", count=3, chats=4)
