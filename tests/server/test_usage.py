import asyncio
import csv
import io
import re
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random
from zoneinfo import ZoneInfo

import pytest

from benchmarks import usage as benchmark
from respool.config import Settings
from respool.history.keys import OPERATOR
from respool.history.usage import Charge, Usage
from respool.store.folder import DataFolder
from respool.store.opening import open_database
from respool.store.tables import ledger, sessions
from tests.scripted import Reply


@pytest.fixture
def billed(serve, database, tmp_path):
    """Starts a server whose ledger has a deleted session for each list of charges."""

    def record(tx, lists):
        for charges in lists:
            ledger.record(tx, charges, sessions.create(tx, "native", deleted_at=1).id, None)

    async def fill(lists):
        with (
            closing(DataFolder(tmp_path / "data")) as folder,
            closing(open_database(Settings(database=database), folder, None)) as db,
        ):
            await db.acting_for(OPERATOR).write(lambda tx: record(tx, lists))

    return lambda *lists: asyncio.run(fill(lists)) or serve()


def test_the_ledger_equals_what_the_provider_billed(server, provider, stream):
    provider.respond = lambda request: Reply("ok", input_tokens=1000, cached=900, output_tokens=7)
    root = server.ask("root", stream=stream)
    for _ in range(2):
        server.ask("branch", root, stream=stream)
    server.ask("unstored", store=False, stream=stream)
    assert server.usage().items() >= vars(provider.billed).items()
    assert server.usage(session=root.session)["calls"] == 2


def test_unknown_is_not_zero(server, provider):
    provider.script(Reply("ok", usage=False))
    assert server.ask("hi")["usage"] is None
    assert server.usage().items() >= {"calls": 1, "calls_without_usage": 1, "cost_usd": None}.items()


def test_costs_are_exact_and_the_config_beats_the_published_price(serve, provider):
    server = serve(models={"gpt-4o-mini": {"price": {"input": "0.1", "cache_read": "0.01", "output": "0.3"}}})
    provider.respond = lambda request: Reply("ok", input_tokens=1000, cached=900, output_tokens=10)
    for model in ("gpt-4o-mini", "gpt-4o-mini", "gpt-4o", "unlisted"):
        server.ask("hi", model=model)
    report = server.get("/api/usage", group_by="model")
    costs = {group["key"]: group["cost_usd"] for group in report["groups"]}
    assert costs == {"gpt-4o": "0.001475", "gpt-4o-mini": "0.000044", "unlisted": None}
    assert (report["total"]["cost_usd"], report["total"]["calls_without_price"]) == ("0.001519", 1)


def test_filters_and_groups(server):
    before = datetime.now(UTC) - timedelta(seconds=1)
    first = server.ask("hi")
    assert (
        server.usage(since=before.isoformat())["calls"],
        server.usage(until=int(before.timestamp()))["calls"],
    ) == (1, 0)
    assert server.usage(since="2020-01-01")["calls"] == 1

    def key(group_by):
        return server.get("/api/usage", group_by=group_by)["groups"][0]["key"]

    assert (key("session"), key("purpose"), key("agent")) == (first.session, "turn", "builtin")
    assert key("day") in (str(before.date()), str(datetime.now(UTC).date()))
    for param, status in [("since", 400), ("group_by", 400), ("session", 404), ("tz", 400), ("format", 400)]:
        reply = server.http.get("/api/usage", params={param: "nope"})
        assert (reply.status_code, reply.json()["error"]["param"]) == (status, param)


