import asyncio
import json
import sqlite3
import sys
from contextlib import closing

import psutil
import pytest

from respool.sessions.manage import search as searching
from respool.store.search import index as search
from tests.scripted import Call, Reply
from tests.search.support import append, said
from tests.support.compacting import WINDOW, answer_with, chain
from tests.support.helpers import WEATHER
from tests.support.postgres import query


def hits(server, q, **params):
    return server.get("/api/search", q=q, **params)["data"]


def sessions_of(server, q, **params):
    return [hit["session_id"] for hit in hits(server, q, **params)]


def alter(server, sql, *values):
    if server.database:
        query(server.database, sql, *values)
        return
    with closing(sqlite3.connect(server.data / "respool.db")) as database, database:
        database.execute(sql, values)


def delete(server, session):
    alter(server, "UPDATE sessions SET deleted_at = 1 WHERE uid = ?", session.removeprefix("ses_"))


@pytest.fixture(autouse=True)
def quiet_model(provider):
    answer_with(provider)


def test_every_kind_of_text_is_found_as_soon_as_it_is_acknowledged(serve, provider):
    server = serve(context_window=WINDOW)
    provider.script(Reply("Looking outside", calls=[Call("weather", {"city": "north\nLisbon"})]))
    asked = server.ask("Is it raining?", tools=[WEATHER])
    output = "dry " * 20_000 + "drizzle " + "dry " * 20_000
    last = chain(server, 4, server.ask(asked.outputs(output), asked))
    server.do(f"/api/sessions/{last.session}/compact")
    kinds = {q: [hit["kind"] for hit in hits(server, q)] for q in ("raining", "outside", "lisbon", "drizzle")}
    assert [*kinds.values()] == [["user"], ["assistant"], ["assistant"], ["tool_result"]]
    (hit,) = hits(server, '"scripted summary"')
    entry = server.get(f"/api/entries/{hit['entry_id']}")
    assert hit == {
        "session_id": last.session,
        "title": "Is it raining?",
        "entry_id": entry["id"],
        "kind": "compaction",
        "created_at": entry["created_at"],
        "snippet": entry["summary"],
        "marks": [[10, 26]],
    }


def test_words_that_the_index_leaves_out_are_found_all_the_same(server):
    first, second = server.ask("To be or not to be"), server.ask("A fox that isNot there")
    assert (
        sessions_of(server, '"to be"') == sessions_of(server, "be", session=first.session) == [first.session]
    )
    assert sessions_of(server, "not") == [second.session, first.session]
    assert sessions_of(server, "isNot") == sessions_of(server, "that fox") == [second.session]
    assert sessions_of(server, "be fox") == sessions_of(server, "be", session=second.session) == []


@pytest.mark.parametrize("seconds", [10, 0], ids=["in time", "out of time"])
def test_pages_come_newest_first_with_no_gap(server, monkeypatch, seconds):
    monkeypatch.setattr(searching, "PAGE_SECONDS", seconds)
    server.ask([{"role": "user", "content": f"red fox {n}" if n % 2 else "fox red"} for n in range(70)])
    found, before = [], {}
    while True:
        page = server.get("/api/search", q='"red fox"', limit=7, **before)
        assert len(page["data"]) <= 7
        found += [hit["snippet"] for hit in page["data"]]
        if not page["has_more"]:
            break
        before = {"before": page["next_before"]}
    assert found == [f"red fox {n}" for n in range(69, 0, -2)]


def test_a_session_holds_its_path_and_its_own_branches(server):
    root = server.ask("apple root")
    server.ask("apple trunk", root)
    fork = server.ask("apple fork", root)
    server.ask("apple stranger")
    alter(server, "UPDATE sessions SET head_id = NULL WHERE uid = ?", root.session.removeprefix("ses_"))

    def within(session):
        return [hit["snippet"] for hit in hits(server, "apple", session=session)]

    assert within(root.session) == ["apple trunk", "apple root"]
    assert within(fork.session) == ["apple fork", "apple root"]
    assert set(sessions_of(server, "apple", session=fork.session)) == {fork.session}


@pytest.mark.parametrize("has_runs", [True, False])
def test_a_hit_names_a_surviving_session(server, has_runs):
    root = server.ask("apple root")
    server.ask("apple trunk", root)
    fork = server.ask("pear", root)
    if not has_runs:
        alter(server, "UPDATE entries SET run_id = NULL")
    assert sessions_of(server, "apple") == [root.session] * 2
    delete(server, root.session)
    assert sessions_of(server, "apple") == [fork.session]
    assert server.http.get("/api/search", params={"q": "apple", "session": root.session}).status_code == 404
    delete(server, fork.session)
    assert hits(server, "apple") == []


def test_a_query_is_never_syntax(server):
    server.ask("cats NOT dogs, words: near or far")
    for q in ("cats NOT dogs", "words:near", "NEAR( cats far)", "^cats*", '"cats', "-dogs", "cats\0", "OR"):
        assert len(hits(server, q)) == 1, q
    for q in ("cats OR mice", "cat*", '"', "*", "§1", "'; DROP TABLE search; --", "a " * 500):
        assert hits(server, q) == [], q


def test_text_with_nul_and_half_a_character_is_found(server):
    body = json.dumps({"input": "before\0after \ud83d rocket 🚀"})
    assert server.http.post(
        "/v1/responses", content=body, headers={"content-type": "application/json"}
    ).is_success
    assert [hit["snippet"] for hit in hits(server, "after 🚀")] == ["before\ufffdafter \ufffd rocket 🚀"]


@pytest.mark.parametrize(
    ("param", "value", "status"),
    [
        ("q", " ", 400),
        ("q", "x" * 1001, 400),
        ("before", "12", 400),
        ("limit", 0, 400),
        ("session", "no", 404),
    ],
)
def test_a_bad_parameter_is_named(server, param, value, status):
    reply = server.http.get("/api/search", params={"q": "x", param: value})
    assert (reply.status_code, reply.json()["error"]["param"]) == (status, param)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the file size of another process")
@pytest.mark.sqlite_only
def test_a_search_answers_in_full_when_nothing_can_be_written(process):
    old = process.ask("apple")
    hits(process, "apple")
    new = process.ask("apple")
    psutil.Process(process.process.pid).rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
    assert process.post(input="apple").status_code == 503
    assert sessions_of(process, "apple") == [new.session, old.session]
    assert sessions_of(process, "apple", session=old.session) == [old.session]


def fill_the_disk(monkeypatch):
    """SQLite's own error for a full disk, at each write to the index. Returns the list of refusals."""
    refused = []

    def add(tx, batch):
        refused.append(batch)
        with closing(sqlite3.connect(":memory:")) as full:
            full.execute("PRAGMA max_page_count = 1")
            full.execute("CREATE TABLE more (room)")

    monkeypatch.setattr(search, "add", add)
    return refused


@pytest.mark.sqlite_only
def test_the_index_follows_by_itself_and_outlasts_a_full_disk(db, monkeypatch):
    monkeypatch.setattr(searching, "INDEX_EVERY_SECONDS", 0.01)
    monkeypatch.setattr(search, "BATCH_ENTRIES", 1)
    (entry,) = append(db, said("apple"))

    async def follow():
        with monkeypatch.context() as patch:
            refused = fill_the_disk(patch)
            task = asyncio.create_task(searching.keep_indexed(db))
            while len(refused) < 2:
                await asyncio.wait([task], timeout=0.01)
        while await db.read(search.indexed_id) != entry.id:
            await asyncio.wait([task], timeout=0.01)
        assert task.cancel()

    asyncio.run(asyncio.wait_for(follow(), 30))
