"""Each time fires once, and what keeps a schedule from its work is said."""

import threading
from datetime import UTC, datetime

import pytest

from tests.schedules.support import Schedule, seconds
from tests.scripted import Failure, Reply
from tests.support.helpers import contents, eventually
from tests.support.native import Run, Session, error_of, held_back, is_alive, pid_in, shell

CHAT = {"bridge": "telegram", "kind": "direct", "chat": "7"}


def deliveries(server):
    return server.get("/api/deliveries", bridge="telegram")["data"]


def run_of(server, firing):
    return Run(server, server.get(f"/api/runs/{firing['run_id']}"))


def troubles(server):
    return server.do("/api/doctor")["schedules"]["troubles"]


def test_the_timer_sleeps_until_a_time_on_the_real_clock(server, provider):
    soon = datetime.fromtimestamp(datetime.now(UTC).timestamp() + 0.3, UTC)
    schedule = Schedule(server, "Wake up.", at=soon.isoformat(), name="alarm", session={"user": "ann"})
    firing = schedule.until("completed")
    assert firing["fired_at"] >= firing["due_at"] == int(round(soon.timestamp(), 3))
    session = server.get(f"/api/sessions/{firing['session_id']}")
    assert (session["title"], session["user"], contents(provider.requests[0])[-1]) == (
        "alarm",
        "ann",
        "Wake up.",
    )
    assert (schedule.get()["next_at"], schedule.get()["paused"]) == (None, False)
    assert error_of(schedule.patch(paused=True)) == (409, "schedule_finished")
    counted = 'respool_schedule_firings_total{outcome="started"} 1.0'
    eventually(lambda: counted in server.http.get("/metrics").text)


def test_times_that_were_missed_while_down_fire_once_in_all(clock, server):
    hourly, once = Schedule(server), Schedule(server, at="2031-01-02T09:00")
    server.stop()
    clock.set("2031-01-05T10:20Z")
    server.start()
    assert "late" in hourly.until("completed")["detail"]
    assert once.until("completed")["due_at"] == seconds("2031-01-02T09:00Z")
    assert hourly.get()["next_at"] == seconds("2031-01-05T11:00Z")


def test_a_start_within_a_repeated_hour_does_not_fire_its_time_again(clock, server):
    clock.set("2031-10-25T00:00Z")
    schedule = Schedule(server, cron="30 2 * * *", tz="europe/berlin")
    schedule.reach(clock, "2031-10-26T01:10Z")  # 02:10, for the second time that night
    schedule.until("completed")
    assert schedule.get()["next_at"] == seconds("2031-10-27T01:30Z")


def test_a_clock_that_jumps_either_way_repeats_no_time_and_silences_no_schedule(clock, server):
    def set_back(moment):
        clock.set(moment)
        schedule.change()
        eventually(lambda: server.rows("SELECT planned_at FROM schedules") == [(clock.now * 1000,)])
        return schedule.get()["next_at"]

    schedule = Schedule(server)
    schedule.next(clock, "completed")
    assert set_back("2031-01-01T00:10Z") == seconds("2031-01-01T02:00Z")
    schedule.reach(clock, "2035-06-01T00:30Z")
    schedule.until(*["completed"] * 2)
    schedule.next(clock, *["completed"] * 3)
    assert set_back("2031-01-01T02:10Z") == seconds("2031-01-01T03:00Z")
    schedule.reach(clock, "2035-06-01T00:30Z")
    schedule.until(*["completed"] * 4)
    schedule.reach(clock, "2035-06-01T01:00Z")
    fired = ("2031-01-01T01:00Z", "2031-01-01T02:00Z", "2035-06-01T01:00Z", "2031-01-01T03:00Z")
    assert [each["due_at"] for each in schedule.firings()] == [*map(seconds, fired)]


@pytest.mark.sqlite_only
def test_kill_9_neither_loses_nor_doubles_a_time(process, folder):
    def now():
        return datetime.now(UTC).isoformat()

    check = "test -e ../pid || { echo $$ > ../pid; sleep 300; }"
    made = [Schedule(process, at=now(), session={"workspace": str(folder)}, check=check)]
    pid = pid_in(folder.parent / "pid")
    for _ in range(3):
        made += [Schedule(process, at=now()) for _ in range(4)]
        process.restart()
    eventually(lambda: len(process.rows("SELECT 1 FROM firings WHERE outcome IS NOT NULL")) >= len(made))
    assert all(each.outcomes() in (["completed"], ["interrupted"]) for each in made)
    assert (process.stored()["sessions"], process.stored()["runs"]) == (len(made), len(made))
    eventually(lambda: not is_alive(pid))


