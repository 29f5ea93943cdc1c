"""Timed resets."""

import asyncio
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from respool.history.ids import now
from respool.history.resets import next_daily
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.runs import resets
from respool.workspace.snapshots import Snapshots
from tests.agents.acp.test_small_agent import Small
from tests.scripted import Reply
from tests.support.helpers import contents
from tests.support.native import Session, error_of, held_back, is_alive, pid_in, shell, write

KEY = "support"
IDLE = {"idle_minutes": 60}


@pytest.fixture
def later(monkeypatch):
    """Sets how far ahead the clock is that decides whether a reset is due. Stored times stay real."""
    return lambda hours: monkeypatch.setattr(resets, "now", lambda: now() + int(hours * 3_600_000))


def by_key(server, headers=None):
    return Session(server, server.do("/api/sessions", headers, key=KEY))


def used(server, folder=None, reset=IDLE, **settings):
    session = Session.create(server, folder, key=KEY, reset=reset, **settings)
    session.say("a heron")
    return session


def change(session, **changes):
    return session.server.http.patch(session.path, json=changes)


def in_12_hours():
    return {"daily_at": f"{datetime.now(UTC) + timedelta(hours=12):%H:%M}"}


def test_after_idle_time_the_key_moves_on_with_all_settings_and_the_old_session_stays(
    provider, server, with_key, folder, later
):
    ana = with_key(server, "ana", workspaces=[str(folder)], tools=["*"])
    limits = {"limits": {"steps": 7}, "budget": {"max_tokens": 10**6}}
    old = used(ana, folder, user="bo", approval="auto", instructions="Be brief.", **limits)
    provider.script(shell("sleep 300 & echo $! > pid"))
    old.say("start the server")
    before, bill = old.get(), server.usage()
    assert before["reset_due_at"] == before["updated_at"] + 3600
    later(0.5)
    assert by_key(ana).id == old.id

    later(2)
    assert [each["id"] for each in ana.get("/api/sessions", key=KEY)["data"]] == [old.id]
    with ThreadPoolExecutor(6) as pool:
        [fresh_id] = set(pool.map(lambda _: by_key(ana).id, range(6)))
    fresh = by_key(ana)
    same = ("key", "reset", "user", "approval", "instructions", *limits, "sandbox", "workspace", "model")
    assert fresh.id == fresh_id != old.id
    assert fresh.get().items() >= {name: before[name] for name in same}.items()
    assert (
        old.get().items() >= {"archived": True, "key": None, "reset": None, "reset_to_id": fresh.id}.items()
    )
    assert not is_alive(pid_in(folder / "pid"))
    assert error_of(old.post("/runs", input="more")) == (409, "session_archived")
    assert (server.usage(), ana.usage(session=fresh.id)["calls"]) == (bill, 0)
    assert [hit["session_id"] for hit in ana.get("/api/search", q="heron")["data"]][:1] == [old.id]

    later(1000)
    assert by_key(ana).id == old.do("/reset")["id"] == fresh.id
    assert len(server.get("/api/sessions", archived="any")["data"]) == 2
    fresh.say("hello")
    assert contents(provider.requests[-1])[1:] == ["hello"]
    third = old.do("/reset?if_due=true")
    assert (third["key"], third["id"]) == (KEY, fresh.get()["reset_to_id"])


def test_no_reset_comes_while_a_run_is_running_held_or_waiting(provider, server, folder, later):
    session = used(server, folder, in_12_hours())
    later(11)
    assert by_key(server).id == session.id
    later(13)
    running, _ = held_back(provider, session)
    held = session.start("next")
    assert by_key(server).id == session.id
    running.stop()
    assert (session.get()["held"], by_key(server).id) == (True, session.id)
    provider.script(write("a.txt", "a"), Reply("Written."))
    waiting = held.resume()
    assert (waiting["status"], by_key(server).id) == ("waiting", session.id)
    assert waiting.answer()["status"] == "completed"
    assert by_key(server).id != session.id


def pause(monkeypatch, owner, name):
    """Holds the next call of a method. Returns the event that it was reached, and the one that lets it go on."""
    reached, gate, method = threading.Event(), threading.Event(), getattr(owner, name)

    async def paused(*arguments):
        monkeypatch.setattr(owner, name, method)
        reached.set()
        await asyncio.to_thread(gate.wait, 30)
        return await method(*arguments)

    monkeypatch.setattr(owner, name, paused)
    return reached, gate


