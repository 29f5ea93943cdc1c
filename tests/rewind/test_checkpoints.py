import pytest

from tests.rewind.support import prompts, start_of, turn
from tests.scripted import Call, Failure, Reply
from tests.support.compacting import answer_with, say
from tests.support.helpers import image, png
from tests.support.native import Session, error_of, held_back


def reasons(session):
    return [checkpoint["reason"] for checkpoint in session.checkpoints()]


def test_three_turns_of_twenty_calls_leave_four_checkpoints_and_a_failed_run_its_own(provider, session):
    runs = []
    for number in range(3):
        calls = [Call("write", {"path": "a", "content": f"{number} {step}"}) for step in range(20)]
        provider.script(*(Reply(calls=[call]) for call in calls))
        runs.append(session.say(f"turn {number}"))
    assert reasons(session) == ["start", "turn", "turn", "turn"]
    provider.script(Failure(500))
    runs.append(session.say("fails"))
    assert runs[-1]["status"] == "failed"
    assert [(each["id"], each["run_id"]) for each in session.checkpoints()[1:]] == [
        (run["checkpoint_id"], run["id"]) for run in runs
    ]


def test_without_a_change_the_last_checkpoint_is_returned_and_gets_the_label(provider, session, folder):
    run = turn(provider, session, "echo 1 > a")
    labelled = session.do("/checkpoints", label="works")
    assert (labelled["id"], labelled["label"]) == (run["checkpoint_id"], "works")
    assert session.do("/checkpoints") == labelled
    (folder / "a").write_text("by hand")
    assert session.do("/checkpoints")["reason"] == "manual"
    assert reasons(session) == ["start", "turn", "manual"]


def test_none_is_made_by_hand_during_a_run(provider, session):
    held_back(provider, session)
    assert error_of(session.post("/checkpoints")) == (409, "session_busy")


def test_a_snapshot_says_what_it_lacks(provider, serve, folder):
    session = Session.create(serve(snapshots={"max_file_bytes": 1000}), folder, approval="auto")
    run = turn(provider, session, "echo 1 > small; head -c 2000 /dev/zero > large")
    assert [warning["code"] for warning in run["warnings"]] == ["snapshot_partial"]
    assert session.checkpoints()[-1]["snapshot"]["lacks"][0]["path"] == "large"
    assert session.rewind(start_of(session))["uncovered"] == ["large"]
    assert [path.name for path in folder.iterdir()] == ["large"]


def test_branches_are_listed_with_where_they_part(session):
    first = session.say("first")
    parting = session.entries()[-1]["id"]
    for text in ("left", "right"):
        session.rewind(first["checkpoint_id"])
        session.say(text)
    left, right = session.get("/branches")["data"]
    assert (left["tip"]["prompt"], left["tip"]["on_path"], left["parts_at"]) == ("left", False, parting)
    assert (right["tip"]["prompt"], right["tip"]["on_path"]) == ("right", True)
    session.rewind(left["tip"]["id"])
    assert prompts(session) == ["first", "left"]


@pytest.mark.parametrize("checkpoint_id", ["chk_999", "nonsense", "chk_" + "9" * 30, "chk_-1"])
def test_an_unknown_checkpoint(session, checkpoint_id):
    for reply in (
        session.post("/rewind", checkpoint_id=checkpoint_id),
        session.post("/fork", checkpoint_id=checkpoint_id),
        session.server.http.get(f"/api/checkpoints/{checkpoint_id}/diff"),
    ):
        assert error_of(reply) == (404, "checkpoint_not_found")


def test_compactions_and_forks_store_an_image_once(provider, serve):
    server = serve(context_window=8000)
    answer_with(provider)
    session = Session.create(server)
    session.say([image(png(padding=2**20))])
    for number in range(10):
        session.say(say(number, 9000))
        session.do("/compact")
        session.do("/fork")
        session.do("/fork")
    assert len(server.compactions(session.id)) >= 5
    stored = "SELECT (SELECT SUM(LENGTH(data)) FROM blobs) + (SELECT SUM(LENGTH(payload)) FROM entries)"
    assert 2**20 < server.rows(stored)[0][0] < 2**20 + 200_000