def test_any_report_equals_a_count_made_call_by_call(billed):
    random = Random(0)
    # Clocks change on these days in New York, Santiago (at midnight) and Lord Howe (by half an hour).
    changes = [datetime(2025, *day, tzinfo=UTC) for day in [(3, 9), (11, 2), (4, 6), (9, 7), (10, 4)]]
    moments = [random.choice(changes) + timedelta(minutes=random.randint(-2000, 3000)) for _ in range(3000)]
    charges = [
        Charge(random.choice("ab"), Usage(input=n), created_at=int(moment.timestamp() * 1000))
        for n, moment in enumerate(moments)
    ]
    server = billed(charges[:1000], charges[1000:])
    uids = [f"ses_{uid}" for (uid,) in server.rows("SELECT uid FROM sessions ORDER BY id")]
    some = sorted(moments)
    spans = [(some[0], some[-1]), (some[700], some[2100]), (some[9], some[9] + timedelta(minutes=1))]
    for tz in ("UTC", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"):
        for since, until in spans:
            for group_by in ("day", "model,day", "session,day,agent"):
                expected = Counter()
                for n, (moment, charge) in enumerate(zip(moments, charges, strict=True)):
                    day = str(moment.astimezone(ZoneInfo(tz)).date())
                    keys = {"day": day, "model": charge.model, "session": uids[n >= 1000], "agent": "builtin"}
                    if since <= moment < until:
                        expected[*(keys[name] for name in group_by.split(","))] += n
                span = {"since": since.isoformat(), "until": until.isoformat()}
                report = server.get("/api/usage", group_by=group_by, tz=tz, **span)
                assert report["total"]["input_tokens"] == expected.total()
                assert dict(expected) == {
                    tuple(group[name] for name in group_by.split(",")): group["input_tokens"]
                    for group in report["groups"]
                }


def test_a_date_is_read_in_the_chosen_zone(billed):
    evening_in_new_york = datetime(2025, 7, 2, 1, tzinfo=UTC)
    server = billed([Charge("m", created_at=int(evening_in_new_york.timestamp() * 1000))])
    assert [server.usage(since="2025-07-02", tz=tz)["calls"] for tz in ("utc", "america/new_york")] == [1, 0]
    assert server.usage(since="0001-01-01", until="9999-12-31", tz="Asia/Tokyo")["calls"] == 1


def test_a_deleted_session_keeps_its_bill(billed):
    server = billed([Charge("m", Usage(input=5))])
    (group,) = server.get("/api/usage", group_by="session")["groups"]
    assert server.usage(session=group["key"])["input_tokens"] == 5


@pytest.mark.parametrize("sum_every_rows", [1, 512])
def test_imported_totals_count_for_what_they_stand_for(billed, monkeypatch, sum_every_rows):
    monkeypatch.setattr(ledger, "SUM_EVERY_ROWS", sum_every_rows)
    server = billed(
        [
            Charge(
                "m", Usage(input=9), Decimal(1), calls=12, agent="hermes", recorded_cost_usd=Decimal("0.1")
            ),
            Charge("m", Usage(input=1), Decimal(1), agent="hermes", recorded_cost_usd=Decimal(0)),
            Charge("m", calls=3, agent="hermes"),
            Charge("m", Usage(input=10), calls=None, agent="hermes"),
        ]
    )
    (group,) = server.get("/api/usage", group_by="agent")["groups"]
    expected = {"agent": "hermes", "calls": 17, "input_tokens": 20, "cost_usd": "0.1"}
    unknown = {"calls_without_usage": 3, "calls_without_price": 4, "totals_without_count": 1}
    assert group.items() >= (expected | unknown).items()


def test_figures_that_cannot_be_true_are_unknown_and_spoil_no_report(billed):
    absurd = Charge(
        "m", Usage(input=2**62), Decimal("1e30"), created_at=10**18, recorded_cost_usd=Decimal("NaN")
    )
    server = billed([absurd] * 3, [Charge("m", Usage(output=-1), Decimal(-1))])
    total = server.get("/api/usage", group_by="day")["total"]
    assert (total["calls"], total["calls_without_usage"], total["calls_without_price"]) == (4, 4, 4)


def test_csv_has_the_same_figures_and_no_formulas(billed):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1"]
    models = [*formulas, 'a,"b"\r\n;=1']
    server = billed([Charge(model, Usage(input=2), Decimal("0.000000000001")) for model in models])

    def table(**params):
        reply = server.http.get("/api/usage", params={"format": "csv", **params})
        assert reply.headers["content-type"] == "text/csv; charset=utf-8"
        return list(csv.DictReader(io.StringIO(reply.text, newline="")))

    rows = table(group_by=["model", "purpose"])
    assert {row["model"] for row in rows} == {f"'{formula}" for formula in formulas} | {models[-1]}
    assert {(row["purpose"], row["cost_usd"]) for row in rows} == {("turn", "0.000000000001")}
    assert table() == [{name: str(value) for name, value in server.usage().items()}]


@pytest.mark.slow
def test_the_benchmark_checks_and_reports_every_grouping(capsys):
    assert benchmark.measure(calls=1500, session_calls=100) > 0
    assert re.search(r"\| `group_by=session` +\| 15 ", capsys.readouterr().out)
