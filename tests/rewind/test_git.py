"""What a rewind says of branches and commits, and what it does to them when it is asked to."""

import shlex
import shutil

import pytest

from tests.rewind.support import fill, git, reasons, refusal, repository, start_of, turn, work_tree
from tests.support.native import Session

COMMIT = "echo 2 > a && echo 1 > new && git add -A && git commit -qm Second"


@pytest.fixture
def first(folder):
    """The commit of `main`, beside which there is a branch `release`."""
    commit = repository(folder, {"a": "1\n", "b": "1\n"})
    git(folder, "checkout", "-qb", "release")
    fill(folder, {"a": "release\n", "notes": "1\n"})
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Release")
    git(folder, "checkout", "-q", "main")
    return commit


@pytest.fixture
def session(first, server, folder):
    return Session.create(server, folder, approval="auto")


def standing(folder):
    """All that git shows of where it is."""
    questions = (
        ["status", "--porcelain", "--branch"],
        ["rev-parse", "HEAD"],
        ["for-each-ref", "refs/heads"],
        ["diff", "--cached"],
        ["stash", "list", "--format=%H %gs"],
    )
    return work_tree(folder), [git(folder, *each) for each in questions]


def test_a_turn_that_leaves_git_alone_says_nothing_of_it(provider, session):
    turn(provider, session, "echo 2 > a; git status")
    done = session.rewind(start_of(session))
    assert (done["git"], done["uncovered"]) == (None, [])


def test_a_change_of_branch_is_a_conflict_that_names_both(provider, session, folder):
    turn(provider, session, "git checkout -q release")
    after = standing(folder)
    error = refusal(session, "/rewind", checkpoint_id=start_of(session))
    assert (error["code"], reasons(error)) == ("rewind_conflict", {".git": "git_branch"})
    assert "release" in error["message"] and "main" in error["message"]
    session.rewind(start_of(session), on_conflict="skip")
    assert standing(folder) == after


@pytest.mark.parametrize(
    "commands",
    [
        ["git checkout -q release"],
        [COMMIT],
        [COMMIT, "echo 3 > a && git commit -qam Third"],
        [f"{COMMIT} && git checkout -q release"],
        ["git checkout -q release", COMMIT],
        ["git commit -q --allow-empty -m Empty"],
        ["echo 2 > a && git commit -q --amend -am Other"],
        ["git checkout -q --detach", COMMIT],
        [f"{COMMIT} && echo 3 > a && git add a"],
    ],
    ids=" ; ".join,
)
def test_restore_goes_back_and_is_undone_with_the_rewind(provider, session, folder, commands):
    before = standing(folder)
    for command in commands:
        turn(provider, session, command)
    after = standing(folder)
    done = session.rewind(start_of(session), git="restore")
    assert (standing(folder), done["git"]["repositories"][0]["restored"]) == (before, True)
    git(folder, "reflog", "expire", "--expire=now", "--all")
    git(folder, "gc", "-q", "--prune=now")
    undone = session.rewind(done["undo_checkpoint_id"])
    assert standing(folder) == after
    session.rewind(undone["undo_checkpoint_id"])
    assert standing(folder) == before


def test_a_commit_stays_by_default_which_is_said_and_can_still_be_changed(provider, session, folder, first):
    turn(provider, session, COMMIT)
    second = git(folder, "rev-parse", "HEAD")
    told = {"path": ".", "branch": "main", "commit": second, "target_branch": "main", "target_commit": first}
    told |= {"commits": [{"id": second, "subject": "Second"}], "stashes": [], "restored": False}
    for dry_run in (True, False):
        assert session.rewind(start_of(session), dry_run=dry_run)["git"] == {"repositories": [told]}
    assert git(folder, "rev-parse", "HEAD") == second
    done = session.rewind(start_of(session), git="restore")
    assert (git(folder, "rev-parse", "HEAD"), git(folder, "status", "--porcelain")) == (first, "")
    session.rewind(done["undo_checkpoint_id"])
    assert git(folder, "rev-parse", "HEAD") == second


def push(folder):
    git(folder, "init", "-q", "--bare", "../remote.git")
    git(folder, "remote", "add", "origin", "../remote.git")
    git(folder, "push", "-q", "origin", "main")