def test_a_time_is_skipped_while_the_last_run_goes_on(clock, server, provider):
    gate = threading.Event()
    provider.script(Reply("at last", gate=gate))
    schedule = Schedule(server)
    schedule.next(clock, "running")
    assert schedule.next(clock, "running", "skipped")["code"] == "overlap"
    assert server.do(f"{schedule.path}/run")["outcome"] == "skipped"
    gate.set()
    schedule.until("completed", "skipped", "skipped")
    assert (server.stored()["sessions"], schedule.get()["failures"]) == (1, 0)


def test_a_resumed_run_is_its_firings_and_overlaps_with_no_other(clock, server, provider):
    def resume(firing):
        return server.http.post(f"/api/runs/{firing['run_id']}/resume", json={})

    def stopped(*earlier):
        asked = len(provider.requests)
        firing = schedule.next(clock, *earlier, "running")
        eventually(lambda: len(provider.requests) > asked)
        refusals.extend(error_of(resume(each)) for each in schedule.firings()[:-1])
        run_of(server, firing).stop()
        return firing

    gate, refusals = threading.Event(), []
    provider.script(*[Reply("at last", gate=gate)] * 3)
    schedule = Schedule(server)
    first = stopped()
    stopped("stopped")
    assert refusals == [(409, "run_not_resumable")]
    resumed = resume(first).json()
    schedule.next(clock, "running", "stopped", "skipped")
    gate.set()
    schedule.until("completed", "stopped", "skipped")
    assert schedule.firings()[0]["run_id"] == resumed["id"]


def test_failures_in_a_row_pause_it_and_everyone_is_told(clock, serve, provider, receiver, cli, caplog):
    server = serve(webhooks={"ops": receiver.settings(events=[])})
    schedule = Schedule(server, name="news", deliver=CHAT, webhook="ops")
    provider.script(Failure(400), Reply("fine"), *[Failure(400, "no such luck")] * 5)
    outcomes = ["failed", "completed", *["failed"] * 5]
    for count in range(1, len(outcomes) + 1):
        last = schedule.next(clock, *outcomes[:count])
    paused = schedule.get()
    assert (paused["pause_reason"], paused["next_at"], paused["failures"]) == ("failures", None, 5)
    assert "no such luck" in paused["trouble"]
    assert [each["run_id"] for each in deliveries(server)] == [
        *(each["run_id"] for each in schedule.firings()),
        None,
    ]
    assert deliveries(server)[-1]["text"] == "The schedule “news” is paused. It failed 5 times in a row."
    events = [(each.type, each.to_dict(warnings=False)["data"]) for each in receiver.events(8)]
    assert ("schedule.paused", {"id": schedule.id, "reason": "failures"}) in events
    ids = {name: last[name] for name in ("due_at", "run_id", "session_id", "outcome")}
    assert ("schedule.fired", {"id": schedule.id, "reason": last["code"]} | ids) in events
    assert f"bad Schedule {schedule.id}" in cli("doctor", status=None).out
    eventually(lambda: f"Schedule {schedule.id} is paused" in caplog.text)

    clock.set("2031-02-01T00:30Z")
    resumed = schedule.change(paused=False)
    assert (resumed["next_at"], resumed["failures"], troubles(server)) == (
        seconds("2031-02-01T01:00Z"),
        0,
        {},
    )


def test_a_run_has_the_schedules_limits_and_reaching_one_is_a_failure(clock, server, provider, session):
    provider.script(shell("true"))
    schedule = Schedule(server, session_id=session.id, limits={"steps": 1})
    assert (schedule.next(clock, "failed")["code"], schedule.get()["failures"]) == ("step_limit", 1)


def test_a_run_that_waits_for_an_approval_is_reported_once(clock, serve, provider, folder, receiver):
    server = serve(webhooks={"ops": receiver.settings(events=["schedule.blocked"])})
    provider.script(shell("touch made"))
    schedule = Schedule(server, session={"workspace": str(folder)}, deliver=CHAT)
    waiting = schedule.next(clock, "waiting")
    assert "waits for an approval" in troubles(server)[schedule.id]
    schedule.next(clock, "waiting", "skipped")
    (event,) = receiver.events(1)
    assert event.to_dict(warnings=False)["data"]["reason"] == "waiting"
    schedule.next(clock, "waiting", "skipped", "skipped")
    assert ["is blocked" in (each["text"] or "") for each in deliveries(server)] == [False, True]
    run_of(server, waiting).answer()
    assert (schedule.outcomes()[0], schedule.get()["trouble"]) == ("completed", None)


