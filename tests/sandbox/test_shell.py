"""The built-in agent's shell in a sandbox."""

import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import partial
from glob import glob

import psutil
import pytest

from respool.processes.sandbox import bubblewrap
from tests.scripted import Call, Reply
from tests.support.helpers import eventually
from tests.support.native import Session, error_of, shell

pytestmark = pytest.mark.sandbox

CONNECT = "exec 3<>/dev/tcp/127.0.0.1/{}"


def outcomes(results):
    return [outcome for outcome, _ in results]


def warnings(answer):
    return [each["code"] for each in answer["warnings"]]


def git(folder, command):
    return subprocess.run(f"git {command}", shell=True, cwd=folder, capture_output=True, text=True).stdout


def sleepers(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]


def test_it_builds_and_commits_and_a_rewind_takes_that_back(session, project, run):
    git(project, "rm -q --cached README")
    start = session.do("/checkpoints")["id"]
    build = f'{sys.executable} -c \'open("built", "w").write("1")\' && git add . && git commit -qm Built'
    results = run(session, build, "echo kept > $TMPDIR/note", "cat /tmp/note")
    assert (outcomes(results), results[-1][1], warnings(run.last)) == (["ok"] * 3, "kept\n", [])
    assert git(project, "log --format=%s") == "Built\nStart\n"
    session.rewind(start, git="restore")
    assert (git(project, "log --format=%s"), (project / "built").exists()) == ("Start\n", False)
    assert git(project, "diff --cached --name-status") == "D\tREADME\n"
    # Other tests' folders come and go meanwhile, which `Path.glob` does not take.
    notes = partial(glob, f"{tempfile.gettempdir()}/respool-sandboxes-*/*/{session.id}")
    run(session, f"touch /tmp/{session.id}")
    assert any(notes())
    session.server.http.delete(session.path)
    assert not any(notes())


def test_what_it_may_not_write_or_see_and_each_time_it_is_told_why(serve, project, home, tmp_path, run):
    config = project / "settings/respool.toml"
    for file in (tmp_path / "other/file", config):
        file.parent.mkdir()
        file.write_text("SECRET")
    server = serve(config_file=config)
    session = Session.create(server, project, approval="auto", sandbox="workspace")
    blocked = [
        "touch ../beside",
        "touch ~/.bashrc",
        "touch /usr/local/bin/evil",
        "touch .git/hooks/pre-commit",
        "git config core.fsmonitor evil",
        "mv .git moved",
        "mv settings moved",
        "cat ../other/file",
        "ln -s ../other link && cat link/file",
        "cat ~/.ssh/id",
        f"cat {server.data}/respool.db",
        f"cat {config}",
    ]
    for command, (outcome, text) in zip(blocked, run(session, *blocked), strict=True):
        assert (outcome, "[The sandbox " in text, "SECRET" in text) == ("error", True, False), (command, text)
    assert warnings(run.last) == ["sandbox_blocked"]
    others = run(session, f"kill -0 {os.getpid()}", "cat missing /tmp/missing")
    assert [(outcome, "sandbox" in text) for outcome, text in others] == [("error", False)] * 2


def test_a_workspace_that_is_the_home_folder_still_hides_its_credentials(server, home, run):
    session = Session.create(server, home, approval="auto", sandbox="workspace")
    assert outcomes(run(session, "touch made", "cat .ssh/id", "touch .ssh/authorized_keys")) == [
        "ok",
        "error",
        "error",
    ]