def test_input_that_arrives_during_a_reset_keeps_its_session(provider, server, folder, later, monkeypatch):
    session = used(server, folder)
    later(2)
    monkeypatch.setattr("respool.sessions.runs.submit._START_SECONDS", 0)
    reached, gate = pause(monkeypatch, Workspaces, "snapshot_id")
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(by_key, server)
        assert reached.wait(30)
        run = session.start("just in time")
        gate.set()
        assert asking.result().id == session.id
    assert run.wait()["status"] == "completed"


def test_yesterday_can_be_undone_and_no_reset_comes_meanwhile(provider, server, folder, later, monkeypatch):
    provider.script(write("a.txt", "a"), Reply("Written."))
    old = used(server, folder, approval="auto")
    start = old.checkpoints()[0]["id"]
    later(2)
    reached, gate = pause(monkeypatch, Snapshots, "apply")
    with ThreadPoolExecutor(1) as pool:
        rewinding = pool.submit(old.rewind, start, scope="files")
        assert reached.wait(30)
        assert by_key(server).id == old.id
        gate.set()
        rewinding.result()
    assert not (folder / "a.txt").exists()
    shutil.rmtree(folder)
    assert by_key(server).id != old.id


def test_an_external_agent_is_ended_and_starts_a_new_conversation(serve, folder, tmp_path, later):
    small = Small(serve, folder, tmp_path / "agent")
    small.open(key=KEY, reset=IDLE)
    small.say("question-1", {"shell": "echo $PPID > pid"})
    assert is_alive(pid_in(folder / "pid"))
    later(2)
    fresh = by_key(small.server)
    assert (fresh.get()["agent"], is_alive(pid_in(folder / "pid"))) == ("small", False)
    assert small.remembered(fresh) == ([], [])


def test_a_repeated_request_gets_its_first_answer_and_resets_nothing(server, later):
    old = used(server)
    first, second = {"Idempotency-Key": "1"}, {"Idempotency-Key": "2"}
    assert by_key(server, first).id == old.id
    later(2)
    assert (by_key(server, first).id, old.get()["archived"]) == (old.id, False)
    fresh = by_key(server, second)
    fresh.say("hello")
    assert (by_key(server, first).id, by_key(server, second).id) == (old.id, fresh.id)
    assert (fresh.id != old.id, fresh.get()["archived"]) == (True, False)


def test_the_daily_time_counts_from_the_first_message_or_from_a_change(server, monkeypatch):
    """The session is made, used and changed on three days."""
    day, daily = 86_400_000, in_12_hours()

    def days_ago(days, table):
        monkeypatch.setattr(f"respool.store.tables.{table}.now", lambda: now() - days * day)

    def due_in_hours():
        return round((session.get()["reset_due_at"] - now() / 1000) / 3600)

    days_ago(5, "sessions")
    days_ago(2, "entries")
    session = used(server, reset=daily)
    assert due_in_hours() == -36
    days_ago(0, "sessions")
    change(session, reset=daily)
    assert due_in_hours() == -36
    change(session, reset=daily | {"idle_minutes": 10**6})
    assert due_in_hours() == 12


@pytest.mark.parametrize(
    ("tz", "hour", "moved"),
    [
        ("Europe/Berlin", "02:30", ["03-29 03:30"]),
        ("America/Santiago", "00:00", ["09-06 01:00"]),
        ("America/Nuuk", "23:30", ["03-29 00:30"]),
        ("Australia/Lord_Howe", "02:15", ["10-04 02:45"]),
    ],
)
def test_a_year_has_one_reset_a_day_across_changes_of_the_clocks(tz, hour, moved):
    zone = ZoneInfo(tz)
    moments = [int(datetime(2026, 1, 1, tzinfo=zone).timestamp()) * 1000 - 1]
    for _ in range(365):
        moments.append(next_daily(hour, tz, moments[-1]))
    local = [f"{datetime.fromtimestamp(each / 1000, zone):%m-%d %H:%M}" for each in moments[1:]]
    assert [each for each in local if not each.endswith(hour)] == moved
    assert local[-1] == f"12-31 {hour}"
    for last, due in pairwise(moments[1:]):
        assert 23 <= (due - last) / 3_600_000 <= 25
        assert next_daily(hour, tz, due - 1) == due


