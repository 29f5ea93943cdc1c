"""The routes, the command and the client; erasing and clean-up."""

import json

from respool import Client
from tests.schedules.support import Schedule, seconds
from tests.support.native import Session, error_of
from tests.support.server import TOKEN

REFUSALS = [
    ({}, "invalid_value", "Give `cron`"),
    ({"cron": "@daily", "at": "2032-01-01"}, "invalid_value", "not both"),
    ({"cron": "every day"}, "invalid_cron", "five fields"),
    ({"cron": "* * * * * *"}, "invalid_cron", "at most once a minute"),
    ({"cron": "0 25 * * *"}, "invalid_cron", "hour"),
    ({"cron": "0 0 30 2 *"}, "invalid_cron", "never comes"),
    ({"cron": "0 0 */31 2 MON#5"}, "never_fires", "50 years"),
    ({"cron": "@daily", "tz": "Mars/Olympus"}, "invalid_value", "time zone"),
    ({"at": "tomorrow"}, "invalid_time", "ISO 8601"),
    ({"at": "9999-12-31T23:59-12:00"}, "invalid_time", "ISO 8601"),
    ({"at": "2030-12-31T23:00Z"}, "time_in_past", "it is now Wed 2031-01-01 00:00"),
    ({"at": "2031-03-30T02:30", "tz": "Europe/Berlin"}, "nonexistent_time", "the clocks skip"),
    ({"cron": "@daily", "input": " "}, "empty_input", "empty"),
    ({"cron": "@daily", "session_id": "ses_none"}, "session_not_found", "no session"),
    ({"cron": "@daily", "session_id": "ses_none", "session": {}}, "invalid_value", "not both"),
    ({"cron": "@daily", "session": {"workspace": "/"}}, "workspace_not_allowed", "roots"),
    ({"cron": "@daily", "check": "true"}, "no_workspace", "The check cannot run"),
    ({"cron": "@daily", "webhook": "ops"}, "webhook_not_found", "config"),
]


def test_what_could_never_fire_is_refused_with_its_cause(clock, server):
    for fields, code, words in REFUSALS:
        error = server.http.post("/api/schedules", json={"input": "Go."} | fields).json()["error"]
        assert (error["code"], words in error["message"]) == (code, True), (fields, error)
    assert server.get("/api/schedules")["data"] == []


def test_a_time_without_an_offset_is_in_its_zone_and_the_first_of_two(clock, server):
    made = Schedule(server, at=" 2031-10-26 02:30 ", tz="Europe/Berlin").made
    assert (made["at"], made["next_at"]) == ("2031-10-26T02:30:00+02:00", seconds("2031-10-26T00:30Z"))
    assert made["when"] == "Once, on Sun 2031-10-26 02:30 (Europe/Berlin)"


def test_the_limits_on_schedules_and_on_the_firings_that_are_kept(clock, server, session, monkeypatch):
    monkeypatch.setattr("respool.sessions.schedules.manage.MAX_SCHEDULES", 2)
    monkeypatch.setattr("respool.sessions.schedules.manage.FINISHED_KEPT", 0)
    monkeypatch.setattr("respool.store.tables.firings.KEPT", 2)
    Schedule(server, at="2031-01-01T00:00Z").until("completed")
    kept = [Schedule(server, session_id=session.id, check="false"), Schedule(server, paused=True)]
    refused = server.http.post("/api/schedules", json={"input": "Go.", "cron": "@daily"})
    assert error_of(refused) == (429, "too_many_schedules")
    assert [each["id"] for each in server.get("/api/schedules")["data"]] == [kept[1].id, kept[0].id]
    fired = [server.do(f"{kept[0].path}/run") for _ in range(3)]
    assert kept[0].firings() == fired[1:]


