"""What the six programs really wrote. `tests/agents/test_importing.py` tells the story behind four of them."""

import json

import pytest

from tests.rewind.support import state_of
from tests.transcripts.keeping import FIXTURES, unpack
from tests.transcripts.support import save, sessions_in, texts, tokens

CALLS = {"pi": 10, "codex": 13, "claude": 13, "opencode": 12}
BILLED = {name: (400 * calls, 600 * calls, 10 * calls) for name, calls in CALLS.items()} | {
    "hermes": (39524, 600, 14),
    "openclaw-files": (55582, 600, 514),
    "openclaw-database": (44163, 600, 514),
}


@pytest.mark.parametrize("name", BILLED)
def test_it_is_billed_once_and_can_be_searched_and_continued(name, bring, server, provider, tmp_path):
    folder = unpack(name, tmp_path / "source")
    before = state_of(folder)
    report = bring(folder)
    assert (report["problems"], report["skipped"], tokens(server)) == ([], [], BILLED[name])
    stored = server.stored()

    again = bring(folder)
    assert (again["entries"], again["calls"], server.stored()["entries"]) == (0, 0, stored["entries"])
    assert (tokens(server), state_of(folder)) == (BILLED[name], before)

    assert len(server.get("/api/search", q="question-1")["data"]) == 1
    for session in sessions_in(server, report):
        assert (session.get()["imported_from"], session.get()["workspace"]) == (name.partition("-")[0], None)
        server.http.patch(session.path, json={"archived": False})
        assert session.say("go on")["status"] == "completed"
        assert not provider.requests[-1].refused


@pytest.mark.parametrize("name", CALLS)
def test_forks_compactions_images_and_parallel_calls_are_kept(name, bring, server, provider, tmp_path):
    sessions = sessions_in(server, bring(unpack(name, tmp_path / "source")))
    [compacted] = [each for each in sessions if "question-3" in texts(each)]
    [rewound] = [each for each in sessions if "question-4" in texts(each)]
    assert texts(rewound) == ["question-1", "answer-1", "question-4", "answer-4"]

    entries = compacted.entries()
    both = next(n for n, entry in enumerate(entries) if entry.get("text") == "Both.")
    assert (len(entries[both - 1]["images"]), len(entries[both]["calls"])) == (1, 2)
    assert [entry["outcome"] for entry in entries[both + 1 : both + 3]] == ["ok", "ok"]
    compacted.say("go on")
    assert "question-3" in provider.requests[-1].text and "answer-1" not in provider.requests[-1].text

    [before] = [each for each in compacted.get("/checkpoints", inherited=True)["data"] if each["compaction"]]
    compacted.rewind(before["id"])
    compacted.say("go on")
    assert "answer-1" in provider.requests[-1].text and "question-3" not in provider.requests[-1].text


@pytest.mark.parametrize("name", ["pi", "codex", "claude"])
def test_numbers_that_were_saved_as_strings_are_billed_the_same(name, bring, server, tmp_path):
    folder = unpack(name, tmp_path / "source")
    for path in folder.rglob("*.jsonl"):
        save(
            path, [json.loads(line, parse_int=str, parse_float=str) for line in path.read_text().splitlines()]
        )
    assert (bring(folder)["problems"], tokens(server)) == ([], BILLED[name])


def test_an_export_of_opencode_is_the_session_of_its_database(bring, server, tmp_path):
    tables = json.loads((FIXTURES / "opencode.json").read_text())["opencode.db"]
    session = tables["session"][0]
    messages = [
        {
            "info": json.loads(message["data"]) | {"id": message["id"]},
            "parts": [
                json.loads(part["data"]) for part in tables["part"] if part["message_id"] == message["id"]
            ],
        }
        for message in tables["message"]
        if message["session_id"] == session["id"]
    ]
    info = {"id": session["id"], "title": session["title"], "time": {"created": session["time_created"]}}
    (export := tmp_path / "export.json").write_text(
        json.dumps({"info": info, "messages": messages}, indent=2)
    )
    [made] = bring(export)["sessions"]
    again = next(
        each
        for each in bring(unpack("opencode", tmp_path / "source"))["sessions"]
        if each["id"] == made["id"]
    )
    assert (made["entries"] > 10, again["entries"], tokens(server)) == (True, 0, BILLED["opencode"])


def test_with_no_path_it_offers_the_usual_folders(cli, tmp_path):
    environment = dict.fromkeys(("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME")) | {
        "HOME": str(tmp_path)
    }
    assert "usual places" in cli("import", env=environment, status=1).err
    unpack("codex", tmp_path / ".codex/sessions")
    assert "Codex: ~/.codex/sessions" in cli("import", env=environment, status=1).err
    assert "4 new sessions" in cli("import", "--yes", env=environment).out