def test_the_setting_is_checked_has_a_default_and_goes_where_the_key_goes(serve):
    server = serve(reset={"Daily-At": 4, "tz": "europe/berlin"})
    default = {"daily_at": "04:00", "tz": "Europe/Berlin", "idle_minutes": None}
    assert Session.create(server).get()["reset"] is None
    assert Session.create(server, key="other", reset={}).get()["reset"] is None
    session = used(server, reset=None)
    assert session.get()["reset"] == default

    for field, value in [("daily_at", "24:00"), ("tz", "Mars/Base"), ("idle_minutes", 0), ("weekly", 1)]:
        refused = change(session, reset={field: value})
        assert (refused.status_code, refused.json()["error"]["param"]) == (400, f"reset.{field}")
    assert error_of(server.http.post("/api/sessions", json={"reset": IDLE})) == (400, "key_required")

    fork = Session(server, session.do("/fork"))
    assert error_of(change(fork, reset=IDLE)) == (400, "key_required")
    assert change(fork, key="fork").json()["reset"] is None
    successor = Session(server, {"id": session.do("/compact", rotate=True)["session_id"]})
    assert (session.get()["reset"], successor.get()["reset"]) == (None, default)
    assert session.do("/reset?if_due=true")["id"] == successor.id
    change(successor, key=None)
    assert change(successor, key=KEY).json()["reset"] is None


def test_the_commands_set_show_apply_export_and_import_it(provider, server, cli, later, tmp_path):
    session = Session.create(server)
    session.say("a heron")
    assert "key" in cli("sessions", "auto-reset", session.id, "--idle-minutes", 60, status=1).err
    assert "--off" in cli("sessions", "auto-reset", session.id, status=2).err
    flags = ("--key", KEY, "--daily-at", "4:00", "--idle-minutes", 60)
    cli("sessions", "auto-reset", session.id, *flags, env={"TZ": "Asia/Tokyo"})
    assert "daily at 04:00 (Asia/Tokyo) and after 60 min without use" in cli("show", KEY).out

    policy = session.get()["reset"]
    (tmp_path / "export.jsonl").write_text(cli("export", KEY).out)
    server.http.delete(session.path)
    cli("import", tmp_path / "export.jsonl")
    [imported] = server.get("/api/sessions", key=KEY)["data"]
    assert imported["reset"] == policy

    later(2)
    cli("run", "--session", KEY, "hello")
    assert contents(provider.requests[-1])[1:] == ["hello"]
    cli("sessions", "auto-reset", KEY, "--off")
    assert by_key(server).get()["reset"] is None


def test_a_key_that_has_lost_its_folder_gets_no_snapshot_of_it(server, with_key, folder, later):
    holder = with_key(server, "ci", workspaces=[str(folder)])
    old = used(holder, folder)
    before = old.do("/checkpoints")["id"]
    server.http.patch("/api/keys/ci", json={"workspaces": []}).raise_for_status()
    (folder / "later.txt").write_text("not for the key")
    later(2)
    fresh = by_key(holder)
    (start,) = holder.get(f"{fresh.path}/checkpoints")["data"]
    assert fresh.id != old.id
    assert holder.get(f"/api/checkpoints/{before}/diff", to=start["id"])["data"] == []
    assert error_of(holder.http.post(f"{fresh.path}/checkpoints", json={})) == (403, "workspace_not_allowed")


def test_an_erased_string_goes_from_what_resets_have_handed_on(server):
    old = used(server, instructions="Mind the heron.")
    made = server.do("/api/schedules", input="Feed the heron.", cron="@yearly", session_id=old.id)
    between = Session(server, old.do("/reset"))
    between.say("Hello.")
    fresh = Session(server, between.do("/reset"))
    entry = server.get(f"{old.path}/entries")["data"][0]
    server.do(f"/api/entries/{entry['id']}/erase", text="heron")
    assert fresh.get()["instructions"] == "Mind the [erased]."
    assert server.get(f"/api/schedules/{made['id']}")["input"] == "Feed the [erased]."
