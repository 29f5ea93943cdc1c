"""A large batch takes several transactions, and comes to the same as if it took one."""

from respool.transcripts.records import STEP_ROWS
from tests.support.native import Session, error_of
from tests.transcripts.support import chat, save, sessions_in, tokens

COUNT = 2 * STEP_ROWS + 10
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