@pytest.mark.parametrize(
    ("command", "by_hand", "reason"),
    [
        (COMMIT, push, "git_pushed"),
        (COMMIT, lambda folder: git(folder, "commit", "-q", "--allow-empty", "-m", "Mine"), "git_not_ours"),
        ("git merge -q --ff-only release", lambda folder: None, "git_not_ours"),
        ("echo 2 > b", lambda folder: git(folder, "checkout", "-q", "release"), "git_branch"),
        (
            "git checkout -q release",
            lambda folder: git(folder, "worktree", "add", "-q", "../other", "main"),
            "git_blocked",
        ),
        (f"{COMMIT} && (git merge release || true)", lambda folder: None, "git_in_progress"),
        (f"{COMMIT} && (git rebase release || true)", lambda folder: None, "git_in_progress"),
    ],
)
def test_restore_drops_nothing_that_is_not_the_session_s_own(
    provider, session, folder, command, by_hand, reason
):
    turn(provider, session, command)
    by_hand(folder)
    after, head = standing(folder), git(folder, "rev-parse", "HEAD")
    assert (
        reasons(refusal(session, "/rewind", checkpoint_id=start_of(session), git="restore"))[".git"] == reason
    )
    assert standing(folder) == after
    session.rewind(start_of(session), git="restore", on_conflict="overwrite")
    assert git(folder, "rev-parse", "HEAD") == head


def test_a_switch_before_the_turn_is_no_conflict(provider, session, folder):
    git(folder, "checkout", "-q", "release")
    before = standing(folder)
    turn(provider, session, "echo 2 > a")
    assert (session.rewind(start_of(session))["git"], standing(folder)) == (None, before)


def test_what_the_user_staged_stays_staged(provider, session, folder):
    turn(provider, session, COMMIT)
    fill(folder, {"b": "mine\n"})
    git(folder, "add", "b")
    session.rewind(start_of(session), git="restore")
    assert git(folder, "status", "--porcelain") == "M  b"


def test_a_stash_that_a_turn_made_is_named(provider, session, folder):
    fill(folder, {"a": "work\n"})
    turn(provider, session, "git stash push -qm Mine")
    [told] = session.rewind(start_of(session))["git"]["repositories"]
    assert (told["stashes"], (folder / "a").read_text()) == (
        [{"id": "stash@{0}", "subject": "On main: Mine"}],
        "work\n",
    )


def restore_and_undo(provider, session, folder, command):
    """Check that a turn is taken back, then brought back, then taken back again. Returns the first result."""
    before = standing(folder)
    turn(provider, session, command)
    after = standing(folder)
    done = session.rewind(start_of(session), git="restore")
    assert standing(folder) == before
    undone = session.rewind(done["undo_checkpoint_id"])
    assert standing(folder) == after
    session.rewind(undone["undo_checkpoint_id"])
    assert standing(folder) == before
    return done


@pytest.mark.parametrize("command", ["git rebase -q main", "git merge -q --no-edit main"])
def test_a_commit_that_stays_on_another_branch_is_not_dropped(provider, first, server, folder, command):
    fill(folder, {"b": "2\n"})
    git(folder, "commit", "-qam", "Later")
    push(folder)
    git(folder, "checkout", "-q", "release")
    restore_and_undo(provider, Session.create(server, folder, approval="auto"), folder, command)


def test_a_commit_by_hand_between_two_turns_is_not_dropped(provider, session, folder):
    turn(provider, session, COMMIT)
    git(folder, "commit", "-q", "--allow-empty", "-m", "Mine")
    turn(provider, session, "git commit -q --allow-empty -m Third")
    error = refusal(session, "/rewind", checkpoint_id=start_of(session), git="restore")
    assert reasons(error) == {".git": "git_not_ours"}


def test_the_rewind_of_a_renamed_branch_is_undone(provider, session, folder):
    turn(provider, session, "git branch -m trunk")
    after = standing(folder)
    done = session.rewind(start_of(session), git="restore")
    assert git(folder, "branch", "--show-current") == "main"
    session.rewind(done["undo_checkpoint_id"])
    assert standing(folder) == after


def test_unmerged_paths_are_a_conflict(provider, session, folder):
    fill(folder, {"a": "work\n"})
    git(folder, "stash", "-q")
    turn(provider, session, f"{COMMIT}; git stash pop; true")
    after = standing(folder)
    preview = session.rewind(start_of(session), git="restore", dry_run=True)
    error = refusal(session, "/rewind", checkpoint_id=start_of(session), git="restore")
    assert reasons(preview) == reasons(error) == {".git": "git_in_progress"}
    assert standing(folder) == after


