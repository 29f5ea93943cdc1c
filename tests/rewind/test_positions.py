"""Where a session's files stand: after a rewind of one half, in a fork, without its parent, and in a moved folder."""

import shutil

import pytest

from tests.rewind.support import git, prompts, repository, start_of, texts, turn
from tests.support.native import Session


def three_turns(provider, session):
    return [turn(provider, session, f"touch {number}") for number in (1, 2, 3)]


def before_last_turn(session):
    """As the page finds it."""
    entry = session.entries("user")[-1]["id"]
    return session.server.get(f"/web/sessions/{session.id}/landmarks", entry=entry)[entry]["before_id"]


@pytest.mark.parametrize(("scope", "left"), [("conversation", {"1", "2", "3"}), ("files", {"1"})])
def test_after_a_rewind_of_one_half_the_next_turn_goes_alone(provider, session, folder, cli, scope, left):
    first, _, _ = three_turns(provider, session)
    session.rewind(first["checkpoint_id"], scope=scope)
    standing = session.checkpoints()[-1]["id"]
    turn(provider, session, "touch 4")
    assert before_last_turn(session) == standing
    cli("rewind", session.id, "--yes")
    assert set(texts(folder)) == left


def test_a_whole_rewind_after_half_of_one(provider, session, folder):
    first, _, _ = three_turns(provider, session)
    session.rewind(first["checkpoint_id"], scope="conversation")
    session.rewind(first["checkpoint_id"])
    turn(provider, session, "touch 4")
    session.rewind(before_last_turn(session))
    assert set(texts(folder)) == {"1"}


def test_a_fork_in_the_same_folder_leaves_its_parent_s_later_work(provider, session, folder):
    first, second, _ = three_turns(provider, session)
    fork = Session(session.server, session.do("/fork", checkpoint_id=second["checkpoint_id"]))
    fork.rewind(first["checkpoint_id"])
    assert set(texts(folder)) == {"1", "3"}


def test_a_fork_keeps_its_inherited_turns_when_its_parent_is_deleted(
    provider, session, folder, tmp_path, cli
):
    server = session.server
    first, second, third = three_turns(provider, session)
    session.rewind(second["checkpoint_id"])
    fork = Session(server, session.do("/fork"))
    server.http.delete(session.path)
    server.do("/api/gc")
    assert server.http.get(f"/api/checkpoints/{third['checkpoint_id']}").status_code == 404
    assert server.get(f"/api/checkpoints/{first['checkpoint_id']}")["session_id"] == fork.id
    assert before_last_turn(fork) == first["checkpoint_id"]
    other = fork.do("/fork", checkpoint_id=first["checkpoint_id"], workspace=str(tmp_path / "other"))
    assert set(texts(tmp_path / "other")) == {"1"}
    cli("rewind", fork.id, "--turns", "2", "--yes")
    assert (prompts(fork), texts(folder), server.do("/api/doctor")["ok"]) == ([], {}, True)

    for each in (fork.id, other["id"]):
        server.http.delete(f"/api/sessions/{each}")
    server.do("/api/gc")
    assert [
        server.rows(f"SELECT id FROM {table}") for table in ("entries", "runs", "checkpoints", "spans")
    ] == [[]] * 4


def test_sessions_follow_their_folder(provider, server, folder, tmp_path):
    repository(folder, {"pkg/a": "1"})
    top, below = (Session.create(server, each, approval="auto") for each in (folder, folder / "pkg"))
    turn(provider, below, "echo 2 > a")
    fork = Session(server, top.do("/fork", worktree=True))
    moved = folder.rename(tmp_path / "renamed")
    folder.mkdir()
    newcomer = Session.create(server, folder)
    assert server.do("/api/workspaces/relocate", path=str(moved))["data"] == [top.id, below.id]
    assert newcomer.get()["workspace"] == str(folder)
    below.rewind(start_of(below))
    assert git(moved, "status", "--porcelain") == ""
    turn(provider, fork, "git status && touch new")
    fork.do("/merge")
    assert ((moved / "new").exists(), server.do("/api/workspaces/relocate", path=str(moved))["data"]) == (
        True,
        [],
    )


def test_a_copy_is_followed_only_when_it_is_named(provider, session, server, folder, tmp_path):
    turn(provider, session, "touch a")
    copy = str(shutil.copytree(folder, tmp_path / "copy"))
    named = {"path": copy, "from": str(folder)}
    assert server.http.post("/api/workspaces/relocate", json=named).status_code == 409
    shutil.rmtree(folder)
    assert server.do("/api/workspaces/relocate", path=copy)["data"] == []
    assert server.do("/api/workspaces/relocate", **named)["data"] == [session.id]
    session.rewind(start_of(session))
    assert texts(tmp_path / "copy") == {}


def test_a_session_without_files_says_so(server):
    session = Session.create(server)
    session.say("Hello")
    assert [each["code"] for each in session.rewind(start_of(session), scope="files")["warnings"]] == [
        "no_files_recorded"
    ]
    assert session.rewind(start_of(session))["warnings"] == []


def test_a_rewind_that_skipped_a_file_and_was_undone_is_not_reversed_again(provider, session, folder):
    point = turn(provider, session, "echo run > a")["checkpoint_id"]
    session.rewind(session.rewind(start_of(session))["undo_checkpoint_id"])
    (folder / "a").write_text("hand\n")
    undo = session.rewind(start_of(session), on_conflict="skip")["undo_checkpoint_id"]
    session.rewind(undo)
    (folder / "a").write_text("run\n")
    session.rewind(start_of(session))
    for target in (undo, point):
        session.rewind(target)
        assert texts(folder) == {"a": "run\n"}
