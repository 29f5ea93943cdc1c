"""Sessions follow their project's folder."""

import shutil
from pathlib import Path

import pytest

from tests.rewind.support import git, turn
from tests.support.native import Session
from tests.support.server import TOKEN


@pytest.fixture
def worked(project, provider, session):
    turn(provider, session, "mkdir sub; touch sub/keep")
    turn(provider, session, "echo new > new.txt")
    return session


@pytest.mark.parametrize("inside", [".", "sub"])
@pytest.mark.parametrize("is_served", [True, False])
def test_a_command_in_the_renamed_folder_rewinds_there(
    cli, serve, server, worked, project, monkeypatch, is_served, inside
):
    server.stop()
    if is_served:
        serve(workspace_roots=[project])
    moved = project.rename(project.with_name("renamed"))
    monkeypatch.chdir(moved / inside)

    assert cli("rewind", "--yes").err.count(f"has moved to {moved}, and 1 session with it") == 1
    assert not (moved / "new.txt").exists()
    listed = cli("sessions", "--json")
    assert ([each["workspace"] for each in listed.json["data"]], listed.err) == ([str(moved)], "")


def test_a_new_folder_at_the_old_path_takes_no_session(cli, worked, project, monkeypatch):
    moved = project.rename(project.with_name("renamed"))
    project.mkdir()
    monkeypatch.chdir(moved)
    assert worked.id[:12] in cli("sessions", "--here").out


@pytest.mark.parametrize("inside", [".", "pkg/deep"])
def test_a_named_session_is_found_from_above_or_below_its_folder(
    cli, server, provider, here, monkeypatch, inside
):
    (here / "pkg/deep").mkdir(parents=True)
    session = Session.create(server, here / "pkg", approval="auto")
    turn(provider, session, "echo new > new.txt")
    moved = here.rename(here.with_name("renamed"))
    monkeypatch.chdir(moved / inside)
    cli("rewind", session.id, "--yes")
    assert [path.name for path in (moved / "pkg").iterdir()] == ["deep"]


def test_a_worktree_merges_into_the_renamed_folder(cli, server, provider, worked, project, monkeypatch):
    fork = Session(server, cli("fork", "--worktree", "--json").json)
    turn(provider, fork, "echo more > more.txt")
    moved = project.rename(project.with_name("renamed"))
    monkeypatch.chdir(moved)
    cli("merge", fork.id, "--yes")
    assert (moved / "more.txt").exists()
    assert git(Path(fork.get()["workspace"]), "branch", "--show-current").startswith("respool/")


def test_a_remote_server_keeps_to_its_roots(cli, serve, server, worked, project, monkeypatch):
    server.stop()
    narrow = serve(workspace_roots=[project])
    monkeypatch.chdir(project.rename(project.with_name("renamed")))
    said = cli("show", "--url", narrow.url, env={"RESPOOL_TOKEN": TOKEN}, status=1).err
    assert ("cannot follow" in said, "--workspace-root" in said) == (True, True)
    assert narrow.get(worked.path)["workspace"] == str(project)


def test_a_copy_is_told_where_it_was(cli, worked, project, monkeypatch):
    copy = shutil.copytree(project, project.with_name("copy"))
    monkeypatch.chdir(copy)
    assert "sessions relocate --from" in cli("rewind", "--yes", status=1).err
    assert "still there" in cli("sessions", "relocate", "--from", project, status=1).err
    shutil.rmtree(project)
    assert "sessions relocate --from" in cli("rewind", worked.id, "--yes", status=1).err
    assert "No session works in" in cli("sessions", "relocate", "--from", "../typo", status=1).err
    assert cli("sessions", "relocate", "--from", "../project", "--json").json["data"] == [worked.id]
    cli("rewind", "--yes")
    assert not (copy / "new.txt").exists()


def test_a_fork_says_how_to_bring_a_folder_that_is_gone_here(cli, server, worked, project, monkeypatch):
    copy = shutil.copytree(project, project.with_name("copy"))
    monkeypatch.chdir(copy)
    shutil.rmtree(project)
    made = cli("fork", worked.id, "--agent", "pi")
    cli(*made.suggested("If the current folder is that project"))
    assert server.get(f"/api/sessions/{made.out.strip()}")["workspace"] == str(copy)