def codes(result):
    return [each["code"] for each in result["warnings"]]


def follow_advice(folder, result):
    """Run the command that each warning ends with."""
    for warning in result["warnings"]:
        git(folder, *shlex.split(warning["message"].rpartition(": git ")[2]))


def stash(folder, *texts):
    for text in texts:
        fill(folder, {"a": f"{text}\n"})
        git(folder, "stash", "push", "-qm", f"It's {text}")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("git stash pop", "git_stash_deleted"),
        ("git stash drop", "git_stash_deleted"),
        ("git branch -D release", "git_branch_deleted"),
    ],
)
def test_what_a_turn_deleted_in_git_is_named_with_the_way_back(provider, session, folder, command, code):
    stash(folder, "work")
    before = standing(folder)
    turn(provider, session, command)
    preview = session.rewind(start_of(session), dry_run=True)
    done = session.rewind(start_of(session))
    assert (codes(done), done["warnings"]) == ([code], preview["warnings"])
    follow_advice(folder, done)
    assert standing(folder) == before


@pytest.mark.parametrize("command", ["git stash pop", "git stash clear", "git branch -D release"])
def test_restore_puts_back_what_a_turn_deleted_in_git(provider, session, folder, command):
    stash(folder, "older", "newer")
    assert set(codes(restore_and_undo(provider, session, folder, command))) == {"git_put_back"}


def test_what_the_turns_both_made_and_deleted_is_not_missed(provider, session, folder):
    before = standing(folder)
    turn(provider, session, "echo 2 > a && git stash -q && git branch spare")
    turn(provider, session, "git stash pop && git branch -D spare")
    assert (codes(session.rewind(start_of(session), git="restore")), standing(folder)) == ([], before)


def test_what_only_fell_off_the_recorded_lists_is_not_deleted(provider, session, folder):
    stash(folder, "oldest")
    stashes = "for n in $(seq 20); do echo $n > b; echo >> b; git stash -q; done"
    branches = "for n in $(seq 50); do git branch a$n release; done"
    turn(provider, session, f"{stashes}; {branches}")
    assert codes(session.rewind(start_of(session))) == []


@pytest.mark.parametrize("more", ["git worktree add -q --detach ../other", "git branch release/next"])
def test_a_branch_that_may_not_be_put_back_is_named(provider, session, folder, more):
    turn(provider, session, f"git branch -D release && {more}")
    after = standing(folder)
    done = session.rewind(start_of(session), git="restore")
    assert (codes(done), standing(folder)) == (["git_branch_deleted"], after)


STAGE = "echo 1 > n && git add n && git mv a c"


@pytest.mark.parametrize("inner", ["", "pkg"])
def test_what_a_turn_staged_is_named_while_it_stays(provider, first, server, folder, inner):
    fill(folder, {"pkg/a": "1\n"})
    git(folder, "add", "pkg")
    git(folder, "commit", "-qm", "Package")
    fill(folder, {"b": "mine\n"})
    git(folder, "add", "b")
    session, before = Session.create(server, folder / inner, approval="auto"), standing(folder)
    turn(provider, session, STAGE)
    preview = session.rewind(start_of(session), dry_run=True)
    done = session.rewind(start_of(session))
    assert (codes(done), done["warnings"]) == (["git_staged"], preview["warnings"])
    follow_advice(folder / inner, done)
    assert standing(folder) == before


@pytest.mark.parametrize(
    "command",
    [STAGE, "git add -u", "git reset -q", "git checkout -q b", "git commit -qm Yours", "git rm -qf b"],
)
def test_restore_brings_back_what_was_staged_before_the_turn(provider, session, folder, command):
    fill(folder, {"b": "staged\n"})
    git(folder, "add", "b")
    fill(folder, {"b": "not staged\n"})
    assert codes(restore_and_undo(provider, session, folder, command)) == []


def test_restore_and_its_undo_leave_what_was_staged_by_hand(provider, session, folder):
    turn(provider, session, STAGE)
    fill(folder, {"b": "mine\n", "planned": "1\n"})
    git(folder, "add", "--intent-to-add", "planned")
    done = session.rewind(start_of(session), git="restore")
    git(folder, "add", "b")
    session.rewind(done["undo_checkpoint_id"])
    assert git(folder, "status", "--porcelain").splitlines() == ["M  b", "R  a -> c", "A  n", " A planned"]


