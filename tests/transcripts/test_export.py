"""An export, imported, is the same session."""

import json
import re

import pytest

from tests.scripted import Call, Reply
from tests.support.commands import Commands
from tests.support.helpers import WEATHER, image, png
from tests.support.native import Session, shell
from tests.support.server import ThreadServer
from tests.transcripts.support import save


@pytest.fixture
def other(provider, tmp_path):
    with ThreadServer(
        tmp_path / "other", upstream=provider.url, model="scripted", workspace_roots=[tmp_path]
    ) as server:
        server.ask("so that its entries have other numbers")
        yield server


@pytest.fixture
def lived(session, provider):
    """A session with an image, a large result, a branch, a compaction, a pin and a label."""
    session.server.http.patch(session.path, json={"key": "k", "pinned": True, "instructions": "Be brief."})
    provider.script(shell("seq 30000"), Reply("counted", reasoning="Hmm."))
    first = session.say([{"type": "input_text", "text": "look"}, image(png())])
    session.say("a wrong turn")
    session.rewind(first["checkpoint_id"])
    session.do("/pins", entry_id=session.entries()[0]["id"])
    session.say("much " * 3000)
    session.say("```and <b>on</b>")
    assert session.do("/compact")["entry_id"]
    session.do("/checkpoints", label="kept")
    return session


def seen(session):
    """All that the routes show, with entries numbered from the session's first."""
    whole = [session.server.get(f"/api/entries/{entry['id']}") for entry in session.entries()]
    marks = sorted(
        (each["entry_id"] or "", each["reason"], each["label"] or "") for each in session.checkpoints()
    )
    runs = [{**run, "checkpoint_id": None} for run in session.get("/runs")["data"]]
    about = session.get() | {"approval": None, "node": None}
    text = json.dumps(
        [
            about,
            whole,
            runs,
            session.get("/pins"),
            session.get("/context"),
            session.server.usage(session=session.id),
        ]
    )
    first = int(whole[0]["id"][1:])
    renumber = lambda text: re.sub(r'"e(\d+)"', lambda found: str(int(found[1]) - first), text)  # noqa: E731
    return json.loads(renumber(text)), sorted(map(renumber, map(json.dumps, marks)))


def test_a_native_session_moves_whole(lived, other, cli, tmp_path):
    cli("export", lived.id, "-o", file := tmp_path / "session.jsonl")
    there = Commands(other.data)
    [made] = there("import", file, "--json").json["sessions"]
    moved = Session(other, made)
    assert seen(moved) == seen(lived)
    assert moved.get()["approval"] == "ask"
    for commands in (cli, there):
        again = commands("import", file, "--json").json
        assert (again["entries"], again["calls"], again["problems"]) == (0, 0, [])

    moved.say("there")
    there("export", moved.id, "-o", file)
    back = cli("import", file, "--json").json
    assert (back["entries"], back["calls"]) == (2, 1)


def test_a_deleted_session_comes_back_without_its_usage_doubled(lived, cli, tmp_path):
    server, count = lived.server, len(lived.entries())
    (file := tmp_path / "session.jsonl").write_text(cli("export", lived.id).out)
    total = server.usage()
    server.http.delete(lived.path)
    [made] = cli("import", file, "--json").json["sessions"]
    server.do("/api/gc")
    assert (len(Session(server, made).entries()), server.usage()) == (count, total)
    assert server.do("/api/doctor")["ok"]


def test_a_chain_of_responses_goes_on_where_it_is_imported(server, other, provider, cli, tmp_path):
    provider.script(Reply(calls=[Call("weather", {"city": "Oslo"})]))
    first = server.ask("Weather?", tools=[WEATHER], metadata={"a": "b"})
    cli("export", first.session, "-o", file := tmp_path / "chain.jsonl")
    Commands(other.data)("import", file)
    assert other.get(f"/v1/responses/{first['id']}") == first
    assert other.ask(first.outputs("rain"), first, tools=[WEATHER]).session == first.session


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format":1', '"format":99', "Upgrade Respool"),
        ('"kind":"tool_result"', '"kind":"mask"', "has no result"),
        ('"blobs":{"', '"blobs":{"0', "missing or damaged"),
    ],
)
def test_an_export_that_was_tampered_with_is_refused(old, new, cause, lived, other, cli, tmp_path):
    file = save(tmp_path / "session.jsonl", [])
    file.write_text(cli("export", lived.id).out.replace(old, new))
    assert cause in Commands(other.data)("import", file, status=1).err
    assert other.do("/api/doctor")["ok"]


def test_markdown_keeps_text_as_text(lived, cli, tmp_path):
    cli("export", lived.id, "-o", file := tmp_path / "session.MD")
    text = file.read_text()
    assert text.startswith("# look\n") and "a wrong turn" not in text
    assert all(part in text for part in ("**Call: shell**", "## Compaction", "> ```and \\<b>on", "counted"))
