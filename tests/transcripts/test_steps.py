"""A large batch takes several transactions, and small ones share one. Either comes to the same."""

from pathlib import Path

import pytest

from respool.transcripts.records import STEP_ROWS
from tests.support.native import Session, error_of
from tests.transcripts.support import asked, chat, save, sessions_in, texts, tokens

COUNT = 2 * STEP_ROWS + 10
COMMITS = "SELECT number FROM generation"
ROWS = "SELECT (SELECT COUNT(*) FROM entries), (SELECT COUNT(*) FROM runs)"


def one_long_turn(*more):
    bodies = [*({"kind": "user", "parts": [{"type": "text", "text": f"{n}"}]} for n in range(COUNT)), *more]
    turn = {
        "entries": [{"id": n, "at": n, "body": body} for n, body in enumerate(bodies, 1)],
        "run": {"model": "m", "created_at": 1, "finished_at": 2},
        "checkpoints": [{"entry": COUNT, "reason": "turn", "at": 2}],
    }
    return {"session": {"source": "respool", "id": "long", "head": COUNT}, "turns": [turn], "is_last": True}


def test_many_turns_arrive_once(server, bring, tmp_path):
    file = save(tmp_path / "pi.jsonl", chat("long", turns=STEP_ROWS + 1))
    report = bring(file)
    assert (report["entries"], report["calls"]) == (2 * STEP_ROWS + 2, STEP_ROWS + 1)
    assert sessions_in(server, report)[0].entries()[-1]["text"] == f"answer {STEP_ROWS}"
    again = bring(file)
    assert (again["entries"], again["calls"], tokens(server)[2]) == (0, 0, 10 * (STEP_ROWS + 1))


def test_a_long_turn_is_one_run(server):
    done = server.do("/api/imports", **one_long_turn())
    assert (done["entries"], len(done["ids"]), server.rows(ROWS)) == (COUNT, COUNT, [(COUNT, 1)])
    [session] = server.get("/api/sessions")["data"]
    assert [each["reason"] for each in Session(server, session).checkpoints()] == ["start", "turn"]


def test_a_batch_that_ends_early_shows_no_turn_and_can_be_sent_again(server):
    stray = {"kind": "tool_result", "call_id": "none", "parts": []}
    assert error_of(server.http.post("/api/imports", json=one_long_turn(stray))) == (400, "invalid_import")
    [session] = (Session(server, each) for each in server.get("/api/sessions")["data"])
    assert session.entries() == []

    server.do("/api/imports", **one_long_turn())
    assert (server.rows(ROWS)[0][0], session.entries()[-1]["text"]) == (COUNT, f"{COUNT - 1}")


@pytest.mark.sqlite_only
def test_short_sessions_share_their_commits_and_keep_their_own_turns(server, bring, tmp_path):
    names = [f"s{number:03}" for number in range(STEP_ROWS // 2)]
    for name in names:
        save(tmp_path / "pi" / f"{name}.jsonl", chat(name))
    [(before,)] = server.rows(COMMITS)
    report = bring(tmp_path / "pi")
    assert server.rows(COMMITS)[0][0] - before < len(names) / 10
    assert [texts(each) for each in sessions_in(server, report)] == [
        [f"{name} asks 0", "answer 0"] for name in names
    ]
    again = bring(tmp_path / "pi")
    assert (again["entries"], again["calls"], tokens(server)[2]) == (0, 0, 10 * len(names))


def test_a_refused_session_does_not_keep_its_neighbours_out(serve, cli, tmp_path):
    server = serve(max_body_bytes=20_000)
    for name in "abc":
        more = [asked(3, "long " * 8000)] if name == "b" else []
        save(tmp_path / "pi" / f"{name}.jsonl", [*chat(name), *more])
    report = cli("import", tmp_path / "pi", "--json").json
    assert [Path(each["file"]).name for each in report["problems"]] == ["b.jsonl"]
    whole = [texts(each) for each in sessions_in(server, report) if each.entries()]
    assert (report["files"], whole) == (2, [["a asks 0", "answer 0"], ["c asks 0", "answer 0"]])
    assert tokens(server)[2] == 30
