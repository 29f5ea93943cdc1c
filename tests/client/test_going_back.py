"""Git, worktrees, merging and relocating, through both clients."""

import shutil
from pathlib import Path

import pytest

from respool import ApiError
from respool.client.results import DeletedSession, Rewind
from tests.rewind.support import git, repository, start_of, turn


@pytest.fixture(autouse=True)
def first(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return repository(folder, {"a.txt": "a\n", ".gitignore": ".env\n"})


def test_git_is_reported_and_restored(client, provider, session, folder, first):
    turn(provider, session, "echo b > a.txt; echo KEY=1 > .env; git commit -qam Second")
    plan = client.rewind(session.id, start_of(session), dry_run=True)
    [found] = plan.git.repositories
    assert (found.target_commit, found.commits[0].subject, found.restored) == (first, "Second", False)
    assert {file.path: file.secret for file in plan.files} == {".env": True, "a.txt": False}
    assert client.rewind(session.id, start_of(session), git="restore").git.repositories[0].restored
    assert git(folder, "rev-parse", "HEAD") == first


def test_a_worktree_is_merged_and_deleted(client, session, folder):
    fork = client.fork(session.id, worktree=True)
    assert fork.worktree.origin == str(folder)
    Path(fork.workspace, "a.txt").write_text("b\n")
    merged = client.merge(fork.id)
    assert (merged.session_id, (folder / "a.txt").read_text()) == (session.id, "b\n")

    git(Path(fork.workspace), "commit", "-qam", "Second")
    Path(fork.workspace, "a.txt").write_text("c\n")
    with pytest.raises(ApiError) as refused:
        client.delete_session(fork.id)
    assert (refused.value.code, refused.value.details["paths"]) == ("unmerged_work", ["a.txt"])
    assert client.delete_session(fork.id, force=True).branch == fork.worktree.branch


def test_sessions_follow_a_renamed_folder_and_a_copied_one(client, session, folder):
    renamed = folder.rename(folder.with_name("renamed"))
    assert client.relocate(renamed).data == [session.id]
    copy = shutil.copytree(renamed, folder.with_name("copy"))
    shutil.rmtree(renamed)
    assert client.relocate(copy).data == []
    assert client.relocate(copy, from_=renamed).data == [session.id]
    assert client.get_session(session.id).workspace == str(copy)


def test_an_older_servers_answers_are_read():
    files, conflicts = [{"path": "a", "action": "delete"}], [{"path": "b", "reason": "changed_since"}]
    body = {"undo_checkpoint_id": None, "files": files, "conflicts": conflicts, "uncovered": ["c"]}
    done = Rewind.model_validate(body)
    assert (done.git, done.why_uncovered, done.warnings, done.files[0].secret) == (None, {}, [], False)
    assert done.to_json() == body
    assert DeletedSession.model_validate({"id": "ses_1", "deleted": True, "forks": []}).branch is None
