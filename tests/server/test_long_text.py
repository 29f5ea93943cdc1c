"""Text whose cost grows faster than its length meets a bound, and long entries are not listed whole."""

import re

import psutil
import pytest
from rich.console import Console

from respool.cli.terminal.markdown import highlighted, rendered
from respool.history.entries import UserMessage
from respool.history.parts import Text
from respool.history.query import Query
from respool.history.searchable import searchable_text
from respool.store.tables import entries
from respool.tools.schemas import faults
from tests.scripted import Call, Reply
from tests.support.helpers import user

BLANK_LINES = "int a" + "\n" * 39_000 + "b"


def test_slow_code_and_swelling_markdown_stay_plain_beside_texts_that_do_not(server):
    swelling = f"[a]: http://{'x' * 5000}\n\n" + "[a] " * 1000
    texts = ["```c\nint\n```", f"```c\n{BLANK_LINES}\n```", swelling]
    assert [tree for [[_, tree]] in server.do("/web/markdown", texts=texts)] == [
        ["pre", {"language": "c"}, [["span", {"class": "code-keyword"}, ["int"]]]],
        ["pre", {"language": "c"}, [BLANK_LINES]],
        ["p", {"class": "verbatim"}, [swelling]],
    ]


def test_the_renderer_is_replaced_if_it_dies_and_ends_with_its_server(serve, tmp_path, monkeypatch):
    def renderers():
        return [
            each for each in psutil.Process().children() if "respool.server.web.markdown" in each.cmdline()
        ]

    (tmp_path / "orjson.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    server = serve()
    server.do("/web/markdown", texts=["a"])
    [first] = renderers()
    first.kill()
    assert server.http.post("/web/markdown", json={"texts": ["a"]}).status_code in (200, 503)
    assert server.do("/web/markdown", texts=["a"]) == [[[0, ["p", {}, ["a"]]]]]
    server.stop()
    assert renderers() == []


def test_the_terminal_gives_up_on_colours_and_then_on_markdown(monkeypatch):
    monkeypatch.setattr("respool.cli.terminal.markdown._COLOURING_SECONDS", 0.1)
    monkeypatch.setattr("respool.cli.terminal.markdown._RENDERING_SECONDS", 0.05)
    code = highlighted(BLANK_LINES, "c")
    assert (code.plain, code.spans) == (BLANK_LINES, [])
    text = "**a** " + "![" * 100_000
    assert [line.plain for line in rendered(Console(), text)] == [text]


def test_a_schema_whose_pattern_backtracks_refuses_the_arguments():
    [fault] = faults({"properties": {"a": {"pattern": "^(a+)+$"}}}, {"a": "a" * 60 + "!"})
    assert "too long to check" in fault


def test_a_search_that_almost_matches_everywhere_is_answered_or_refused(server, monkeypatch):
    def search(text):
        session = server.ask(text).session
        return server.http.get("/api/search", params={"q": "0," * 490, "session": session})

    monkeypatch.setattr("respool.history.query.MAX_MATCH_SECONDS", 0.1)
    assert len(search(("0," * 400 + "1\n") * 300 + "0," * 490).json()["data"]) == 1
    refused = search("0 x " + "0" * 300_000)
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "search_too_costly")


def test_a_long_run_of_combining_marks_is_searched():
    text = searchable_text(UserMessage((Text("cafe\u0301 a" + "\u0301\u0316" * 300_000 + " end"),)))
    assert Query("cafe end").snippet(text).startswith("caf\u00e9")


def test_history_search_says_how_to_go_on_when_its_time_is_up(session, provider, monkeypatch):
    monkeypatch.setattr("respool.tools.history.PAGE_SECONDS", 0)
    provider.script(Reply(calls=[Call("history_search", {"query": "needle"})]), Reply("None"))
    session.say("A needle")
    assert re.search(r"Use `before` e\d+", str(provider.requests[-1].body["messages"][-1]))


def test_lists_abridge_a_very_long_entry_and_end_early(server, monkeypatch):
    monkeypatch.setattr("respool.context.abridging.MAX_LISTED_CHARACTERS", 1000)
    monkeypatch.setattr("respool.context.abridging.ABRIDGED_CHARACTERS", 100)
    monkeypatch.setattr("respool.sessions.manage.entries.MAX_PAGE_CHARACTERS", 3000)
    long = "head " + "x" * 4000 + " tail"
    session = server.ask([user("First"), {"role": "assistant", "content": long}, user("Last")]).session
    path = f"/api/sessions/{session}"
    for page in (server.get(f"{path}/entries"), server.get(f"{path}/entries", limit=50)):
        listed = page["data"][0]
        assert (listed["abridged"], page["has_more"], len(page["data"])) == (True, True, 3)
        assert re.fullmatch(r"head x+ \[… 39\d\d characters left out …\] x+ tail", listed["text"])
    assert [each["text"] for each in server.get(f"{path}/entries", before=listed["id"])["data"]] == ["First"]
    assert server.get(f"{path}/context")["messages"][1]["text"] == listed["text"]
    assert server.get(f"/api/entries/{listed['id']}")["text"] == long


@pytest.mark.parametrize("stride", [2, 256])
def test_the_meter_agrees_with_the_context_and_reads_only_what_is_new(server, provider, monkeypatch, stride):
    def check():
        meter, whole = (server.get(f"{path}/context", messages=each) for each in (False, True))
        assert meter["tokens"] > 0
        assert (meter["tokens"], meter["compacts_at"]) == (whole["tokens"], whole["compacts_at"])

    monkeypatch.setattr("respool.sessions.core.contexts._STRIDE", stride)
    provider.respond = lambda request: Reply("answer " * 100)
    last = server.ask([{"role": "system", "content": "Be brief. " * 50}, user("word " * 500)])
    path = f"/api/sessions/{last.session}"
    for _ in range(2):
        for _ in range(4):
            last = server.ask("word " * 500, last)
        check()

    server.ask("more", last)
    server.get("/api/search", q="more")  # or else the index might read entries meanwhile
    unpacked, decode = [], entries.decode
    monkeypatch.setattr(entries, "decode", lambda payload: unpacked.append(payload) or decode(payload))
    server.get(f"{path}/context", messages=False)
    assert len(unpacked) == 2
    assert server.do(f"{path}/compact")["entry_id"]
    check()
