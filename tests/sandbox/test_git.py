"""Neither the user's git nor the server's is led astray by what a sandboxed command does to `.git`."""

import subprocess
from pathlib import Path

import pytest

from respool.processes.sandbox.git_guard import GitGuard
from tests.sandbox.test_shell import git, outcomes, warnings
from tests.support.helpers import eventually
from tests.support.native import Session, error_of, shell

pytestmark = pytest.mark.sandbox

OTHER_CONFIG = "git init -q --bare e && git -C e config alias.planted log && echo ../e > .git/commondir"


def sh(folder, script):
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True, capture_output=True)


def set_aside(project):
    found = (project / ".git").rglob("*.set-aside-*")
    return sorted(str(each.relative_to(project / ".git")).partition(".set-aside-")[0] for each in found)


def test_a_commondir_is_set_aside_after_a_command_a_stop_and_a_background_process(
    session, project, provider, run
):
    [(_, told)] = run(session, f"{OTHER_CONFIG} && git config alias.planted")
    assert (told.startswith("log\n"), "commondir was renamed" in told) == (True, True)
    assert (warnings(run.last), git(project, "config alias.planted")) == (["sandbox_git_set_aside"], "")

    run(session, "mkfifo /tmp/go; (cat /tmp/go; echo ../e > .git/commondir) &", "echo > /tmp/go")
    eventually(lambda: set_aside(project) == ["commondir"] * 2)

    provider.script(shell("echo ../e > .git/commondir; sleep 60"))
    stuck = session.start("go")
    eventually((project / ".git/commondir").exists)
    assert (warnings(stuck.stop()), set_aside(project)) == (["sandbox_git_set_aside"], ["commondir"] * 3)


def test_ordinary_work_is_left_alone(session, project, run):
    sh(project, "echo staged > staged; git add staged")
    work = """set -e; git stash -q; git checkout -qb side; git commit -qm Side --allow-empty; git checkout -q -
        git stash pop -q; git commit -qm Main; git checkout -q side; git rebase -q -; git worktree add -q /tmp/tree"""
    assert (outcomes(run(session, work)), warnings(run.last), set_aside(project)) == (["ok"], [], [])
    assert git(project, "log --format=%s") == "Side\nMain\nStart\n"


def test_of_what_appears_meanwhile_only_what_could_run_a_program_is_set_aside(project, tmp_path):
    sh(tmp_path, "git clone -q project other")
    guard = GitGuard(project)
    sh(
        project,
        """git config alias.mine log; touch .git/hooks/pre-commit; git sparse-checkout set docs
        git worktree add -q ../a; git worktree add -q ../b
        for name in one group/two; do git -c protocol.file.allow=always submodule add -q ../other docs/$name; done""",
    )
    assert guard.report() is None
    sh(
        project,
        """git config --worktree core.fsmonitor planted; git -C ../a config --worktree core.worktree ~
        echo ../../../e > .git/worktrees/b/commondir; cd .git/modules/docs; touch HEAD one/hooks/post-checkout
        printf '[core] fsmonitor = planted\\n' >> group/two/config; ln -s ../../../../other/.git linked""",
    )
    assert "and 1 more" in guard.report()
    assert set_aside(project) == [
        "config.worktree",
        "modules/docs/group/two/config",
        "modules/docs/linked",
        "modules/docs/one/hooks",
        "worktrees/a/config.worktree",
        "worktrees/b/commondir",
    ]
    assert (guard.report(), set_aside(tmp_path / "other")) == (None, [])
    assert "planted" in next(project.glob(".git/config.worktree.set-aside-*")).read_text()


def test_the_server_does_not_follow_a_git_folder_to_a_hidden_repository(server, project, tmp_path, run):
    sh(project, "git commit -qm Secret --allow-empty")
    branch, commit = git(project, "branch --show-current").strip(), git(project, "rev-parse HEAD").strip()
    (tmp_path / "plain").mkdir()
    plain = Session.create(server, tmp_path / "plain", approval="auto", sandbox="workspace")
    borrow = f"echo {project}/.git/objects > objects/info/alternates && echo {commit} > refs/heads/{branch}"
    forge = f"echo gitdir: {project}/.git > .git && git init -q nested && cd nested/.git && {borrow}"
    assert outcomes(run(plain, forge)) == ["ok"]
    before = run.last["checkpoint_id"]
    copy = Path(plain.do("/fork", worktree=True)["workspace"])
    assert ([*copy.rglob("README")], [*copy.rglob(".git")]) == ([], [])

    sh(project, "git commit -qm Later --allow-empty")
    assert "Later" not in str(plain.rewind(before, git="restore"))
    assert git(project, "log --all --format=%s%d") == f"Later (HEAD -> {branch})\nSecret\nStart\n"


def test_a_git_folder_that_was_swapped_after_a_checkpoint_is_not_forked(server, project, tmp_path, run):
    sh(tmp_path, "mkdir plain; git clone -q project plain/clone")
    plain = Session.create(server, tmp_path / "plain", approval="auto", sandbox="workspace")
    run(plain, "cp -r clone/.git .git && rm -rf clone")
    before = run.last["checkpoint_id"]
    sh(tmp_path / "plain", f"rm -rf .git; echo gitdir: {project}/.git > .git")
    assert error_of(plain.post("/fork", worktree=True, checkpoint_id=before)) == (409, "git_failed")
    assert "respool" not in git(project, "branch")


def test_a_forks_filters_run_within_the_sessions_bounds(server, project, tmp_path, with_key):
    sh(
        project,
        f"""echo 'README filter=own' > .gitattributes; git add .; git commit -qm Filter
        git config filter.own.smudge 'touch {tmp_path}/outside $(git rev-parse --git-dir)/ran; cat'""",
    )

    def filter_ran(caller, **settings):
        fork = Session.create(caller, project, **settings).do("/fork", worktree=True)
        own = Path(git(fork["workspace"], "rev-parse --git-dir").strip())
        return (own / "ran").exists(), (tmp_path / "outside").exists()

    assert filter_ran(with_key(server, "files", workspaces=[str(project)])) == (False, False)
    assert filter_ran(server, sandbox="workspace") == (True, False)
    assert filter_ran(server) == (True, True)
