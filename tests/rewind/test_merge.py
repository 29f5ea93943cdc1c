"""Forks in worktrees of their own, and bringing their work back."""

import shutil
from pathlib import Path

import pytest

from tests.rewind.support import (
    fill,
    git,
    paths,
    prompts,
    reasons,
    refusal,
    repository,
    start_of,
    state_of,
    texts,
    turn,
    work_tree,
)
from tests.support.native import Session, error_of

LINES = "".join(f"{number}\n" for number in range(1, 10))
STUCK_REBASE = (
    "git checkout -qb other; echo 2 > a; git commit -qam Other; "
    "git checkout -q -; echo 3 > a; git commit -qam Own; git rebase other || true"
)


@pytest.fixture(params=["git", "plain"])
def parent(request, serve, folder):
    """Its server's only root is the project, as after a plain `respool serve` there."""
    files = {".gitignore": ".env\nnode_modules\n", "lines": LINES, "old": "1\n"}
    repository(folder, files) if request.param == "git" else fill(folder, files)
    fill(folder, {".env": "X=1\n", "uncommitted": "1\n", "node_modules/p": ""})
    return Session.create(serve(workspace_roots=[folder]), folder, approval="auto")


def fork_of(parent, **body):
    made = parent.do("/fork", worktree=True, **body)
    return Session(parent.server, made), Path(made["workspace"])


def files_in(folder):
    return {
        path: text
        for path, (mode, text) in work_tree(folder).items()
        if mode[0] == "-" and path not in (".git", "node_modules/p")
    }


def unmerged(fork):
    """The paths for which deleting a fork is refused."""
    reply = fork.server.http.delete(fork.path)
    assert error_of(reply) == (409, "unmerged_work")
    return reply.json()["error"]["paths"]


def test_a_worktree_has_the_uncommitted_and_the_ignored_files(parent, folder):
    fork, worktree = fork_of(parent)
    assert files_in(worktree) == files_in(folder)
    assert not (worktree / "node_modules").exists()
    if branch := fork.get()["worktree"]["branch"]:
        assert git(worktree, "status", "--porcelain", "--branch") == f"## {branch}\n?? uncommitted"
        assert str(worktree) in git(folder, "worktree", "list")
    assert bool(branch) == (folder / ".git").exists()


def test_a_merge_joins_both_sides_tells_the_model_and_is_undone(parent, provider, folder):
    fork, _ = fork_of(parent, title="Try it")
    turn(provider, fork, "sed -i s/1/one/ lines; rm old; mkdir d; echo 1 > d/new; echo X=zq > .env")
    turn(provider, parent, "sed -i s/9/nine/ lines")
    before = state_of(folder)
    preview = fork.do("/merge", dry_run=True)
    assert (paths(preview["files"]), state_of(folder)) == ([".env", "d/new", "lines", "old"], before)
    assert "-1\n+one" in str(preview["files"][2]["patch"]) and "zq" not in str(preview)

    done = fork.do("/merge")
    assert done["session_id"] == parent.id
    merged = files_in(folder)
    assert (merged["lines"].split()[::8], merged[".env"], "old" in merged) == (
        [b"one", b"nine"],
        b"X=zq\n",
        False,
    )
    assert fork.do("/merge")["files"] == []
    turn(provider, parent, "true")
    assert ['"Try it"' in each and "- deleted old" in each for each in prompts(parent)] == [
        False,
        True,
        False,
    ]
    assert "- added d/new" in provider.requests[-1].text

    parent.rewind(done["undo_checkpoint_id"])
    assert (state_of(folder), len(prompts(parent))) == (before, 1)
    fork.do("/merge")
    assert files_in(folder) == merged