def test_a_held_run_gives_way_to_the_next_time_and_other_held_runs_stay(clock, server, provider, session):
    busy, gate = held_back(provider, session)
    others = session.start("mine")
    schedule = Schedule(server, session_id=session.id)
    schedule.next(clock, "queued")
    busy.stop()
    gate.set()
    assert "held" in schedule.get()["trouble"]
    schedule.next(clock, "stopped", "completed")
    assert others.now()["held"]


def test_it_follows_its_session_and_says_when_that_is_deleted(clock, server, caplog):
    session = Session.create(server, key="chat")
    schedule = Schedule(server, "A secret errand.", session_id=session.id, deliver=CHAT)
    fresh = Session(server, session.do("/reset"))
    assert schedule.next(clock, "completed")["session_id"] == fresh.id
    rotated = fresh.do("/compact", rotate=True)["session_id"]
    assert schedule.next(clock, "completed", "completed")["session_id"] == rotated != fresh.id

    server.http.delete(f"/api/sessions/{rotated}").raise_for_status()
    paused = schedule.get()
    assert (paused["pause_reason"], paused["input"], paused["last_firing"]["run_id"]) == (
        "session_deleted",
        "",
        None,
    )
    assert "Its session was deleted" in deliveries(server)[-1]["text"]
    assert f"Schedule {schedule.id} is paused. Its session was deleted" in caplog.text
    assert error_of(schedule.patch(paused=False)) == (409, "session_deleted")
    assert error_of(server.http.post(f"{schedule.path}/run", json={})) == (409, "session_deleted")
    schedule.change(paused=False, input="Go.", session={})
    schedule.next(clock, *["completed"] * 3)


def test_a_timed_reset_that_is_due_comes_before_the_firing(clock, server, monkeypatch):
    session = Session.create(server, key="chat", reset={"idle_minutes": 5})
    session.say("Hello.")
    schedule = Schedule(server, session_id=session.id)
    monkeypatch.setattr("respool.sessions.runs.resets.now", lambda: 2**50)
    assert schedule.next(clock, "completed")["session_id"] == session.get()["reset_to_id"] != session.id


def test_it_runs_as_its_key_under_the_grants_of_each_firing(clock, server, with_key, folder):
    holder = with_key(server, "ci", workspaces=[str(folder)], tools=["shell"])
    schedule = Schedule(holder, session={"workspace": "."}, check="echo ran >> checked")
    Schedule(server, paused=True)
    schedule.next(clock, "completed")
    assert [each["key"] for each in holder.get("/api/schedules")["data"]] == ["ci"]
    assert holder.usage()["calls"] == 1
    server.http.patch("/api/keys/ci", json={"tools": []})
    assert schedule.next(clock, "completed", "failed")["code"] == "tool_not_allowed"

    schedule.server = server
    assert error_of(schedule.patch(deliver=CHAT)) == (403, "bridge_not_allowed")
    server.http.delete("/api/keys/ci").raise_for_status()
    schedule.next(clock, "completed", "failed", "failed")
    assert schedule.get()["pause_reason"] == "invalid_key"
    assert error_of(schedule.patch(paused=False)) == (403, "invalid_api_key")
    assert ((folder / "checked").read_text(), server.stored()["sessions"]) == ("ran\n", 1)


def test_a_spent_budget_fails_it_and_its_chat_hears_why(clock, server):
    server.do("/api/budgets", name="small", max_tokens=1)
    schedule = Schedule(server, deliver=CHAT)
    schedule.next(clock, "completed")
    assert schedule.next(clock, "completed", "failed")["code"] == "insufficient_quota"
    assert "did not run. This request has reached the budget small" in deliveries(server)[-1]["text"]
    refused = server.http.post("/api/schedules", json={"input": "Go.", "cron": "@daily"})
    assert (error_of(refused), server.stored()["sessions"]) == ((429, "insufficient_quota"), 1)


def test_a_time_waits_for_room_among_its_keys_runs(clock, server, with_key, monkeypatch):
    monkeypatch.setattr("respool.sessions.schedules.firing.RETRY_SECONDS", 0.01)
    holder = with_key(server, "ci", max_runs=1)
    together = [Schedule(holder) for _ in range(3)]
    together[0].reach(clock, "2031-01-01T01:00Z")
    assert [each.until("completed")["due_at"] for each in together] == [clock.now] * 3


