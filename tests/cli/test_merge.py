"""`respool fork --worktree`, `respool merge`, and deleting a fork."""

from pathlib import Path

import pytest

from tests.rewind.support import git, turn
from tests.support.native import Session
from tests.transcripts.support import chat, save


@pytest.fixture
def fork(project, cli, server, session):
    return Session(server, cli("fork", "--worktree", "--json").json)


def folder_of(session):
    return Path(session.get()["workspace"])


def test_a_worktree_is_made_worked_in_merged_and_the_merge_undone(project, cli, server, provider, session):
    made = cli("fork", "--worktree")
    fork = Session(server, {"id": made.out.strip()})
    assert f"{folder_of(fork)}, a git worktree on the branch {fork.get()['worktree']['branch']}" in made.err
    turn(provider, fork, "sed -i.old s/one/ONE/ app.py; rm app.py.old; echo new > new.txt")
    turn(provider, session, "echo six >> app.py")
    merge = made.suggested("To bring its changes back")

    preview = cli(*merge, "--dry-run").err
    assert ("change    app.py +1 -1" in preview, "add       new.txt +1" in preview) == (True, True)
    assert "Pass --yes" in cli(*merge, status=1).err
    assert not (project / "new.txt").exists()

    done = cli(*merge, "--yes")
    assert "Merged: 2 files changed." in done.err
    assert (project / "app.py").read_text() == "ONE\ntwo\nthree\nfour\nfive\nsix\n"
    assert "nothing to merge" in cli(*merge).err
    cli(*done.suggested("To undo this"), "--yes")
    assert git(project, "status", "--short") == " M app.py"


def test_a_conflict_changes_nothing_until_a_side_is_chosen(cli, provider, fork, project):
    turn(provider, fork, "echo theirs > app.py; echo new > new.txt")
    (project / "app.py").write_text("ours\n")
    assert "both sides changed it" in cli("merge", fork.id, "--yes", status=1).err
    assert cli("merge", fork.id, "--yes", "--json", status=1).json["error"]["code"] == "merge_conflict"
    assert "1 file changed, 1 skipped" in cli("merge", fork.id, "--yes", "--on-conflict", "skip").err
    done = cli("merge", fork.id, "--yes", "--on-conflict", "overwrite", "--json").json
    assert (done["session_id"], (project / "app.py").read_text()) == (fork.get()["parent_id"], "theirs\n")


def test_deleting_is_not_suggested_while_something_is_only_in_the_fork(cli, provider, fork):
    turn(provider, fork, "echo new > new.txt; truncate -s 60M model.bin")
    for told in (cli("merge", fork.id, "--yes").err, cli("merge", fork.id, "--yes").err):
        assert "Copy what you need" in told
        assert "sessions delete" not in told and "has all of" not in told


def test_commands_in_a_worktree_mean_its_session(
    cli, provider, serve, server, fork, project, tmp_path, monkeypatch
):
    turn(provider, fork, "mkdir sub; echo new > sub/new.txt")
    assert f"respool merge {fork.id[:12]}" in cli("merge", status=1).err
    monkeypatch.chdir(folder_of(fork) / "sub")
    server.stop()
    serve(workspace_roots=[tmp_path / "elsewhere"])
    assert cli("show", "--json").json["id"] == fork.id
    cli("merge", "--yes")
    assert (project / "sub/new.txt").exists()


def test_a_plain_folder_is_copied_and_merged(here, cli, server, provider, session):
    made = cli("fork", "--worktree")
    assert "a copy of the folder" in made.err
    turn(provider, Session(server, {"id": made.out.strip()}), "echo new > new.txt")
    server.stop()
    cli("merge", made.out.strip(), "--yes")
    assert (here / "new.txt").read_text() == "new\n"
    cli("fork", "--worktree", "--workspace", "../other", status=2)


def test_unmerged_work_is_deleted_only_with_force(cli, provider, fork):
    turn(provider, fork, "echo new > new.txt; git add -A; git commit -qm Work")
    folder, branch = folder_of(fork), fork.get()["worktree"]["branch"]
    refused = cli("sessions", "delete", fork.id, "--yes", status=1).err
    assert ("  new.txt" in refused, "--force" in refused, folder.exists()) == (True, True, True)
    assert cli("sessions", "delete", fork.id, "-y", "--json", status=1).json["error"]["paths"] == ["new.txt"]
    assert f"The branch {branch} is kept" in cli("sessions", "delete", fork.id, "--force").err
    assert not folder.exists()


@pytest.mark.parametrize(("answer", "status"), [("n", 1), ("y", 0)])
def test_a_terminal_is_asked_about_unmerged_work(terminal, provider, fork, answer, status):
    turn(provider, fork, "echo new > new.txt")
    folder = folder_of(fork)
    with terminal("sessions", "delete", fork.id) as delete:
        delete.expect("Erase it and its worktree?")
        delete.press("y\r")
        delete.expect("new.txt")
        delete.expect("Discard that work?")
        delete.press(f"{answer}\r")
        assert delete.exit_status() == status
    assert folder.exists() == (answer == "n")


@pytest.mark.parametrize("is_served", [True, False])
def test_an_agent_goes_on_from_an_import_in_the_current_folder(cli, serve, project, tmp_path, is_served):
    if is_served:
        (tmp_path / "elsewhere").mkdir()
        serve(workspace_roots=[tmp_path / "elsewhere"])
    imported = cli("import", save(tmp_path / "old.jsonl", chat("old")), "--json").json["sessions"][0]["id"]
    assert cli("fork", imported, "--agent", "pi", "--json").json["workspace"] == str(project)
    assert git(project, "status", "--short") == ""
    assert cli("fork", imported, "--json").json["workspace"] is None
    assert "--workspace ." in cli("fork", imported, "--worktree", status=1).err


def test_deleting_the_worktree_that_the_shell_is_in(cli, fork, project, monkeypatch):
    monkeypatch.chdir(folder_of(fork))
    assert f"The project is in {project}" in cli("sessions", "delete", fork.id, "--yes").err
    assert "no longer exists" in cli("sessions", status=1).err