def test_a_second_merge_brings_only_what_is_new(parent, provider, folder):
    fork, _ = fork_of(parent)
    turn(provider, fork, "sed -i s/1/one/ lines")
    fork.do("/merge")
    turn(provider, parent, "sed -i s/one/uno/ lines")
    turn(provider, fork, "sed -i s/9/nine/ lines")
    fork.do("/merge")
    assert texts(folder / "node_modules") and files_in(folder)["lines"].split()[::8] == [b"uno", b"nine"]
    parent.rewind(start_of(parent))
    assert files_in(folder)["lines"] == LINES.encode()


@pytest.mark.parametrize(("policy", "kept"), [("skip", b"parent"), ("overwrite", b"fork")])
def test_changes_that_collide(parent, provider, folder, policy, kept):
    fork, _ = fork_of(parent)
    turn(provider, fork, "sed -i s/1/fork/ lines; echo 1 > new")
    fill(folder, {"lines": LINES.replace("1", "parent")})
    before = state_of(folder)
    error = refusal(fork, "/merge")
    assert (error["code"], reasons(error), state_of(folder)) == (
        "merge_conflict",
        {"lines": "changed_since"},
        before,
    )
    done = fork.do("/merge", on_conflict=policy)
    assert (files_in(folder)["lines"].split()[0], "new" in files_in(folder)) == (kept, True)
    assert paths(fork.do("/merge", dry_run=True)["conflicts"]) == (["lines"] if policy == "skip" else [])
    parent.rewind(done["undo_checkpoint_id"])
    assert state_of(folder) == before


def test_after_a_skip_only_the_skipped_paths_are_still_to_be_merged(parent, provider, folder):
    fill(folder, {"d/kept": "1\n", "d/gone": "1\n"})
    fork, _ = fork_of(parent)
    turn(provider, fork, "rm -r d; echo 1 > new; echo 2 > old")
    fill(folder, {"d/kept": "parent\n"})
    fork.do("/merge", on_conflict="skip")
    assert unmerged(fork) == ["d/kept"]

    turn(provider, fork, "echo 2 >> new; echo 1 > old")
    done = fork.do("/merge", on_conflict="skip")
    assert (paths(done["files"]), paths(done["conflicts"])) == (["new", "old"], ["d/kept"])
    assert (files_in(folder)["new"], files_in(folder)["old"]) == (b"1\n2\n", b"1\n")
    fork.do("/merge", on_conflict="overwrite")
    assert not (folder / "d").exists()
    assert parent.server.http.delete(fork.path).status_code == 200


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("mkdir d; truncate -s 60M d/model.bin", "d/model.bin"),
        ("truncate -s 12M .env", ".env"),
        ("git init -q lib; echo 1 > lib/a", "lib/.git"),
    ],
)
def test_what_a_merge_cannot_bring_along_is_still_unmerged(parent, provider, command, path):
    fork, _ = fork_of(parent)
    turn(provider, fork, f"echo 1 > new; mkdir node_modules; {command}")
    assert path in fork.do("/merge")["uncovered"]
    assert unmerged(fork) == [path]
    turn(provider, fork, "echo 2 > new")
    assert fork.do("/merge")["uncovered"] == [path]
    assert unmerged(fork) == [path]


def test_deleting_a_fork_removes_its_worktree_but_asks_about_unmerged_work(parent, provider, folder):
    fork, worktree = fork_of(parent)
    turn(provider, fork, "echo 1 > new; mkdir node_modules")
    refused = parent.server.http.delete(fork.path)
    assert (refused.status_code, refused.json()["error"]["code"], worktree.exists()) == (
        409,
        "unmerged_work",
        True,
    )
    fork.do("/merge")
    assert (parent.server.http.delete(fork.path).json()["branch"], worktree.exists()) == (None, False)

    fork, worktree = fork_of(parent)
    fill(worktree, {"by hand": ""})
    assert parent.server.http.delete(fork.path).status_code == 409
    assert (parent.server.http.delete(fork.path, params={"force": True}).status_code, worktree.exists()) == (
        200,
        False,
    )
    if (folder / ".git").exists():
        assert (
            git(folder, "branch", "--format=%(refname:short)"),
            len(git(folder, "worktree", "list").splitlines()),
        ) == ("main", 1)