@pytest.mark.parametrize("command", ["echo 22 > a", "touch $(seq 201) && git add -A"])
def test_staging_that_restore_cannot_take_back_is_named(provider, session, folder, command):
    turn(provider, session, command)
    git(folder, "add", "-A")
    assert codes(session.rewind(start_of(session), git="restore")) == ["git_staged"]


@pytest.mark.parametrize("joiner", [" && ", "\n"], ids=["in one turn", "in two"])
def test_a_commit_in_a_repository_that_was_moved_is_named(provider, first, server, folder, joiner):
    (folder / "lib").mkdir()
    repository(folder / "lib", {"a": "lib\n"})
    session, before = Session.create(server, folder, approval="auto"), standing(folder / "lib")
    for command in joiner.join(["mv lib vendor", f"(cd vendor && {COMMIT})"]).splitlines():
        turn(provider, session, command)
    done = session.rewind(start_of(session), git="restore")
    [told] = done["git"]["repositories"]
    assert (told["path"], told["commits"][0]["subject"], told["restored"]) == ("lib", "Second", False)
    assert codes(done) == ["git_repository_moved"]
    follow_advice(folder, done)
    assert standing(folder / "lib") == before


def test_a_deleted_stash_that_git_has_collected_is_named(provider, session, folder):
    stash(folder, "work")
    turn(provider, session, "git stash drop && git gc -q --prune=now")
    [warning] = session.rewind(start_of(session), git="restore")["warnings"]
    assert "no longer has" in warning["message"]


def test_the_first_commit_of_a_repository(provider, server, folder):
    repository(folder, {})
    git(folder, "update-ref", "-d", "HEAD")
    session = Session.create(server, folder, approval="auto")
    turn(provider, session, COMMIT)
    session.rewind(start_of(session), git="restore")
    assert git(folder, "status", "--porcelain", "--branch") == "## No commits yet on main"


def test_a_submodule_goes_back_too(provider, first, server, folder, tmp_path):
    (tmp_path / "lib").mkdir()
    repository(tmp_path / "lib", {"a": "1\n"})
    git(folder, "-c", "protocol.file.allow=always", "submodule", "add", "-q", "../lib")
    git(folder, "commit", "-qm", "Lib")
    session = Session.create(server, folder, approval="auto")
    before = standing(folder), standing(folder / "lib")
    turn(
        provider,
        session,
        "cd lib && echo 2 > a && git -c user.name=T -c user.email=t@example.com commit -qam Inner;"
        "cd .. && git commit -qam Outer",
    )
    done = session.rewind(start_of(session), git="restore")
    assert [each["path"] for each in done["git"]["repositories"]] == [".", "lib"]
    assert (standing(folder), standing(folder / "lib")) == before


def test_a_branch_that_differs_beyond_the_workspace_is_not_switched(provider, first, server, folder):
    fill(folder, {"pkg/c": "1"})
    session = Session.create(server, folder / "pkg", approval="auto")
    turn(provider, session, "git checkout -q release")
    assert reasons(refusal(session, "/rewind", checkpoint_id=start_of(session), git="restore")) == {
        "../.git": "git_blocked"
    }


def test_if_git_fails_the_files_are_put_back(provider, session, folder):
    turn(provider, session, COMMIT)
    after = standing(folder)
    (folder / ".git/refs/heads/main.lock").touch()
    assert refusal(session, "/rewind", checkpoint_id=start_of(session), git="restore")["code"] == "git_failed"
    assert standing(folder) == after


def test_the_workspace_s_config_starts_no_program(provider, first, server, folder, tmp_path):
    session = Session.create(server, folder, approval="auto")
    turn(provider, session, COMMIT)
    fill(
        folder,
        {
            ".gitignore": "x",
            "x": "",
            ".git/hooks/reference-transaction": f"#!/bin/sh\ntouch {tmp_path}/ran\n",
        },
    )
    (folder / ".git/hooks/reference-transaction").chmod(0o755)
    git(folder, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    session.rewind(start_of(session), git="restore")
    assert not (tmp_path / "ran").exists()


def test_without_the_program_the_files_still_go_back(provider, first, server, folder, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for program in ("bash", "sh"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    session = Session.create(server, folder, approval="auto")
    turn(provider, session, "echo 2 > a")
    assert (session.rewind(start_of(session), git="restore")["git"], (folder / "a").read_text()) == (
        None,
        "1\n",
    )