def test_the_hosts_sockets_are_out_of_reach_and_offline_its_ports_too(session, tmp_path, run):
    names = [str(tmp_path / "socket"), f"\0respool-test-{os.getpid()}"]
    with (
        socket.create_server(("127.0.0.1", 0)) as port,
        socket.socket(socket.AF_UNIX) as named,
        socket.socket(socket.AF_UNIX) as abstract,
    ):
        for listener, name in zip((named, abstract), names, strict=True):
            listener.bind(name)
            listener.listen()
        commands = [CONNECT.format(port.getsockname()[1])]
        commands += [
            f'{sys.executable} -c "import socket; socket.socket(1).connect({name!r})"' for name in names
        ]
        has_landlock_scopes = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 12)
        assert outcomes(run(session, *commands)) == ["ok", "error", "error" if has_landlock_scopes else "ok"]
        session.server.http.patch(session.path, json={"sandbox": "offline"})
        results = run(session, *commands)
        assert (outcomes(results), "The sandbox has no network" in results[0][1]) == (["error"] * 3, True)


def test_the_operator_lists_more(serve, project, tmp_path, run):
    for name in ("cache", "docs"):
        (tmp_path / name).mkdir()
    server = serve(
        sandbox="Workspace", tools={"sandbox": {"write": [tmp_path / "cache"], "read": [tmp_path / "docs"]}}
    )
    session = Session.create(server, project, approval="auto")
    assert outcomes(run(session, "touch ../cache/a", "ls ../docs", "touch ../docs/a")) == [
        "ok",
        "ok",
        "error",
    ]
    assert (tmp_path / "cache/a").exists()


def test_a_listed_cache_is_made_and_kept_and_the_others_still_work(serve, project, home, run):
    (home / ".cache/models").mkdir(parents=True)
    (home / ".cache/models/weights").touch()
    paths = {"write": ["~/.cache/pip", "~/.npm"], "read": ["~/.cache/models"]}
    session = Session.create(serve(tools={"sandbox": paths}), project, approval="auto", sandbox="workspace")
    command = (
        "cd ${XDG_CACHE_HOME:-~/.cache} && mkdir -p pip/wheels go-build ~/.npm/_logs && ls models/weights"
    )
    assert outcomes(run(session, command)) == ["ok"]
    assert [(home / each).exists() for each in (".cache/pip/wheels", ".cache/go-build")] == [True, False]


def test_a_listed_path_is_not_followed_through_a_link_that_a_command_made(serve, project, tmp_path, run):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/file").touch()
    server = serve(tools={"sandbox": {"read": [project / "data"]}})
    session = Session.create(server, project, approval="auto", sandbox="workspace")
    assert outcomes(run(session, "ln -s ../other data", "cat data/file")) == ["ok", "error"]


def test_a_home_folder_and_a_path_that_are_links_work(session, home, tmp_path, monkeypatch, run):
    (home / "tools/1.0").mkdir(parents=True)
    (home / "tools/1.0/tool").symlink_to(shutil.which("env"))
    (home / "tools/current").symlink_to("1.0")
    (tmp_path / "linked").symlink_to(home)
    monkeypatch.setenv("HOME", str(tmp_path / "linked"))
    monkeypatch.setenv("PATH", f"{tmp_path}/linked/tools/current:{os.defpath}")
    results = run(session, "tool git commit -qm New --allow-empty", "cat ~/.ssh/id")
    assert (outcomes(results), "does not show" in results[1][1]) == (["ok", "error"], True)


def test_git_works_from_a_worktree_and_a_subfolder_but_not_by_a_forged_link(
    session, server, project, tmp_path, run
):
    commit = "date +%N > new && git add new && git commit -qm New && git status --short"
    fork = Session(server, session.do("/fork", worktree=True))
    assert outcomes(run(fork, commit, "echo > .git", f"cat {project}/README")) == ["ok", "error", "error"]
    assert run(session, "git worktree prune -v && git gc -q") == [("ok", "(no output)")]
    for name in ("sub", "neighbour"):
        (project / name).mkdir()
    (project / "neighbour/file").touch()
    Session.create(server, project / "neighbour")
    inner = Session.create(server, project / "sub", approval="auto", sandbox="workspace")
    assert outcomes(run(inner, commit, "touch ../README", "cat ../neighbour/file")) == [
        "ok",
        "error",
        "error",
    ]
    (tmp_path / "plain").mkdir()
    plain = Session.create(server, tmp_path / "plain", approval="auto", sandbox="workspace")
    for forge in (f"echo gitdir: {project}/.git > .git", f"ln -s {project}/.git .git"):
        assert outcomes(run(plain, forge, f"ls {project}/.git")) == ["ok", "error"]
        (tmp_path / "plain/.git").unlink()
    assert [each.post("/fork", worktree=True).status_code for each in (fork, inner)] == [200, 200]