def test_a_worktree_stays_for_another_session_in_it_and_clean_up_leaves_it(parent, provider):
    fork, worktree = fork_of(parent)
    second = Session(parent.server, fork.do("/fork"))
    turn(provider, second, "echo 1 > new")
    assert paths(second.do("/merge", dry_run=True)["files"]) == ["new"]
    parent.server.do("/api/gc", max_bytes=1, enforce=True)
    assert (parent.server.http.delete(fork.path).status_code, (worktree / "new").exists()) == (200, True)


def test_the_last_session_in_a_worktree_asks_about_the_work_of_the_first(parent, provider):
    fork, _ = fork_of(parent)
    turn(provider, fork, "echo 1 > new")
    second = Session(parent.server, fork.do("/fork"))
    assert parent.server.http.delete(fork.path).status_code == 200
    assert unmerged(second) == ["."]


def test_a_fork_s_commits_keep_their_branch(server, provider, folder):
    repository(folder, {"a": "1"})
    parent = Session.create(server, folder, approval="auto")
    first = turn(provider, parent, "echo 2 > a")
    turn(provider, parent, "git commit -qam Second")
    fork, worktree = fork_of(parent, checkpoint_id=first["checkpoint_id"])
    assert (git(worktree, "log", "--format=%s"), git(worktree, "status", "--porcelain")) == ("First", " M a")
    undo = fork.rewind(start_of(parent))["undo_checkpoint_id"]
    assert git(worktree, "status", "--porcelain") == ""
    fork.rewind(undo)
    turn(provider, fork, "git commit -qam Theirs")
    assert git(folder, "log", "-1", "--format=%s", server.http.delete(fork.path).json()["branch"]) == "Theirs"


@pytest.mark.parametrize("side", ["parent", "fork"])
def test_a_rebase_in_progress_is_a_conflict(server, provider, folder, side):
    repository(folder, {"a": "1\n", "b": "1\n"})
    parent = Session.create(server, folder, approval="auto")
    fork, _ = fork_of(parent)
    rebasing = parent if side == "parent" else fork
    turn(provider, rebasing, STUCK_REBASE)
    turn(provider, fork, "echo 2 > b")
    before = work_tree(folder)
    error = refusal(fork, "/merge")
    assert (error["code"], reasons(error)) == ("merge_conflict", {".git": "git_in_progress"})
    assert error["message"].startswith(f"A rebase is in progress in the {side}.")
    assert (fork.do("/merge", on_conflict="skip")["files"], work_tree(folder)) == ([], before)


def test_unmerged_paths_in_the_parent_are_a_conflict(server, provider, folder):
    repository(folder, {"a": "1\n", "b": "1\n"})
    parent = Session.create(server, folder, approval="auto")
    fork, _ = fork_of(parent)
    turn(provider, parent, "echo 2 > a; git stash -q; echo 3 > a; git commit -qam Three; git stash pop")
    turn(provider, fork, "echo 2 > b")
    assert reasons(refusal(fork, "/merge")) == {".git": "git_in_progress"}


def test_what_is_forced_into_a_rebase_can_be_merged_again_after_an_abort(server, provider, folder):
    repository(folder, {"a": "1\n", "b": "1\n"})
    parent = Session.create(server, folder, approval="auto")
    fork, _ = fork_of(parent)
    turn(provider, parent, STUCK_REBASE)
    turn(provider, fork, "echo 2 > b")
    assert paths(fork.do("/merge", on_conflict="overwrite")["files"]) == ["b"]
    git(folder, "rebase", "--abort")
    assert unmerged(fork) == ["b"]
    fork.do("/merge")
    assert (folder / "b").read_text() == "2\n"


