"""What the page is told of worktrees and merges."""

from tests.rewind.support import start_of, turn
from tests.support.native import Run, Session


def family_of(session):
    return session.server.get(f"/web/sessions/{session.id}/family")


def test_only_forks_in_worktrees_are_listed_and_a_merge_is_told_from_a_prompt(server, session, provider):
    fork = Session(server, session.do("/fork", worktree=True))
    beside, within = Session(server, session.do("/fork")), Session(server, fork.do("/fork"))
    assert family_of(session)["forks"] == [{"id": fork.id, "start_id": start_of(fork), "merged": False}]
    assert (family_of(beside)["merges_into"], family_of(fork)["forks"]) == (None, [])
    assert family_of(within)["merges_into"]["id"] == session.id

    turn(provider, fork, "echo 1 > a")
    undo = fork.do("/merge")["undo_checkpoint_id"]
    merge = Run(server, session.get("/runs")["data"][0])
    assert (merge["status"], merge["reason"], merge["error"]) == ("completed", "merged", None)
    assert merge.post("/resume").status_code == 409
    assert [row["checkpoint_id"] for row in session.get("/timeline")["data"] if row["kind"] == "merge"] == [
        merge["checkpoint_id"]
    ]
    assert family_of(session)["forks"][0]["merged"]
    session.rewind(undo)
    assert not family_of(session)["forks"][0]["merged"]