def test_a_check_decides_whether_the_model_is_called(clock, serve, provider, folder, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "private")
    server = serve()
    check = "sleep 300 >/dev/null 2>&1 & echo $! > ../pid; cat news && echo ${SOME_API_KEY-scrubbed}"
    schedule = Schedule(server, "Sum it up.", session={"workspace": str(folder)}, check=check)
    assert schedule.next(clock, "declined")["detail"] == "The check exited with 1."
    assert (server.stored().get("sessions"), provider.requests, schedule.get()["failures"]) == (None, [], 0)
    assert not is_alive(pid_in(folder.parent / "pid"))
    (folder / "news").write_text("A heron.\n")
    schedule.next(clock, "declined", "completed")
    sent = str(contents(provider.requests[0])[-1])
    assert all(each in sent for each in ("Sum it up.", "A heron.", "scrubbed"))


def test_a_check_that_cannot_run_is_a_failure(clock, serve, folder):
    server = serve(tools={"rules": [{"tool": "shell", "prefix": "rm", "action": "deny"}]})
    schedule = Schedule(server, session={"workspace": str(folder)}, check="no-such-program")
    assert "not found" in schedule.next(clock, "failed")["detail"]
    assert error_of(server.http.post(f"{schedule.path}/run", json={})) == (400, "check_failed")
    assert error_of(schedule.patch(check="rm news")) == (403, "command_denied")
    schedule.change(check="sleep 300")
    server.settings["tools"] = {"shell_seconds": 0.05}
    server.restart()
    assert "more than 0.05 seconds" in schedule.next(clock, "failed", "failed")["detail"]
    assert (schedule.get()["failures"], server.stored().get("sessions")) == (2, None)


def test_a_keys_checks_leave_room_for_others_and_those_that_wait_lose_withdrawn_grants(
    clock, server, with_key, folder, monkeypatch
):
    monkeypatch.setattr("respool.sessions.schedules.firing.CHECKS_AT_ONCE", 2)
    monkeypatch.setattr("respool.sessions.schedules.firing.CHECKS_OF_A_KEY", 1)
    holder, fresh = (
        with_key(server, "ci", workspaces=[str(folder)], tools=["shell"]),
        {"workspace": str(folder)},
    )
    slow = "echo $$ >> ../pid; until test -e ../go; do sleep 0.02; done; false"
    theirs = [Schedule(holder, session=fresh, check=slow) for _ in range(2)]
    Schedule(server, session=fresh, check="false").next(clock, "declined")
    pid = pid_in(folder.parent / "pid")
    server.http.patch("/api/keys/ci", json={"tools": []}).raise_for_status()
    (folder.parent / "go").touch()
    eventually(lambda: sorted(each.outcomes() for each in theirs) == [["declined"], ["failed"]])
    assert (folder.parent / "pid").read_text() == f"{pid}\n"


def test_it_follows_a_folder_that_has_moved_unless_another_has_taken_the_place(clock, server, folder):
    def relocate(path, **more):
        return server.do("/api/workspaces/relocate", path=str(path), **more)["schedules"]

    schedule = Schedule(server, session={"workspace": str(folder), "title": "Kept"})
    renamed = folder.rename(folder.with_name("renamed"))
    assert relocate(renamed, **{"from": str(folder)}) == [schedule.id]
    schedule.next(clock, "completed")
    assert relocate(renamed.rename(folder)) == [schedule.id]
    folder.rename(renamed)
    folder.mkdir()
    assert (relocate(renamed), schedule.get()["session"]) == ([], {"workspace": str(folder), "title": "Kept"})


def test_a_workspace_that_the_next_server_would_refuse_is_warned_of(
    clock, server, cli, folder, tmp_path_factory
):
    def warnings(workspace):
        return [each["code"] for each in Schedule(server, session={"workspace": workspace}).made["warnings"]]

    outside = str(tmp_path_factory.mktemp("outside"))
    cli("schedules", "create", "Go.", "--cron", "@daily", "--workspace", outside)
    assert (warnings(str(folder)), warnings(outside)) == ([], ["temporary_root"])


@pytest.mark.sandbox
def test_a_check_runs_in_the_sandbox_of_its_session(clock, server, folder):
    fresh = {"workspace": str(folder), "sandbox": "workspace"}
    schedule = Schedule(server, session=fresh, check="touch ../outside; touch inside")
    schedule.next(clock, "completed")
    assert ((folder / "inside").exists(), (folder.parent / "outside").exists()) == (True, False)
