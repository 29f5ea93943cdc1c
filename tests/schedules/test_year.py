"""Schedules on a simulated clock, through the changes of the clocks. cronsim says when each must fire."""

from datetime import datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from tests.schedules.support import START, Schedule, seconds
from tests.support.helpers import eventually
from tests.support.server import ThreadServer

END = seconds("2032-01-01T00:00Z")
# Only on the days of the changes, in the hours that are skipped or repeated.
AT_THE_CHANGES = [
    ("30 2 * 3,10 0L", "Europe/Berlin"),
    ("*/30 2 * 3,10 0L", "Europe/Berlin"),
    # Its clocks change by half an hour.
    ("15 2 * 10 SUN#1", "Australia/Lord_Howe"),
    ("*/30 1 * 4 SUN#1", "Australia/Lord_Howe"),
    # Theirs change at midnight.
    ("0 0 * 9 SUN#1", "America/Santiago"),
    ("30 0 * 11 SUN#1", "America/Havana"),
]
ALL_YEAR = [
    ("30 2 * * SUN", "Europe/Berlin"),
    ("0,30 1,2 * 3,11 SUN", "America/New_York"),
    ("*/30 1-2 * 3,11 SUN", "America/New_York"),
    ("45 1 * 4,10 SUN", "Australia/Lord_Howe"),
    ("*/20 1,2 * 4,10 SUN#1", "Australia/Lord_Howe"),
    ("30 23 * 4,9 SAT", "America/Santiago"),
    ("*/30 0,23 5-7 4,9 *", "America/Santiago"),
    ("0 0 * 3,11 SUN", "America/Havana"),
    ("0 0 1 * *", "Asia/Kathmandu"),
    ("0 12 L * *", "UTC"),
]


def times_of(cron, tz):
    """Two times that a change of the clocks moves to the same instant are one."""
    start = datetime.fromisoformat(START).astimezone(ZoneInfo(tz))
    return sorted(
        {*takewhile(lambda each: each < END, (int(each.timestamp()) for each in CronSim(cron, start)))}
    )


def live_through(clock, nodes, plans, rows):
    """Returns how many times fired. Each change wakes the timers of all nodes, which then race for what is due."""
    first = nodes[0]
    made = [Schedule(nodes[index % len(nodes)], cron=cron, tz=tz) for index, (cron, tz) in enumerate(plans)]
    expected = [times_of(*plan) for plan in plans]
    unsettled = (
        "SELECT 1 FROM schedules WHERE next_at <= {} UNION ALL SELECT 1 FROM firings WHERE outcome IS NULL"
    )
    for step, moment in enumerate(sorted({*(each for some in expected for each in some), END - 1})):
        clock.set(moment)
        made[step % len(made)].change()
        eventually(lambda: not rows(unsettled.format(clock.now * 1000)))
    for schedule, times in zip(made, expected, strict=True):
        fired = [(each["due_at"], each["fired_at"], each["outcome"]) for each in schedule.firings()]
        assert fired == [(each, each, "completed") for each in times], schedule.made["when"]
    count = sum(map(len, expected))
    assert (first.stored()["sessions"], first.stored()["runs"], first.usage()["calls"]) == (count,) * 3
    return count


def test_the_changes_of_the_clocks(clock, server):
    assert live_through(clock, [server], AT_THE_CHANGES, server.rows) == 12


@pytest.mark.postgres
def test_a_year_on_two_nodes(clock, cluster, provider, tmp_path):
    import psycopg

    settings = {"upstream": provider.url, "model": "scripted", "database": cluster.new_store()}
    with (
        ThreadServer(tmp_path / "a", **settings) as a,
        ThreadServer(tmp_path / "b", **settings) as b,
        psycopg.connect(a.database, autocommit=True) as watching,
    ):
        count = live_through(
            clock, [a, b], AT_THE_CHANGES + ALL_YEAR, lambda sql: watching.execute(sql).fetchall()
        )
    assert count > 200


@pytest.mark.postgres
def test_a_schedule_with_files_fires_on_their_node_whichever_node_changed_it(
    clock, cluster, provider, folder
):
    settings = {"upstream": provider.url, "model": "scripted", "database": cluster.new_store()}
    settings["workspace_roots"] = [folder]
    with (
        ThreadServer(folder.parent / "a", **settings) as a,
        ThreadServer(folder.parent / "b", **settings) as b,
    ):
        schedule = Schedule(a, session={"workspace": str(folder)}, check="echo once >> checked")
        schedule.server = b
        firing = schedule.next(clock, "completed")
        node = a.get(f"/api/sessions/{a.do('/api/sessions', workspace=str(folder))['id']}")["node"]
        assert b.get(f"/api/sessions/{firing['session_id']}")["node"] == node
        assert (folder / "checked").read_text() == "once\n"
        assert b.http.post(f"{schedule.path}/run", json={}).json()["error"]["code"] == "wrong_node"