def test_the_client_with_repeated_requests_and_pages(clock, server):
    with Client(server.url, TOKEN) as client:
        first, again = (client.create_schedule("Go.", cron="@DAILY", idempotency_key="a") for _ in range(2))
        other = client.create_schedule("Go.", cron="5 4 * * *", paused=True)
        assert (again.id, first.cron, other.next_at) == (first.id, "0 0 * * *", None)
        assert [each.id for each in client.every(client.list_schedules(limit=1))] == [other.id, first.id]

        fired, repeated = (client.run_schedule(first.id, idempotency_key="b") for _ in range(2))
        assert client.get_run(fired.run_id, wait=True).status == "completed"
        assert [(each.id, each.manual) for each in client.list_firings(first.id).data] == [
            (repeated.id, True)
        ]
        assert client.get_schedule(first.id).next_at == first.next_at
        assert client.update_schedule(first.id, tz="Asia/Tokyo").next_at == seconds("2031-01-01T15:00Z")
        assert client.delete_schedule(first.id).deleted
        assert (server.rows("SELECT 1 FROM firings"), client.get_session(fired.session_id).archived) == (
            [],
            False,
        )


def test_the_command_with_and_without_a_server(clock, cli, serve, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TZ", "Europe/Lisbon")
    made = cli(
        "schedules", "create", "Sum up.", "--cron", "0 9 * * MON", "--name", "news", "--max-steps", "9"
    )
    assert "At 09:00 on Monday (Europe/Lisbon)" in made.out
    assert "Nothing fires schedules until `respool serve` runs" in made.err
    assert "Nothing fires them" in cli("doctor", status=None).out

    server = serve()
    flags = (
        "--approval",
        "auto",
        "--check",
        "true",
        "--max-usd",
        "2",
        "--deliver",
        "slack:group:C1:thread:1.5",
    )
    changed = cli("schedules", "change", "news", *flags, "--json").json
    assert changed["session"] == {"workspace": str(folder), "approval": "auto"}
    assert (changed["limits"], changed["deliver"]["thread"]) == ({"steps": 9, "cost_usd": "2"}, "1.5")
    assert cli("schedules", "change", "news", "--check", "", "--json").json["check"] is None
    server.get(f"/api/runs/{cli('schedules', 'run', 'news', '--json').json['run_id']}", wait=True)
    assert "completed" in cli("schedules", "show", changed["id"][:9]).out
    assert cli("schedules").err == ""
    cli("schedules", "pause", "news")
    assert "paused" in cli("schedules").out
    assert cli("schedules", "resume", "news", "--json").json["next_at"] == seconds("2031-01-06T09:00Z")
    assert "No schedule has the name" in cli("schedules", "show", "olds", status=1).err
    cli("schedules", "delete", "news", "--yes")
    assert cli("schedules", "--json").json["data"] == []


def test_erasing_reaches_a_schedule(clock, server, folder):
    fresh = {"workspace": str(folder), "instructions": "Know hunter2.", "user": "ann"}
    schedule = Schedule(server, "Use hunter2.", name="hunter2", session=fresh, check="echo hunter2")
    entry = server.entries(schedule.next(clock, "completed")["session_id"])[0]
    server.do(f"/api/entries/{entry['id']}/erase", text="hunter2")
    assert "hunter2" not in json.dumps(schedule.get())
    assert (schedule.get()["input"], schedule.next(clock, "completed", "failed")["code"]) == (
        "Use [erased].",
        "check_failed",
    )

    Schedule(server, session={"user": "bob"})
    for user in ("ann", "bob"):
        assert server.http.delete(f"/api/users/{user}").json()["records"]["schedule"] == 1
    assert server.rows("SELECT 1 FROM schedules UNION ALL SELECT 1 FROM firings") == []


def test_clean_up_spares_a_session_that_a_schedule_will_use(clock, server):
    used, idle = Session.create(server), Session.create(server)
    for each in (used, idle):
        each.say("Hello.")
    Schedule(server, session_id=used.id)
    server.do("/api/gc", max_bytes=1, enforce=True)
    assert [each["id"] for each in server.get("/api/sessions")["data"]] == [used.id]
