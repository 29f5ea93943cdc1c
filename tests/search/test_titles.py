"""Titles are found as messages are, and a hit says where its words are."""

import pytest

from respool.history.query import TitleQuery
from respool.sessions.manage.finding import list_sessions
from respool.store.search.indexing import fold_titles
from respool.store.tables import sessions, titles
from tests.support.native import Session

TITLES = [
    "Überprüfung der Daten",
    "Cafe\u0301 menu",
    "The quick, brown fox",
    "brown and quick",
    "Ship it 🚀 today",
    "把数据库迁移",
    "Fix getUserName in C++",
    "ΟΔΟΣ music attic",
]
FINDS = {
    "überprüfung": [0],
    "DATEN uberprufung": [0],
    "uberpr": [0],
    "cafe": [1],
    "menu café": [1],
    "quick brown": [2, 3],
    '"quick brown"': [2],
    "“brown quick”": [],
    "today 🚀": [4],
    "迁移 数据库": [5],
    "数据仓库": [],
    "get_user_name": [6],
    "++": [6],
    "οδος": [7],
    "cat": [],
    "%": [],
}


def found(server, q, **query):
    return [each["title"] for each in server.get("/api/sessions", q=q, **query)["data"]]


def test_titles_match_as_messages_do(server):
    for title in TITLES:
        Session.create(server, title=title)
    assert {q: sorted(map(TITLES.index, found(server, q))) for q in FINDS} == FINDS


def test_a_title_is_found_however_it_came_about_and_only_while_it_stands(server):
    session = Session.create(server)
    session.say("Crème brûlée")
    fork = Session(server, session.do("/fork", title="Soufflé"))
    assert (found(server, "brulee creme"), found(server, "souffle")) == (["Crème brûlée"], ["Soufflé"])
    server.http.patch(session.path, json={"title": "Éclair", "archived": True})
    server.http.delete(fork.path)
    assert [found(server, q, archived="any") for q in ("creme", "souffle", "eclair")] == [[], [], ["Éclair"]]


@pytest.mark.anyio
async def test_older_titles_are_found_before_and_after_they_are_folded(db):
    def fill(tx):
        for title in ["Café 1", "Café 2", *["Tea"] * 600, "Café 3"]:
            sessions.create(tx, "native", title=title)
        tx.run("UPDATE sessions SET folded_title = NULL")

    async def pages():
        wanted = sessions.Filter(title=TitleQuery("cafe"))
        first = await list_sessions(db, wanted, None, 2)
        rest = await list_sessions(db, wanted, first[-1].session.uid, 2)
        return [[view.session.title for view in page] for page in (first, rest)]

    await db.write(fill)
    assert await pages() == [["Café 3", "Café 2"], ["Café 1"]]
    assert await fold_titles(db)
    assert await db.read(titles.unfolded) == []
    assert await pages() == [["Café 3", "Café 2"], ["Café 1"]]


def test_a_hit_shows_and_marks_words_that_lie_far_apart(server):
    Session.create(server).say(f"🚀 Café first {'filler ' * 200}then getUserName {'filler ' * 200}")
    [hit] = server.get("/api/search", q="user cafe")["data"]
    assert [hit["snippet"][start:end] for start, end in hit["marks"]] == ["Café", "User"]
    assert len(hit["snippet"]) < 210