def test_a_workspace_below_the_top_of_its_repository(server, provider, folder):
    repository(folder, {"a": "1", "pkg/b": "1"})
    fork, workspace = fork_of(Session.create(server, folder / "pkg", approval="auto"))
    turn(provider, fork, "cat ../a ../a > b; echo 2 > ../a")
    assert (workspace.name, fork.do("/merge")["uncovered"], (folder / "pkg/b").read_text()) == (
        "pkg",
        ["../a"],
        "11",
    )
    assert server.http.delete(fork.path).status_code == 409


def test_hand_edits_beside_the_workspace_are_unmerged_work(server, provider, folder):
    repository(folder, {"a": "1", "pkg/b": "1"})
    parent = Session.create(server, folder / "pkg", approval="auto")
    untouched, _ = fork_of(parent)
    fork, workspace = fork_of(parent)
    assert server.http.delete(untouched.path).status_code == 200
    fill(workspace.parent, {"a": "2", "new": "1"})
    assert unmerged(fork) == ["../a", "../new"]
    shutil.rmtree(workspace)
    assert {"../a", "../new"} <= set(unmerged(fork))


@pytest.mark.parametrize("has_commits", [True, False])
def test_commits_on_a_detached_head_get_a_branch(server, folder, has_commits):
    repository(folder, {"a": "1"})
    fork, worktree = fork_of(Session.create(server, folder))
    git(worktree, "checkout", "-q", "--detach")
    if has_commits:
        git(worktree, "commit", "-q", "--allow-empty", "-m", "Detached")
    branch = server.http.delete(fork.path).json()["branch"]
    if has_commits:
        assert git(folder, "log", "-1", "--format=%s", branch) == "Detached"
    else:
        assert (branch, git(folder, "branch")) == (None, "* main")


def test_a_submodule_is_a_repository_in_a_worktree_too(server, provider, folder, tmp_path):
    repository(tmp_path / "library", {"s": "1\n"})
    repository(folder, {"a": "1"})
    git(folder, "-c", "protocol.file.allow=always", "submodule", "add", str(tmp_path / "library"), "sub")
    git(folder, "commit", "-qm", "Second")
    parent = Session.create(server, folder, approval="auto")
    fork, worktree = fork_of(parent)
    git(worktree, "submodule", "update", "--init")
    assert (git(worktree, "status", "--porcelain"), git(folder, "status", "--porcelain")) == ("", "")

    turn(provider, fork, "echo 2 > sub/s")
    assert git(worktree, "status", "--porcelain") == " M sub"
    done = fork.do("/merge")
    assert (paths(done["files"]), done["uncovered"]) == (["sub/s"], [])
    assert (server.http.delete(fork.path).status_code, worktree.exists()) == (200, False)
    assert git(folder / "sub", "status", "--porcelain") == " M s"


def test_commits_in_a_nested_repository_are_unmerged_work(parent, provider, folder):
    repository(folder / "lib", {"a": "1\n"})
    fork, worktree = fork_of(parent)
    assert git(worktree / "lib", "log", "--format=%s") == "First"
    turn(
        provider,
        fork,
        "cd lib; echo 2 > a; git -c user.name=T -c user.email=t@example.com commit -qam Second",
    )
    assert paths(fork.do("/merge")["files"]) == ["lib/a"]
    assert unmerged(fork) == ["lib/.git"]


def test_what_cannot_be_merged_says_why(server, session, folder):
    same_folder = Session(server, session.do("/fork"))
    for each in (session, same_folder):
        assert error_of(each.post("/merge")) == (400, "nothing_to_merge")
    assert session.post("/fork", worktree=True, workspace=str(folder)).json()["error"]["param"] == "worktree"
    assert Session.create(server).post("/fork", worktree=True).json()["error"]["param"] == "worktree"
    fork, _ = fork_of(session)
    server.http.delete(session.path)
    assert refusal(fork, "/merge")["code"] == "parent_deleted"