def test_background_processes_outlive_their_command_but_no_stop(session, provider, run):
    seconds = f"{os.getpid()}.5"
    run(session, f"sleep {seconds} &")
    eventually(lambda: sleepers(seconds) and session.get("/processes")["data"])
    provider.script(Reply(calls=[Call("shell", {"command": "true", "end_background": True})]), Reply("done"))
    session.say("End it.")
    assert not sleepers(seconds)
    provider.script(shell(f"trap '' TERM; setsid sleep {seconds} & sleep {seconds}"))
    stuck = session.start("go")
    eventually(lambda: len(sleepers(seconds)) == 2)
    assert (stuck.stop()["status"], sleepers(seconds)) == ("stopped", [])


def test_limits(serve, project, run):
    limits = {"max_memory_bytes": 2**26, "max_processes": 20, "max_file_bytes": 2**20}
    session = Session.create(serve(tools={"sandbox": limits}), project, approval="auto", sandbox="workspace")
    hog = f"{sys.executable} -c 'import time; kept = b\"x\" * 40_000_000; time.sleep(20)'"
    results = run(
        session,
        f"{hog} & {hog}",
        "for n in $(seq 40); do sleep 20 & done; wait",
        "head -c 2M /dev/zero > big",
    )
    for (outcome, text), limit in zip(
        results, ("64 MiB of memory", "20 processes", "1048576 bytes"), strict=True
    ):
        assert (outcome, limit in text) == ("error", True), text


def test_shared_memory_is_bounded(serve, project, run):
    limits = {"max_memory_bytes": 2**24}
    session = Session.create(serve(tools={"sandbox": limits}), project, approval="auto", sandbox="workspace")
    commands = [f"head -c {size} /dev/zero > /dev/shm/file" for size in ("15M", "17M")]
    assert outcomes(run(session, *commands)) == ["ok", "error"]


def test_the_servers_own_lower_limits_hold_instead(session, monkeypatch, run):
    """Raising one would fail, and every command with it."""
    lower = {resource.RLIMIT_NPROC: (3000, 3000), resource.RLIMIT_FSIZE: (2**30, 2**30)}
    monkeypatch.setattr(
        resource, "getrlimit", lambda kind, real=resource.getrlimit: lower.get(kind) or real(kind)
    )
    assert run(session, "ulimit -Hu; ulimit -Hf") == [("ok", f"3000\n{2**20}\n")]


def test_a_person_may_allow_one_command_outside_and_a_rewind_says_so(session, provider, tmp_path):
    start = session.checkpoints()[0]["id"]
    leave = Reply(calls=[Call("shell", {"command": "touch ../outside", "outside_sandbox": True})])
    provider.script(leave, leave, Reply("done"))
    waiting = session.say("go")
    [asked] = waiting["pending_approvals"]
    assert ("outside the sandbox" in asked["text"], asked["always_allows"]) == (True, [])
    assert not (tmp_path / "outside").exists()
    again = waiting.answer(always=True)
    assert (again["status"], (tmp_path / "outside").exists()) == ("waiting", True)
    again.answer("deny")
    assert "left_sandbox" in warnings(session.rewind(start, dry_run=True))


def test_without_a_sandbox_the_run_is_refused(session, project, monkeypatch):
    monkeypatch.setattr(bubblewrap.shutil, "which", lambda name, path: None)
    refused = session.post("/runs", input="go")
    assert (error_of(refused), "Install the package bubblewrap" in refused.text) == (
        (409, "sandbox_unavailable"),
        True,
    )
